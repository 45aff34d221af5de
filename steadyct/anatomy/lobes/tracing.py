"""Placing the border between lobes: where bronchi and vessels put it, and on any line there.

The whole lung is searched on the coarse grid, and then the scan itself near the surface found.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from steadyct.anatomy.lobes.lines import Lines, standardized
from steadyct.anatomy.lobes.lung import Lung, Supply
from steadyct.anatomy.lobes.search import STRIDE, best_facets, facet_means, facet_sums
from steadyct.anatomy.lobes.surface import PITCH_MM, FissureSurface
from steadyct.anatomy.structures import Fissure
from steadyct.volume.filters import Floats

# Anatomy: how steeply each fissure usually rises towards the back, in degrees.
_TILTS = {Fissure.RIGHT_OBLIQUE: 45, Fissure.RIGHT_HORIZONTAL: 0, Fissure.LEFT_OBLIQUE: 55}
# The rest are fitted to the model-labelled fissure points, in standard deviations of a facet's
# evidence. A bold line must outshine vessels.
_BOLD_WEIGHT, _BOLD_HANDICAP = 1.5, 3.5
# Beside a line's weight of 1: a clear zone, and other vessels' territories this far to each side.
_CLEAR_WEIGHT, _PARTED_WEIGHT, _PARTED_MM = 0.7, 0.5, 4.5
# What a facet costs, so that a surface does not wander to gather chance evidence. The horizontal
# fissure is small and faint, and would leave the lung altogether at the oblique ones' price.
_OBLIQUE_AREA_COST, _HORIZONTAL_AREA_COST, _SLOPE_COST = 0.9, 0.1, 0.01
# The most that bronchi and vessels can hold against a facet, so that a plain line still wins.
_MOST_COST = 2.0
# The oblique fissure's line and its clear zone are no evidence of the horizontal one.
_LINE_MM, _CLEAR_ZONE_MM = 4, 9
# A mark is this exact, holds the surface this far around, lets it slope so, and costs this a mm.
_MARK_MM, _MARK_REACH_MM, _MARK_SLOPE, _MARK_COST = 1.0, 15, 0.6, 4.0


@dataclass(frozen=True)
class _Pass:
    """One search, among surfaces near a given one."""

    on_coarse_grid: bool
    reach_mm: float
    step_mm: float
    slopes: int
    """How many steps of slope to either side. Each rises by two offsets from node to node."""
    cost_per_mm: float
    """For each mm of lung that a facet leaves on the other side from its vessel."""
    vessel_weight: float
    """Of the clear zone and the territories, which place a border less exactly than its line."""
    pliancy: float
    """Scales the evidence against the cost of bending."""

    @property
    def offsets_mm(self) -> Floats:
        return np.arange(-self.reach_mm, self.reach_mm + 0.1, self.step_mm)


# Anatomy: even a collapsed or distended lobe leaves the fissure within 78 mm of the lung's middle.
_WIDE = _Pass(
    on_coarse_grid=True,
    reach_mm=78,
    step_mm=1.5,
    slopes=3,
    cost_per_mm=0.06,
    vessel_weight=1,
    pliancy=1,
)
# Fitted to the model-labelled fissure points: a second look, around the first surface.
_NEAR = _Pass(
    on_coarse_grid=False,
    reach_mm=16,
    step_mm=1.0,
    slopes=3,
    cost_per_mm=0.12,
    vessel_weight=0.4,
    pliancy=1.5,
)


@dataclass(frozen=True, eq=False)
class Search:
    """What is known when a border is looked for."""

    lung: Lung
    supply: Supply
    fissure: Fissure
    marks: Floats
    """Positions that the user says are on it."""

    def trace(self, above: FissureSurface | None = None) -> FissureSurface:
        """Return the surface with the most evidence, in the lung or in its part `above` another.

        Whether that evidence is enough is judged later.
        """
        lung, points = self.lung, self._points(above)
        plane = FissureSurface.plane(points, usual_normal(self.fissure, lung), lung.axes[2])
        rough = self._best(plane, _WIDE, self.supply.sides(self.fissure), above)
        sides = self.supply.majority(lung.voxels_at(points), np.sign(rough.place(points)[1]))
        return self._through_marks(self._best(rough, _NEAR, sides, above))

    def _points(self, above: FissureSurface | None) -> Floats:
        points = self.lung.points
        kept = points[above.place(points)[1] > 0] if above else points
        return kept if len(kept) else points

    def _best(
        self, surface: FissureSurface, search: _Pass, sides: Floats, above: FissureSurface | None
    ) -> FissureSurface:
        lung, offsets = self.lung, search.offsets_mm
        voxels = surface.voxels(lung, offsets)
        valid, clear = lung.interior.take(voxels), self.supply.clearance.take(voxels)
        territories = self.supply.territories.take(voxels)
        parted, apart = np.zeros_like(clear), round(_PARTED_MM / search.step_mm)
        parted[..., apart:-apart] = territories[..., 2 * apart :] != territories[..., : -2 * apart]
        if above:
            over = _heights_over(above, surface, offsets)
            valid &= over > _LINE_MM
            territories *= over > 0
            parted *= over > _CLEAR_ZONE_MM
            np.minimum(clear, 0, out=clear, where=over < _CLEAR_ZONE_MM)
        hu, valid = surface.profiles(lung, offsets, valid, search.on_coarse_grid)
        lines = Lines.of(hu, valid)
        subtle, bold = lines.faint, lines.bold
        for weight, votes in ((_CLEAR_WEIGHT, clear), (_PARTED_WEIGHT, parted)):
            subtle += np.float32(search.vessel_weight * weight) * standardized(votes, valid)
        scores = _facet_scores(subtle, bold, facet_means(valid), search.slopes)
        area = facet_means(territories > 0)
        misplaced_mm = facet_means(sides.astype(np.float32).take(territories)).cumsum(axis=2)
        misplaced_mm = search.step_mm * (misplaced_mm - misplaced_mm.min(axis=2, keepdims=True))
        is_horizontal = self.fissure is Fissure.RIGHT_HORIZONTAL
        costs = (_HORIZONTAL_AREA_COST if is_horizontal else _OBLIQUE_AREA_COST) * area
        costs += (search.cost_per_mm * misplaced_mm).clip(None, _MOST_COST)
        scores -= (costs + self._mark_costs(surface, offsets)).astype(np.float32)[:, :, None, None]
        scores *= np.float32(search.pliancy)
        *_, best = best_facets(scores)
        weights = np.take_along_axis(area, best[..., None], 2)[..., 0]
        return surface.fitted(surface.heights[::STRIDE, ::STRIDE] + offsets[best], weights + 0.01)

    def _mark_costs(self, surface: FissureSurface, offsets: Floats) -> Floats:
        nodes = surface.heights[::STRIDE, ::STRIDE]
        costs = np.zeros((*nodes.shape, len(offsets)))
        indices, over = surface.place(self.marks)
        for index, height in zip(indices.T, over, strict=True):
            away_mm = _distances_mm(nodes.shape, STRIDE, index)[..., None]
            off_mm = (np.abs(offsets - height) - _MARK_MM - _MARK_SLOPE * away_mm).clip(0)
            costs += _MARK_COST * off_mm / (1 + (away_mm / _MARK_REACH_MM) ** 4)
        return costs

    def _through_marks(self, surface: FissureSurface) -> FissureSurface:
        """Bend the surface to any mark that it still misses."""
        if not len(self.marks):
            return surface
        indices, over = surface.place(self.marks)
        missed = over - over.clip(-_MARK_MM, _MARK_MM)
        apart_mm = PITCH_MM * np.linalg.norm(indices[:, None] - indices[..., None], axis=0)
        weights = np.linalg.solve(_influence(apart_mm) + 0.02 * np.eye(len(missed)), missed)
        bends = [_influence(_distances_mm(surface.heights.shape, 1, at)) for at in indices.T]
        heights = surface.heights + np.tensordot(weights, bends, 1)
        return replace(surface, heights=heights.astype(np.float32))


def usual_normal(fissure: Fissure, lung: Lung) -> Floats:
    """Return the direction that a fissure usually faces, towards the lobes above it."""
    tilt = np.radians(_TILTS[fissure])
    return np.asarray(np.array([np.cos(tilt), -np.sin(tilt), 0]) @ lung.axes)


def _heights_over(other: FissureSurface, surface: FissureSurface, offsets: Floats) -> Floats:
    """Return how far a surface's samples and offsets lie above another, from every eighth."""
    some = np.linspace(offsets[0], offsets[-1], len(offsets) // 8)
    points = surface.points[:, :, None] + some[:, None] * surface.axes[2]
    over = other.place(points.reshape(-1, 3))[1].reshape(points.shape[:3])
    shares = np.array([np.interp(offsets, some, row) for row in np.eye(len(some))], np.float32)
    return np.asarray(over.astype(np.float32) @ shares)


def _distances_mm(shape: tuple[int, ...], stride: int, index: Floats) -> Floats:
    return np.asarray(PITCH_MM * np.hypot(*(np.indices(shape) * stride - index[:, None, None])))


def _influence(away_mm: Floats) -> Floats:
    return np.asarray(1 / (1 + (away_mm / (2 * _MARK_REACH_MM)) ** 2) ** 2)


def _facet_scores(subtle: Floats, bold: Floats, area: Floats, slopes: int) -> Floats:
    scores, as_bold = (facet_sums(samples, slopes, slopes) for samples in (subtle, bold))
    # A thick fissure passes for a vessel, so it has to win on its brightness alone.
    as_bold *= _BOLD_WEIGHT
    as_bold -= _BOLD_HANDICAP
    np.maximum(scores, as_bold, out=scores)
    # Streaks make chance evidence stronger at the slopes of the scanner's own planes.
    row, column, height = np.nonzero(area[..., ::3] > 0.5)
    chance = np.sqrt(np.square(scores[row, column, :, :, 3 * height].clip(None, 0)).sum(axis=0))
    scores *= (np.median(chance) / chance.clip(1e-6)).clip(None, 1)[..., None]
    steps = np.arange(-slopes, slopes + 1, dtype=np.float32)
    scores -= _SLOPE_COST * (steps[:, None] ** 2 / 2 + steps**2)[..., None]
    return scores
