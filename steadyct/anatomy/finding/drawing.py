"""Drawing what was found on the coarse grid on the scan's own."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.densities import SURFACE_HU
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

    def drawn(self, scan: Scan, progress: Progress) -> NDArray[np.uint8]:
        """Return a label for each voxel of the scan. Of the trachea, only the core is kept."""
        labels, (fz, fy, fx) = np.zeros(scan.hu.shape, np.uint8), scan.coarse.factors
        surface_hu = SURFACE_HU + scan.coarse.air_hu - AIR_HU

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
                if (self.labels[z] == Structure.TRACHEA.value).any():
                    lumen = plane == Structure.TRACHEA.value
                    plane[lumen > deep_lumen(scan, index, lumen)] = 0

        map_in_threads(draw, slabs(len(labels)), progress)
        return labels


@kernel
def _draw(
    labels: NDArray[np.uint8], is_sure: Mask, hu: NDArray[np.int16], fy: int, fx: int,
    surface_hu: int, padding: int, drawn: NDArray[np.uint8],
) -> None:  # fmt: skip
    """Air is told by the mean of nine pixels, so that noise does not fray the surface."""
    (rows, columns), (height, width) = labels.shape, hu.shape
    for row in range(rows):
        top, bottom = row * fy, height if row == rows - 1 else (row + 1) * fy
        for column in range(columns):
            label, sure = labels[row, column], is_sure[row, column]
            if not label:
                continue
            left, right = column * fx, width if column == columns - 1 else (column + 1) * fx
            for y in range(top, bottom):
                for x in range(left, right):
                    excess = -1 if sure else 0
                    if not sure:
                        for near_y in range(max(y - 1, 0), min(y + 2, height)):
                            for near_x in range(max(x - 1, 0), min(x + 2, width)):
                                excess += hu[near_y, near_x] - surface_hu
                    if excess < 0 and hu[y, x] != padding:
                        drawn[y, x] = label
