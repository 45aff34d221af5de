"""Where contrast and metal darken the lung.

Dense matter hardens the beam, so a ray through it reads too little, by about the square of its
path through that matter (Joseph and Spital, "A method for correcting bone induced artifacts in
computed tomography scanners", 1978). Reconstructing those squares shows where the streaks lie.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from steadyct.volume.coarse import Coarse
from steadyct.volume.filters import Floats

# In blocks of 1.5 mm, little bone reads more. The scanner has already corrected for water.
_DENSE_HU = 900
# Bone alone makes no streak in the lung. In HU times mm² above what cortex reads in those blocks,
# this is a 3 mm wire, or a 4 mm vein full of contrast.
_CORTEX_HU, _LEAST_MATTER = 1400, 6000
# A vein 10 mm wide, seen from across the chest, spans three of these views.
_ANGLES = np.arange(160) * np.pi / 160
# A ray is about as wide as a coarse pixel, and a real streak is no sharper than two.
_BIN_MM, _BLUR_MM = 2.0, 4.0
# Scatter and the scanner's turning make a real streak this much wider on each side.
_NEAR_MM = 8 * np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)])
# Fitted to the streaks of LIDC-IDRI-0001 and 0003.
_HARDENING = 3e-5


def streak_hu(coarse: Coarse, index: int, places_mm: NDArray[Any]) -> Floats:
    """Return about how dark a streak is at or beside these places (row, column) of one slice."""
    plane, pixel_mm = (
        coarse.hu[min(index // coarse.factors[0], len(coarse.hu) - 1)],
        coarse.spacing_mm[1:],
    )
    dense = np.divmod(np.flatnonzero(plane > _DENSE_HU), plane.shape[1])
    matter = (plane[dense] - float(_DENSE_HU)) * np.prod(pixel_mm)
    beyond_bone = np.maximum(plane[dense] - float(_CORTEX_HU), 0).sum() * np.prod(pixel_mm)
    if beyond_bone < _LEAST_MATTER or not len(places_mm):
        return np.zeros(len(places_mm), np.float32)
    bins = fft.next_fast_len(int(2 * np.hypot(*np.multiply(plane.shape, pixel_mm)) / _BIN_MM), True)

    def rays_through(points_mm: NDArray[Any]) -> NDArray[np.intp]:
        across = np.outer(points_mm[:, 0], np.sin(_ANGLES)) + np.outer(
            points_mm[:, 1], np.cos(_ANGLES)
        )
        return np.asarray(
            np.rint(across / _BIN_MM).astype(np.intp) % bins + bins * np.arange(len(_ANGLES))
        )

    rays = rays_through((np.transpose(dense) + 0.25) * pixel_mm).ravel()
    paths = np.bincount(rays, matter.repeat(len(_ANGLES)) / _BIN_MM, bins * len(_ANGLES))
    frequency = fft.rfftfreq(bins, _BIN_MM)
    blur = np.exp(-2 * (np.pi * _BLUR_MM * frequency) ** 2)
    paths = fft.irfft(fft.rfft(paths.reshape(-1, bins).astype(np.float32)) * blur, bins)
    filtered = fft.irfft(fft.rfft(paths**2) * frequency, bins).ravel()
    near = (places_mm + _NEAR_MM[:, None]).reshape(-1, 2)
    darkening = _HARDENING * np.pi * filtered[rays_through(near)].mean(axis=1)
    return np.asarray(darkening.reshape(len(_NEAR_MM), -1).max(axis=0), np.float32)
