"""Each region's change on the tissue that both visits hold, and whether it is measurable."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import astuple, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

import steadyct
from steadyct.analysis import comparability
from steadyct.analysis.change import Change, Differences, FollowUpFlag, RegionChange, Verdict
from steadyct.analysis.comparison import Comparison
from steadyct.analysis.local_change import Hole
from steadyct.analysis.same_tissue import DIFFERENT_CHESTS
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import LUNGS
from steadyct.flags import Notice
from steadyct.records import FORMAT_VERSION

_TWO_NAMES = (
    "The headers name different patients. If the scans are of one person, as when each was "
    "anonymized on its own, say so with --same-patient, or under Advanced in Slicer."
)
# Two masks of one whole lung share more than this, as the rest is only its rim and its vessels.
_FULL_OVERLAP = 0.85


def change_of(comparison: Comparison) -> Change:
    """Return the scores of the later visit less the earlier one's, with a verdict for each."""
    earlier, later = comparison.earlier.record, comparison.later.record
    left_out = _left_out(comparison) if comparison.local else {}
    measured = _measured(comparison) if comparison.local else {}
    limit, whole = comparability.limit_hu(earlier, later), measured.get(Region.WHOLE_LUNG)
    ratio = _volume_ratio(whole) if whole else None
    obstacle = (
        (comparison.has_two_names and not comparison.same_patient and _TWO_NAMES)
        or (not comparison.local and DIFFERENT_CHESTS)
        or (not ratio and "Too little lung is the same in both scans.")
        or comparability.contrast_obstacle(earlier, later)
        or comparability.breath_obstacle(ratio or 1)
    )

    def judged(region: Region) -> RegionChange:
        lost = (text for part, text in left_out.items() if _holds(part, region))
        own, reason = measured.get(region), obstacle or next(lost, None)
        if own is None or own.adjusted_perc15_hu is None:
            reason = reason or "Too little of it is lung in both scans."
            return RegionChange(verdict=Verdict.NOT_COMPARABLE, reason=reason)
        if reason := reason or _swollen(_volume_ratio(own) / (ratio or 1)):
            return replace(own, reason=reason)
        verdict = Verdict.LOST if own.adjusted_perc15_hu < 0 else Verdict.GAINED
        own = replace(
            own, verdict=verdict if abs(own.adjusted_perc15_hu) >= limit else Verdict.NO_CHANGE
        )
        if (years := comparison.years or 0) < comparability.SHORTEST_YEARS:
            return own
        changes = astuple(own)[: len(astuple(Differences()))]
        return replace(own, per_year=Differences(*(value / years for value in changes)))

    reached = comparison.tissue.regions.samples if comparison.local else earlier.regions
    notices = _notices(comparison, left_out, whole)
    return Change(
        format_version=FORMAT_VERSION,
        product_version=steadyct.__version__,
        years=comparison.years,
        likeness=comparison.tissue.likeness,
        volume_ratio=ratio,
        limit_hu=limit,
        regions={region: judged(region) for region in Region if region in (*reached, *left_out)},
        left_out=list(left_out),
        acquisition_differences=comparability.protocol_differences(earlier, later),
        flags=[notice.flag.code for notice in notices],
        warnings=list(map(str, notices)),
    )


def _measured(comparison: Comparison) -> dict[Region, RegionChange]:
    """Return the changes, as yet with no verdict, of each region that has enough shared lung."""
    tissue, regions = comparison.tissue, comparison.tissue.regions

    def row(by_lung: Sequence[NDArray[Any]]) -> NDArray[Any]:
        return regions.gathered(lambda lung: by_lung[regions.lungs.index(lung)])

    compared, holes = row(comparison.compared), row(comparison.holes)
    marks = [row(visit) for visit in zip(*comparison.marks, strict=True)]

    def change(chosen: NDArray[np.bool_]) -> RegionChange:
        volumes = [ml[chosen] for ml in tissue.volumes_ml]
        before_ml, after_ml = (float(ml.sum()) for ml in volumes)
        first, second = tissue.histograms(chosen)
        # As in a sponge, density above air falls in proportion as the lung expands.
        before, after = first.scores(1, 1), second.scores(1, after_ml / before_ml)
        extents = [np.average(m[chosen], weights=ml) for m, ml in zip(marks, volumes, strict=True)]
        holes_ml = np.bincount(holes[chosen], volumes[0], len(Hole) + 1).tolist()
        return RegionChange(
            volume_ml=after_ml - before_ml,
            adjusted_perc15_hu=(after.adjusted_perc15_hu or 0) - before.perc15_hu,
            perc15_hu=after.perc15_hu - before.perc15_hu,
            laa950_percent=after.laa950_percent - before.laa950_percent,
            affected_percent=100 * float(extents[1] - extents[0]),
            verdict=Verdict.NOT_COMPARABLE,
            reason=None,
            compared_ml=before_ml,
            new_holes_ml=holes_ml[Hole.NEW],
            grown_holes_ml=holes_ml[Hole.GROWN],
        )

    return {
        region: change(chosen)
        for region, inside in regions.samples.items()
        if regions.is_enough(chosen := inside & compared)
    }


def _volume_ratio(change: RegionChange) -> float:
    return 1 + (change.volume_ml or 0) / change.compared_ml


def _swollen(ratio: float) -> str | None:
    """`ratio` is a region's change of volume over that of all the lung."""
    if not comparability.is_apart(ratio, comparability.MAX_VOLUME_RATIO):
        return None
    return (
        f"This region has {'swollen' if ratio > 1 else 'shrunk'} by {abs(ratio - 1):.0%} more than "
        "the rest of the lungs, too much to adjust for."
    )


def _holds(part: Region, region: Region) -> bool:
    """Whether a region is a part that was left out, or lies within it."""
    return region is part or (part.is_whole and region.lungs == part.lungs)


def _left_out(comparison: Comparison) -> dict[Region, str]:
    """Return a sentence for each part that only one scan holds."""
    earlier, later = comparison.earlier.anatomy, comparison.later.anatomy
    parts = [(part.region, part.in_moving) for part in comparison.missing]
    parts += [(Region.of(s), earlier.has(s)) for s in LUNGS if earlier.has(s) != later.has(s)]
    return {
        region: f"The {region.label.lower()} is missing or collapsed in the "
        f"{'later' if in_later else 'earlier'} scan, and is left out."
        for region, in_later in parts
    }


def _notices(
    comparison: Comparison, left_out: dict[Region, str], whole: RegionChange | None
) -> list[Notice]:
    earlier, later = comparison.earlier.record, comparison.later.record
    shares = [1.0]
    if whole and not left_out:
        shared_ml = whole.compared_ml, whole.compared_ml + (whole.volume_ml or 0)
        shares = [shared_ml[0] / earlier.lungs.volume_ml, shared_ml[1] / later.lungs.volume_ml]
    notes = {
        FollowUpFlag.DIFFERENT_PATIENTS: comparison.has_two_names
        and (
            "The headers name different patients, but you said that they are one."
            if comparison.same_patient
            else _TWO_NAMES
        ),
        FollowUpFlag.DIFFERENT_CHESTS: not comparison.local and DIFFERENT_CHESTS,
        FollowUpFlag.PART_LEFT_OUT: " ".join(left_out.values()),
        FollowUpFlag.PARTIAL_OVERLAP: min(shares) < _FULL_OVERLAP
        and f"The scans do not cover the same lung. Only what both hold is compared: "
        f"{shares[0]:.0%} of the earlier scan's lungs, and {shares[-1]:.0%} of the later one's.",
        FollowUpFlag.DATES_REVERSED: comparison.is_reversed
        and "The scans were given in the wrong order, and are compared in that of their dates.",
    }
    own = [flag.notice(text) for flag, text in notes.items() if text]
    return own + comparability.doubts_about(earlier, later, comparison.years)
