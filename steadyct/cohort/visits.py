"""Each visit's change from the same subject's first, for a list with a `subject` column."""

from __future__ import annotations

import datetime
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from steadyct.analysis.change import CHANGE_VALUES, NOT_COMPARABLE, FollowUpFlag, change_between
from steadyct.anatomy.regions import Region
from steadyct.cohort.case import Job
from steadyct.cohort.cases import Case
from steadyct.errors import InputError
from steadyct.io.files import volume_name
from steadyct.io.read import find_dicom_series
from steadyct.io.visit import Visit
from steadyct.options import AUTO_SERIES
from steadyct.records import flattened

VISIT_COLUMNS = {
    "subject": ("", "From the list"),
    "id": ("", "The later visit's case"),
    "first_id": ("", "The case of the subject's first visit"),
    "years": ("years", "Time between the two, where both dates are known"),
    "region": ("", "The lung, lobe or third"),
    "verdict": ("", "no measurable change, density lost, density gained or not comparable"),
    "reason": ("", "Why the two are not comparable"),
    "limit_hu": ("HU", "The least change in adjusted Perc15 that is measurable"),
    **CHANGE_VALUES,
    **{
        f"per_year_{key}": (f"{unit} a year", meaning)
        for key, (unit, meaning) in CHANGE_VALUES.items()
    },
    "warnings": ("", "What casts doubt on the comparison"),
    **{f"flag_{flag.code}": ("", f"True or False: {flag.value}") for flag in FollowUpFlag},
}


def change_rows(
    jobs: Sequence[Job], results_of: Callable[[Job], dict[str, Any] | None]
) -> Iterator[dict[str, Any]]:
    """Yield a row for each region of each visit after a subject's first."""
    subjects = defaultdict(list)
    for job in jobs:
        if job.case.subject:
            subjects[job.case.subject.casefold()].append(job)
    for own in (own for own in subjects.values() if len(own) > 1):
        visits = [(job, _visit_of(job.case)) for job in own]
        if all(visit.date for _, visit in visits):  # else the list's order is all there is
            visits.sort(key=lambda each: each[1].date or datetime.date.min)
        (first, first_visit), *later_visits = visits
        earlier = results_of(first)
        for job, visit in later_visits:
            names = {"subject": first.case.subject, "id": job.case.id, "first_id": first.case.id}
            if earlier and (later := results_of(job)):
                change = change_between(earlier, later, (first_visit, visit))
                change["flag"] = {flag.code: flag.code in change["flags"] for flag in FollowUpFlag}
                for region, changes in change.pop("regions").items():
                    row = {key: change[key] for key in ("years", "limit_hu", "warnings", "flag")}
                    yield flattened({**names, **row, "region": region, **changes})
            else:
                reason = f"The {'later' if earlier else 'first'} visit has no results."
                yield {
                    **names,
                    "region": Region.WHOLE_LUNG,
                    "verdict": NOT_COMPARABLE,
                    "reason": reason,
                }


def _visit_of(case: Case) -> Visit:
    """Headers are read again, because no file of ours may hold a date or a name from them."""
    visit = Visit()
    if case.scan and not volume_name(case.scan):
        with suppress(InputError):
            visit = find_dicom_series(case.scan, series=case.series or AUTO_SERIES).visit
    return replace(visit, date=case.date or visit.date)
