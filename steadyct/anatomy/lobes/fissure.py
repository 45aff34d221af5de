"""Tracing a fissure, and judging whether the scan really shows it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from steadyct.anatomy.lobes.evidence import FissureEvidence
from steadyct.anatomy.lobes.lung import STEP_MM, Lung
from steadyct.anatomy.lobes.search import FACET, STRIDE, best_facets, facet_sums
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.progress import Progress
from steadyct.volume.filters import Floats

_CLEAR_WEIGHT = 0.7
_BOLD_WEIGHT, _BOLD_HANDICAP = 1.5, 3.5
_SLOPE_COSTS = (0.01, 0.02)
_BESIDE_HEART_COST, _MOST_COST = 0.15, 2.0
"""For each mm of that corner given to the lower lobe, and in all: a clear line still wins."""
_SURE_SCORES = (1.8, 2.8, 1.2)
"""A facet's mean for a faint line in a clear zone, for a bold line, and for a clear zone alone.

The best surface through lung that has no fissure reaches about half of each.
"""
_MIN_FACETS = 40
_GAP_MM, _CLEAR_ZONE_MM = 4, 9


@dataclass(frozen=True)
class Course:
    """Where a fissure is looked for."""

    degrees: float
    """How steeply it usually rises towards the back."""
    heights_mm: tuple[int, int]
    """From a plane at that tilt through the middle of the lung."""
    slopes: tuple[int, int]
    """How far it may slope from the plane, in quarters: from side to side, and front to back."""
    toll: float
    """What each facet costs. Without it, a surface would wander to gather chance evidence."""
    heart: int = 0
    """For an oblique fissure, 1 if the heart is to the lung's left, and -1 if to its right."""


COURSES = {
    "right_oblique": Course(45, (-76, 76), (5, 3), 0.3, heart=1),
    "right_horizontal": Course(0, (-90, 50), (4, 4), 1.1),
    "left_oblique": Course(55, (-76, 76), (5, 3), 0.3, heart=-1),
}


def trace(lung: Lung, course: Course, progress: Progress) -> FissureSurface | None:
    """Return the fissure, or None if no surface stands out from chance."""
    if not lung.has_interior:
        return None
    lowest, highest = course.heights_mm
    middle, reach = (highest + lowest) // 2, (highest - lowest) // 2
    plane = FissureSurface.through(lung, course.degrees, middle)
    evidence = FissureEvidence.around(plane, lung, reach)
    if evidence is None:
        return None
    progress.report(0.3)
    area = facet_sums(evidence.valid)[:, :, 0, 0] / FACET
    subtle = evidence.faint + np.float32(_CLEAR_WEIGHT) * evidence.clear
    scores = _facet_scores(subtle, evidence.bold, area, course)
    if course.heart:
        beside_heart = area * _beside_heart(lung, plane, course, area.shape)
        costs = (_BESIDE_HEART_COST * beside_heart.cumsum(axis=2)).clip(None, _MOST_COST)
        scores -= costs[:, :, None, None]
    progress.report(0.5)
    *_, heights = best_facets(scores)
    progress.report(0.9)
    weights = np.take_along_axis(area, heights[..., None], 2)[..., 0]
    sheet = plane.fitted(heights + float(lowest), weights)
    on_sheet = np.rint(sheet.heights - lowest).astype(int).clip(0, 2 * reach)[..., None]
    facets, *sums = (
        float(np.take_along_axis(samples, on_sheet, 2).sum())
        for samples in (evidence.valid / FACET, subtle, evidence.bold, evidence.clear)
    )
    is_sure = facets > _MIN_FACETS and np.any(np.divide(sums, facets) > _SURE_SCORES)
    return sheet if is_sure else None


def part_above(lung: Lung, fissure: FissureSurface) -> Lung:
    """Return the lung above a fissure, without the evidence that this fissure accounts for."""
    _, dz, dy = lung.coarse_mm
    clearance = lung.clearance.copy()
    y_mm = (np.arange(clearance.shape[2]) + 0.5) * dy
    for z in range(clearance.shape[1]):
        over_mm = fissure.depth_under((z + 0.5) * dz, y_mm, fissure.heights.T).T
        np.minimum(clearance[:, z], 0, out=clearance[:, z], where=over_mm < _CLEAR_ZONE_MM)
        clearance[:, z][over_mm < _GAP_MM] = np.nan
    return replace(lung, clearance=clearance)


def _beside_heart(
    lung: Lung, plane: FissureSurface, course: Course, shape: tuple[int, ...]
) -> Floats:
    """Return 1 for facets in the front, inner corner of the lung, which is never lower lobe."""
    inside = np.isfinite(lung.clearance[:, ::3])
    x, y = (np.flatnonzero(inside.any(axis=others)) for others in ((1, 2), (0, 1)))
    rows, columns, heights = np.ix_(*map(np.arange, shape))
    along, up = columns * STRIDE * STEP_MM, course.heights_mm[0] + heights
    y_mm = plane.origin[1] + along * np.cos(plane.tilt) - up * np.sin(plane.tilt)
    backward = (y_mm / lung.coarse_mm[2] - y[0]) / (np.ptp(y) + 1)
    inward = course.heart * (rows * STRIDE - x.mean()) / (np.ptp(x) + 1)
    corner = np.interp(backward, (0.15, 0.35), (1, 0)) * np.interp(inward, (-0.15, 0.1), (0, 1))
    return np.asarray(corner, np.float32)


def _facet_scores(subtle: Floats, bold: Floats, area: Floats, course: Course) -> Floats:
    scores, as_bold = (facet_sums(samples, *course.slopes) for samples in (subtle, bold))
    # A thick fissure passes for a vessel, so it has to win on its brightness alone.
    as_bold *= _BOLD_WEIGHT
    as_bold -= _BOLD_HANDICAP
    np.maximum(scores, as_bold, out=scores)
    # Streaks make chance evidence stronger at the slopes of the scanner's own planes.
    row, column, height = np.nonzero(area[..., ::3] > 0.5)
    chance = np.sqrt(np.square(scores[row, column, :, :, 3 * height].clip(None, 0)).sum(axis=0))
    scores *= (np.median(chance) / chance.clip(1e-6)).clip(None, 1)[..., None]
    across, along = np.ix_(*(np.arange(-most, most + 1) for most in course.slopes))
    costs = _SLOPE_COSTS[0] * across**2 + _SLOPE_COSTS[1] * along**2
    scores -= costs.astype(np.float32)[..., None]
    scores -= np.float32(course.toll) * area[:, :, None, None]
    return scores
