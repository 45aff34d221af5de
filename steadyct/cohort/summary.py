"""What a cohort writes about all its cases: tables, their data dictionaries and one page."""

from __future__ import annotations

import secrets
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadyct.cohort.case import Attempt, Job
from steadyct.cohort.columns import COLUMNS, FAILED, NOT_RUN, OK, SKIPPED, carried_names, values_of
from steadyct.cohort.expirations import TRAPPING_COLUMNS, TrappingJob, trapping_values
from steadyct.cohort.overview import Brief
from steadyct.cohort.pairs import PairAttempts
from steadyct.cohort.visits import VISIT_COLUMNS, change_rows
from steadyct.io.folders.staging import staged_folder
from steadyct.report.table import region_rows, write_csv

TABLE_FILE = "cohort.csv"

_REGIONS_FILE, _STATISTICS_FILE = "cohort-regions.csv", "cohort-summary.csv"
_PAGE_FILE, _FIGURE_FILE, _VISITS_FILE = "cohort.pdf", "cohort-before-after.pdf", "follow-up.csv"


@dataclass(frozen=True)
class Outcome:
    """How one case ended."""

    id: str
    status: str
    reason: str
    folder: Path


def summary_files(jobs: Sequence[Job]) -> list[str]:
    """Return the names that `write_summary` needs."""
    tables = [TABLE_FILE, _REGIONS_FILE, _STATISTICS_FILE, *[_VISITS_FILE] * _has_subjects(jobs)]
    return [*tables, *map(_dictionary_of, tables), _PAGE_FILE, _FIGURE_FILE]


def write_summary(
    jobs: Sequence[Job],
    attempts: Mapping[str, Attempt],
    pairs: PairAttempts,
    folder: Path,
    *,
    final: bool = False,
) -> tuple[Outcome, ...]:
    """Write the tables, reading one case's results at a time, and return how each case ended.

    Only a `final` summary has more than cohort.csv. Any other takes the last one's away.
    """
    outcomes, briefs = [], []
    carried = carried_names(jobs[0].case.columns)
    listed = dict.fromkeys(carried.values(), ("", "From the list, as text"))
    trapping = {pair.first.case.id: pair for pair in pairs if isinstance(pair, TrappingJob)}

    def cells_of(job: Job) -> dict[str, str]:
        return {carried[key]: text for key, text in job.case.columns.items()}

    def results_of(job: Job) -> dict[str, Any] | None:
        return _outcome(job, attempts.get(job.case.id))[1]

    def rows() -> Iterator[dict[str, Any]]:
        for job in jobs:
            outcome, results = _outcome(job, attempts.get(job.case.id))
            row = {"id": outcome.id, "status": outcome.status, "reason": outcome.reason}
            if results:
                row = {**values_of(results), **row, "folder": job.folder.name}
            if results and job.case.id in trapping:
                row |= trapping_values(trapping[job.case.id], pairs)
            outcomes.append(outcome)
            briefs.append(Brief.of(row))
            yield {**row, **cells_of(job)}

    with staged_folder(folder, kind="cohort", result=secrets.token_hex(8)) as stage:
        _write_table(
            stage / TABLE_FILE, rows(), COLUMNS | (TRAPPING_COLUMNS if trapping else {}) | listed
        )
        if final:
            long_rows = (
                {**row, "id": job.case.id, **cells_of(job)}
                for job in jobs
                if (results := results_of(job))
                for row in region_rows(results)
            )
            _write_for_a_paper(long_rows, listed, [b for b in briefs if b.status != SKIPPED], stage)
        if final and _has_subjects(jobs):
            _write_table(stage / _VISITS_FILE, change_rows(pairs, results_of), VISIT_COLUMNS)
    return tuple(outcomes)


def _write_for_a_paper(
    long_rows: Iterator[dict[str, Any]],
    listed: dict[str, tuple[str, str]],
    briefs: list[Brief],
    stage: Path,
) -> None:
    from steadyct.cohort import paper
    from steadyct.cohort.page import write_page
    from steadyct.report.pdf_page import save_pdf

    statistics = paper.Statistics()
    _write_table(
        stage / _REGIONS_FILE, map(statistics.add, long_rows), paper.REGION_COLUMNS | listed
    )
    _write_table(stage / _STATISTICS_FILE, statistics.rows(), paper.STATISTICS_COLUMNS)
    save_pdf(paper.before_and_after(briefs), stage / _FIGURE_FILE)
    write_page(briefs, stage / _PAGE_FILE)


def _write_table(
    path: Path, rows: Iterator[dict[str, Any]], columns: Mapping[str, tuple[str, str]]
) -> None:
    write_csv(path, rows, list(columns))
    write_csv(
        path.with_name(_dictionary_of(path.name)),
        ({"column": k, "unit": unit, "description": text} for k, (unit, text) in columns.items()),
    )


def _dictionary_of(table: str) -> str:
    return table.replace(".csv", "-dictionary.csv")


def _has_subjects(jobs: Sequence[Job]) -> bool:
    return any(job.case.subject for job in jobs)


def _outcome(job: Job, attempt: Attempt | None) -> tuple[Outcome, dict[str, Any] | None]:
    if job.case.is_skipped:
        return Outcome(job.case.id, SKIPPED, "It is not a scan.", job.folder), None
    if attempt is None:
        return Outcome(job.case.id, NOT_RUN, "", job.folder), None
    results = None if attempt.reason else job.results(attempt.fingerprint)
    if results is None:
        reason = attempt.reason or "Its results were changed during the run. Run it again."
        return Outcome(job.case.id, FAILED, reason, job.folder), None
    return Outcome(job.case.id, OK, "", job.folder), results
