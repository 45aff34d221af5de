"""The scan on a grid of about 1.5 mm, for whatever needs no finer one."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.parallel import map_in_threads, slabs
from steadyct.volume.blocks import block_means
from steadyct.volume.first_look import AIR_HU, air_and_size
from steadyct.volume.morphology import Mask
from steadyct.volume.padding import PADDING

_TARGET_MM = (2.0, 1.5, 1.5)
"""Fine enough to keep the lumen of a segmental bronchus, which is about 4 mm wide."""
_LEVELLED_HU = 3000
"""Only metal is denser, and sums of a few such values still fit 16 bits."""


@dataclass(frozen=True, eq=False)
class Coarse:
    """Means over blocks of `factors` voxels. Blocks that hold padding are `padded`."""

    hu: NDArray[np.int16]
    levelled: NDArray[np.int16]
    """`hu` with air at -1000, so that a scanner's offset moves no threshold. Padding is -3000."""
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
        hu = np.empty(np.floor_divide(scan_hu.shape, factors), np.int16)
        levelled, padded = np.empty_like(hu), np.empty(hu.shape, bool)

        def shrink(slab: slice) -> None:
            means = block_means(scan_hu[slab.start * factors[0] : slab.stop * factors[0]], factors)
            hu[slab] = np.floor(means, out=means)
            np.equal(hu[slab], PADDING, out=padded[slab])
            means -= air_hu - AIR_HU
            levelled[slab] = means.clip(-_LEVELLED_HU, _LEVELLED_HU, out=means)

        map_in_threads(shrink, slabs(len(hu)))
        spacing = tuple(np.multiply(spacing_mm, factors).tolist())
        return cls(hu, levelled, padded, factors, spacing, scan_hu.shape, air_hu, scale)

    @property
    def adult_mm(self) -> tuple[float, ...]:
        """The spacing if the patient were an adult, so that one set of sizes fits all ages."""
        return tuple(step / self.scale for step in self.spacing_mm)

    @property
    def pixel_mm2(self) -> float:
        """The area of a coarse pixel, by `adult_mm`."""
        return self.adult_mm[1] * self.adult_mm[2]

    @property
    def voxel_ml(self) -> float:
        """The true volume of a coarse voxel."""
        return float(np.prod(self.spacing_mm)) / 1000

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
