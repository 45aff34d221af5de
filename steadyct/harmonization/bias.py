"""The bias that skewed noise gives to low densities (2019 paper, Eqs. 7 and 8).

Where the truth is the mode of Gamma noise, the mean lies σ² / (E[X] - δ) above it, which is the
form of Eq. 7. But air also reads high from scatter, which happens to go with noise and needs no
such correction. So a slope counts only if the noise is in fact skewed.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.coarse import dilate
from steadyct.filters import Floats, enlarge
from steadyct.harmonization.air import (
    BLOCK,
    PEAK_REACH_HU,
    AirBlocks,
    blocks_of,
    fine_energy,
    lightest_peak,
)
from steadyct.io.scan import Scan
from steadyct.noise.gamma import ORIGIN_HU
from steadyct.noise.local_fit import LocalMixture
from steadyct.noise.texture import measure_noise
from steadyct.options import ITERATIONS

_MIN_BLOCKS = 12
_MAX_ON_FLOOR = 0.04
# Real scans have up to a quarter of it; Gamma noise on a real background, two thirds or more.
_MIN_SHARE_OF_GAMMA_SKEW = 0.6
_MIN_SKEW_EVIDENCE = 5
# Shares of the strength. Real air is shaded where noise is high, which no sample size averages out.
_MODEL_ERROR, _SHADING_ERROR = 0.04, 0.1
_OUTLYING_VARIANCE = 6
_STEEP_HU_PER_PIXEL = 45
_MAP_SIGMA_BLOCKS = 1.5
# Noise in the signal overstates the bias, and a wider window fills in small holes.
_SIGNAL_WINDOW_MM = 5.0


@dataclass(frozen=True)
class BiasModel:
    """bias = `strength` · fine variance / (E[X] - δ); true air lies `air_height` above δ."""

    strength: float = 0.0
    air_height: float = 24.0

    def bias(self, signal: Floats, variance: Floats) -> Floats:
        """Return the bias in HU. Nothing is lighter than air, so it is largest there."""
        product = self.strength * variance
        noisy_air = self.air_height / 2 + np.sqrt(self.air_height**2 / 4 + product)
        # The signal's own noise scatters around air; a floor right at air would cut one side off.
        floor = 0.8 * noisy_air
        return np.asarray(product / np.maximum(signal - ORIGIN_HU, floor), np.float32)

    def map_of(self, scan: Scan) -> Callable[[int], Floats]:
        """Return a function that gives the bias in a slice, at the scan's own resolution.

        The bias is convex in density, so after a blur it would read too low along every edge.
        """
        mixture = LocalMixture.of(
            scan.hu,
            scan.pixel_mm,
            measure_noise(scan.hu),
            window=_SIGNAL_WINDOW_MM,
            iterations=ITERATIONS.default,
        )

        def in_slice(index: int) -> Floats:
            signal = mixture.signal(scan.hu[index])
            return self.bias(signal, noise_map(scan.hu[index], signal))

        return in_slice


def fit_bias(air: AirBlocks) -> BiasModel:
    """Take the Gamma model's strength, slightly adjusted by regressing air on its noise."""
    unclipped = air.on_floor < _MAX_ON_FLOOR
    if unclipped.sum() < max(_MIN_BLOCKS, 0.7 * len(unclipped)):
        return BiasModel()
    air = air.where(~(air.fine_variance > _OUTLYING_VARIANCE * air.neighbours_fine_variance))
    # Faint structure, such as clothes, inflates the unblurred variance but not the fine one.
    ratio = air.unblurred_variance / np.maximum(air.fine_variance, 1e-3)
    low, middle, high = np.percentile(ratio, [25, 50, 75])
    air = air.where(ratio <= middle + 4 * (high - low))
    if not _has_gamma_skew(air):
        return BiasModel()
    air = _without_foam(air)
    predictor, expected = air.fine_variance / air.height, _gamma_strength(air)
    slope, error = _regress(air, predictor)
    # The skew has vouched for the model, so a slope far from it is shading, however precise.
    shading = max(_SHADING_ERROR, abs(slope / expected - 1))
    weight = _MODEL_ERROR**2 / (_MODEL_ERROR**2 + shading**2 + (error / expected) ** 2)
    strength = float(expected + weight * (slope - expected))
    return BiasModel(strength, max(float(np.mean(air.height - strength * predictor)), 1.0))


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


def _without_foam(air: AirBlocks) -> AirBlocks:
    """Foam lies where noise is high, so it would pass for a slope, and its texture for noise."""
    bias = _gamma_strength(air) * air.fine_variance / air.height
    corrected = air.mean_hu - bias
    return air.where(corrected < lightest_peak(corrected) + PEAK_REACH_HU + np.median(bias) / 2)


def _has_gamma_skew(air: AirBlocks) -> bool:
    deviation = np.sqrt(air.variance)
    skew = np.clip(air.asymmetry / deviation, -0.5, 0.5)
    # A Gaussian blur shrinks the deviation faster than the skew, by about this power.
    blur = max(air.unblurred_variance.sum() / air.variance.sum(), 1) ** 0.4
    expected = blur * np.median(deviation / (3 * air.height))
    return bool(
        skew.mean() > _MIN_SHARE_OF_GAMMA_SKEW * expected
        and skew.mean() > _MIN_SKEW_EVIDENCE * skew.std() / np.sqrt(len(skew))
    )


def _regress(air: AirBlocks, predictor: Floats) -> tuple[float, float]:
    """Return the slope of air on `predictor` and its standard error.

    In skewed noise, a block's mean and variance err together, so its neighbours' variance is the
    instrument. Trachea and external air get an intercept each: scatter sets them apart.
    """
    columns = np.array([air.mean_hu, predictor, np.sqrt(air.neighbours_fine_variance)], np.float64)
    kept = np.isfinite(columns[2])
    slope, error = 0.0, np.inf
    for _ in range(3):
        for group in (air.in_trachea, ~air.in_trachea):
            if (group & kept).any():
                columns[:, group] -= columns[:, group & kept].mean(axis=1, keepdims=True)
        mean, x, instrument = columns[:, kept]
        if len(x) < _MIN_BLOCKS or (leverage := instrument @ x) < 10 * x.std() * np.linalg.norm(
            instrument
        ):
            return 0.0, np.inf
        slope = instrument @ mean / leverage
        residual = np.abs(columns[0] - slope * columns[1])
        # Neighbours are each other's instruments, which doubles the variance.
        error = np.sqrt(2) * np.linalg.norm(residual[kept] * instrument) / leverage
        kept &= residual < 6 * np.median(residual[kept])
    return float(slope), float(error)
