"""Reading the places whose true density is known: air, blood, and fat and muscle."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import Structure
from steadyct.harmonization.air import block_means, reconstruction_circle
from steadyct.harmonization.resolution import Box
from steadyct.harmonization.scatter import Surroundings
from steadyct.parallel import map_in_threads, spread_over
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import bounding_box, dilate, erode
from steadyct.volume.padding import PADDING

SignalIn = Callable[[int, Box], Floats]

_AIR_PLACES, _AIR_DEPTH = 12, 4
_AORTA_SLICES = 48
_BLOCK_MM = 6
_MIN_BLOCKS, _BLOCKS_ALIKE = 20, 10
_FOAM_HU, _CLOTHES_HU = 12, 55
_PEAK_WIDTH_HU = 20
_MARGIN_MM = 12
_BRONCHUS_WALL_MM = 2.5
_NOISE_GRAIN_MM2 = 5
_MAX_LUMEN_SLICES = 48
# Fat, and muscle with the organs, in chests whose blood is at 50 HU.
_TISSUES_HU, _TISSUE_WIDTH_HU = (-100, 57), 22


@dataclass(frozen=True)
class Reading:
    """What one place reads."""

    hu: float
    around_hu: Floats
    """The means of its `Surroundings`."""
    error_hu: float = 0.0
    """The standard error of `hu` that noise and a small size leave."""
    clipped: float = 0.0
    """The share of it on the scan's lowest value."""


class ExternalAir:
    """Blocks of the air around the patient, clear of clothes and away from the table's foam."""

    def __init__(self, anatomy: Anatomy, hu: NDArray[np.int16], floor_hu: int) -> None:
        self._side = side = max(round(_BLOCK_MM / max(anatomy.scan.pixel_mm)), 2)
        depth = min(_AIR_DEPTH, len(hu))
        self._slices = spread_over(len(hu) - depth + 1, _AIR_PLACES)
        circle = reconstruction_circle(hu.shape[1:])

        def measure(first: int) -> Floats:
            original, last = anatomy.scan.hu[first], first + depth - 1
            outside = anatomy.external_air(first) & anatomy.external_air(last) & circle
            outside &= (original != PADDING) & (hu[last] != PADDING)
            planes = hu[first : last + 1].mean(axis=0, dtype=np.float32), original == floor_hu
            # A patch that was painted over, to hide a face or the table, has no noise.
            varies = np.diff(original, append=original[:, -1:]) != 0
            return np.array([block_means(plane, side) for plane in (outside, varies, *planes)])

        outside, varies, means, self._clipped = np.moveaxis(
            np.array(map_in_threads(measure, self._slices)), 1, 0
        )
        chosen = erode(outside > 0.999)
        if (chosen & (varies > 0)).any():
            chosen &= varies > 0
        # The table is behind the patient or, for one who lies prone, in front.
        front = (np.arange(means.shape[1]) < means.shape[1] // 2)[:, None]
        sides = [part for part in (chosen & front, chosen & ~front) if part.sum() >= _MIN_BLOCKS]
        self.hu: float | None = None
        """The level of the air; None if the scan shows too little."""
        if sides:
            levels = [np.percentile(means[part], 15) for part in sides]
            chosen = sides[-1 if levels[-1] < levels[0] - _FOAM_HU else 0]
            clothes = chosen & (means > np.percentile(means[chosen], 15) + _CLOTHES_HU)
            clear = chosen & ~dilate(clothes)
            self._chosen = clear if clear.sum() >= _MIN_BLOCKS else chosen
            self._means = means[self._chosen]
            self.hu = float(np.average(self._means, weights=_near_peak(self._means)))

    def readings(self, surroundings: Surroundings) -> list[Reading]:
        """Read the half of the air that is further from the body, and the half that is nearer."""
        if self.hu is None:
            return []
        centres = (np.argwhere(plane).T * self._side + self._side // 2 for plane in self._chosen)
        around = np.hstack(
            [surroundings.at(z, *c) for z, c in zip(self._slices, centres, strict=True)]
        )
        readings = []
        for half in np.array_split(np.argsort(around[-1], kind="stable"), 2):
            hu = self._means[half]
            table = np.array([hu, self._clipped[self._chosen][half], *around[:, half]])
            level, clipped, *near = np.average(table, axis=1, weights=_near_peak(hu))
            error = np.median(np.abs(hu - level)) * np.sqrt(_BLOCKS_ALIKE / len(hu))
            readings.append(Reading(float(level), np.array(near), float(error), float(clipped)))
        return readings


def _near_peak(hu: Floats) -> Floats:
    """Return weights that centre on the lightest mode of some values."""
    peak = np.percentile(hu, 15)
    for _ in range(20):
        weights = 1 / (1 + np.square((hu - peak) / _PEAK_WIDTH_HU)) ** 2
        peak = np.average(hu, weights=weights)
    return np.asarray(weights)


def read_airway(
    anatomy: Anatomy,
    structure: Structure,
    signal_in: SignalIn,
    surroundings: Surroundings,
    floor_hu: int,
) -> Reading | None:
    """Read the core of the trachea, or of those bronchi that are wide in every direction."""
    levels, scan = anatomy.slices_with(structure), anatomy.scan
    levels = [levels[index] for index in spread_over(len(levels), _MAX_LUMEN_SLICES)]

    def values_in(index: int) -> Floats:
        is_trachea = structure == Structure.TRACHEA
        core = anatomy.reference_mask(structure, index) if is_trachea else wide(index)
        if not core.any():
            return np.empty((4, 0), np.float32)
        rows, columns = box = bounding_box(core, round(_MARGIN_MM / min(scan.pixel_mm)))
        signal = signal_in(index, (rows, columns))[core[box]]
        return np.vstack([signal, scan.hu[index][core], surroundings.at(index, *np.nonzero(core))])

    def wide(index: int) -> NDArray[np.bool_]:
        reach = int(np.ceil(_BRONCHUS_WALL_MM / scan.spacing_mm[0]))
        near = anatomy.labels[max(index - reach, 0) : index + reach + 1]
        lumen = (near == structure.value).all(axis=0)
        if lumen.any():
            box = bounding_box(lumen, 1)
            lumen[box] = ndimage.distance_transform_edt(lumen[box], scan.pixel_mm) > (
                _BRONCHUS_WALL_MM + 1
            )
        return lumen

    table = np.hstack([np.empty((4, 0)), *map_in_threads(values_in, levels)])
    hu, original, around = table[0], table[1], table[2:]
    if not hu.size:
        return None
    kept = _without_outliers(hu)
    error = hu[kept].std() / np.sqrt(max(hu.size * np.prod(scan.pixel_mm) / _NOISE_GRAIN_MM2, 1))
    return Reading(
        hu[kept].mean(), around[:, kept].mean(axis=1), error, np.mean(original == floor_hu)
    )


def read_aorta(
    anatomy: Anatomy, scan_hu: NDArray[np.int16], surroundings: Surroundings
) -> Reading | None:
    """Read the descending aorta, which is wide enough for any kernel."""
    levels = anatomy.slices_with(Structure.AORTA)
    parts = [np.empty((3, 0))]
    for index in (levels[place] for place in spread_over(len(levels), _AORTA_SLICES)):
        core = anatomy.reference_mask(Structure.AORTA, index)
        parts.append(np.vstack([scan_hu[index][core], surroundings.at(index, *np.nonzero(core))]))
    table = np.hstack(parts)
    hu, around = table[0], table[1:]
    if not hu.size:
        return None
    kept = _without_outliers(hu)
    return Reading(hu[kept].mean(), around[:, kept].mean(axis=1))


def read_water(planes: Sequence[Floats], air_hu: float) -> float | None:
    """Return what water would read, judged by the fat and muscle in some slices without scatter."""
    edges = np.arange(-350, 351) + (air_hu + 1000)
    counts = np.histogram(planes, edges)[0].astype(float)
    if counts.sum() < 100:
        return None
    smooth, levels = ndimage.gaussian_filter1d(counts, _TISSUE_WIDTH_HU), edges[:-1] + 0.5
    # Water has moved with the air, or else stayed near 0 HU under a wrong gain.
    moved = air_hu + 1000
    water = moved + np.arange(min(-70, round(-25 - moved)), max(70, round(25 - moved)), 0.1)
    gain = (water - air_hu) / 1000
    fit = sum(np.interp(water + gain * hu, levels, smooth) for hu in _TISSUES_HU)
    return float(water[np.argmax(fit)])


def _without_outliers(values: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Leave out the wall, which a segment may include."""
    kept = np.ones(len(values), bool)
    for _ in range(6):
        centre = np.median(values[kept])
        kept = np.abs(values - centre) <= 6 * np.median(np.abs(values[kept] - centre)) + 1
    return kept
