"""cohort.csv, with a row for each case, and its data dictionary."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from steadyct.analysis.dictionary import REGION_SCORES, SCAN_VALUES
from steadyct.anatomy.structures import Lobe
from steadyct.cohort.case import Attempt, Job
from steadyct.densitometry.regions import WHOLE_LUNG
from steadyct.io.staging import staged_folder
from steadyct.report.table import flattened, write_csv
from steadyct.report.wording import SCORE_COLUMNS, region_title

OK, FAILED, NOT_RUN = "ok", "failed", "not run"
SUMMARY_FILES = ("cohort.csv", "cohort-dictionary.csv")

_OTHER_REGIONS = (
    "right_lung", "left_lung", "upper_third", "middle_third", "lower_third",
    *(f"{lobe.name.lower()}_lobe" for lobe in Lobe),
)  # fmt: skip
_COLUMNS = {
    "id": ("", "The case's ID. One that starts like a formula has an apostrophe put before it"),
    "status": ("", f"{OK}, {FAILED}, or {NOT_RUN} if the command was stopped first"),
    "reason": ("", "Why the case failed"),
    "folder": ("", "The case's folder, beside this file"),
    **{key: (unit, f"Whole lung: {meaning}") for key, (unit, meaning) in REGION_SCORES.items()},
    **SCAN_VALUES,
    **{
        f"{region}_{key}": (
            REGION_SCORES[key][0],
            f"{region_title(region)}: {REGION_SCORES[key][1]}",
        )
        for region in _OTHER_REGIONS
        for key, _ in SCORE_COLUMNS.values()
    },
}


@dataclass(frozen=True)
class Outcome:
    """How one case ended."""

    id: str
    status: str
    reason: str
    folder: Path


def write_summary(
    jobs: Sequence[Job], attempts: Mapping[str, Attempt], folder: Path
) -> tuple[Outcome, ...]:
    """Write both files, reading one case's results at a time, and return how each case ended."""
    outcomes = []

    def rows() -> Iterator[dict[str, Any]]:
        for job in jobs:
            outcome, results = _outcome(job, attempts.get(job.case.id))
            outcomes.append(outcome)
            yield _row(outcome, results)

    with staged_folder(folder) as stage:
        write_csv(stage / SUMMARY_FILES[0], rows(), list(_COLUMNS))
        write_csv(
            stage / SUMMARY_FILES[1],
            (
                {"column": key, "unit": unit, "description": text}
                for key, (unit, text) in _COLUMNS.items()
            ),
        )
    return tuple(outcomes)


def _outcome(job: Job, attempt: Attempt | None) -> tuple[Outcome, dict[str, Any] | None]:
    if attempt is None:
        return Outcome(job.case.id, NOT_RUN, "", job.folder), None
    results = None if attempt.reason else job.results(attempt.fingerprint)
    if results is None:
        reason = attempt.reason or "Its results were changed during the run. Run it again."
        return Outcome(job.case.id, FAILED, reason, job.folder), None
    return Outcome(job.case.id, OK, "", job.folder), results


def _row(outcome: Outcome, results: dict[str, Any] | None) -> dict[str, Any]:
    row = {"id": outcome.id, "status": outcome.status, "reason": outcome.reason}
    if results is None:
        return row
    regions = results.pop("regions")
    return flattened(
        {**row, "folder": outcome.folder.name, **results, **regions.pop(WHOLE_LUNG), **regions}
    )
