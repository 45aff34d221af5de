"""The bias that skewed noise gives to low densities (2019 paper, Eqs. 7 and 8).

Where the truth is the mode of Gamma noise, the mean lies σ² / (E[X] - δ) above it, which is the
form of Eq. 7. But air also reads high from scatter or an offset, which need no such correction.
So the bias counts only as far as the noise in air is in fact skewed, and air in fact reads high.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.harmonization.air import (
    BLOCK,
    PEAK_REACH_HU,
    AirBlocks,
    blocks_of,
    fine_energy,
)
from steadyct.harmonization.calibration import AIR_HU
from steadyct.noise.gamma import ORIGIN_HU
from steadyct.noise.local_fit import LocalMixture
from steadyct.noise.texture import NoiseTexture
from steadyct.options import ITERATIONS
from steadyct.volume.filters import Floats, enlarge
from steadyct.volume.morphology import dilate
from steadyct.volume.scan import Scan

_MIN_BLOCKS = 12
_MAX_ON_FLOOR = 0.04
# Air with clothes in it can have half of Gamma's skew; Gamma noise itself has nine tenths.
_SHARES_OF_GAMMA_SKEW = (0.6, 0.85)
_VARIANCES_OVER_FINE = (6, 12)
_LIFTS_HU = (0.6, 1.5)
_SKEW_STANDARD_ERRORS = 3
_OUTLYING_VARIANCE = 6
# In and near tissue, noise is stronger than in the air around the patient, but not without limit.
_MAX_VARIANCE_OVER_AIR = 5
_STEEP_HU_PER_PIXEL = 45
_MAP_SIGMA_BLOCKS = 1.5
# Noise in the signal overstates the bias, and a wider window fills in small holes.
_SIGNAL_WINDOW_MM = 5.0


@dataclass(frozen=True)
class BiasModel:
    """bias = `strength` · fine variance / (E[X] - δ); true air lies `air_height` above δ."""

    strength: float = 0.0
    air_height: float = AIR_HU - ORIGIN_HU
    air_variance: float = 0.0
    """The mean fine variance in air."""

    def bias(self, signal: Floats, variance: Floats) -> Floats:
        """Return the bias in HU. Nothing is lighter than air, so it is largest there."""
        product = self.strength * np.minimum(variance, _MAX_VARIANCE_OVER_AIR * self.air_variance)
        noisy_air = self.air_height / 2 + np.sqrt(self.air_height**2 / 4 + product)
        # The signal's own noise scatters around air; a floor right at air would cut one side off.
        floor = 0.8 * noisy_air
        return np.asarray(product / np.maximum(signal - ORIGIN_HU, floor), np.float32)

    def map_of(self, scan: Scan, noise: NoiseTexture) -> Callable[[int], Floats]:
        """Return a function that gives the bias in a slice, at the scan's own resolution.

        The bias is convex in density, so after a blur it would read too low along every edge.
        """
        mixture = LocalMixture.of(
            scan.hu, scan.pixel_mm, noise, window=_SIGNAL_WINDOW_MM, iterations=ITERATIONS.default
        )

        def in_slice(index: int) -> Floats:
            signal = mixture.signal(scan.hu[index])
            return self.bias(signal, noise_map(scan.hu[index], signal))

        return in_slice


def fit_bias(air: AirBlocks, air_hu: float) -> BiasModel:
    """Take the Gamma model's strength, as far as the skew and the level of air bear it out.

    `air_hu` is what the air around the patient reads, which tells its blocks from foam.
    """
    # Chosen by their neighbours, since in skewed noise a block's mean and variance err together.
    air = air.where(air.neighbours_mean_hu < air_hu + PEAK_REACH_HU)
    unclipped = air.on_floor < _MAX_ON_FLOOR
    if unclipped.sum() < max(_MIN_BLOCKS, 0.7 * len(unclipped)):
        return BiasModel()
    air = air.where(~(air.fine_variance > _OUTLYING_VARIANCE * air.neighbours_fine_variance))
    # Faint structure, such as clothes, inflates the unblurred variance but not the fine one.
    ratio = air.unblurred_variance / np.maximum(air.fine_variance, 1e-3)
    low, middle, high = np.percentile(ratio, [25, 50, 75])
    air = air.where(ratio <= middle + 4 * (high - low))
    # Clothes and foam are skewed too. Unlike them, the noise must be nearly white and strong.
    whiteness = np.median(air.variance) / np.median(air.fine_variance)
    lift_hu = np.median(air.variance / air.height)
    trust = float(
        np.interp(_share_of_gamma_skew(air), _SHARES_OF_GAMMA_SKEW, (0, 1))
        * np.interp(whiteness, _VARIANCES_OVER_FINE, (1, 0))
        * np.interp(lift_hu, _LIFTS_HU, (0, 1))
    )
    if not trust:
        return BiasModel()
    unit_bias = float(np.mean(air.fine_variance / air.height))
    above_air = float(np.median(air.mean_hu)) - AIR_HU
    strength = max(min(trust * _gamma_strength(air), above_air / unit_bias), 0.0)
    true_height = float(air.height.mean()) - strength * unit_bias
    return BiasModel(strength, true_height, float(air.fine_variance.mean()))


def noise_map(plane: NDArray[np.int16], signal: Floats) -> Floats:
    """Return a smooth map of the noise's fine variance, with edges and vessels left out."""
    steep = np.hypot(*np.gradient(signal)) > _STEEP_HU_PER_PIXEL
    flat = ~dilate(np.pad(steep[1:-1, 1:-1], 1, constant_values=True), 1, (0, 1))
    energy, weight = (
        ndimage.gaussian_filter(blocks_of(a).mean(axis=(2, 3), dtype=np.float32), _MAP_SIGMA_BLOCKS)
        for a in (fine_energy(plane) * flat, flat)
    )
    return enlarge(energy / np.maximum(weight, 1e-3), (BLOCK, BLOCK), plane.shape)


def _gamma_strength(air: AirBlocks) -> float:
    return float(air.unblurred_variance.sum() / air.fine_variance.sum())


def _share_of_gamma_skew(air: AirBlocks) -> float:
    """Return how much of Gamma noise's skew the air surely has."""
    deviation = np.sqrt(air.variance)
    skew = np.clip(air.asymmetry / deviation, -0.5, 0.5)
    # A Gaussian blur shrinks the deviation faster than the skew, by about this power.
    blur = max(air.unblurred_variance.sum() / air.variance.sum(), 1) ** 0.4
    expected = blur * np.median(deviation / (3 * air.height))
    return float((skew.mean() - _SKEW_STANDARD_ERRORS * skew.std() / np.sqrt(len(skew))) / expected)
