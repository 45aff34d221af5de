"""Giving back what a scanner cut off at its lowest value, which would bias every later mean."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.errors import InputError
from steadyct.harmonization.air import reconstruction_circle
from steadyct.parallel import spread_over
from steadyct.volume.filters import box_taps, filter_plane
from steadyct.volume.padding import PADDING

_RADIUS = 4
_SLICES = 12
_ABOVE_AIR_HU = 30
_MAX_DEPTH_HU = 300
_MAX_ABOVE_AIR_HU, _PLAIN_PERCENT = 35, 2
# These shares move the mean of lung, and of the air around the patient, by a tenth of a HU.
_NEGLIGIBLE_PERCENT, _NEGLIGIBLE_OUTSIDE_PERCENT = 0.2, 3.0


@dataclass(frozen=True)
class Clipping:
    """Shares of the voxels that sit on the scan's lowest value, `floor_hu`."""

    floor_hu: int
    percent: float
    """In the lungs and airways."""
    outside_percent: float
    """In the air around the patient."""

    @property
    def matters(self) -> bool:
        """Whether there is enough of it to move a score."""
        return (
            self.percent > _NEGLIGIBLE_PERCENT or self.outside_percent > _NEGLIGIBLE_OUTSIDE_PERCENT
        )

    def check(self, air_hu: float) -> None:
        """Refuse a scan that was cut off at the density of emphysema."""
        if self.percent > _PLAIN_PERCENT and self.floor_hu > air_hu + _MAX_ABOVE_AIR_HU:
            raise InputError(
                f"The scan has no values below {self.floor_hu} HU, which cuts off "
                f"{self.percent:.0f}% of the lungs. It may have been saved with a display window. "
                "Use the scan as it was reconstructed."
            )


def measure_clipping(anatomy: Anatomy) -> Clipping:
    """Look for a pile of voxels on the lowest value, wherever a scanner's offset has put that."""
    hu, levels = anatomy.scan.hu, anatomy.slices_with(*LUNGS)
    chosen = [levels[index] for index in spread_over(len(levels), _SLICES)]
    circle = reconstruction_circle(hu.shape[1:])
    inside = np.concatenate([hu[z][anatomy.labels[z] > 0] for z in chosen])
    outside = np.concatenate([hu[z][anatomy.external_air(z) & circle] for z in chosen])
    both = np.concatenate([inside, outside[outside != PADDING]])
    lowest = int(both.min())
    highest = max(anatomy.scan.coarse.air_hu, lowest) + _ABOVE_AIR_HU
    counts = np.bincount(both[both <= highest] - lowest, minlength=5)
    # A few voxels may lie lower still, where someone has edited the scan.
    pile = int(np.argmax(counts - 5 * (counts.cumsum() - counts)))
    floor = lowest + pile
    if not 0 < counts[pile + 1 : pile + 5].sum() < 3 * counts[pile]:
        return Clipping(lowest, 0.0, 0.0)
    shares = (
        100 * np.count_nonzero(part == floor) / max(part.size, 1) for part in (inside, outside)
    )
    return Clipping(floor, *map(float, shares))


def unclip(plane: NDArray[np.int16], floor_hu: int, noise_hu: float) -> NDArray[np.int16]:
    """Lower each clipped voxel to its expected value, as if in censored normal noise."""
    clipped = plane == floor_hu
    taps = box_taps(_RADIUS)
    share = filter_plane(clipped, taps, taps)[clipped].clip(0.01, 0.99)
    height = filter_plane(np.maximum(plane, floor_hu) - floor_hu, taps, taps)[clipped]
    # The local mean lies `z` standard deviations above the floor.
    z = -special.ndtri(share)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    # Beside an edge, the spread is the anatomy's and not the noise's.
    spread = np.minimum(height / (density + z * (1 - share)), noise_hu)
    restored = plane.copy()
    depth = np.minimum(spread * (density / share - z), _MAX_DEPTH_HU)
    restored[clipped] = np.rint(floor_hu - depth)
    return restored
