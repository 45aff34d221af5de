"""Running jobs on a Dask cluster."""

from __future__ import annotations

import logging
import queue
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, LocalCluster
from distributed.system import MEMORY_LIMIT

from steadyct.cohort.case import Job
from steadyct.errors import InputError
from steadyct.progress import Progress

_BYTES_PER_WORKER = 4e9
_POLL_SECONDS = 0.2
# Enough to keep a large cluster busy, while the scheduler's memory stays bounded.
_MAX_SUBMITTED = 2000
_CONNECT_SECONDS = 10
_LOOPBACK = "127.0.0.1"


@contextmanager
def connected(scheduler: str | None, workers: int, jobs: int) -> Iterator[tuple[Client, int]]:
    """Yield a client, of a local cluster unless an address is given, and the threads for a job."""
    with ExitStack() as stack:
        if scheduler:
            try:
                client = stack.enter_context(
                    Client(scheduler, timeout=_CONNECT_SECONDS, set_as_default=False)
                )
            except (OSError, ValueError) as error:
                raise InputError(f"No Dask scheduler answers at {scheduler}.") from error
            # A Dask worker runs one job on each of its own threads.
            yield client, 1
            return
        workers = min(
            workers or max(min(CPU_COUNT, int(MEMORY_LIMIT // _BYTES_PER_WORKER)), 1), jobs
        )
        # Dask's default makes every temporary array a fresh mapping, which doubles a case's time.
        stack.enter_context(
            dask.config.set({"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None})
        )
        cluster = LocalCluster(
            n_workers=workers,
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,
            silence_logs=logging.CRITICAL,
        )
        client = Client(stack.enter_context(cluster), set_as_default=False)
        yield stack.enter_context(client), max(CPU_COUNT // workers, 1)


def run_jobs(
    client: Client, jobs: Sequence[Job], threads: int, progress: Progress
) -> Iterator[tuple[Job, str]]:
    """Yield each job as it ends, with why it failed or an empty string."""
    running: dict[Future, Job] = {}
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    submitted = 0
    while running or submitted < len(jobs):
        for job in jobs[submitted : submitted + _MAX_SUBMITTED - len(running)]:
            future = client.submit(Job.run, job, threads, pure=False)
            running[future] = job
            future.add_done_callback(finished.put)
            submitted += 1
        progress.report((submitted - len(running)) / len(jobs))
        with suppress(queue.Empty):
            future = finished.get(timeout=_POLL_SECONDS)
            yield running.pop(future), _reason(future)


def _reason(future: Future) -> str:
    try:
        return str(future.result())
    except KilledWorker:
        return "Its worker died each time it was tried, most likely for lack of memory."
    except Exception as error:  # such as a worker without SteadyCT
        return f"The cluster could not run it: {type(error).__name__}: {error}"
