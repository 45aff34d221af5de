"""The scan on a grid of about 1.5 mm, for whatever needs no finer one."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steadyct.arrays import Array, Mask, Shorts
from steadyct.parallel import map_in_threads, slabs
from steadyct.volume.blocks import block_means
from steadyct.volume.centre import through
from steadyct.volume.first_look import air_and_size
from steadyct.volume.hounsfield import AIR_HU
from steadyct.volume.padding import PADDING

_TARGET_MM = (2.0, 1.5, 1.5)
"""Fine enough to keep the lumen of a segmental bronchus, which is about 4 mm wide."""
_LEVELLED_HU = 3000
"""Only metal is denser, and sums of a few such values still fit 16 bits."""


@dataclass(frozen=True, eq=False)
class Coarse:
    """Means over blocks of `factors` voxels. Blocks that hold padding are `padded`.

    The blocks are tied to the patient, so a scan that is cropped or padded keeps them.
    """

    hu: Shorts
    levelled: Shorts
    """`hu` with air at -1000, so that a scanner's offset moves no threshold. Padding is -3000."""
    padded: Mask
    factors: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    fine_shape: tuple[int, ...]
    air_hu: int
    """Roughly what the scan's air reads."""
    scale: float
    """The patient's size as a share of a small adult's, up to 1."""
    start: tuple[int, ...] = (0, 0, 0)
    """The voxel at which the first block begins. Voxels beyond the blocks go with the nearest."""
    centre: tuple[int, ...] = (0, 0, 0)
    """The block that begins at `Scan.centre`."""

    @classmethod
    def of(
        cls, scan_hu: Shorts, spacing_mm: tuple[float, ...], centre: tuple[int, ...],
        lungs: tuple[slice, ...],
    ) -> Self:  # fmt: skip
        """Shrink a scan, given what `locate_lungs` found in it."""
        air_hu, scale = air_and_size(scan_hu, spacing_mm[1:], lungs)
        shape = scan_hu.shape
        factors = tuple(
            min(max(round(scale * target / step), 1), length - at)
            for target, step, length, at in zip(_TARGET_MM, spacing_mm, shape, centre, strict=True)
        )
        centre, start = zip(*map(divmod, centre, factors), strict=True)
        scan_hu = scan_hu[start[0] :, start[1] :, start[2] :]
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
        return cls(hu, levelled, padded, factors, spacing, shape, air_hu, scale, start, centre)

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

    def block_of(self, index: Any, axis: int) -> Any:
        """Return the block along an axis that holds a voxel, or each of an array of voxels."""
        block = (index - self.start[axis]) // self.factors[axis]
        return np.minimum(np.maximum(block, 0), self.hu.shape[axis] - 1)

    def every(self, *steps: int, box: tuple[slice, ...] | None = None) -> tuple[slice, ...]:
        """Return the index of every so many blocks, tied to the patient, in the grid or a box."""
        corner = [part.start for part in box] if box else 0
        return through(np.subtract(self.centre, corner).tolist(), steps)

    def sample(self, volume: Array) -> Array:
        """Return one voxel from each block of a volume that is laid out like the scan."""
        blocks = zip(self.start, self.factors, self.hu.shape, strict=True)
        picks = (slice(first + f // 2, first + f * count, f) for first, f, count in blocks)
        return np.ascontiguousarray(volume[*picks])

    def enlarge(self, volume: Array, fine_index: int) -> Array:
        """Return one of the scan's own slices of a coarse volume."""
        rows, columns = (self.block_of(np.arange(self.fine_shape[axis]), axis) for axis in (1, 2))
        return np.asarray(volume[self.block_of(fine_index, 0)].take(columns, axis=1)[rows])
