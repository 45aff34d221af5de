import csv
import os
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import steadyct
from Testing.chests import array
from Testing.dicom_files import BIRTH_DATE, PATIENT, write_series

COMMAND = [sys.executable, "-m", "steadyct", "cohort"]


@pytest.fixture(scope="module")
def a_slab(a_chest):
    return a_chest.image[40:344, 50:240, 26:30]


@pytest.fixture(scope="module")
def cluster():
    """A real scheduler with a worker in a process of its own."""
    with (
        LocalCluster(
            n_workers=1, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield cluster.scheduler_address, client


@pytest.fixture
def a_list(a_slab, tmp_path):
    def write(count):
        for index in range(count):
            steadyct.write_image(a_slab, tmp_path / f"{index}.nrrd")
        (tmp_path / "list.csv").write_text(
            "id,scan\n" + "".join(f"{i:03},{i}.nrrd\n" for i in range(count))
        )
        return tmp_path / "list.csv"

    return write


def rows_of(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))


def test_the_command_runs_a_messy_list_on_a_local_cluster(a_slab, tmp_path):
    name = PATIENT.split("^")[0]
    write_series(tmp_path / name, array(a_slab), a_slab.GetSpacing())
    write_series(tmp_path / f"{name}2", array(a_slab), heights=[0, 2, 4, 8])
    (tmp_path / "list.csv").write_text(
        f"Study\nID;Scan\n=1+1;{name}2\n../../out;{name}\n007;{name}\nnone;\n"
    )
    output = tmp_path / "deep" / "results"
    done = subprocess.run(
        [*COMMAND, tmp_path / "list.csv", "-o", output], capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    rows = rows_of(output / "cohort.csv")
    assert [(row["id"], row["status"]) for row in rows] == [
        ("'=1+1", "failed"),
        ("../../out", "ok"),
        ("007", "ok"),
        ("none", "failed"),
    ]
    assert "slice is missing" in rows[0]["reason"]
    expected = steadyct.analyze(a_slab).regions["whole_lung"]["harmonized"]["laa950_percent"]
    assert float(rows[2]["harmonized_laa950_percent"]) == pytest.approx(expected)
    assert [row["column"] for row in rows_of(output / "cohort-dictionary.csv")] == list(rows[0])
    assert len(list(output.glob("*/overview.png"))) == 2
    assert [entry.name for entry in (tmp_path / "deep").iterdir()] == ["results"]
    written = b"".join(file.read_bytes() for file in output.rglob("*") if file.is_file())
    assert name.encode() not in written
    assert BIRTH_DATE.encode() not in written


def test_a_rerun_redoes_only_what_changed(a_list, a_slab, cluster, tmp_path, monkeypatch):
    cases = a_list(2)

    def skipped(**options):
        cohort = steadyct.run_cohort(cases, tmp_path / "out", scheduler=cluster[0], **options)
        assert not cohort.failed
        return cohort.skipped

    assert [skipped(), skipped()] == [0, 2]
    steadyct.write_image(a_slab + 1, tmp_path / "1.nrrd")
    assert skipped() == 1
    (tmp_path / "out/000/report.pdf").unlink()
    assert skipped() == 1
    assert [skipped(significance=0.01), skipped(significance=0.01)] == [0, 2]
    monkeypatch.setattr(steadyct, "__version__", "99")
    assert skipped(significance=0.01) == 0


def test_a_killed_worker_loses_no_case(a_list, cluster, tmp_path):
    address, client = cluster
    victims = list(client.run(os.getpid).values())

    def kill_once(done, _step):
        if done > 0.2 and victims:
            psutil.Process(victims.pop()).kill()

    cohort = steadyct.run_cohort(
        a_list(4), tmp_path / "out", scheduler=address, progress=steadyct.Progress(kill_once)
    )
    assert not victims
    assert [case.status for case in cohort.cases] == ["ok"] * 4


def test_a_killed_command_keeps_its_finished_cases_and_listens_only_on_loopback(a_list, tmp_path):
    command = [*COMMAND, a_list(8), "-o", tmp_path / "out", "--workers", "1"]
    with subprocess.Popen(command) as running:
        while not list(tmp_path.glob("out/*/case.json")):
            assert running.poll() is None
            time.sleep(0.05)
        family = [
            psutil.Process(running.pid),
            *psutil.Process(running.pid).children(recursive=True),
        ]
        listening = {
            c.laddr.ip for each in family for c in each.net_connections() if c.status == "LISTEN"
        }
        for process in family:
            process.kill()
    assert listening == {"127.0.0.1"}
    finished = len(list(tmp_path.glob("out/*/case.json")))
    assert f"{8 - finished} analysed, {finished} already done" in subprocess.check_output(
        command, text=True
    )
    assert not list(tmp_path.glob("out/*/.steadyct-*"))


def test_memory_stays_flat_over_100_cases(a_list, cluster, tmp_path):
    address, client = cluster
    (worker,) = map(psutil.Process, client.run(os.getpid).values())
    resident = {}
    progress = steadyct.Progress(
        lambda done, _: resident.update({round(100 * done): worker.memory_info().rss})
    )
    cohort = steadyct.run_cohort(
        a_list(100), tmp_path / "out", scheduler=address, scores_only=True, progress=progress
    )
    assert not cohort.failed
    early, late = (
        np.median([rss for done, rss in resident.items() if start <= done < start + 25])
        for start in (15, 75)
    )
    assert late - early < 60e6
