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
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.filters import Floats, discrete_gaussian, filter_plane
from steadyct.harmonization.air import blocks_of
from steadyct.harmonization.smoothing import scale_faint_detail
from steadyct.io.padding import bounding_box
from steadyct.parallel import map_in_threads

Mask = NDArray[np.bool_]

STANDARD_VOLUME = 0.8**2 * 3
"""In-plane variance of the blur times slice thickness, in mm³. As a box, it is 12 mm³."""

_BLURS_MM = np.array([0, 0.7, 1.2, 2.0, 3.2])
_DARK_PERCENTILES = (6, 11, 16, 21, 26)
# The curve is u + 0.1 u², where u is the logarithm of the volume over the standard one.
_CURVATURE = 0.1
_CURVE_ERRORS_HU = 0.15 + 0.2 * _BLURS_MM
# The allowance for noise is good to a tenth, until it nears the width of the histogram itself.
_NOISE_ERROR_SHARE, _HISTOGRAM_WIDTH_HU = 0.1, 40
# Without a denoiser, the finest band has at least this share of a coarse one's amplitude.
_PIXELS_MM, _LEAST_FINE_SHARES = (0.7, 1.0, 1.5, 2.0, 3.0), (0.68, 0.64, 0.52, 0.42, 0.0)
_DENOISING_MM2, _MAX_DENOISING_MM2 = 0.55, 0.8
_BLOCK_MM = 12
_SOFT_TISSUE_HU = (-200, 400)
_FLATTEST_PERCENT = 10
# Even the flattest tissue has some texture, and clipping takes some noise off the lung.
_LUNG_NOISE_SHARE = 0.94
_NOISE_OUTLASTING, _ANATOMY_BY_RUNG = 0.035, np.array([2.2, 2.0, 1.8, 1.4, 1.0])
_MAX_NOISE_RATIO = 1.3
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


def fit_grain(
    planes: Sequence[Floats],
    lungs: Sequence[Mask],
    pixel_mm: tuple[float, float],
    blur_mm: tuple[float, float],
    thickness_mm: float,
    scan_noise_hu: float,
) -> Grain:
    """Measure some slices, in HU with air at -1000, that have this blur along each axis."""

    def measure(index: int) -> tuple[Floats, Floats]:
        rungs = [_blurred(planes[index], blur, pixel_mm) for blur in _BLURS_MM]
        return np.array([rung[lungs[index]] for rung in rungs]), _tissue_blocks(rungs, pixel_mm)

    values, blocks = map(np.hstack, zip(*map_in_threads(measure, range(len(planes))), strict=True))
    noise, denoising = _LUNG_NOISE_SHARE * _noise_in(blocks), _denoising_mm2(values, max(pixel_mm))
    # Where no tissue is flat, its anatomy would pass for more noise than the scan has.
    noise = np.minimum(noise, _MAX_NOISE_RATIO * scan_noise_hu / (1 + _BLURS_MM / 2))
    variances = np.square(blur_mm) + denoising + _BLURS_MM[:, None] ** 2
    volumes = np.log(np.sqrt(variances.prod(axis=1)) * thickness_mm / STANDARD_VOLUME)
    noisy, clean = np.array([_dark_value(*rung) for rung in zip(values, noise, strict=True)]).T
    allowance = np.abs(clean - noisy)
    errors = allowance * (_NOISE_ERROR_SHARE + allowance / _HISTOGRAM_WIDTH_HU)
    weights = 1 / np.hypot(_CURVE_ERRORS_HU, errors)
    slope, target = np.polyfit(volumes + _CURVATURE * volumes**2, clean, 1, w=weights)
    # A phantom's flat lung has no such curve, so the range stays near what its noise calls for.
    leeway = min(12 * max(slope, 0) * (0.3 + abs(volumes[0])), _MAX_LEEWAY_HU)
    limits = noise[0] - 2 * leeway, float(np.hypot(3.5 * noise[0], leeway))
    range_hu = _range_that_gives(target, limits, planes, lungs, pixel_mm)
    return Grain(range_hu, float(noise[2]), float(np.sqrt(denoising)))


def _blurred(plane: Floats, sigma_mm: float, pixel_mm: tuple[float, float]) -> Floats:
    if not sigma_mm:
        return plane
    return filter_plane(plane, *(discrete_gaussian(sigma_mm / step) for step in pixel_mm))


def _tissue_blocks(rungs: list[Floats], pixel_mm: tuple[float, float]) -> Floats:
    """Return for each block of soft tissue its variance on each rung, then its neighbours'.

    Blocks are chosen by their neighbours, since choosing them by their own variance lowers it.
    """
    side = max(round(_BLOCK_MM / max(pixel_mm)), 4)
    # Noise is uncorrelated half a block away, unless a reformat's pixels are far from square.
    axes = [axis - 2 for axis, step in enumerate(pixel_mm) if step > 0.7 * max(pixel_mm)]

    def variance(blocks: Floats) -> Floats:
        rows = (np.moveaxis(blocks, axis, -2) for axis in axes)
        steps = [row[..., side // 2 :, :] - row[..., : -(side // 2), :] for row in rows]
        squares = np.mean([np.einsum("...ij,...ij", step, step) for step in steps], axis=0)
        return np.asarray(squares / (2 * side * (side - side // 2)))

    coarse = blocks_of(rungs[2], side)
    level, cross = coarse[:, :, side // 2, side // 2], np.array([[1, 2, 1], [2, 0, 2], [1, 2, 1]])
    tissue = (level > _SOFT_TISSUE_HU[0]) & (level < _SOFT_TISSUE_HU[1])
    if not tissue.any():
        return np.empty((len(rungs) + 1, 0), np.float32)
    nearby = ndimage.convolve(np.log1p(variance(coarse)), cross, mode="nearest")
    return np.array([*(variance(blocks_of(rung, side)[tissue]) for rung in rungs), nearby[tissue]])


def _noise_in(blocks: Floats) -> NDArray[np.float64]:
    """Return the noise's standard deviation on each rung, from the flattest tissue."""
    if not blocks.size:
        return np.zeros(len(_BLURS_MM))
    flat = blocks[:-1, blocks[-1] <= np.percentile(blocks[-1], _FLATTEST_PERCENT)]
    plain = (flat[:3] <= 4 * np.median(flat[:3], axis=1, keepdims=True) + 1).all(axis=0)
    variances = flat[:, plain].sum(axis=1, dtype=np.float64) / max(plain.sum(), 1)
    # What outlasts the widest blur better than any noise does is anatomy, and is in every rung.
    anatomy = max(variances[-1] - _NOISE_OUTLASTING * variances[0], 0)
    return np.sqrt(np.maximum(variances - anatomy * _ANATOMY_BY_RUNG, variances / 25))


def _denoising_mm2(values: Floats, pixel_mm: float) -> float:
    """Return the variance of the blur that the lung's texture has and its edges lack."""
    between_vessels = values[:, values[-1] <= np.median(values[-1])]
    fine, _, coarse = np.percentile(np.abs(np.diff(between_vessels[:4], axis=0)), 30, axis=1)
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
    planes: Sequence[Floats],
    lungs: Sequence[Mask],
    pixel_mm: tuple[float, float],
) -> float:
    boxes = [bounding_box(lung, round(_MARGIN_MM / min(pixel_mm))) for lung in lungs]

    def dark_value(range_hu: float) -> float:
        values = [
            scale_faint_detail(plane[box], range_hu, pixel_mm)[lung[box]]
            for plane, lung, box in zip(planes, lungs, boxes, strict=True)
        ]
        return _dark_value(np.concatenate(values))[0]

    ranges = np.linspace(*limits, 8)
    reached = np.maximum.accumulate(map_in_threads(dark_value, ranges.tolist()))
    return float(np.interp(target_hu, reached, ranges))
