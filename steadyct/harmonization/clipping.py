"""Giving back what a scanner cut off at its lowest value, which would bias every later mean."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.filters import box_taps, filter_plane
from steadyct.io.padding import PADDING
from steadyct.parallel import spread_over

_RADIUS = 4
_SLICES = 16
_NEGLIGIBLE_PERCENT = 0.05


@dataclass(frozen=True)
class Clipping:
    """`percent` of the voxels in the lungs and airways sit on the lowest value, `floor_hu`."""

    floor_hu: int
    percent: float

    @property
    def matters(self) -> bool:
        """Whether there is enough of it to move a score."""
        return self.percent > _NEGLIGIBLE_PERCENT


def measure_clipping(anatomy: Anatomy) -> Clipping:
    """Look for a pile of voxels on the lowest value."""
    levels = anatomy.slices_with(*LUNGS)
    sample = np.concatenate(
        [
            anatomy.scan.hu[levels[index]][anatomy.labels[levels[index]] > 0]
            for index in spread_over(len(levels), _SLICES)
        ]
    )
    floor = int(sample.min())
    on_floor = np.count_nonzero(sample == floor)
    just_above = np.count_nonzero(sample <= floor + 4) - on_floor
    piled = floor <= -1000 and 0 < just_above < 2 * on_floor
    return Clipping(floor, float(100 * on_floor / sample.size) if piled else 0.0)


def unclip(plane: NDArray[np.int16], floor_hu: int, noise_hu: float) -> NDArray[np.int16]:
    """Lower each clipped voxel to its expected value, as if in censored normal noise."""
    clipped = plane == floor_hu
    taps = box_taps(_RADIUS)
    share = filter_plane(clipped, taps, taps)[clipped].clip(0.01, 0.99)
    height = filter_plane(np.where(plane == PADDING, floor_hu, plane) - floor_hu, taps, taps)[
        clipped
    ]
    # The local mean lies `z` standard deviations above the floor.
    z = -special.ndtri(share)
    density = np.exp(-z * z / 2) / np.sqrt(2 * np.pi)
    # Beside an edge, the spread is the anatomy's and not the noise's.
    spread = np.minimum(height / (density + z * (1 - share)), noise_hu)
    restored = plane.copy()
    restored[clipped] = np.rint(floor_hu - np.minimum(spread * (density / share - z), 300))
    return restored
