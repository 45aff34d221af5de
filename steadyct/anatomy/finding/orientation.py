"""Checking that the patient lies the way that the header says."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.densities import AERATED_BELOW_HU
from steadyct.anatomy.finding.body import LUNG_SECTION_MM2, Body
from steadyct.anatomy.finding.spine import canal_evidence
from steadyct.anatomy.finding.trachea import find_trachea
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.parallel import spread_over
from steadyct.volume.coarse import Coarse
from steadyct.volume.morphology import Mask

_CHEST_AREA_MM2 = 7000
_SAMPLED_SLICES = 12
_DEEP_GAP, _NO_GAP = 0.45, 0.8
_CLEAR_CANAL = 0.3
_CANAL_LEAD = 0.45
_SLAB_MM, _WHOLE_MM = 40, 130
_SLAB_TAPER, _WHOLE_TAPER = 1.04, 1.12
_TRACHEA_MM = 15
_OFF_CENTRE_MM = 4


def turned_axes(coarse: Coarse, body: Body) -> str | None:
    """Say so if the scan's axes are not the patient's, which needs no lungs to be found."""
    if body.sections_mm2.max() < _CHEST_AREA_MM2:
        return None
    profiles = (body.sections_mm2, body.footprint.sum(axis=1), body.footprint.sum(axis=0))
    along, deep, across = map(_gap, profiles, coarse.adult_mm)
    if across > _NO_GAP and min(along, deep) < _DEEP_GAP:
        place = "above" if along < deep else "behind"
        return f"one lung lies {place} the other, so its orientation is turned"
    tissue = coarse.levelled[:, ::4, ::4] > AERATED_BELOW_HU
    by_slice, by_row = tissue.sum(axis=(1, 2)), tissue.sum(axis=(0, 2))
    if (
        by_slice[[0, -1]].max() < 0.15 * by_slice.max()
        and by_row[[0, -1]].min() > 0.3 * by_row.max()
    ):
        return (
            "the body runs from front to back, not from head to feet, so its orientation is turned"
        )
    return None


def flipped_axes(coarse: Coarse, body: Body, lungs: Mask) -> str | None:
    """Say so if the chest is back to front or upside down."""
    lungs = body.frame.upright(lungs)
    areas = np.array([np.count_nonzero(plane) for plane in lungs]) * coarse.pixel_mm2
    levels = np.flatnonzero(areas > LUNG_SECTION_MM2)
    if not levels.size:
        return None
    if _is_back_to_front(coarse, body, lungs, levels):
        return "the spine lies in front of the heart, so its orientation is back to front"
    if _is_upside_down(coarse, body, lungs, levels):
        return "the apices of the lungs point to the feet, so its orientation is upside down"
    return None


def is_mirrored(coarse: Coarse, body: Body, labels: NDArray[np.uint8]) -> bool:
    """Whether the heart and the descending aorta, as far as they show, lie on the right."""
    sizes = [np.count_nonzero(labels == side.value) for side in LUNGS]
    if min(sizes) < 0.25 * max(sizes):
        return False
    dz, _, dx = coarse.adult_mm
    labels = body.frame.upright(labels)
    in_aorta = labels == Structure.AORTA.value
    columns = np.flatnonzero(in_aorta) % labels.shape[2]
    aorta_mm = (np.mean(columns) - body.frame.column) * dx if columns.size else 0
    heart_mm = _heart_offset(labels) * dx
    # Either can be on the right in a chest that is not mirrored, and in a few slices both can.
    nearest = _OFF_CENTRE_MM if len(labels) * dz > _SLAB_MM else -2 * _OFF_CENTRE_MM
    together = aorta_mm + heart_mm < -2 * _OFF_CENTRE_MM
    # A heart can lie in the middle, and then the aorta's whole course decides.
    all_along = aorta_mm < -_OFF_CENTRE_MM and in_aorta.any(axis=(1, 2)).sum() * dz > _WHOLE_MM / 2
    return bool(max(aorta_mm, heart_mm) < nearest and (together or all_along))


def _gap(profile: NDArray[Any], step_mm: float) -> float:
    """Return the deepest dip near the middle of the air, as a share of the lower peak beside it."""
    smooth = ndimage.gaussian_filter1d(profile.astype(float), 6 / step_mm)
    peaks = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1])
    share = smooth.cumsum() / smooth.sum()
    middle = (share > 0.25) & (share < 0.75)
    return float(np.min(smooth[middle] / peaks[middle], initial=1))


def _is_back_to_front(coarse: Coarse, body: Body, lungs: Mask, levels: NDArray[np.intp]) -> bool:
    sample = levels[spread_over(len(levels), _SAMPLED_SLICES)]
    planes = body.frame.upright(coarse.levelled[sample]).astype(np.float32)
    by_row = lungs[sample].sum(axis=(0, 2))
    behind, ahead = (
        canal_evidence(planes[:, ::way], coarse.adult_mm[1:], by_row[::way], body.frame.column)
        for way in (1, -1)
    )
    return ahead > max(_CLEAR_CANAL, behind + _CANAL_LEAD / np.sqrt(len(sample)))


def _is_upside_down(coarse: Coarse, body: Body, lungs: Mask, levels: NDArray[np.intp]) -> bool:
    """The chest narrows towards the neck, which is the end that has the trachea."""
    dz = coarse.adult_mm[0]
    span_mm = np.ptp(levels) * dz
    if span_mm < _SLAB_MM or len(levels) < 3:
        return False
    across = lungs[levels].max(axis=1)
    widths = across.shape[1] - across.argmax(axis=1) - across[:, ::-1].argmax(axis=1)
    lower, _, upper = (np.percentile(third, 60) for third in np.array_split(widths, 3))
    if upper < _SLAB_TAPER * lower:
        return False

    def trachea_mm(way: int) -> float:
        held = find_trachea(coarse, body, np.s_[::way])[0][::way].max(axis=(1, 2))
        return float(
            held[round(levels.mean() if way > 0 else len(held) - levels.mean()) :].sum() * dz
        )

    above, below = trachea_mm(1), trachea_mm(-1)
    closed = levels[0] > 0 and levels[-1] < len(lungs) - 1
    whole = closed and span_mm > _WHOLE_MM and upper > _WHOLE_TAPER * lower
    return bool(below > max(_TRACHEA_MM, 1.5 * above) or (whole and above < _TRACHEA_MM))


def _heart_offset(labels: NDArray[np.uint8]) -> float:
    """Return how far left of the chest's middle the wide gap between the lungs' fronts lies."""
    right, left = (labels[::2, ::2] == side.value for side in LUNGS)
    # Lower down, the gap is the diaphragm's.
    areas = np.minimum(right.sum(axis=(1, 2)), left.sum(axis=(1, 2)))
    by_row = (right | left).sum(axis=(0, 2)).cumsum()
    both = right.any(axis=2) & left.any(axis=2) & (areas > 0.6 * areas.max())[:, None]
    both &= by_row < 0.4 * by_row[-1]
    if not both.any():
        return 0.0
    last = labels.shape[2] - 1
    right, left = right[both], left[both]
    gap_start, gap_end = last - right[:, ::-1].argmax(axis=1), left.argmax(axis=1)
    start, end = right.argmax(axis=1), last - left[:, ::-1].argmax(axis=1)
    offsets = (gap_start + gap_end - np.median(start + end)) / 2
    weights = (gap_end - gap_start).clip(0) ** 3.0
    return float(offsets @ weights / max(weights.sum(), 1))
