"""The halo that scatter lays over air in and near the body.

A trachea reads 30 to 50 HU above the air around the patient, because tissue surrounds it. The
lungs, with less tissue near them, read only half as high. Shifting the lungs by all of the
trachea's excess would put bullae below air.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.record import Anatomy
from steadyct.volume.filters import Floats, enlarge

HALOS_MM = (11, 30)
"""Any scanner's halo is taken as a mix of a narrow and a wide Gaussian."""

_SHRINK = 4
_DENSEST_ABOVE_AIR_HU = 2000


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The mean HU around each place in a scan, within each of `HALOS_MM`."""

    grids: Floats
    cell: tuple[int, ...]
    shape: tuple[int, ...]

    @classmethod
    def of(cls, anatomy: Anatomy, air_hu: float) -> Surroundings:
        """Blur each slice of the anatomy's coarse scan. Its padding counts as air."""
        coarse = anatomy.scan.coarse
        top, left = (min(_SHRINK // 2, length - 1) for length in coarse.hu.shape[1:])
        sparse = np.s_[:, top::_SHRINK, left::_SHRINK]
        hu = np.minimum(coarse.hu[sparse], np.float32(air_hu + _DENSEST_ABOVE_AIR_HU))
        hu[coarse.padded[sparse]] = air_hu
        steps = np.multiply(coarse.spacing_mm[1:], _SHRINK)
        grids = [
            ndimage.gaussian_filter(hu, mm / steps, axes=(1, 2), truncate=3) for mm in HALOS_MM
        ]
        fz, fy, fx = coarse.factors
        return cls(np.array(grids), (fz, fy * _SHRINK, fx * _SHRINK), anatomy.labels.shape[1:])

    def mixed(self, index: int, shares: NDArray[np.float64]) -> Floats:
        """Return the sum of these shares of the surroundings, in one slice."""
        plane = np.einsum("i,ijk", shares, self._planes(index))
        return enlarge(plane, self.cell[1:], self.shape)

    def at(self, index: int, rows: NDArray[np.intp], columns: NDArray[np.intp]) -> Floats:
        """Return the surroundings (row) of some pixels of one slice (column)."""
        places = (np.array([rows, columns]) + 0.5) / np.array(self.cell[1:])[:, None] - 0.5
        return np.array(
            [
                ndimage.map_coordinates(p, places, order=1, mode="nearest")
                for p in self._planes(index)
            ]
        )

    def _planes(self, index: int) -> Floats:
        return np.asarray(self.grids[:, min(index // self.cell[0], self.grids.shape[1] - 1)])
