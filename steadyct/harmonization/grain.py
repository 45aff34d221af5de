"""Giving the lung the grain that it would have without noise, at the standard sample volume.

Noise and small voxels spread the lung's histogram, and thick slices or a denoising filter narrow
it. That is what moves LAA-950 and Perc15. But lung looks alike at every scale: once noise is
allowed for, its dark values rise along one curve with the logarithm of the sample volume. So they
are measured at five degrees of blur, the curve is fitted and read at the standard volume, and
faint detail is smoothed until the scan has that value.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from steadyct.harmonization.ladder import BLURS_MM, LESION_RUNG, Ladder, Slice, between_vessels
from steadyct.harmonization.resolution import Resolution
from steadyct.harmonization.smoothing import scale_faint_detail
from steadyct.parallel import map_in_threads
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import bounding_box

STANDARD_VOLUME = 0.8**2 * 3
"""In-plane variance of the blur times slice thickness, in mm³. As a box, it is 12 mm³."""

_DARK_PERCENTILES = (6, 11, 16, 21, 26)
# The curve is u + 0.1 u², where u is the logarithm of the volume over the standard one.
_CURVATURE = 0.1
_CURVE_ERRORS_HU = 0.15 + 0.15 * BLURS_MM**2
# The allowance for noise is good to a few percent, until it nears the histogram's own width.
_NOISE_ERROR_SHARE, _HISTOGRAM_WIDTH_HU = 0.07, 70
# Without a denoiser, the finest band has at least this share of a coarse one's amplitude.
_PIXELS_MM, _LEAST_FINE_SHARES = (0.7, 1.0, 1.5, 2.0, 3.0), (0.68, 0.64, 0.52, 0.42, 0.0)
_DENOISING_MM2, _MAX_DENOISING_MM2 = 0.55, 0.8
_MAX_LEEWAY_HU = 100
_MARGIN_MM = 6
_BINS_HU = np.arange(-1500, 0)


@dataclass(frozen=True)
class Grain:
    """How a scan's faint detail must be scaled, and why."""

    range_hu: float
    """What `scale_faint_detail` takes."""
    lesion_noise_hu: float
    """The noise that is left at the scale of a hole 4 mm wide."""
    denoising_blur_mm: float


def fit_grain(sample: Sequence[Slice], resolution: Resolution, scan_noise_hu: float) -> Grain:
    """Measure some slices that have been matched to this resolution."""
    pixel_mm = resolution.pixel_mm
    ladder = Ladder.of(sample, pixel_mm, scan_noise_hu)
    values, noise = ladder.lung_hu, ladder.noise_hu
    denoising = _denoising_mm2(values, max(pixel_mm))
    variances = np.square(resolution.blur_mm) + denoising + BLURS_MM[:, None] ** 2
    volumes = np.log(np.sqrt(variances.prod(axis=1)) * resolution.thickness_mm / STANDARD_VOLUME)
    noisy, clean = np.array([_dark_value(*rung) for rung in zip(values, noise, strict=True)]).T
    allowance = np.abs(clean - noisy)
    errors = allowance * (_NOISE_ERROR_SHARE + allowance / _HISTOGRAM_WIDTH_HU)
    weights = 1 / np.hypot(_CURVE_ERRORS_HU, errors)
    slope, target = np.polyfit(volumes + _CURVATURE * volumes**2, clean, 1, w=weights)
    # A phantom's flat lung has no such curve, so the range stays near what its noise calls for.
    leeway = min(12 * max(slope, 0) * (0.3 + abs(volumes[0])), _MAX_LEEWAY_HU)
    limits = noise[0] - 2 * leeway, float(np.hypot(3.5 * noise[0], leeway))
    range_hu = _range_that_gives(target, limits, sample, pixel_mm)
    return Grain(range_hu, float(noise[LESION_RUNG]), float(np.sqrt(denoising)))


def _denoising_mm2(values: Floats, pixel_mm: float) -> float:
    """Return the variance of the blur that the lung's texture has and its edges lack."""
    bands = np.diff(between_vessels(values, values[:4]), axis=0)
    fine, _, coarse = np.percentile(np.abs(bands), 30, axis=1)
    lacking = np.interp(pixel_mm, _PIXELS_MM, _LEAST_FINE_SHARES) * coarse / max(fine, 1e-3) - 1
    return float(np.clip(_DENOISING_MM2 * lacking, 0, _MAX_DENOISING_MM2))


def _dark_value(values: Floats, noise_hu: float = 0) -> tuple[float, float]:
    """Return the mean of some low percentiles: as it is, and without normal noise of this level.

    More noise is added to the histogram, and the trend is followed back to none: Cook and
    Stefanski, "Simulation-extrapolation estimation in parametric measurement error models", 1994.
    """
    bins = (values.clip(_BINS_HU[0], _BINS_HU[-1]) - _BINS_HU[0]).astype(np.intp)
    shares = np.bincount(bins, minlength=len(_BINS_HU)) / (len(bins) / 100)

    def with_more(variance_share: float) -> float:
        spread = ndimage.gaussian_filter1d(shares, np.sqrt(variance_share) * noise_hu + 1e-3)
        return float(np.interp(_DARK_PERCENTILES, spread.cumsum(), _BINS_HU + 1).mean())

    noisy = with_more(0)
    return noisy, 6 * noisy - 8 * with_more(0.5) + 3 * with_more(1)


def _range_that_gives(
    target_hu: float,
    limits: tuple[float, float],
    sample: Sequence[Slice],
    pixel_mm: tuple[float, float],
) -> float:
    boxes = [bounding_box(own.lung, round(_MARGIN_MM / min(pixel_mm))) for own in sample]

    def dark_value(range_hu: float) -> float:
        values = [
            scale_faint_detail(own.matched[box], range_hu, pixel_mm)[own.lung[box]]
            for own, box in zip(sample, boxes, strict=True)
        ]
        return _dark_value(np.concatenate(values))[0]

    ranges = np.linspace(*limits, 8)
    reached = np.maximum.accumulate(map_in_threads(dark_value, ranges.tolist()))
    return float(np.interp(target_hu, reached, ranges))
