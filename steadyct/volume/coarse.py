"""The scan on a grid of about 1.5 mm, for whatever needs no finer one."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.parallel import map_in_threads
from steadyct.volume.first_look import AIR_HU, air_and_size
from steadyct.volume.morphology import Mask, dilate, erode

_TARGET_MM = (2.0, 1.5, 1.5)
_PADDED_BELOW_HU = -1150
_FILLING_ABOVE_AIR_HU = 400


@dataclass(frozen=True, eq=False)
class Coarse:
    """Means over blocks of `factors` voxels. Blocks that hold padding are `padded`."""

    hu: NDArray[np.int16]
    padded: Mask
    factors: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    fine_shape: tuple[int, ...]
    air_hu: int
    """Roughly what the scan's air reads."""
    scale: float
    """The patient's size as a share of a small adult's, up to 1."""

    @classmethod
    def of(cls, scan_hu: NDArray[np.int16], spacing_mm: tuple[float, ...]) -> Coarse:
        """Shrink a scan."""
        air_hu, scale = air_and_size(scan_hu, spacing_mm[1:])
        factors = tuple(
            min(max(round(scale * target / step), 1), length)
            for target, step, length in zip(_TARGET_MM, spacing_mm, scan_hu.shape, strict=True)
        )
        fz, fy, fx = factors
        hu = np.empty(np.floor_divide(scan_hu.shape, factors), np.int16)
        height, width = scan_hu.shape[1] // fy, scan_hu.shape[2] // fx

        def shrink(z: int) -> None:
            slab = scan_hu[z * fz : (z + 1) * fz, : height * fy, : width * fx]
            rows = slab.reshape(fz, height, fy, -1).sum(axis=(0, 2), dtype=np.int32)
            hu[z] = sum(rows[:, x::fx] for x in range(fx)) // (fz * fy * fx)

        map_in_threads(shrink, range(len(hu)))
        spacing = tuple(np.multiply(spacing_mm, factors).tolist())
        padded = (hu < _PADDED_BELOW_HU) | _dense_filling(hu, air_hu)
        return cls(hu, padded, factors, spacing, scan_hu.shape, air_hu, scale)

    @cached_property
    def levelled(self) -> NDArray[np.int16]:
        """`hu` with air at -1000, so that a scanner's offset moves no threshold."""
        levelled = self.hu.clip(-3000, 3000)
        levelled -= np.int16(self.air_hu - AIR_HU)
        levelled[self.padded] = -3000
        return levelled

    @property
    def adult_mm(self) -> tuple[float, ...]:
        """The spacing if the patient were an adult, so that one set of sizes fits all ages."""
        return tuple(step / self.scale for step in self.spacing_mm)

    @property
    def pixel_mm2(self) -> float:
        """The area of a coarse pixel, by `adult_mm`."""
        return self.adult_mm[1] * self.adult_mm[2]

    def sample(self, volume: NDArray[Any]) -> NDArray[Any]:
        """Return one voxel from each block of a volume that is laid out like the scan."""
        picks = (slice(f // 2, f * n, f) for f, n in zip(self.factors, self.hu.shape, strict=True))
        return np.ascontiguousarray(volume[*picks])

    def enlarge(self, volume: NDArray[Any], fine_index: int) -> NDArray[Any]:
        """Return one of the scan's own slices of a coarse volume."""
        plane = volume[min(fine_index // self.factors[0], len(volume) - 1)]
        for axis in (1, 0):
            counts = np.full(plane.shape[axis], self.factors[axis + 1])
            counts[-1] += self.fine_shape[axis + 1] - counts.sum()
            plane = plane.repeat(counts, axis)
        return np.asarray(plane)


def _dense_filling(hu: NDArray[np.int16], air_hu: int) -> Mask:
    """Return corners or a frame of one value. As tissue, they would enclose the room's air."""
    corners = hu[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    values, counts = np.unique(corners, return_counts=True)
    value = values[counts.argmax()]
    if value < air_hu + _FILLING_ABOVE_AIR_HU or counts.max() < max(corners.size / 2, 3):
        return np.zeros(hu.shape, bool)
    return dilate(erode(hu == value), 3)
