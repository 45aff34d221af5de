"""A smooth surface through a lung."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import ndimage, sparse
from scipy.sparse.linalg import spsolve

from steadyct.anatomy.lobes.lung import STEP_MM, Lung
from steadyct.anatomy.lobes.search import STRIDE
from steadyct.volume.filters import Floats

_STIFFNESS = 0.03
_TENSION = 0.004
_OUTLIER_MM = 3.0
_FITS = 3


@dataclass(frozen=True, eq=False)
class FissureSurface:
    """Heights over a plane that rises towards the patient's back by `tilt` radians.

    `heights` has a row for each of the lung's sagittal planes, and a column for every `STEP_MM`
    along the plane from `origin`, which is a place (towards head, towards back) in the lung.
    """

    tilt: float
    origin: tuple[float, float]
    heights: Floats

    @classmethod
    def through(cls, lung: Lung, degrees: float, height_mm: float = 0) -> FissureSurface:
        """Return the plane at this tilt that passes at a height over the middle of a lung."""
        _, dz, dy = lung.coarse_mm
        shadow = np.isfinite(lung.clearance[::2]).sum(axis=0)
        z, y = np.nonzero(shadow)
        tilt = np.radians(degrees)
        along, height = cls(tilt, (0, 0), shadow).place((z + 0.5) * dz, (y + 0.5) * dy)
        start = along.min() - STRIDE * STEP_MM
        middle = np.average(height, weights=shadow[z, y])
        sin, cos = np.sin(tilt), np.cos(tilt)
        length = int(np.ptp(along) / STEP_MM) + 3 * STRIDE
        origin = (start * sin + middle * cos, start * cos - middle * sin)
        return cls(tilt, origin, np.full((len(lung.hu), length), height_mm, np.float32))

    def place(self, z_mm: Floats, y_mm: Floats) -> tuple[Floats, Floats]:
        """Return the distances along the plane and over it of places in the lung."""
        z, y = z_mm - self.origin[0], y_mm - self.origin[1]
        sin, cos = np.sin(self.tilt), np.cos(self.tilt)
        return z * sin + y * cos, z * cos - y * sin

    def fitted(self, node_heights: Floats, weights: Floats) -> FissureSurface:
        """Return a thin plate near heights at every `STRIDE`-th sample, and taut beyond them."""
        roughness = _roughness(*node_heights.shape)
        wanted, trust = node_heights.ravel(), weights.ravel() + 1e-6
        for _ in range(_FITS):
            fit = spsolve((roughness + sparse.diags(trust)).tocsc(), trust * wanted)
            trust = weights.ravel() / (1 + ((fit - wanted) / _OUTLIER_MM) ** 4) + 1e-6
        samples = np.indices(self.heights.shape) / STRIDE
        heights = ndimage.map_coordinates(fit.reshape(weights.shape), samples, mode="nearest")
        return replace(self, heights=heights.astype(np.float32))

    def heights_on(self, lung: Lung, x_mm: Floats) -> Floats:
        """Return the heights at these distances from the lung's right, a column for each."""
        planes = x_mm / lung.spacing_mm[0] - 0.5
        known = np.arange(len(self.heights))
        return np.array([np.interp(planes, known, row) for row in self.heights.T], np.float32)

    def depth_under(self, z_mm: float, y_mm: Floats, heights: Floats) -> Floats:
        """Return how far the sheet lies under an axial slice, given `heights_on` its columns."""
        along, height = self.place(np.asarray(z_mm), y_mm)
        rows = np.rint(along / STEP_MM).astype(int).clip(0, len(heights) - 1)
        return np.asarray(height.astype(np.float32)[:, None] - heights[rows])


def _roughness(rows: int, columns: int) -> sparse.csr_matrix:
    """Return the matrix of a thin plate's bending energy, with a little tension."""

    def squared(count: int, order: int) -> sparse.coo_matrix:
        differences = np.diff(np.eye(count), order, axis=0)
        return sparse.coo_matrix(differences.T @ differences)

    terms = {(2, 0): _STIFFNESS, (0, 2): _STIFFNESS, (1, 1): 2 * _STIFFNESS}
    terms |= {(1, 0): _TENSION, (0, 1): _TENSION}
    return sum(
        weight * sparse.kron(squared(rows, down), squared(columns, along), "csr")
        for (down, along), weight in terms.items()
    )
