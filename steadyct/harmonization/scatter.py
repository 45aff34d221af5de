"""Removing the wide halo that scatter lays over air inside the body.

A trachea reads 30 to 50 HU above the air around the patient, because tissue surrounds it. The
lungs, with less tissue near them, read only half as high, and kernels differ in how much of the
halo they undo. Shifting the lungs by all of the trachea's offset would put bullae below air.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.filters import Floats, enlarge
from steadyct.harmonization.calibration import AIR_HU, EMPHYSEMA_HU, anchor_value
from steadyct.parallel import spread_over

_HALO_SIGMA_MM = 15
_SHRINK = 3
_SHARE_LIMITS = (-0.05, 0.12)
_SLICES = 16


@dataclass(frozen=True, eq=False)
class Surroundings:
    """The mean HU around each place in a scan."""

    anatomy: Anatomy
    grid: Floats

    @classmethod
    def of(cls, anatomy: Anatomy) -> Surroundings:
        """Blur each slice of the anatomy's coarse scan."""
        coarse = anatomy.coarse
        top, left = (min(_SHRINK // 2, length - 1) for length in coarse.hu.shape[1:])
        sigma = [_HALO_SIGMA_MM / (step * _SHRINK) for step in coarse.spacing_mm[1:]]
        hu = coarse.hu[:, top::_SHRINK, left::_SHRINK].clip(AIR_HU, 1000).astype(np.float32)
        return cls(anatomy, ndimage.gaussian_filter(hu, sigma, axes=(1, 2)))

    def __getitem__(self, index: int) -> Floats:
        fz, fy, fx = self.anatomy.coarse.factors
        plane = self.grid[min(index // fz, len(self.grid) - 1)]
        return enlarge(plane, (fy * _SHRINK, fx * _SHRINK), self.anatomy.labels.shape[1:])


@dataclass(frozen=True, eq=False)
class Scatter:
    """Each voxel is taken to hold `share` of its surroundings."""

    share: float
    surroundings: Surroundings

    @classmethod
    def fit(cls, anatomy: Anatomy, trachea_hu: float | None, outside_hu: float) -> Scatter:
        """Find the share that makes the trachea read as the air outside the patient does."""
        surroundings = Surroundings.of(anatomy)
        if trachea_hu is None:
            return cls(0.0, surroundings)
        around = anatomy.reference_values(Structure.TRACHEA, surroundings.__getitem__).mean()
        share = (trachea_hu - outside_hu) / max(around - trachea_hu, 100)
        return cls(float(np.clip(share, *_SHARE_LIMITS)), surroundings)

    def removed(self, signal: Floats, index: int) -> Floats:
        """Return one slice of the signal without the halo."""
        plane = signal[index] - self.surroundings[index]
        plane *= self.share
        plane += signal[index]
        return plane

    def anchor(self, signal: Floats, structure: Structure) -> float | None:
        """Return a reference structure's value without the halo."""
        anatomy = self.surroundings.anatomy
        return anchor_value(anatomy.reference_values(structure, lambda z: self.removed(signal, z)))

    def shift_in_lungs(self, signal: Floats) -> float:
        """Return what removing the halo does to the lung voxels nearest the emphysema threshold."""
        anatomy = self.surroundings.anatomy
        levels = anatomy.slices_with(*LUNGS)
        sample = [(levels[i], anatomy.lungs(levels[i])) for i in spread_over(len(levels), _SLICES)]
        distance = np.abs(np.concatenate([signal[z][lungs] for z, lungs in sample]) - EMPHYSEMA_HU)
        around = np.concatenate([self.surroundings[z][lungs] for z, lungs in sample])
        nearest = distance <= np.percentile(distance, 10)
        return self.share * float(EMPHYSEMA_HU - around[nearest].mean())
