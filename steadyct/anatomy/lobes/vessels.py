"""The vessels of a lung: where there are none, and which part of the lung each one supplies.

No vessel of any size passes from one lobe to another. So a fissure lies in a zone that is clear
of vessels, and the lung that one vessel supplies lies on one side of it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.densities import AERATED_BELOW_HU
from steadyct.anatomy.paths import PathTree
from steadyct.compiled import kernel
from steadyct.volume.filters import Floats, enlarge, filter_plane, gaussian_taps
from steadyct.volume.morphology import Mask

# Anatomy: a secondary lobule is 10 to 25 mm wide, so density is even, and vessels are never
# further off, over about half of that.
_LOBULE_MM = 10.0
# Fitted by eye to the development scans: a vessel that the coarse grid shows stands this far above
# the lung around it, and at least four standard deviations.
_VESSEL_HU, _VESSEL_SIGMAS = 32, 4
# Physics: the blur that best shows a vessel as thin as the coarse grid's pixel.
_SMOOTHING_MM = 0.65
# Fitted by eye: a step costs 1 in a large vessel and 200 in lung, and half that at this contrast.
_LUNG_COST, _HALF_COST_HU = 200, 70
# Anatomy: a subsegment holds up to about a twentieth of its lung.
_LARGEST_SHARE = 0.05
# Anatomy: a vessel that supplies several lobules.
_LARGE_VESSEL_MM3 = 6000
# Anatomy: the lobar arteries and veins lie within this of the bronchi.
_HILUM_MM = 15
# Whatever changes slowly is worked out on every so many voxels, about 4 mm apart.
CELL = (2, 3, 3)


@dataclass(frozen=True, eq=False)
class Territories:
    """The lung divided by the vessel through which each voxel is best reached from the hilum."""

    numbers: NDArray[np.int32]
    """For each voxel; 0 outside the lung."""
    vessels: NDArray[np.int32]
    """The flat indices of the voxels along the larger vessels."""
    roots: NDArray[np.intp]
    """The flat indices of the hilum's tissue."""

    @classmethod
    def of(
        cls, hu: NDArray[np.int16], contrast: Floats, solid: Mask, interior: Mask, hilum: Mask,
        mm: Floats,
    ) -> Territories:  # fmt: skip
        """Follow the vessels from the tissue around the points of `hilum`."""
        by_contrast = 1 + _LUNG_COST / (1 + (np.arange(1024) / _HALF_COST_HU) ** 2)
        costs = by_contrast.astype(np.uint8).take(contrast.astype(np.int16), mode="clip")
        # The pleura is as bright as a vessel, but leads from lobe to lobe.
        elsewhere = ~_within(hilum, 2 * _HILUM_MM, mm)
        np.copyto(costs, _LUNG_COST, where=elsewhere & ~interior)
        costs *= solid | ~elsewhere
        roots = np.flatnonzero(_within(hilum, _HILUM_MM, mm) & ~solid & (hu > AERATED_BELOW_HU))
        tree = PathTree.grow(roots if roots.size else np.flatnonzero(hilum), costs, tuple(mm))
        inside = tree.at(solid)
        supplied = tree.downstream_sum(inside)
        stems = inside & (supplied <= _LARGEST_SHARE * np.count_nonzero(inside))
        own = np.append(np.cumsum(stems, dtype=np.int32), np.int32(0)).take(
            tree.first_marked(stems)
        )
        numbers = np.zeros(hu.shape, np.int32)
        numbers.put(tree.voxels, own * inside)
        is_large = inside & (own > 0) & (supplied > _LARGE_VESSEL_MM3 / np.prod(mm))
        return cls(numbers, tree.voxels[is_large], roots)


def vessel_contrast(hu: NDArray[np.int16], interior: Mask, mm: Floats) -> Floats:
    """Return how far each voxel stands above the lung around it.

    Gravity and disease change the lung's density, so a vessel is judged against its own region.
    """
    taps = gaussian_taps(_SMOOTHING_MM / mm[1])
    contrast = np.array([filter_plane(plane, taps, taps) for plane in hu])
    some, counted = thinned(contrast), thinned(interior)
    level = np.median(some[counted])
    for above_hu, sigma_mm in ((5 * _VESSEL_HU, 0.7 * _LOBULE_MM), (20, 0.5 * _LOBULE_MM)):
        level = _local_mean(np.minimum(some, level + above_hu), counted, sigma_mm, mm)
    _subtract(contrast, level)
    return contrast


def clearance(contrast: Floats, interior: Mask, mm: Floats) -> Floats:
    """Return how much further from any vessel each voxel is than is usual nearby, in mm."""
    low, middle = np.percentile(thinned(contrast)[thinned(interior)], (16, 50))
    vessels = contrast > middle + max(_VESSEL_SIGMAS * (middle - low), _VESSEL_HU)
    distance = _distance_from(vessels, mm)
    _subtract(distance, _local_mean(thinned(distance), thinned(interior), _LOBULE_MM, mm))
    return distance


def thinned(volume: NDArray[np.generic]) -> NDArray[Any]:
    """Return an even sample of a volume."""
    return volume[:: CELL[0], :: CELL[1], :: CELL[2]]


def _local_mean(values: Floats, counted: Mask, sigma_mm: float, mm: Floats) -> Floats:
    """Return a Gaussian mean of the counted values of a thinned volume."""
    sums = np.array([values * counted, counted], np.float32)
    total, count = ndimage.gaussian_filter(sums, (0, *(sigma_mm / mm / CELL)), truncate=2.5)
    usual = values[counted].mean()
    return np.asarray((total + 1e-3 * usual) / (count + 1e-3), np.float32)


def _subtract(volume: Floats, thinned: Floats) -> None:
    for index, plane in enumerate(thinned):
        volume[index * CELL[0] : (index + 1) * CELL[0]] -= enlarge(
            plane, CELL[1:], volume.shape[1:]
        )


def _within(mask: Mask, reach_mm: float, mm: Floats) -> Mask:
    """Return roughly the voxels within this distance of a few."""
    cells = np.zeros(thinned(mask).shape, bool)
    cells[*(np.array(np.unravel_index(np.flatnonzero(mask), mask.shape)).T // CELL).T] = True
    near = _distance_from(cells, mm * CELL, reach_mm) < reach_mm
    for axis, count in enumerate(CELL):
        near = near.repeat(count, axis)
    return near[tuple(map(slice, mask.shape))]


def _distance_from(mask: Mask, mm: Floats, far_mm: float = _LOBULE_MM) -> Floats:
    """Return the Euclidean distance up to `far_mm`, many times faster than a full transform."""
    squares = np.where(mask, np.float32(0), np.float32(far_mm**2))
    for stride, step in zip(mask.strides, mm, strict=True):
        source = squares.ravel().copy()
        for voxels in range(1, int(far_mm / step) + 1):
            _reach(source, squares.ravel(), voxels * stride, np.float32((voxels * step) ** 2))
    return np.sqrt(squares, out=squares)


@kernel
def _reach(source: Floats, target: Floats, shift: int, cost: np.float32) -> None:
    for near, far in ((target[:-shift], source[shift:]), (target[shift:], source[:-shift])):
        for i in range(len(near)):
            near[i] = min(near[i], far[i] + cost)
