"""The central airways as a tree, and the lobar bronchi in it.

The mask of the airways stops wherever it might leak, which on thick slices is before the lobar
bronchi. A cheapest path may cross a blurred stretch, so this tree goes further.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from steadyct.anatomy.paths import PathTree
from steadyct.anatomy.structures import LUNGS, Lobe, Structure, is_lung, lobes_of
from steadyct.compiled import kernel
from steadyct.volume.coarse import Coarse
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import ALL_AXES, dilate, erode

# Anatomy: from the lower trachea, the segmental bronchi lie within this box (up, back, left).
_REACH_MM = np.array([[-175, -60, -90], [20, 85, 95]])
# Anatomy: a main bronchus ends within this of the trachea's side.
_MEDIASTINUM_MM = 50
# Anatomy: a lobar bronchus is up to 11 mm wide, so its wall is this near to its axis.
_WALL_WITHIN_MM = 5.5
# Fitted by eye to the development scans: the wall of a plain bronchus stands this far above its
# lumen on the coarse grid, and lung between vessels stays under the share `_LUNG_LIKE` of that.
_WALL_HU, _LUNG_LIKE = 400, 0.36
# Physics: air, and a lumen that is half blurred into its wall.
_AIR_HU, _HALF_WALL_HU = -900, -400
# Anatomy: a branch has left the trunk once it is clear of a main bronchus's radius, and counts
# if it goes on for a little. A lobar bronchus is about this long, and as far from the next.
_TRUNK_MM, _SHORTEST_MM, _LOBAR_MM = 8, 10.5, 14
# Anatomy: how far from the carina each lobar bronchus leaves the trunk, with a margin.
_ORIGINS_MM = {Lobe.RIGHT_UPPER: (0, 45), Lobe.RIGHT_MIDDLE: (22, 80), Lobe.LEFT_UPPER: (20, 80)}
# Anatomy: where it heads (up, back, outward), and how far it may stray from that, in degrees.
_HEADINGS = {
    Lobe.RIGHT_UPPER: (0.35, -0.3, 0.9),
    Lobe.RIGHT_MIDDLE: (-0.3, -0.9, 0.3),
    Lobe.LEFT_UPPER: (0.35, -0.65, 0.65),
}
# By eye, in the development scans: no lobar bronchus strays further from its heading.
_STRAY_DEGREES = 55
# Anatomy: where the trunk heads in a lower lobe.
_BASAL = (-1.0, 0.5, 0.3)


@dataclass(frozen=True, eq=False)
class BronchialTree:
    """Points along the airways, in an adult's mm from the scan's corner (up, back, left)."""

    points: Floats
    parents: NDArray[np.int32]
    """The point before each, towards the trachea."""
    lobes: NDArray[np.uint8]
    """The `Lobe` that each point leads to alone, or 0."""

    def of(self, *lobes: Lobe) -> Floats:
        """Return the points of these lobes' bronchi."""
        return self.points[np.isin(self.lobes, lobes)]


@dataclass(frozen=True)
class _Branch:
    """What leaves a trunk at one place. Its heading is (up, back, outward)."""

    first: int
    origin_mm: float
    heading: Floats
    size: int

    def follows(self, direction: tuple[float, ...]) -> bool:
        return bool(self.heading @ _unit(direction) > np.cos(np.radians(_STRAY_DEGREES)))


def trace_bronchi(coarse: Coarse, labels: NDArray[np.uint8], axes: Floats) -> BronchialTree:
    """Follow the airways from the trachea in coarse `labels`. `axes` are the patient's own."""
    mm = np.array(coarse.adult_mm)
    trachea = np.flatnonzero(labels == Structure.TRACHEA.value)
    if not trachea.size:
        return BronchialTree(np.empty((0, 3)), np.empty(0, np.int32), np.empty(0, np.uint8))
    root = np.array(np.unravel_index(trachea[len(trachea) // 3], labels.shape))
    corner, end = (root + _REACH_MM / mm).clip(0).astype(int)
    box = tuple(map(slice, corner, end))
    tree = _airway_paths(np.array(coarse.levelled[box]), is_lung(labels[box]), root - corner, mm)
    points = (np.transpose(np.unravel_index(tree.voxels, tree.shape)) + corner + 0.5) * mm
    return BronchialTree(points, tree.parents, _named(tree, points @ axes.T))


def _airway_paths(
    hu: NDArray[np.int16], lungs: NDArray[np.bool_], root: NDArray[np.intp], mm: Floats
) -> PathTree:
    """Return the paths from the root that are more like a bronchus than like lung."""
    directions = np.array(list(product((-1, 0, 1), repeat=3)))[:13]
    reaches = np.rint(_WALL_WITHIN_MM / np.linalg.norm(directions * mm, axis=1)).clip(1).astype(int)
    lumen = np.zeros(hu.shape, bool)
    inner = tuple(slice(n, -n) for n in (np.abs(directions.T) * reaches).max(axis=1))
    lumen[inner] = hu[inner] < _HALF_WALL_HU
    walls = np.zeros(hu.shape, np.float32)
    steps = directions @ hu.strides // hu.itemsize
    _wall_heights(hu.ravel(), np.flatnonzero(lumen), steps, reaches, walls.ravel())
    likeness = (walls / np.float32(_WALL_HU)).clip(0, 1)
    # The trachea and main bronchi are too wide for that test, but are the only air outside lung.
    core = erode(erode((hu < _AIR_HU + 100) & ~lungs, 2), 1, (0,))
    wide = dilate(core, 3, ALL_AXES) & ~lungs
    density = ((hu - np.float32(_AIR_HU)) / (_HALF_WALL_HU - _AIR_HU)).clip(0, 1)
    costs = np.where(core, 1, np.where(wide, 8, 2 + 60 * (1 - likeness) ** 2) + 150 * density**2)
    start = np.array([np.ravel_multi_index(tuple(root), hu.shape)])
    tree = PathTree.grow(start, costs.astype(np.uint8) * lumen, tuple(mm))
    rewards = np.where(tree.at(wide), 0, tree.at(likeness) - _LUNG_LIKE)
    # Between the lungs a path cannot leak, although a lung's mask may have run up the bronchus.
    beside_trachea = np.abs(tree.voxels % hu.shape[2] - root[2]) * mm[2] < _MEDIASTINUM_MM
    may_leak = tree.at(lungs) & ~(beside_trachea & ~tree.at(dilate(erode(lungs, 6), 8)))
    rewards = np.where(may_leak, rewards, rewards.clip(0))
    return tree.pruned(tree.downstream_best(rewards) < 0.5)


def _named(tree: PathTree, points: Floats) -> NDArray[np.uint8]:
    """Name the branches of each lung's trunk, which runs from the trachea to the basal segments."""
    lobes = np.zeros(len(points), np.uint8)
    if not len(points):
        return lobes
    outward = {side: points * (1, 1, sign) for side, sign in zip(LUNGS, (-1, 1), strict=True)}
    trunks = {
        side: np.array(
            tree.path_to(int(np.argmax(own @ _BASAL - 1000 * (own[:, 2] < own[0, 2] + 10))))
        )
        for side, own in outward.items()
    }
    right, left = (points[trunk] for trunk in trunks.values())
    carina = right[np.flatnonzero(KDTree(left).query(right)[0] < 2 * _TRUNK_MM)[-1]]
    on_trunks = np.concatenate(list(trunks.values()))
    away_mm, nearest = KDTree(points[on_trunks]).query(points)
    branches = tree.first_marked(tree.downstream_sum(away_mm < _TRUNK_MM) == 0)
    # Each point is placed by where its branch leaves the trunk, or else by the trunk beside it.
    origins = nearest[np.where(branches < 0, np.arange(len(points)), branches)]
    from_carina = np.linalg.norm(points[on_trunks[origins]] - carina, axis=1)
    from_carina[points[on_trunks[origins], 0] > carina[0] + 2 * _TRUNK_MM] = -1
    for side, own in outward.items():
        here = (origins < len(right)) == (side == Structure.RIGHT_LUNG)
        found = []
        for first in np.unique(branches[here & (branches >= 0)]):
            course = own[branches == first] - own[on_trunks[origins[first]]]
            lengths = np.linalg.norm(course, axis=1)
            if lengths.max() > _SHORTEST_MM:
                heading = course[lengths < lengths.min() + _LOBAR_MM].mean(axis=0)
                found.append(_Branch(first, from_carina[first], _unit(heading), len(course)))
        *uppers, lower = lobes_of(side)
        last_mm = -np.inf
        for lobe in uppers:
            if own_branches := _branches_to(lobe, found, last_mm + _LOBAR_MM):
                lobes[np.isin(branches, [branch.first for branch in own_branches])] = lobe
                last_mm = own_branches[0].origin_mm
        if not (lobes == uppers[-1]).any():
            last_mm = _ORIGINS_MM[uppers[-1]][1] - 2 * _LOBAR_MM
        # The superior segment's bronchus leaves backwards, about level with the last lobar one.
        superior = [
            branch.first
            for branch in found
            if branch.origin_mm > last_mm - _TRUNK_MM and branch.follows((0, 1, 0))
        ]
        beyond = (from_carina > last_mm + _TRUNK_MM) | np.isin(branches, superior)
        lobes[here & (lobes == 0) & beyond] = lower
    return lobes


def _branches_to(lobe: Lobe, branches: list[_Branch], after_mm: float) -> list[_Branch]:
    """Return the largest branch that lies as this lobe's bronchus does, then those that join it."""
    nearest_mm, furthest_mm = _ORIGINS_MM[lobe]
    fitting = [
        branch
        for branch in branches
        if max(nearest_mm, after_mm) <= branch.origin_mm < furthest_mm
        and branch.follows(_HEADINGS[lobe])
    ]
    fitting.sort(key=lambda branch: -branch.size * (branch.heading @ _HEADINGS[lobe]) ** 4)
    return [
        branch
        for branch in fitting
        if abs(branch.origin_mm - fitting[0].origin_mm) < _TRUNK_MM
        and branch.follows(tuple(fitting[0].heading))
    ]


def _unit(vector: Floats | tuple[float, ...]) -> Floats:
    return np.asarray(vector) / float(np.linalg.norm(vector))


@kernel
def _wall_heights(
    hu: NDArray[np.int16], voxels: NDArray[np.intp], steps: NDArray[np.intp],
    reaches: NDArray[np.intp], heights: Floats,
) -> None:  # fmt: skip
    """A tube has a wall on both sides in every direction but the two or three along its axis."""
    for voxel in voxels:
        first = second = third = fourth = 0  # the lowest walls; none counts as denser than water
        for way in range(len(steps)):
            ahead = behind = -1000
            for k in range(1, reaches[way] + 1):
                ahead = max(ahead, hu[voxel + k * steps[way]])
                behind = max(behind, hu[voxel - k * steps[way]])
            wall = min(ahead, behind)
            first, wall = min(first, wall), max(first, wall)
            second, wall = min(second, wall), max(second, wall)
            third, fourth = min(third, wall), min(fourth, max(third, wall))
        heights[voxel] = fourth - hu[voxel]
