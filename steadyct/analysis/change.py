"""The change between two visits, from their results alone."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import steadyct
from steadyct.anatomy.regions import Region
from steadyct.errors import InputError
from steadyct.flags import Flag, Notice
from steadyct.io.visit import Visit
from steadyct.records import FORMAT_VERSION

Results = Mapping[str, Any]

NO_CHANGE, LOST, GAINED = "no measurable change", "density lost", "density gained"
NOT_COMPARABLE = "not comparable"

REPEATABILITY_HU = 11
"""Of volume-adjusted Perc15 on one scanner and protocol, by QIBA's CT lung density profile."""

PROTOCOL_DISAGREEMENT_HU = 3
"""What harmonized Perc15 moves by, at most, between real kernels and slices; see figures.md."""

MAX_VOLUME_RATIO = 1.25

CHANGE_VALUES = {
    "volume_ml": ("mL", "Change in volume"),
    "adjusted_perc15_hu": ("HU", "Change in harmonized Perc15, at the earlier visit's lung volume"),
    "perc15_hu": ("HU", "Change in harmonized Perc15, whatever the volume"),
    "laa950_percent": ("points", "Change in harmonized LAA-950"),
    "affected_percent": ("points", "Change in the extent of emphysema"),
}
"""By key in a region. `per_year` holds the same keys, where both dates are known."""

# Breathing keeps the lungs' mass, so in a scan that cuts them off, mass shows what it covers.
_MAX_MASS_RATIO = 1.1
_MAX_AORTA_DIFFERENCE_HU = 100
_MAX_SHARE_RATIO, _MAX_SHARE_DIFFERENCE = 1.3, 0.04
_SHORTEST_YEARS = 0.25
_ALIKE = {"noise_hu": 1.3, "edge_width_mm": 1.15, "slice_thickness_mm": 1.2, "kvp": 1.05}


class FollowUpFlag(Flag):
    """What casts doubt on a comparison."""

    DIFFERENT_PATIENTS = "The headers name different patients"
    DATES_REVERSED = "The later scan has the earlier date"
    SHORT_INTERVAL = "The visits are too close for a yearly rate"
    CONTRAST_UNKNOWN = "Contrast could not be judged in both scans"
    MASKS_DIFFER = "One visit's lungs were supplied and the other's found"


def change_between(
    earlier: Results, later: Results, visits: tuple[Visit, Visit] | None = None
) -> dict[str, Any]:
    """Return the content of change.json: each score of the later visit less the earlier one's."""
    for results in (earlier, later):
        if results["format_version"] != FORMAT_VERSION:
            raise InputError(
                f"Results of SteadyCT {results['product_version']} are on another scale. "
                "Analyse that scan again."
            )
    visits = visits or (Visit(), Visit())
    dates = visits[0].date, visits[1].date
    years = (dates[1] - dates[0]).days / 365.25 if dates[0] and dates[1] else None
    lungs = earlier["regions"][Region.WHOLE_LUNG], later["regions"][Region.WHOLE_LUNG]
    ratio = lungs[1]["volume_ml"] / lungs[0]["volume_ml"]
    differences, obstacle = _differences(earlier, later), _obstacle(earlier, later, ratio)
    # One standard error of calibration is part of any repeat scan, and so of QIBA's figure.
    doubts = (max(r["calibration"]["uncertainty_hu"] - 1, 0) for r in (earlier, later))
    limit = math.hypot(REPEATABILITY_HU, *(2 * doubt for doubt in doubts))
    limit += PROTOCOL_DISAGREEMENT_HU if differences else 0

    def region(before: Results, after: Results) -> dict[str, Any]:
        first, second = before["harmonized"], after["harmonized"]
        # As in a sponge, density above air falls in proportion as the lungs expand.
        adjusted = (second["perc15_hu"] + 1000) * ratio - 1000 - first["perc15_hu"]
        changes = {
            "volume_ml": after["volume_ml"] - before["volume_ml"],
            "adjusted_perc15_hu": adjusted,
            **{key: second[key] - first[key] for key in ("perc15_hu", "laa950_percent")},
            "affected_percent": after["affected_percent"] - before["affected_percent"],
        }
        shares = (
            before["volume_ml"] / lungs[0]["volume_ml"],
            after["volume_ml"] / lungs[1]["volume_ml"],
        )
        reason = obstacle or _other_share(*shares)
        verdict = NO_CHANGE if abs(adjusted) < limit else LOST if adjusted < 0 else GAINED
        rated = years if years and abs(years) >= _SHORTEST_YEARS and not reason else None
        return {
            "verdict": NOT_COMPARABLE if reason else verdict,
            "reason": reason,
            **changes,
            "per_year": {key: rated and value / rated for key, value in changes.items()},
        }

    notices = _notices(earlier, later, visits, years)
    return {
        "format_version": FORMAT_VERSION,
        "product_version": steadyct.__version__,
        "years": years,
        "volume_ratio": ratio,
        "limit_hu": limit,
        "regions": {
            name: region(scores, later["regions"][name])
            for name, scores in earlier["regions"].items()
            if name in later["regions"]
        },
        "acquisition_differences": differences,
        "flags": [notice.flag.code for notice in notices],
        "warnings": list(map(str, notices)),
    }


def _differences(earlier: Results, later: Results) -> dict[str, list[Any]]:
    """Return both values of whatever is known to differ between the two protocols."""
    first, second = ({**r["acquisition"], **r["quality"]} for r in (earlier, later))
    return {
        key: [first[key], second[key]]
        for key in ("manufacturer", "model", "kernel", *_ALIKE)
        if first[key]
        and second[key]
        and (
            _apart(first[key], second[key], _ALIKE[key])
            if key in _ALIKE
            else first[key] != second[key]
        )
    }


def _obstacle(earlier: Results, later: Results, ratio: float) -> str | None:
    """Return why the two scans cannot be compared at all, if they cannot."""
    aortas = [r["calibration"]["aorta_on_scale_hu"] for r in (earlier, later)]
    contrast = [r["calibration"]["contrast"] for r in (earlier, later)]
    if contrast[0] != contrast[1]:
        return (
            f"Only the {'earlier' if contrast[0] else 'later'} scan is known to have contrast, "
            "which makes the lungs denser."
        )
    if contrast[0] and abs(aortas[0] - aortas[1]) > _MAX_AORTA_DIFFERENCE_HU:
        return f"The contrast differs: the aorta reads {aortas[0]:.0f} and {aortas[1]:.0f} HU."
    cuts = [set(r["quality"]["lungs_cut_off"]) for r in (earlier, later)]
    masses = [r["regions"][Region.WHOLE_LUNG]["harmonized"]["mass_g"] for r in (earlier, later)]
    sides = [{name for name in r["regions"] if name.endswith("lung")} for r in (earlier, later)]
    if sides[0] != sides[1] or (any(cuts) and _apart(masses[0], masses[1], _MAX_MASS_RATIO)):
        return (
            "The coverage differs: the scans do not hold the same part of the lungs "
            f"({masses[0]:.0f} and {masses[1]:.0f} g of them)."
        )
    if _apart(ratio, 1, MAX_VOLUME_RATIO):
        return (
            f"The lung volume differs by {abs(ratio - 1):.0%}, too much to adjust for. "
            "The depth of breath was not the same."
        )
    return None


def _other_share(earlier: float, later: float) -> str | None:
    if _apart(earlier, later, _MAX_SHARE_RATIO) and abs(earlier - later) > _MAX_SHARE_DIFFERENCE:
        return (
            f"This region was {earlier:.0%} of the lungs' volume and is now {later:.0%}: "
            "it has collapsed or swollen, or its borders differ."
        )
    return None


def _apart(first: float, second: float, ratio: float) -> bool:
    return max(first, second) > ratio * min(first, second)


def _notices(
    earlier: Results, later: Results, visits: tuple[Visit, Visit], years: float | None
) -> list[Notice]:
    supplied = [r["anatomy"]["right_lung"] == "supplied" for r in (earlier, later)]
    notes = {
        FollowUpFlag.DIFFERENT_PATIENTS: visits[0].is_of_another_patient_than(visits[1])
        and "Check that both scans are of one person.",
        FollowUpFlag.DATES_REVERSED: (years or 0) < 0
        and "Changes are the second scan less the first; yearly rates follow the dates.",
        FollowUpFlag.SHORT_INTERVAL: years is not None
        and abs(years) < _SHORTEST_YEARS
        and "They are under three months apart.",
        FollowUpFlag.CONTRAST_UNKNOWN: any(
            r["calibration"]["blood_hu"] is None for r in (earlier, later)
        )
        and "Compare them only if both have it, or neither.",
        FollowUpFlag.MASKS_DIFFER: supplied[0] != supplied[1]
        and "Masks from different tools differ in volume.",
    }
    return [flag.notice(f"{flag.value}. {advice}") for flag, advice in notes.items() if advice]
