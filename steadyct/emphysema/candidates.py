"""Every dark spot of a slice, the lung that belongs to it, and what is measured around it.

A candidate is a local minimum. Its basin is the pixels from which the steepest descent leads to
it, so a basin ends at a wall, a vessel or the ridge between two holes. Slices have 1 mm pixels.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import inlined, kernel
from steadyct.volume.filters import Floats, filter_plane, gaussian_taps
from steadyct.volume.morphology import Mask, between, bounding_box, ring_steps

MARGIN = 12
"""Pixels that a slice must have around its lungs: the longest ray, and one to spare."""

MATCHED_BLUR_MM = 0.7
"""With a soft kernel's own blur, this is the matched filter of a 3 mm hole."""

# Above this lie vessels and walls. Capped here, they do not spread into the holes beside them.
_VESSEL_HU = -720
# This further blur is the matched filter of an 8 mm hole.
_LARGE_MM = 2.2
# A hole is at least half air even in lung that is twice as dense as usual.
_DENSEST_HOLE_HU = -820
# The surroundings are a secondary lobule or two, as are the 24 mm of a labelled patch.
_CELL, _SURROUNDINGS_CELLS = 4, 1.6
# A region reaches beyond the largest single hole, but gravity changes it little.
_REGION_CELLS = 5
# Inflated lung reads about this. It stands in where the surroundings are all destroyed.
USUAL_LUNG_HU, _USUAL_LUNG_PIXELS = -890, 0.5
# Between these, a pixel goes from destroyed to intact: the usual threshold, give or take noise.
DESTROYED_HU, INTACT_HU = -965, -925
# The rows that `_sum_cells` fills.
_SUMS = 10
# Rays, and rings in mm: from inside a 3 mm hole to the rim of a 20 mm one, a third wider each.
_DIRECTIONS = 16
_RADII = np.array([1.4, 2.3, 3.2, 4.3, 5.7, 7.7, 10.5])
# How many features `_describe_rings` and `_describe_centres` write.
_PER_RING, _OF_CENTRE = 8, 14
# Motion darkens the lung for a centimetre or two beside the heart, which is about this wide.
_MOTION_CELLS, _HEART_MM = 3.5, 120

DIP = 3
"""The feature that says how far a candidate lies below the 5 mm around it."""

OF_PLACE = 3
"""The last features, which a patch lacks: how much denser its region is, and where it lies."""


@dataclass(frozen=True, eq=False)
class Candidates:
    """The dark spots of one slice; a row each."""

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    features: Floats
    floor_hu: Floats
    """What the spot reads at its darkest."""
    lung_hu: Floats
    """What the intact lung around it reads."""
    basins: NDArray[np.int32]
    """For each pixel, the row of its candidate, or -1."""

    @classmethod
    def of(cls, hu: Floats, lung: Mask, blur_mm: float) -> Candidates:
        """Search a slice whose blur is `blur_mm`. No lung lies within `MARGIN` of its edge."""
        small = _blurred(np.minimum(hu, np.float32(_VESSEL_HU)), MATCHED_BLUR_MM)
        large = _blurred(small, _LARGE_MM)
        descents, basins = np.zeros((2, hu.size), np.int32)
        _find_descents(np.where(lung, small, np.float32(np.inf)).ravel(), hu.shape[1], descents)
        places = _find_basins(small.ravel(), lung.ravel(), descents, basins)
        rows, columns = np.divmod(places, hu.shape[1])

        sums = np.zeros((_SUMS, *(-(-length // _CELL) for length in hu.shape)), np.float32)
        _sum_cells(hu, small, large, lung, sums)
        taps = gaussian_taps(_SURROUNDINGS_CELLS)
        around = np.array([filter_plane(plane, taps, taps) for plane in sums])
        down, across = ring_steps(_RADII, (1, 1), _DIRECTIONS)
        rays = down * hu.shape[1] + across
        features = np.empty(
            (len(places), _OF_CENTRE + _PER_RING * len(_RADII) + OF_PLACE), np.float32
        )
        lung_hu = np.empty(len(places), np.float32)
        _describe_centres(hu, small, large, around, rows, columns, blur_mm, features, lung_hu)
        floor_hu = small.ravel()[places]
        _describe_rings(hu.ravel(), places, rays, floor_hu, lung_hu, features)
        cells = rows // _CELL, columns // _CELL
        intact, height = (_blurred(plane, _REGION_CELLS)[cells] for plane in sums[4:6])
        region_hu = USUAL_LUNG_HU + height / (intact + np.float32(_USUAL_LUNG_PIXELS / 10))
        features[:, -OF_PLACE] = region_hu - features[:, 1]
        features[:, 1 - OF_PLACE :] = _places(sums[0] > 0, *cells).T
        lung_hu = np.maximum(lung_hu, region_hu)
        return cls(rows, columns, features, floor_hu, lung_hu, basins.reshape(hu.shape))


def beside_tissue(features: Floats) -> Mask:
    """Return the candidates whose widest ring runs through the chest wall or a large vessel."""
    return np.asarray(features[:, -OF_PLACE - _PER_RING + 3] > 300)


def _places(lung: Mask, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
    """Return how far back these cells lie, from 0 to 1, and how near to the heart."""
    (held, _) = bounding_box(lung)
    inner = between(lung[None], 2)[0] & ~lung
    widths = np.minimum(inner.sum(axis=1, keepdims=True) * np.float32(_CELL / _HEART_MM), 1)
    heart = _blurred(inner * widths, _MOTION_CELLS)[rows, columns]
    return np.array([np.interp(rows, (held.start, held.stop), (0, 1)), np.sqrt(heart)], np.float32)


def _blurred(plane: Floats, sigma: float) -> Floats:
    taps = gaussian_taps(sigma)
    return np.ascontiguousarray(filter_plane(plane, taps, taps))


@inlined
def _within(value: Any, lowest: float, highest: float) -> np.float32:
    return min(max(np.float32(value), np.float32(lowest)), np.float32(highest))


@kernel
def _find_descents(hu: Floats, width: int, descents: NDArray[np.int32]) -> None:
    """Give each pixel the step to its lowest neighbour. Of equal pixels, the first is the lower."""
    start, count = width + 1, max(len(hu) - 2 * width - 2, 0)
    own, steps = hu[start : start + count], descents[start : start + count]
    darkest = own.copy()
    for step in (1, width - 1, width, width + 1):
        after, before = hu[start + step :], hu[start - step :]
        for i in range(count):
            lowest, best = darkest[i], steps[i]
            if after[i] < lowest:
                lowest, best = after[i], np.int32(step)
            if before[i] <= lowest:
                lowest, best = before[i], np.int32(-step)
            darkest[i], steps[i] = lowest, best


@kernel
def _find_basins(
    hu: Floats, lung: Mask, descents: NDArray[np.int32], basins: NDArray[np.int32]
) -> NDArray[np.intp]:
    """Fill `basins`, and return the flat index of each candidate."""
    places, count, unknown = np.empty(len(hu), np.intp), 0, -2
    for i in range(len(hu)):
        basins[i] = unknown if lung[i] else -1
    for i in range(len(hu)):
        if basins[i] != unknown:
            continue
        end = np.uint32(i)
        while descents[end] and basins[end] == unknown:
            end = np.uint32(end + descents[end])
        if basins[end] == unknown:
            basins[end] = count if hu[end] < _DENSEST_HOLE_HU else -1
            places[count] = end
            count += hu[end] < _DENSEST_HOLE_HU
        basins[i] = basins[end]
    return places[:count].copy()


@kernel
def _sum_cells(hu: Floats, small: Floats, large: Floats, lung: Mask, sums: Floats) -> None:
    strip = np.zeros((_SUMS, sums.shape[2] * _CELL), np.float32)
    for y in range(len(hu)):
        for x in range(hu.shape[1]):
            own, inside = small[y, x], np.float32(lung[y, x])
            height = own - np.float32(USUAL_LUNG_HU)
            clear = inside * _within((np.float32(_VESSEL_HU - 20) - own) * np.float32(1 / 60), 0, 1)
            intact = _within(
                (own - np.float32(DESTROYED_HU)) / np.float32(INTACT_HU - DESTROYED_HU), 0, 1
            )
            dip = _within(large[y, x] - own, 0, 80)
            # Noise shows in the finest detail of the pixels that are far from any vessel.
            flat = clear * _within(
                np.float32(1) - np.abs(large[y, x] - own) * np.float32(1 / 30), 0, 1
            )
            strip[0, x] += inside
            strip[1, x] += clear
            strip[2, x] += clear * height
            strip[3, x] += clear * height * height
            strip[4, x] += clear * intact
            strip[5, x] += clear * intact * height
            strip[6, x] += clear * dip
            strip[7, x] += clear * dip * dip
            strip[8, x] += flat
            strip[9, x] += flat * min(np.abs(hu[y, x] - own), np.float32(40))
        if y % _CELL == _CELL - 1 or y == len(hu) - 1:
            for kind in range(_SUMS):
                for cell in range(sums.shape[2]):
                    for x in range(_CELL):
                        sums[kind, y // _CELL, cell] += strip[kind, cell * _CELL + x]
            strip[:] = 0


@kernel
def _describe_centres(
    hu: Floats,
    small: Floats,
    large: Floats,
    around: Floats,
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
    blur_mm: float,
    features: Floats,
    lung_hu: Floats,
) -> None:
    for i in range(len(rows)):
        y, x = rows[i], columns[i]
        sums, own = around[:, y // _CELL, x // _CELL], features[i]
        clear = sums[1] + 1e-3
        height = sums[2] / clear
        mean, floor = USUAL_LUNG_HU + height, small[y, x]
        spread = np.sqrt(max(sums[3] / clear - height * height, 0) + 9)
        dips, noise = np.sqrt(sums[7] / clear + 4), sums[9] / (sums[8] + 1e-3) + 1
        lung_hu[i] = USUAL_LUNG_HU + sums[5] / (sums[4] + _USUAL_LUNG_PIXELS)
        own[0], own[1] = max(floor, -1010), max(mean, -1000)
        own[2], own[DIP] = _within(hu[y, x] - floor, -40, 40), large[y, x] - floor
        own[4], own[5] = mean - floor, lung_hu[i] - floor
        own[6], own[7], own[8] = np.log(spread), np.log(dips), np.log(noise)
        own[9] = sums[6] / clear / dips
        own[10], own[11] = sums[4] / clear, sums[1] / (sums[0] + 1e-3)
        own[12], own[13] = _within((mean - floor) / noise, -5, 30), blur_mm


@kernel
def _describe_rings(
    hu: Floats,
    places: NDArray[np.intp],
    rays: NDArray[np.intp],
    floor_hu: Floats,
    lung_hu: Floats,
    features: Floats,
) -> None:
    """At each radius: how high the ring lies, how closed it is, and how much is wall or pleura.

    A hole has an edge all round. A bronchus has a dense wall on opposite sides, a cyst has the
    chest wall on one, and a streak is open along one axis.
    """
    half = _DIRECTIONS // 2
    ring, barrier = np.empty(_DIRECTIONS, np.float32), np.empty(_DIRECTIONS, np.float32)
    for i in range(len(places)):
        barrier[:] = 0
        floor, wall_from = floor_hu[i], lung_hu[i] - floor_hu[i] + np.float32(50)
        for radius in range(len(rays)):
            for turn in range(_DIRECTIONS):
                ring[turn] = hu[np.uint64(places[i] + rays[radius, turn])] - floor
            near = far = wall = tissue = tube = np.float32(0)
            lowest = weakest = open_axis = np.float32(400)
            for turn in range(_DIRECTIONS):
                barrier[turn] = max(barrier[turn], ring[turn])
                near += _within(ring[turn], -10, 35)
                far += _within(ring[turn], 35, 120)
                wall += _within(barrier[turn] - wall_from, 0, 120)
                tissue += _within(ring[turn] - np.float32(550), 0, 250)
                lowest, weakest = min(lowest, ring[turn]), min(weakest, barrier[turn])
            for turn in range(half):
                ahead, behind = barrier[turn], barrier[turn + half]
                tube += _within(min(ahead, behind) - wall_from, 0, 300)
                open_axis = min(open_axis, max(ahead, behind))
            own = features[i, _OF_CENTRE + _PER_RING * radius :]
            own[0], own[1], own[2], own[DIP] = near, far, wall, tissue
            own[4], own[5] = np.sqrt(tube), _within(lowest, -60, 150)
            own[6], own[7] = np.sqrt(weakest), np.sqrt(open_axis)
