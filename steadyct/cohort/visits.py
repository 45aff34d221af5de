"""Each visit's change from the same subject's first, for a list with a `subject` column."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import SimpleITK as sitk

import steadyct
from steadyct.analysis.change import Change, FollowUpFlag, RegionChange, Verdict
from steadyct.anatomy.regions import Region
from steadyct.cohort.case import Attempt, Job
from steadyct.cohort.cases import Case
from steadyct.cohort.pairs import Masks, PairAttempts, PairJob, outcome_of
from steadyct.errors import InputError
from steadyct.io.files import volume_name
from steadyct.io.read import find_dicom_series
from steadyct.io.visit import Visit
from steadyct.options import AUTO_SERIES, FOLLOW_UP_OPTIONS, SAME_PATIENT, checked
from steadyct.records import flattened, meanings
from steadyct.report.files import CHANGE_FILE, FOLLOW_UP_FILES

VISIT_COLUMNS = {
    "subject": ("", "From the list"),
    "id": ("", "The later visit's case"),
    "first_id": ("", "The case of the subject's first visit"),
    "region": ("", "The lung, lobe or third"),
    **meanings(RegionChange),
    **meanings(Change),
    **{f"flag_{flag.code}": ("", f"True or False: {flag.value}") for flag in FollowUpFlag},
}


@dataclass(frozen=True, eq=False)
class FollowUpJob(PairJob):
    """A subject's first visit, and another."""

    visits: tuple[Visit, Visit]
    same_patient: bool
    is_in_order: bool
    """Whether the second is known to be the later one."""

    kind, files, results_file = "follow-up", FOLLOW_UP_FILES, CHANGE_FILE

    @property
    def settings(self) -> Any:
        first, second = (visit.date for visit in self.visits)
        return first and second and (second - first).days, self.same_patient

    def finished_earlier(self) -> Attempt | None:
        if self.is_in_order:
            return super().finished_earlier()
        return Attempt(
            reason="This visit has no date, and the subject's others are not listed in order of "
            "time. Give its date."
        )

    def compare(
        self, scans: list[sitk.Image], masks: Masks
    ) -> Mapping[str, Callable[[Path], None]]:
        from steadyct.report.pairs.save import follow_up_writers

        options = {**self.second.options, SAME_PATIENT.name: self.same_patient}
        result = steadyct.follow_up(
            *scans, visits=self.visits, segmentations=masks, **checked(FOLLOW_UP_OPTIONS, options)
        )
        return follow_up_writers(result, f"Case {self.second.case.id}, since {self.first.case.id}")


def follow_up_jobs(jobs: Sequence[Job], same_patient: bool) -> list[PairJob]:
    """Return a job for each visit after a subject's first.

    Dates decide which is first. The list's order places a visit that has none, unless the dated
    ones show that the list is not in order.
    """
    subjects = defaultdict(list)
    for job in jobs:
        if job.case.subject:
            subjects[job.case.subject.casefold()].append(job)
    pairs: list[PairJob] = []
    for own in (own for own in subjects.values() if len(own) > 1):
        visits = [(job, _visit_of(job.case)) for job in own]
        dates = [visit.date for _, visit in visits if visit.date]
        if not (is_sorted := dates == sorted(dates)):
            visits.sort(key=lambda each: each[1].date or datetime.date.max)
        (first, first_visit), *others = visits
        pairs += [
            FollowUpJob(
                first, job, (first_visit, visit), same_patient, is_sorted or bool(visit.date)
            )
            for job, visit in others
        ]
    return pairs


def change_rows(
    attempts: PairAttempts, has_results: Callable[[Job], object]
) -> Iterator[dict[str, Any]]:
    """Yield a row for each region of each visit after a subject's first."""
    for pair in (pair for pair in attempts if isinstance(pair, FollowUpJob)):
        first = pair.first.case
        names = {"subject": first.subject, "id": pair.second.case.id, "first_id": first.id}
        change, reason = outcome_of(pair, attempts)
        for name, job in (("later", pair.second), ("first", pair.first)):
            if not has_results(job):
                change, reason = None, f"The {name} visit has no results."
        if change is None:
            verdict = Verdict.NOT_COMPARABLE
            yield {**names, "region": Region.WHOLE_LUNG, "verdict": verdict, "reason": reason}
            continue
        change["flag"] = {flag.code: flag.code in change["flags"] for flag in FollowUpFlag}
        del change["acquisition_differences"]
        for region, own in change.pop("regions").items():
            yield flattened({**names, **change, "region": region, **own})


def _visit_of(case: Case) -> Visit:
    """Headers are read again, because no file of ours may hold a date or a name from them."""
    visit = Visit()
    if case.scan and not volume_name(case.scan):
        with suppress(InputError, OSError):
            visit = find_dicom_series(case.scan, series=case.series or AUTO_SERIES).visit
    return replace(visit, date=case.date or visit.date)
