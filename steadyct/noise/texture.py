"""The strength and grain of a scan's noise, measured where its tissue is flat."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.parallel import map_in_threads, spread_over
from steadyct.volume.filters import Floats, box_taps, filter_plane
from steadyct.volume.padding import PADDING

# Noise changes along the body, and this many slices span a chest.
_SLICES = 8
# In pixels: beyond the reach of any clinical kernel.
_UNCORRELATED_LAG = 5
# From fat to enhanced blood.
_SOFT_TISSUE_HU = (-200, 300)
# These give a standard deviation to about 3%.
_ENOUGH_PIXELS = 500


@dataclass(frozen=True)
class NoiseTexture:
    """The noise's standard deviation, and its correlation at 0, 1, 2 and more pixels."""

    sd_hu: float
    correlation: tuple[float, ...]

    def share_passing(self, taps: Floats) -> float:
        """Return the share of the noise's variance that is left after filtering both axes."""
        overlap = np.correlate(taps, taps, "full")[len(taps) - 1 :]
        along_one_axis = 2 * sum(map(np.multiply, overlap, self.correlation)) - overlap[0]
        return float(np.clip(along_one_axis, overlap[0] / 2, 1) ** 2)


def measure_noise(hu: NDArray[np.int16]) -> NoiseTexture:
    """Measure noise from the variogram of the flattest soft tissue, or of any flat region."""
    samples = map_in_threads(lambda index: _sample(hu[index]), spread_over(len(hu), _SLICES))
    level, roughness, differences = (np.concatenate(part) for part in zip(*samples, strict=True))
    chosen = (level > _SOFT_TISSUE_HU[0]) & (level < _SOFT_TISSUE_HU[1])
    if chosen.sum() < _ENOUGH_PIXELS:
        chosen[:] = True
    if not chosen.any():
        return NoiseTexture(0.0, (1.0,))
    chosen &= roughness <= 2.5 * np.percentile(roughness[chosen], 25)
    squares = differences[chosen].astype(np.float64) ** 2
    inliers = squares <= 35 * np.median(squares, axis=0) + 1  # four standard deviations
    variogram = ((squares * inliers).sum(axis=0) / inliers.sum(axis=0)).mean(axis=0) / 2
    variance = variogram[-2:].mean()
    correlation = 1 - variogram[:-2] / max(variance, 1e-9)
    # A CT's noise is correlated over no longer a range than a Gaussian blur's; the rest is anatomy.
    lags = np.arange(1, len(correlation) + 1)
    correlation = np.minimum(correlation, max(correlation[0], 0) ** (lags**2))
    return NoiseTexture(float(np.sqrt(variance)), (1.0, *correlation.tolist()))


def _sample(plane: NDArray[np.int16]) -> tuple[Floats, Floats, Floats]:
    """Return, on a sparse grid: local level, large-scale roughness, differences by axis and lag."""
    values = plane.astype(np.float32)
    mean = filter_plane(values, box_taps(2), box_taps(2))
    margin = _UNCORRELATED_LAG + 2
    step = 4 if plane.size > 100_000 else 2
    y, x = np.meshgrid(*(np.arange(margin, n - margin, step) for n in plane.shape), indexing="ij")
    offsets = (-_UNCORRELATED_LAG, 0, _UNCORRELATED_LAG)
    around = np.stack([mean[y + down, x + across] for down in offsets for across in offsets])
    lags = range(1, _UNCORRELATED_LAG + 1)
    differences = np.array(
        [[values[y + lag * down, x + lag * (1 - down)] - values[y, x] for lag in lags]
         for down in (0, 1)]
    )  # fmt: skip
    # One padded pixel is enough to pull a mean of 25 far under air.
    usable = around.min(axis=0) > PADDING / 25
    differences = np.moveaxis(differences, (0, 1), (2, 3))
    return mean[y, x][usable], np.ptp(around, axis=0)[usable], differences[usable]
