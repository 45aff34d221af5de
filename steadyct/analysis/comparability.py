"""Whether two visits can be compared, and how large a change must be to count."""

from __future__ import annotations

import math
from typing import Any

from steadyct.analysis.change import FollowUpFlag
from steadyct.analysis.results import Results
from steadyct.errors import InputError
from steadyct.flags import Notice
from steadyct.options import KEEP_RESOLUTION
from steadyct.records import FORMAT_VERSION

REPEATABILITY_HU = 11
"""Of volume-adjusted Perc15 on one protocol: QIBA's figure, as a secondary source quotes it."""

PROTOCOL_DISAGREEMENT_HU = 3
"""What harmonized Perc15 moves by between real kernels and slices; see docs/figures.md."""

MAX_VOLUME_RATIO = 1.25
"""Beyond this, the sponge model's error of a few percent nears the limit."""

SHORTEST_YEARS = 0.25
"""Over less time, a yearly rate would be mostly the scans' own scatter, multiplied."""

# Lung is about a twentieth blood, so this much in the aorta is 5 HU in the lungs.
_MAX_AORTA_DIFFERENCE_HU = 100
# Ratios that two runs of one protocol stay within, and neighbouring protocols do not.
_ALIKE = {
    "noise_hu": 1.3, "edge_width_mm": 1.15, "slice_thickness_mm": 1.2, "kvp": 1.05,
    "energy_kev": 1.02,
}  # fmt: skip


def check_standard(results: Results) -> None:
    """Refuse an analysis whose scan is not on today's standard, so cannot meet another."""
    if results.format_version != FORMAT_VERSION:
        raise InputError(
            f"Results of SteadyCT {results.product_version} are on another scale. "
            "Analyse that scan again."
        )
    if results.options[KEEP_RESOLUTION.name]:
        raise InputError(
            "A scan that kept its resolution cannot be compared with another: the kernel would "
            "pass for a change. Analyse it again without that option."
        )


def protocol_differences(earlier: Results, later: Results) -> dict[str, list[Any]]:
    """Return both values of whatever is known to differ between the two protocols."""
    first, second = ({**vars(r.acquisition), **vars(r.quality)} for r in (earlier, later))
    differing = [
        key
        for key in ("manufacturer", "model", "kernel", *_ALIKE)
        if first[key]
        and second[key]
        and (
            is_apart(first[key] / second[key], _ALIKE[key])
            if key in _ALIKE
            else first[key] != second[key]
        )
    ]
    # An ordinary scan has no energy, and differs from any that has.
    differing += ["energy_kev"] * (bool(first["energy_kev"]) != bool(second["energy_kev"]))
    return {key: [first[key], second[key]] for key in differing}


def limit_hu(earlier: Results, later: Results) -> float:
    """Return the least change in adjusted Perc15 that is measurable between these scans."""
    # A standard error of 2 HU in calibration is part of any repeat scan, as QIBA measured it.
    doubts = (max(r.calibration.uncertainty_hu - 2, 0) for r in (earlier, later))
    limit = math.hypot(REPEATABILITY_HU, *(2 * doubt for doubt in doubts))
    return limit + PROTOCOL_DISAGREEMENT_HU * bool(protocol_differences(earlier, later))


def contrast_obstacle(earlier: Results, later: Results) -> str | None:
    """Return why contrast keeps the two scans from being compared, if it does."""
    first, second = earlier.calibration, later.calibration
    if first.contrast != second.contrast:
        return (
            f"Only the {'earlier' if first.contrast else 'later'} scan is known to have contrast, "
            "which makes the lungs denser."
        )
    aortas = first.blood_hu or 0, second.blood_hu or 0
    if first.contrast and abs(aortas[0] - aortas[1]) > _MAX_AORTA_DIFFERENCE_HU:
        return f"The contrast differs: the aorta reads {aortas[0]:.0f} and {aortas[1]:.0f} HU."
    return None


def breath_obstacle(volume_ratio: float) -> str | None:
    """Return why the depth of breath keeps the two scans from being compared, if it does."""
    if not is_apart(volume_ratio, MAX_VOLUME_RATIO):
        return None
    return (
        f"The lung volume differs by {abs(volume_ratio - 1):.0%}, too much to adjust for. "
        "The depth of breath was not the same."
    )


def is_apart(ratio: float, most: float) -> bool:
    """Whether either of two values is more than `most` times the other."""
    return not 1 / most <= ratio <= most


def doubts_about(earlier: Results, later: Results, years: float | None) -> list[Notice]:
    """Return the warnings that the two analyses and their interval give rise to."""
    supplied = [r.anatomy["right_lung"] == "supplied" for r in (earlier, later)]
    notes = {
        FollowUpFlag.SHORT_INTERVAL: years is not None
        and years < SHORTEST_YEARS
        and "They are under three months apart.",
        FollowUpFlag.CONTRAST_UNKNOWN: any(r.calibration.blood_hu is None for r in (earlier, later))
        and "Compare them only if both have it, or neither.",
        FollowUpFlag.MASKS_DIFFER: supplied[0] != supplied[1]
        and "Only what is lung in both is compared.",
    }
    return [flag.notice(f"{flag.value}. {advice}") for flag, advice in notes.items() if advice]
