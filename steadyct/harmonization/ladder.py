"""The lung's values, and the noise in them, on a ladder of rising blur."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.parallel import map_in_threads
from steadyct.volume.filters import Floats, discrete_gaussian, filter_plane

BLURS_MM = np.array([0, 0.7, 1.2, 2.0, 3.2])
"""What each rung adds to the standard resolution."""

LESION_RUNG = 2

_LOWEST_HU = -1300
_LAG_MM = 5
_SOFT_TISSUE_HU = (-200, 400)
_FLATTEST_PERCENT = 10
_NOISE_OUTLASTING, _ANATOMY_BY_RUNG = np.array([0.11, 0.035]), np.array([1.8, 1.7, 1.5, 1.2, 1.0])
_OUTLYING, _VARIANCE_WITHIN_OUTLYING, _MEDIAN_OF_SQUARED_NORMAL = 2.5, 0.911, 0.455
_MAX_NOISE_RATIO = 1.3
# Rays through the lung are stronger than through tissue, and clipping takes some noise off it.
_MAX_LUNG_NOISE_SHARE = 0.93
_NEIGHBOURS = np.array([1, 1, 1], np.float32) / 3


@dataclass(frozen=True, eq=False)
class Slice:
    """One slice of the sample, in HU with air at -1000."""

    matched: Floats
    original: NDArray[np.int16]
    lung: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Ladder:
    """A row for each of `BLURS_MM`."""

    lung_hu: Floats
    noise_hu: NDArray[np.float64]

    @classmethod
    def of(
        cls, sample: Sequence[Slice], pixel_mm: tuple[float, float], scan_noise_hu: float
    ) -> Ladder:
        """Take the noise's spectrum from the flattest soft tissue, and its strength from the lung.

        Only in the finest detail of the original does the lung's noise outweigh its texture.
        """

        def measure(own: Slice) -> tuple[Floats, Floats]:
            matched = np.maximum(own.matched, _LOWEST_HU)  # or padding would reach far
            rungs = [_blurred(matched, blur, pixel_mm) for blur in BLURS_MM]
            finest = np.abs(own.original - filter_plane(own.original, _NEIGHBOURS, _NEIGHBOURS))
            in_lung = np.array([plane[own.lung] for plane in (*rungs, finest)])
            return in_lung, _tissue_pairs(rungs, finest, pixel_mm)

        in_lung, pairs = map(np.hstack, zip(*map_in_threads(measure, sample), strict=True))
        lung_hu, noise = in_lung[:-1], np.zeros(len(BLURS_MM))
        if pairs.size:
            flat = pairs[:-1, pairs[-1] <= np.percentile(pairs[-1], _FLATTEST_PERCENT)]
            share = np.median(between_vessels(lung_hu, in_lung[-1])) / max(np.median(flat[-1]), 0.1)
            noise = _noise_in(flat[:-1]) * min(share, _MAX_LUNG_NOISE_SHARE)
        # Where no tissue is flat, its anatomy would pass for more noise than the scan has.
        return cls(
            lung_hu, np.minimum(noise, _MAX_NOISE_RATIO * scan_noise_hu / (1 + BLURS_MM / 2))
        )


def between_vessels(lung_hu: Floats, values: Floats) -> Floats:
    """Return the values at the darker half of a ladder's voxels."""
    return np.asarray(values[..., lung_hu[-1] <= np.median(lung_hu[-1])])


def _blurred(plane: Floats, sigma_mm: float, pixel_mm: tuple[float, float]) -> Floats:
    if not sigma_mm:
        return plane
    return filter_plane(plane, *(discrete_gaussian(sigma_mm / step) for step in pixel_mm))


def _tissue_pairs(rungs: list[Floats], finest: Floats, pixel_mm: tuple[float, float]) -> Floats:
    """Return for pairs of soft-tissue pixels: their difference on each rung, `finest`, roughness.

    Roughness is judged beside a pair, since choosing pairs by their own difference lowers it.
    """
    pairs = [np.empty((len(rungs) + 2, 0), np.float32)]
    for axes in ((0, 1), (1, 0)):
        lag, beside = (max(round(_LAG_MM / pixel_mm[axis]), 1) for axis in axes)
        guide = rungs[LESION_RUNG].transpose(axes)
        rows = np.arange(0, len(guide) - lag, max(lag // 2, 1))[:, None]
        columns = np.arange(beside, guide.shape[1] - beside, max(beside // 2, 1))
        own = [guide[y, columns] for y in (rows, rows + lag)]
        tissue = (np.minimum(*own) > _SOFT_TISSUE_HU[0]) & (np.maximum(*own) < _SOFT_TISSUE_HU[1])
        y, x = (np.broadcast_to(places, tissue.shape)[tissue] for places in (rows, columns))
        around = [guide[y + down, x + across] for down in (0, lag) for across in (-beside, beside)]
        steps = [rung.transpose(axes)[y + lag, x] - rung.transpose(axes)[y, x] for rung in rungs]
        pairs.append(np.array([*steps, finest.transpose(axes)[y, x], np.ptp(around, axis=0)]))
    return np.hstack(pairs)


def _noise_in(steps: Floats) -> NDArray[np.float64]:
    """Return the noise's standard deviation on each rung, from differences in flat tissue."""
    squares = np.square(steps, dtype=np.float64) / 2
    variances = np.median(squares, axis=1) / _MEDIAN_OF_SQUARED_NORMAL
    for _ in range(3):
        plain = squares <= _OUTLYING**2 * variances[:, None] + 1
        variances = np.mean(squares, axis=1, where=plain) / _VARIANCE_WITHIN_OUTLYING
    variances = np.minimum.accumulate(variances)
    # What outlasts a wide blur better than any noise does is anatomy, and is in every rung.
    anatomy = max(np.min(variances[-2:] - _NOISE_OUTLASTING * variances[0]), 0)
    return np.sqrt(np.maximum(variances - anatomy * _ANATOMY_BY_RUNG, variances / 9))
