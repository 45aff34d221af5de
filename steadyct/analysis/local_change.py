"""Where one lung has lost or gained density, and which of its holes are new or have grown."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.registration.lattice import resample
from steadyct.registration.pattern import FINEST_MM
from steadyct.registration.tissue import SharedLung
from steadyct.volume.filters import Floats
from steadyct.volume.metadata import Segment
from steadyct.volume.morphology import ALL_AXES, Mask, dilate

# Standard deviations. The change is averaged over about one secondary lobule. Inflation is the
# slope of the field, so noisier, and is averaged over about the spacing of visible vessels.
_CHANGE_MM, _INFLATION_MM = 4.0, 8.0
# What is uncertain in one cube: its noise, its place, its inflation, and the blur that slices
# at other heights give it, as a variance.
_NOISE_HU, _PLACE_MM, _INFLATION_SHARE, _BLUR_MM2 = 10.0, 0.5, 0.05, 2.0
# A hole is 50 HU or more lighter than the lung that it replaces; its rim, half of that.
_HOLE_DROP_HU = 25
# The smallest hole that the emphysema map finds is 4 mm wide, which fills this many cubes.
_SMALLEST_HOLE_CUBES = 4


class Hole(IntEnum):
    """A value in holes.nrrd."""

    NEW = 1
    GROWN = 2


HOLE_SEGMENTS = (
    Segment("New hole", Hole.NEW.value, (0.94, 0.89, 0.26)),
    Segment("Grown hole", Hole.GROWN.value, (0.8, 0.47, 0.65)),
)


@dataclass(frozen=True, eq=False)
class LocalChange:
    """The arrays lie on the lung's lattice, and are 0 where nothing was compared."""

    hu: NDArray[np.int16]
    dropped: Mask
    """The cubes that on their own have lost as much as a new hole does."""

    @classmethod
    def of(cls, lung: SharedLung, compared: Mask) -> LocalChange:
        """Return the later density less the earlier, once the later has the earlier volume."""
        match, lattice = lung.match, lung.lattice

        def mean(values: Floats, weights: NDArray[np.generic], sigma_mm: float) -> Floats:
            wide = lattice.with_step(sigma_mm)
            total, weight = (
                resample(resample(part, lattice, wide, blur_mm=sigma_mm), wide, lattice)
                for part in (np.multiply(values, weights), weights)
            )
            # Where under a tenth is plain lung, as at the hilum, the mean fades to 0.
            return total / np.maximum(weight, 0.1)

        earlier, later = (
            np.where(i.core, i.hu + 1000, np.nan) for i in (match.fixed, match.moving)
        )
        later = match.field.pull(later, match.moving.lattice, lattice.axes, compared)
        usual = np.median(lung.volume_ratio[compared]) if compared.any() else 1
        # As in a sponge, density above air falls in proportion as the lung expands.
        later *= usual + mean(lung.volume_ratio - usual, np.isfinite(later), _INFLATION_MM)
        # Vessels count for little: they do not expand, and a small shift changes them much.
        both = (earlier + later) / 2
        slope = sum(np.square(part) for part in np.gradient(both, FINEST_MM))
        variance = _NOISE_HU**2 + _PLACE_MM**2 * slope + (_INFLATION_SHARE * both) ** 2
        variance += (_BLUR_MM2 / FINEST_MM**2 * ndimage.laplace(both)) ** 2
        change, weights = np.nan_to_num(later - earlier), np.nan_to_num(_NOISE_HU**2 / variance)
        shown = dilate(compared, 1, ALL_AXES)
        hu = np.rint(mean(change, weights, _CHANGE_MM) * shown).astype(np.int16)
        return cls(hu, change < -np.maximum(_HOLE_DROP_HU, np.sqrt(variance)))

    def holes(self, earlier: Mask, later: Mask) -> NDArray[np.uint8]:
        """Return a `Hole` or 0 for each cube, from where each scan's map marks emphysema.

        A mark also comes and goes with noise and breath, so the density must have fallen too.
        """
        gained = later & ~earlier & self.dropped
        pieces, _ = ndimage.label(gained)
        gained &= (np.bincount(pieces.ravel()) >= _SMALLEST_HOLE_CUBES)[pieces]
        holes, count = ndimage.label(later)
        is_old = np.bincount(holes[earlier], minlength=count + 1) > 0
        return np.where(is_old, Hole.GROWN, Hole.NEW).astype(np.uint8)[holes] * gained
