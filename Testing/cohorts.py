"""Small cohorts, and a cluster to run them on."""

import contextlib
import csv
import logging
import sys

from distributed import Client, LocalCluster

from Testing.chests import a_small_chest

COMMAND = [sys.executable, "-m", "steadyct", "cohort"]


def a_small_slab(first=26, slices=4):
    return a_small_chest().image[40:344, 50:240, first : first + slices]


def rows_of(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def contents_of(folder):
    return {
        file.relative_to(folder).as_posix(): file.read_bytes()
        for file in folder.rglob("*")
        if file.is_file()
    }


@contextlib.contextmanager
def running_cluster(**settings):
    """A real scheduler on loopback, with a worker in a process of its own."""
    with (
        LocalCluster(
            n_workers=1,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address="127.0.0.1:0",
            silence_logs=logging.CRITICAL,
            **settings,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield cluster.scheduler_address, client
