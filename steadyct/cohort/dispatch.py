"""Running jobs on a Dask cluster, so that a case that kills its worker fails alone."""

from __future__ import annotations

import queue
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TypeVar

from distributed import Client, Future, KilledWorker

from steadyct.cohort.case import Attempt, Job
from steadyct.cohort.pairs import PairJob
from steadyct.progress import Progress

# So that Ctrl+C seems to act at once.
_POLL_SECONDS = 0.2
# Enough to keep a large cluster busy, while the scheduler's memory stays bounded.
_MAX_SUBMITTED = 2000
_KILLED = Attempt(reason="Its worker died each time it was tried, most likely for lack of memory.")

Work = TypeVar("Work", Job, PairJob)


def run_jobs(
    client: Client, jobs: Sequence[Work], threads: int, progress: Progress
) -> Iterator[tuple[Work, Attempt]]:
    """Yield each job as it ends."""
    ended = 0

    def report() -> None:
        progress.report(ended / len(jobs))

    # Dask blames a worker's death on every job that it held, so those are tried again one by one.
    suspects: list[Work] = []
    for batch, at_once in ((jobs, _MAX_SUBMITTED), (suspects, 1)):
        for job, attempt in _attempts(client, batch, threads, at_once, report):
            if attempt is _KILLED and batch is jobs:
                suspects.append(job)
            else:
                ended += 1
                yield job, attempt


def _attempts(
    client: Client, jobs: Sequence[Work], threads: int, at_once: int, report: Callable[[], None]
) -> Iterator[tuple[Work, Attempt]]:
    running: dict[Future, Work] = {}
    finished: queue.SimpleQueue[Future] = queue.SimpleQueue()
    submitted = 0
    while running or submitted < len(jobs):
        report()
        for job in jobs[submitted : submitted + at_once - len(running)]:
            future = client.submit(job.run, threads, pure=False)
            running[future] = job
            future.add_done_callback(finished.put)
            submitted += 1
        with suppress(queue.Empty):
            future = finished.get(timeout=_POLL_SECONDS)
            yield running.pop(future), _attempt_of(future)


def _attempt_of(future: Future) -> Attempt:
    try:
        return future.result()
    except KilledWorker:
        return _KILLED
    except Exception as error:  # such as a worker without SteadyCT
        return Attempt(reason=f"The cluster could not run it: {type(error).__name__}: {error}")
