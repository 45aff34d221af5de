"""One lung as sagittal planes, with the zones that are clear of vessels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import Structure
from steadyct.compiled import kernel
from steadyct.volume.filters import Floats, enlarge, filter_plane, gaussian_taps
from steadyct.volume.morphology import Mask, bounding_box, dilate, erode

STEP_MM = 1.6
"""Between sagittal planes, roughly, and between samples along a fissure."""

_FINEST_MM = (0.9, 0.55)
_SMOOTHING_MM = 0.4
_MARGIN = 4
_RIM_MM = 4.5
_CELL_MM = 5.0
_VESSEL_SMOOTHING_MM = 0.65
_VESSEL_SIGMAS = 4.0
_QUIETEST_HU = 8
_FAR_MM = 10.0


@dataclass(frozen=True, eq=False)
class Lung:
    """Arrays are indexed [towards patient's left, towards head, towards back].

    Lengths are an adult's millimetres from the corner of `box`, the lung's part of the scan.
    """

    hu: Floats
    spacing_mm: tuple[float, ...]
    clearance: Floats
    """On a coarser grid: how much further from any vessel or airway than is usual nearby, in mm.

    It is NaN outside the lung and near its surface, which is as free of vessels as a fissure.
    """
    coarse_mm: tuple[float, ...]
    box: tuple[slice, ...]
    coarse_box: tuple[slice, ...]
    scan_mm: tuple[float, ...]
    """The spacing of the scan, in the scan's own order."""

    @classmethod
    def of(cls, anatomy: Anatomy, side: Structure) -> Lung:
        """Cut a lung out of the scan."""
        coarse, scan = anatomy.scan.coarse, anatomy.scan
        labels = coarse.sample(anatomy.labels)
        near = bounding_box(labels == side.value, _MARGIN)
        box = tuple(
            slice(part.start * factor, part.stop * factor)
            for part, factor in zip(near, coarse.factors, strict=True)
        )
        dz, dy, dx = (step / coarse.scale for step in scan.spacing_mm)
        fz, fy = (int(np.ceil(least / mm)) for least, mm in zip(_FINEST_MM, (dz, dy), strict=True))
        fx = coarse.factors[2]
        depth, height, width = scan.hu[box].shape
        hu = np.zeros((width // fx, depth // fz, height // fy), np.float32)
        _shrink(scan.hu, box[0].start, box[1].start, box[2].start, fz, fy, fx, coarse.air_hu, hu)
        taps = [gaussian_taps(_SMOOTHING_MM / step) for step in (fz * dz, fy * dy)]
        for plane in hu:
            plane[...] = filter_plane(plane, *taps)
        clearance = _clearance(coarse.levelled[near], labels[near], side, coarse.adult_mm)
        cz, cy, cx = coarse.adult_mm
        turned = np.ascontiguousarray(clearance.transpose(2, 0, 1))
        return cls(hu, (fx * dx, fz * dz, fy * dy), turned, (cx, cz, cy), box, near, (dz, dy, dx))

    @property
    def has_interior(self) -> bool:
        """Whether any of it is far enough from its surface to be searched."""
        return bool(np.isfinite(self.clearance[::2]).any())


def _clearance(
    hu: NDArray[np.int16], labels: NDArray[np.uint8], side: Structure, mm: tuple[float, ...]
) -> Floats:
    solid = erode(dilate(labels == side.value, 2), 2)
    inside = erode(solid, round(_RIM_MM / mm[1]))
    inside = erode(inside, max(round(_RIM_MM / mm[0] - 0.2), 1), (0,))
    if not inside[::2, ::3, ::3].any():
        return np.full(hu.shape, np.nan, np.float32)

    def sample(volume: Floats) -> Floats:
        return np.asarray(volume[::2, ::3, ::3][inside[::2, ::3, ::3]])

    taps = gaussian_taps(_VESSEL_SMOOTHING_MM / mm[1])
    excess = np.array([filter_plane(plane, taps, taps) for plane in hu])
    excess -= np.median(sample(excess))
    # Gravity and disease change the lung's density, so a vessel is judged against its own region.
    level = _local_mean(excess.clip(None, 150), inside, 7, mm)
    excess -= _local_mean(np.minimum(excess, level + 20), inside, 5, mm)
    low, middle = np.percentile(sample(excess), (16, 50))
    vessels = excess > middle + _VESSEL_SIGMAS * max(middle - low, _QUIETEST_HU)
    distance = _distance_from(vessels | (labels == Structure.AIRWAYS.value), mm)
    distance -= _local_mean(distance, inside, 9, mm)
    distance[~inside] = np.nan
    return distance


def _local_mean(values: Floats, inside: Mask, sigma_mm: float, mm: tuple[float, ...]) -> Floats:
    """Return a Gaussian mean of the values inside, taken over cells of about 5 mm."""
    cell = [
        min(max(round(_CELL_MM / step), 1), n) for step, n in zip(mm, values.shape, strict=True)
    ]
    sums = np.zeros((2, *(-(-n // c) for n, c in zip(values.shape, cell, strict=True))), np.float32)
    _sum_cells(values, inside, cell[0], cell[1], cell[2], sums)
    total, count = ndimage.gaussian_filter(
        sums, (0, *(sigma_mm / np.multiply(mm, cell))), truncate=2.5
    )
    planes = [enlarge(p, (cell[1], cell[2]), values.shape[1:]) for p in total / count.clip(1e-3)]
    return np.array([planes[z // cell[0]] for z in range(len(values))])


def _distance_from(mask: Mask, mm: tuple[float, ...]) -> Floats:
    """Return the Euclidean distance up to `_FAR_MM`, many times faster than a full transform."""
    squares = np.where(mask, np.float32(0), np.float32(_FAR_MM**2))
    for stride, step in zip(mask.strides, mm, strict=True):
        source = squares.ravel().copy()
        for voxels in range(1, int(_FAR_MM / step) + 1):
            _reach(source, squares.ravel(), voxels * stride, np.float32((voxels * step) ** 2))
    return np.sqrt(squares, out=squares)


@kernel
def _reach(source: Floats, target: Floats, shift: int, cost: np.float32) -> None:
    for near, far in ((target[:-shift], source[shift:]), (target[shift:], source[:-shift])):
        for i in range(len(near)):
            near[i] = min(near[i], far[i] + cost)


@kernel
def _sum_cells(values: Floats, inside: Mask, cz: int, cy: int, cx: int, sums: Floats) -> None:
    columns = np.arange(values.shape[2]) // cx
    for z in range(values.shape[0]):
        for y in range(values.shape[1]):
            totals, counts = sums[0, z // cz, y // cy], sums[1, z // cz, y // cy]
            for x in range(values.shape[2]):
                if inside[z, y, x]:
                    totals[columns[x]] += values[z, y, x]
                    counts[columns[x]] += 1


@kernel
def _shrink(
    scan: NDArray[np.int16], z0: int, y0: int, x0: int, fz: int, fy: int, fx: int, air_hu: int,
    out: Floats,
) -> None:  # fmt: skip
    """Fill sagittal planes with the means of blocks, above air."""
    width, depth, height = out.shape
    share = np.float32(1 / (fz * fy * fx))
    axial = np.empty((height, width * fx), np.int32)
    for z in range(depth):
        axial[:] = 0
        for k in range(fz):
            for y in range(height * fy):
                row, total = scan[z0 + z * fz + k, y0 + y, x0:], axial[y // fy]
                for x in range(len(total)):
                    total[x] += row[x] - air_hu
        for x in range(width):
            for k in range(fx):
                for y in range(height):
                    out[x, z, y] += share * axial[y, x * fx + k]
