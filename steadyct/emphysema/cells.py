"""The box around the lungs on a coarser grid, where everything wider than a voxel is measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.compiled import kernel
from steadyct.parallel import map_in_threads
from steadyct.volume.filters import Floats, discrete_gaussian, enlarge, filter_plane
from steadyct.volume.morphology import bounding_box

_CELL_MM = (2.2, 1.4, 1.4)
_MARGIN_MM = 10
_SHRINK_MM = 4


@dataclass(frozen=True, eq=False)
class Cells:
    """Blocks of `factors` voxels that tile a `box` of the scan."""

    box: tuple[slice, ...]
    factors: tuple[int, ...]
    spacing_mm: tuple[float, ...]

    @classmethod
    def around_lungs(cls, anatomy: Anatomy) -> Cells:
        """Tile the lungs and a margin. Cells keep their places whichever part is to be scored."""
        spacing, levels = anatomy.scan.spacing_mm, anatomy.slices_with(*LUNGS)
        held = np.zeros(anatomy.labels.shape[1:], bool)
        for index in levels:
            held |= anatomy.lungs(index)
        tight = (slice(levels[0], levels[-1] + 1), *bounding_box(held))
        factors = [max(round(cell / step), 1) for cell, step in zip(_CELL_MM, spacing, strict=True)]
        box = []
        for part, step, factor, length in zip(
            tight, spacing, factors, anatomy.labels.shape, strict=True
        ):
            margin = round(_MARGIN_MM / step)
            box.append(
                slice(
                    max(part.start - margin, 0) // factor * factor, min(part.stop + margin, length)
                )
            )
        return cls(tuple(box), tuple(factors), tuple(np.multiply(spacing, factors).tolist()))

    @property
    def shape(self) -> list[int]:
        """The number of cells along each axis, with any that the box's end cuts short."""
        pairs = zip(self.box, self.factors, strict=True)
        return [len(range(part.start, part.stop, factor)) for part, factor in pairs]

    def means(self, plane_at: Callable[[tuple[int | slice, ...]], NDArray[Any]]) -> Floats:
        """Return each cell's mean, given a function that returns a part of one slice."""
        levels, fz = range(self.box[0].start, self.box[0].stop), self.factors[0]
        means = np.zeros(self.shape, np.float32)

        def shrink(z: int) -> None:
            own = levels[z * fz : (z + 1) * fz]
            for index in own:
                plane = np.asarray(plane_at((index, *self.box[1:])), np.float32)
                _add_means(plane, self.factors[1], self.factors[2], 1 / len(own), means[z])

        map_in_threads(shrink, range(len(means)))
        return means

    def smoothed(self, values: Floats, sigma_mm: float | tuple[float, ...]) -> Floats:
        """Blur values by a Gaussian. At the grid's edge, only what lies inside counts."""
        along, down, across = map(discrete_gaussian, np.divide(sigma_mm, self.spacing_mm))
        inside = filter_plane(np.ones(values.shape[1:], np.float32), down, across)
        smooth = np.empty_like(values)

        def blur(z: int) -> None:
            levels = np.arange(z - len(along) // 2, z + len(along) // 2 + 1).clip(
                0, len(values) - 1
            )
            plane = np.einsum("i,ijk", along, values[levels])
            np.divide(filter_plane(plane, down, across), inside, out=smooth[z])

        map_in_threads(blur, range(len(values)))
        return smooth

    def coarser(self) -> Cells:
        """Return cells for what varies only over centimetres. Their "scan" is this grid."""
        factors = tuple(max(round(_SHRINK_MM / step), 1) for step in self.spacing_mm)
        box = tuple(slice(0, length) for length in self.shape)
        return Cells(box, factors, tuple(np.multiply(self.spacing_mm, factors).tolist()))

    def plane_of(self, values: Floats, index: int) -> Floats:
        """Interpolate values to the box's part of one of the scan's slices."""
        place = np.clip(
            (index - self.box[0].start + 0.5) / self.factors[0] - 0.5, 0, len(values) - 1
        )
        below, share = values[int(place)], np.float32(place % 1)
        plane = below + share * (values[int(place) + 1] - below) if share else below
        return enlarge(
            plane, self.factors[1:], tuple(part.stop - part.start for part in self.box[1:])
        )

    def nearest(self, values: NDArray[Any], index: int) -> NDArray[Any]:
        """Return each cell's value in its voxels, in the box's part of one of the scan's slices."""
        levels, rows, columns = self.box
        plane = values[(index - levels.start) // self.factors[0]].repeat(self.factors[2], 1)
        return np.asarray(
            plane.repeat(self.factors[1], 0)[
                : rows.stop - rows.start, : columns.stop - columns.start
            ]
        )

    def enlarged(self, values: Floats) -> Floats:
        """Interpolate values to the whole box."""
        return np.array(
            [self.plane_of(values, z) for z in range(self.box[0].start, self.box[0].stop)]
        )


@kernel
def _add_means(plane: Floats, down: int, across: int, weight: float, means: Floats) -> None:
    """Beyond the plane's edge, its last row and column go on."""
    share, strip = (
        np.float32(weight / (down * across)),
        np.empty(means.shape[1] * across, np.float32),
    )
    for row in range(len(means)):
        strip[:] = 0
        for y in range(row * down, (row + 1) * down):
            line = plane[min(y, len(plane) - 1)]
            for x in range(len(line)):
                strip[x] += line[x]
        strip[plane.shape[1] :] = strip[plane.shape[1] - 1]
        for offset in range(across):
            for column in range(means.shape[1]):
                means[row, column] += share * strip[column * across + offset]
