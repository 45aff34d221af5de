"""Drawing what was found on the coarse grid on the scan's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.lumen import deep_lumen
from steadyct.anatomy.structures import Structure
from steadyct.compiled import kernel
from steadyct.parallel import map_in_threads, slabs
from steadyct.progress import Progress
from steadyct.volume.first_look import AIR_HU
from steadyct.volume.morphology import Mask, bounding_box
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan


@dataclass(frozen=True, eq=False)
class Sketch:
    """A `Structure` for each coarse voxel. Where it is not sure, it holds only for air."""

    labels: NDArray[np.uint8]
    is_sure: Mask

    def add(self, structure: Structure, where: Mask, *, is_sure: bool) -> None:
        """Put a structure over whatever lies in its place."""
        box = bounding_box(where)
        self.labels[box][where[box]], self.is_sure[box][where[box]] = structure, is_sure

    def drawn(self, scan: Scan, surface_hu: int, progress: Progress) -> NDArray[np.uint8]:
        """Return a label for each voxel of the scan. Of the trachea, only the core is kept."""
        labels, (fz, fy, fx) = np.zeros(scan.hu.shape, np.uint8), scan.coarse.factors
        surface_hu += scan.coarse.air_hu - AIR_HU
        trachea = self.labels == Structure.TRACHEA.value
        has_trachea, (_, rows, columns) = trachea.max(axis=(1, 2)), bounding_box(trachea, 8)
        near = np.s_[rows.start * fy : rows.stop * fy, columns.start * fx : columns.stop * fx]

        def draw(slab: slice) -> None:
            for index in range(slab.start, slab.stop):
                z, plane = min(index // fz, len(self.labels) - 1), labels[index]
                _draw(
                    self.labels[z],
                    self.is_sure[z],
                    scan.hu[index],
                    fy,
                    fx,
                    surface_hu,
                    PADDING,
                    plane,
                )
                if has_trachea[z]:
                    lumen = plane[near] == Structure.TRACHEA.value
                    plane[near][lumen > deep_lumen(scan, scan.hu[index][near], lumen)] = 0

        map_in_threads(draw, slabs(len(labels)), progress)
        return labels


@kernel
def _draw(
    labels: NDArray[np.uint8], is_sure: Mask, hu: NDArray[np.int16], fy: int, fx: int,
    surface_hu: int, padding: int, drawn: NDArray[np.uint8],
) -> None:  # fmt: skip
    """Air is told by the mean of nine pixels, so that noise does not fray the surface."""
    (rows, columns), (height, width) = labels.shape, hu.shape
    wide, sure = np.empty(width, np.uint8), np.empty(width, np.uint8)
    excess = np.zeros(width + 2, np.int32)
    for row in range(rows):
        held = 0
        for column in range(columns):
            held |= labels[row, column]
        if not held:
            continue
        for column in range(columns):
            for x in range(column * fx, width if column == columns - 1 else (column + 1) * fx):
                wide[np.uintp(x)], sure[np.uintp(x)] = labels[row, column], is_sure[row, column]
        for y in range(row * fy, height if row == rows - 1 else (row + 1) * fy):
            above, own, below, out = hu[max(y - 1, 0)], hu[y], hu[min(y + 1, height - 1)], drawn[y]
            for x in range(width):
                excess[x + 1] = above[x] + own[x] + below[x] - 3 * surface_hu
            for x in range(width):
                is_air = np.int32(excess[x] + excess[x + 1] + excess[x + 2]) < 0
                out[x] = wide[x] if (is_air | (sure[x] != 0)) & (own[x] != padding) else 0
