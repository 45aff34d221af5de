"""What the patch classifier measures in the 24 mm around a patch's centre.

Every feature is made from sums over cells a fifth of a window wide, so sliding the window costs
little. The main ones are soft minima, -τ log mean(exp(-HU / τ)), at three degrees of smoothing:
like the paper's truncated mean they look at the darkest voxels and ignore vessels, but they need
no threshold.
"""

from __future__ import annotations

import functools
import math

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel
from steadyct.emphysema.published import WINDOW_MM
from steadyct.volume.filters import Floats, filter_plane, gaussian_taps

# The shipped network was fitted with all of these, so a change needs a refit.
CELLS = 5
CELL_MM = WINDOW_MM / CELLS

_SMOOTHING_MM = (0.6, 1.0, 2.2)
_VESSEL_HU = -800
_SOFTNESS_HU = np.array([128, 64, 32, 16, 8], np.float32)
_REFERENCE_HU = -900
_TISSUE_HU = -500
_MIN_LUNG_PIXELS = 1e-3

# The sums in a cell: pixels, lung pixels, soft minima, band-pass detail, then wall.
_MINIMA = 2
_BANDS = _MINIMA + len(_SMOOTHING_MM) * len(_SOFTNESS_HU)
_WALL = _BANDS + 4 * len(_SMOOTHING_MM)
_SUMS = _WALL + 3


def cell_sums(
    hu: NDArray[np.generic],
    pixel_mm: tuple[float, float],
    rows: NDArray[np.intp],
    columns: NDArray[np.intp],
) -> Floats:
    """Sum over the cells of a slice, given the cell of each of its rows and columns."""

    def smooth(plane: NDArray[np.generic], sigma_mm: float) -> Floats:
        (taps_y, inside_y), (taps_x, inside_x) = map(
            _smoothing, np.divide(sigma_mm, pixel_mm), hu.shape
        )
        smoothed = filter_plane(plane, taps_y, taps_x) * inside_x
        smoothed *= inside_y[:, None]
        return smoothed

    # Bone, contrast and muscle are all just wall.
    raw = np.clip(hu, -1100, 0).astype(np.float32)
    fine = smooth(raw, _SMOOTHING_MM[0])
    # Capped, the vessels do not spread into the holes around them.
    parenchyma = np.minimum(fine, _VESSEL_HU)
    wall = smooth(fine > _TISSUE_HU, _SMOOTHING_MM[2])
    planes = (raw, fine, *(smooth(parenchyma, sigma) for sigma in _SMOOTHING_MM[1:]), wall)
    sums = np.zeros((rows[-1] + 1, columns[-1] + 1, _SUMS), np.float32)
    _accumulate(np.array(planes), rows, columns, sums)
    return sums


def window_features(sums: Floats, chosen: NDArray[np.bool_]) -> Floats:
    """Return a row of features for the window around each chosen cell; see `cell_sums`."""
    whole, inner = np.zeros((2, chosen.sum(), _SUMS), np.float32)
    rows, columns = np.array(np.nonzero(chosen))
    _gather(sums, rows, columns, whole, inner)
    centre = sums[chosen] + 0.005 * inner
    lung = np.maximum(whole[:, 1:2], _MIN_LUNG_PIXELS)
    darkness = whole[:, _MINIMA + 2 : _MINIMA + 3] + _MIN_LUNG_PIXELS
    return np.hstack(
        [
            *(_detail(part) for part in (whole, inner)),
            *(_soft_minima(part) for part in (whole, inner, centre)),
            *(np.sqrt(1 - part[:, 1:2] / part[:, :1] + 1e-6) for part in (whole, inner)),
            np.sqrt(whole[:, _WALL : _WALL + 2] / lung),
            whole[:, _WALL + 2 :] / darkness,
        ],
        dtype=np.float32,
    )


def _detail(sums: Floats) -> Floats:
    clear = np.maximum(sums[:, 1:2] - sums[:, _WALL : _WALL + 1], 1)
    return np.log(sums[:, _BANDS:_WALL] / clear + 1)


def _soft_minima(sums: Floats) -> Floats:
    """Each is given relative to the next softer one, so that the features are less alike."""
    means = (sums[:, _MINIMA:_BANDS] + 1e-30) / np.maximum(sums[:, 1:2], _MIN_LUNG_PIXELS)
    minima = -np.log(means).reshape(len(sums), len(_SMOOTHING_MM), len(_SOFTNESS_HU)) * _SOFTNESS_HU
    steps = np.diff(minima.clip(max=250), axis=2, prepend=np.float32(0))
    return np.asarray(np.arcsinh(steps / 20).reshape(len(sums), _BANDS - _MINIMA))


@functools.lru_cache(maxsize=4096)
def _smoothing(sigma_pixels: float, length: int) -> tuple[Floats, Floats]:
    """Return a filter, and the factors that make up for what it loses beyond the ends."""
    taps = gaussian_taps(sigma_pixels)
    inside = np.convolve(np.ones(length, np.float32), taps)[len(taps) // 2 :][:length]
    return taps, 1 / inside


@kernel
def _accumulate(
    planes: Floats, rows: NDArray[np.intp], columns: NDArray[np.intp], sums: Floats
) -> None:
    for y in range(planes.shape[1]):
        for x in range(planes.shape[2]):
            cell = sums[rows[y], columns[x]]
            cell[0] += 1
            if planes[1, y, x] > _TISSUE_HU:
                continue
            cell[1] += 1
            # How much tissue lies within a few millimetres.
            near_wall = min(5 * planes[4, y, x], 1.0)
            cell[_WALL] += near_wall
            clear = 1 - near_wall
            cell[_WALL + 1] += min(max((planes[1, y, x] + 800) / 200, 0.0), 1.0) * clear
            for scale in range(len(_SMOOTHING_MM)):
                smooth = planes[scale + 1, y, x]
                weight = math.exp((_REFERENCE_HU - smooth) / _SOFTNESS_HU[0])
                for softness in range(len(_SOFTNESS_HU)):
                    cell[_MINIMA + scale * len(_SOFTNESS_HU) + softness] += weight
                    if scale == 0 and softness == 2:
                        cell[_WALL + 2] += weight * near_wall
                    weight = max(weight * weight, 1e-20)
                finer = planes[scale, y, x]
                detail = (min(finer, _VESSEL_HU) if scale == 1 else finer) - smooth
                band = _BANDS + 4 * scale
                cell[band] += min(max(-detail, 0.0), 80.0) * clear
                cell[band + 1] += min(max(detail, 0.0), 80.0) * clear
                cell[band + 2] += min(abs(detail), 20.0) * clear
                cell[band + 3] += min(abs(detail), 6.0) * clear


@kernel
def _gather(
    sums: Floats, rows: NDArray[np.intp], columns: NDArray[np.intp], whole: Floats, inner: Floats
) -> None:
    reach = CELLS // 2
    for window in range(len(rows)):
        row, column = rows[window], columns[window]
        for y in range(max(row - reach, 0), min(row + reach + 1, sums.shape[0])):
            for x in range(max(column - reach, 0), min(column + reach + 1, sums.shape[1])):
                is_inner = np.float32(abs(y - row) < reach and abs(x - column) < reach)
                for i in range(_SUMS):
                    whole[window, i] += sums[y, x, i]
                    inner[window, i] += sums[y, x, i] * is_inner


def patch_features(patch: NDArray[np.generic], pixel_mm: float) -> Floats:
    """Return the features of the window at the centre of a patch."""
    rows, columns = (
        np.floor((np.arange(length) - (length - 1) / 2) * pixel_mm / CELL_MM + 0.5).astype(np.intp)
        for length in patch.shape
    )
    sums = cell_sums(patch, (pixel_mm, pixel_mm), rows - rows[0], columns - columns[0])
    chosen = np.zeros(sums.shape[:2], bool)
    chosen[-rows[0], -columns[0]] = True
    return np.asarray(window_features(sums, chosen)[0])
