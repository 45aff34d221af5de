"""Statistics of small blocks of pure air, in the trachea and around the patient."""

from __future__ import annotations

import functools
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import Structure
from steadyct.noise.gamma import ORIGIN_HU
from steadyct.parallel import map_in_threads, spread_over
from steadyct.progress import Progress
from steadyct.volume.filters import Floats, filter_plane

BLOCK = 8
PEAK_REACH_HU = 18
"""Clothes and foam are all at least this much denser than air."""

_SLICES = 12
_MAX_AIR_HU = -800
_MAX_COARSE_SHARE = 0.5
_SECOND_DIFFERENCE = np.array([1, -2, 1], np.float32) / np.float32(np.sqrt(6))


@dataclass(frozen=True, eq=False)
class AirBlocks:
    """One value for each block."""

    place: NDArray[np.intp]
    """Slice, block row and block column."""
    in_trachea: NDArray[np.bool_]
    mean_hu: Floats
    variance: Floats
    fine_variance: Floats
    """The mean of `fine_energy`."""
    neighbours_fine_variance: Floats
    """The same in nearby blocks, whose sampling error is independent of this block's."""
    neighbours_mean_hu: Floats
    asymmetry: Floats
    """Mean minus median."""
    on_floor: Floats
    """Share of the block's voxels that have the slice's lowest value."""
    unblurred_variance: Floats
    """The covariance summed over lags, which a blur does not change."""

    @property
    def height(self) -> Floats:
        """The mean above the Gamma distribution's origin."""
        return np.maximum(self.mean_hu - ORIGIN_HU, 1)

    def means_of(self, volume: NDArray[Any]) -> Floats:
        """Return the mean of each block in another volume on the scan's grid."""
        z, row, column = self.place.T[:, :, None, None]
        y, x = np.ogrid[:BLOCK, :BLOCK]
        return np.asarray(
            volume[z, row * BLOCK + y, column * BLOCK + x].mean(axis=(1, 2)), np.float32
        )

    def where(self, kept: NDArray[np.bool_]) -> AirBlocks:
        """Return some of the blocks."""
        return AirBlocks(*(values[kept] for values in vars(self).values()))


def sample_air(anatomy: Anatomy, progress: Progress) -> AirBlocks:
    """Measure the blocks of air in slices spread over the scan, and over the trachea."""
    trachea = anatomy.slices_with(Structure.TRACHEA)
    chosen = {*spread_over(len(anatomy.labels), _SLICES)}
    chosen |= {trachea[index] for index in spread_over(len(trachea), _SLICES // 2)}
    parts = map_in_threads(lambda index: _sample_slice(anatomy, index), sorted(chosen), progress)
    return AirBlocks(*map(np.concatenate, zip(*parts, strict=True)))


@functools.lru_cache(maxsize=2)
def reconstruction_circle(shape: tuple[int, ...]) -> NDArray[np.bool_]:
    """Return the largest centred circle. Outside it, some scanners pad with a value like air's."""
    y, x = np.ix_(*(np.arange(length) - (length - 1) / 2 for length in shape))
    return np.asarray(np.hypot(y, x) < 0.49 * max(shape))


def fine_detail(plane: NDArray[Any]) -> Floats:
    """Return the detail at the finest scale, where there is noise but hardly anatomy."""
    return filter_plane(plane, _SECOND_DIFFERENCE, _SECOND_DIFFERENCE)


def fine_energy(plane: NDArray[np.int16]) -> Floats:
    """Return the square of `fine_detail`."""
    return np.square(fine_detail(plane))


def blocks_of(plane: NDArray[Any], side: int = BLOCK) -> NDArray[Any]:
    """Return a slice's whole blocks, indexed [block row, block column, y, x]."""
    rows, columns = np.floor_divide(plane.shape, side)
    return plane[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)


def block_means(plane: NDArray[Any], side: int) -> Floats:
    """Return the mean of each of a slice's whole blocks."""
    rows, columns = np.floor_divide(plane.shape, side)
    strips = (
        plane[: rows * side, : columns * side]
        .reshape(rows, side, columns * side)
        .sum(1, np.float32)
    )
    return np.asarray(strips.reshape(rows, columns, side).sum(2) / side**2, np.float32)


def _sample_slice(anatomy: Anatomy, index: int) -> tuple[NDArray[Any], ...]:
    plane = anatomy.scan.hu[index]
    in_trachea = blocks_of(anatomy.labels[index] == Structure.TRACHEA.value).min(axis=(2, 3))
    outside = ndimage.binary_erosion(blocks_of(anatomy.external_air(index)).all(axis=(2, 3)))
    outside &= block_means(reconstruction_circle(plane.shape), BLOCK) == 1
    chosen = in_trachea | outside
    values = blocks_of(plane)[chosen].astype(np.float32)
    mean, variance = values.mean(axis=(1, 2)), values.var(axis=(1, 2))
    quarters = values.reshape(-1, 2, BLOCK // 2, 2, BLOCK // 2).mean(axis=(2, 4))
    # Clothes and the table show as structure coarser than noise; padding at -1024 has none at all.
    pure = (mean < _MAX_AIR_HU) & (quarters.var(axis=(1, 2)) < _MAX_COARSE_SHARE * variance)
    chosen[chosen] = pure
    values, mean, variance = values[pure], mean[pure], variance[pure]

    fine = block_means(fine_energy(plane), BLOCK) * chosen
    count = np.rint(ndimage.uniform_filter(chosen * 25.0, 5, mode="constant")) - chosen

    def of_neighbours(own: Floats) -> Floats:
        total = ndimage.uniform_filter(own, 5, mode="constant") * 25 - own
        return np.asarray((total / np.where(count > 0, count, np.nan))[chosen])

    deviation = values - mean[:, None, None]
    around = ndimage.uniform_filter(deviation, (1, 3, 3))[:, 1:-1, 1:-1] * 9
    centre = deviation[:, 1:-1, 1:-1]
    # Taking off the block's own mean shrinks the covariance by this share.
    share = 9 / BLOCK**2
    return (
        np.insert(np.argwhere(chosen), 0, index, axis=1),
        in_trachea[chosen],
        mean,
        variance,
        fine[chosen],
        of_neighbours(fine),
        of_neighbours(block_means(plane, BLOCK) * chosen),
        mean - np.median(values, axis=(1, 2)) if len(values) else mean,
        (values == values.min(initial=0)).mean(axis=(1, 2)),
        (centre * around).mean(axis=(1, 2)) / (1 - share),
    )
