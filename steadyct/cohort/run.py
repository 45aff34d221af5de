"""Analysing many scans, unattended."""

from __future__ import annotations

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from steadyct.cohort.case import Job
from steadyct.cohort.cases import read_cases
from steadyct.cohort.summary import FAILED, NOT_RUN, OK, SUMMARY_FILES, Outcome, write_summary
from steadyct.errors import needs_extra
from steadyct.io.write import check_outputs
from steadyct.options import ANALYSIS_OPTIONS, SCORES_ONLY, THREADS, WORKERS, checked
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress


@dataclass(frozen=True)
class Cohort:
    """The outcome of each case, in the list's order, and how many were done already."""

    cases: tuple[Outcome, ...]
    skipped: int
    table: Path

    @property
    def failed(self) -> tuple[Outcome, ...]:
        """The cases that have no results."""
        return tuple(case for case in self.cases if case.status != OK)


def run_cohort(
    cases: str | os.PathLike[str],
    output: str | os.PathLike[str],
    *,
    scheduler: str | None = None,
    workers: int = WORKERS.default,
    threads: int = THREADS.default,
    scores_only: bool = SCORES_ONLY.default,
    progress: Progress | None = None,
    **options: Any,
) -> Cohort:
    """Analyse each case of a list or a folder, and write cohort.csv and a folder for each.

    Cases that are already done with the same input, `options` (those of `analyze`) and version
    are skipped. A script that starts a local cluster must call this under
    `if __name__ == "__main__":`, because each worker imports the script.
    """
    if unknown := set(options) - {option.name for option in ANALYSIS_OPTIONS}:
        raise TypeError(f"run_cohort() has no option {min(unknown)!r}")
    options, workers, threads = (
        checked(ANALYSIS_OPTIONS, options),
        WORKERS.check(workers),
        THREADS.check(threads),
    )
    source, folder, progress = Path(cases), Path(output).absolute(), progress or Progress()
    jobs = [
        Job(case, folder / case.folder_name, options, scores_only)
        for case in read_cases(source, folder)
    ]
    check_outputs([folder / name for name in SUMMARY_FILES], source)
    with needs_extra("cohort"):
        from steadyct.cohort.cluster import connected, run_jobs

    done = map_in_threads(Job.is_done, jobs, progress.part(0, 0.01, "Looking for finished cases"))
    outcomes = {
        job.case.id: Outcome(job.case.id, OK if is_done else NOT_RUN, "", job.folder)
        for job, is_done in zip(jobs, done, strict=True)
    }
    waiting = [job for job, is_done in zip(jobs, done, strict=True) if not is_done]
    if waiting:
        with connected(scheduler, workers, len(waiting)) as (client, suggested_threads):
            # If this process is killed, the table must not keep scores that are being redone.
            write_summary(outcomes.values(), folder)
            running = progress.part(0.01, 1, f"Analysing {len(waiting)} cases")
            try:
                for job, reason in run_jobs(client, waiting, threads or suggested_threads, running):
                    status = FAILED if reason else OK
                    outcomes[job.case.id] = replace(
                        outcomes[job.case.id], status=status, reason=reason
                    )
            finally:
                write_summary(outcomes.values(), folder)
    else:
        write_summary(outcomes.values(), folder)
    return Cohort(tuple(outcomes.values()), sum(done), folder / SUMMARY_FILES[0])
