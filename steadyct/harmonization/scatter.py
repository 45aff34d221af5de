"""The halo that scatter lays over air in and near the body.

A trachea reads about 30 HU above the air around the patient, because tissue surrounds it. The
lungs, with less tissue near them, read only half as high. Shifting the lungs by all of the
trachea's excess would put bullae below air.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from steadyct.arrays import Doubles, Floats, Indices
from steadyct.harmonization.resolution import Box
from steadyct.parallel import map_in_threads
from steadyct.volume.blocks import block_means
from steadyct.volume.filters import enlarge
from steadyct.volume.scan import Scan

HALOS_MM = (11, 30)
"""Any halo is taken as a mix of two Gaussians: of the radius of the trachea, and of a lung."""


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The mean HU around each place in a scan, within each of `HALOS_MM`."""

    grids: Floats
    """Indexed [slab, halo, row, column]."""
    cell: tuple[int, ...]
    start: tuple[int, ...]
    """The voxel at which the first cell begins."""
    shape: tuple[int, ...]

    @classmethod
    def of(cls, scan: Scan) -> Self:
        """Blur each slice of the coarse scan. Padding counts as air, and metal as dense bone."""
        coarse = scan.coarse
        side = min(
            round(HALOS_MM[0] / 2 / max(coarse.spacing_mm[1:])),
            *np.subtract(coarse.hu.shape, coarse.centre)[1:].tolist(),
        )
        air, bone = np.int16(coarse.air_hu), np.int16(coarse.air_hu + 2000)
        _, top, left = (part.start for part in coarse.every(1, side, side))
        hu, padded = coarse.hu[:, top:, left:], coarse.padded[:, top:, left:]
        blurs = [
            np.array([_blur_matrix(length // side, mm / (side * step)) for mm in HALOS_MM])
            for length, step in zip(hu.shape[1:], coarse.spacing_mm[1:], strict=True)
        ]

        def blurred(z: int) -> Floats:
            cells = block_means(np.where(padded[z], air, hu[z].clip(max=bone)), side)
            return blurs[0] @ cells @ blurs[1].swapaxes(1, 2)

        grids = np.array(map_in_threads(blurred, range(len(coarse.hu))))
        fz, fy, fx = coarse.factors
        start = np.add(coarse.start, (0, top * fy, left * fx)).tolist()
        return cls(grids, (fz, fy * side, fx * side), tuple(start), scan.hu.shape[1:])

    def mixed(self, index: int, shares: Doubles, plus_hu: float, box: Box) -> Floats:
        """Return the sum of these shares of the surroundings, in part of a slice."""
        narrow, wide = self._planes(index)
        grid = shares[0] * narrow + shares[1] * wide + plus_hu
        return enlarge(grid, self.cell[1:], self.shape, box, self.start[1:])

    def at(self, index: int, rows: Indices, columns: Indices) -> Floats:
        """Return the surroundings (row) of some pixels of one slice (column)."""
        planes = self._planes(index)
        y, x = (
            np.clip((places - start) // cell, 0, length - 1)
            for places, start, cell, length in zip(
                (rows, columns), self.start[1:], self.cell[1:], planes.shape[1:], strict=True
            )
        )
        return planes[:, y, x]

    def _planes(self, index: int) -> Floats:
        return np.asarray(self.grids.take((index - self.start[0]) // self.cell[0], 0, mode="clip"))


def _blur_matrix(length: int, sigma: float) -> Floats:
    weights = np.exp(-0.5 * (np.subtract.outer(range(length), range(length)) / sigma) ** 2)
    weights[weights < 1e-6] = 0  # denormal numbers are slow
    return np.asarray(weights / weights.sum(axis=1, keepdims=True), np.float32)
