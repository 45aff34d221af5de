"""Marking the destroyed lung between the holes, where emphysema is established.

A hole is known by its edge. But holes that have run together have none, and noise or thick slices
hide the edges of faint ones. Both keep their density in the standard scan. Density alone would
also mark well-inflated and evenly lucent lung, so it counts only among holes.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.compiled import kernel
from steadyct.emphysema.candidates import DESTROYED_HU, INTACT_HU, USUAL_LUNG_HU
from steadyct.emphysema.evidence import EDGE_SHARE, WALL_HU
from steadyct.emphysema.result import MAX_STEP
from steadyct.emphysema.scan_tests import STEPS
from steadyct.emphysema.subtypes import sampled
from steadyct.parallel import map_in_threads
from steadyct.volume.filters import Floats, enlarge
from steadyct.volume.first_look import AIR_HU
from steadyct.volume.morphology import ring_steps

# The standard deviations of two Gaussian windows: a segment, and a lobule or two.
_SEGMENT_MM, _LOBULE_MM = 30, 12
# The healthy scans have under the first share of marks in nearly every segment. From there to the
# second, the edge rises from below air to its full height.
_ESTABLISHED_SHARES, _RISE_HU = (0.02, 0.04), 80
# Denser lung is dependent or diseased, and says nothing of how much tissue a hole has lost.
_DENSEST_HU = -840
# As steep as the edge of a hole is in `evidence.py`, so that the levels of certainty look alike.
_STEPS_PER_HU = STEPS / 12
# A bronchus that lies within the lung mask has its wall this near, in most of eight directions.
_WALL_RADII_MM, _WALLED_DIRECTIONS = np.arange(1, 5.5, 0.7), 5


def mark_confluence(
    anatomy: Anatomy,
    box: tuple[slice, ...],
    standard_hu: NDArray[np.int16],
    steps: NDArray[np.int16],
    cyst_like: NDArray[np.uint8],
    least: int,
) -> None:
    """Raise the `steps` of the lung that has lost as much tissue as the edge of a hole has.

    Voxels with `least` steps or more are marked, and the lungs lie within `box` of each slice.
    A new mark has no wall, so it is not `cyst_like`.
    """
    sample = sampled(anatomy, box)
    cell = 2 * np.array([part.step for part in sample])
    lung, hu = anatomy.lungs(sample), standard_hu[sample]

    def summed(values: NDArray[np.generic], window_mm: float) -> Floats:
        for axis, length in enumerate(values.shape):
            values = np.add.reduceat(values, np.arange(0, length, 2), axis, np.float32)
        sigma = window_mm / cell / anatomy.scan.spacing_mm
        return np.asarray(ndimage.gaussian_filter(values, sigma, mode="constant", truncate=2.5))

    share = summed(steps[sample] >= least, _SEGMENT_MM) / (summed(lung, _SEGMENT_MM) + 1e-6)
    if share.max() <= _ESTABLISHED_SHARES[0]:
        return
    intact = lung * (hu < WALL_HU) * np.interp(hu, (DESTROYED_HU, INTACT_HU), (0, 1))
    # Where hardly any lung is intact, usual lung stands in.
    weight = summed(intact, _LOBULE_MM) + 0.01 * summed(np.ones_like(lung), _LOBULE_MM)
    lung_hu = USUAL_LUNG_HU + summed(intact * (hu - USUAL_LUNG_HU), _LOBULE_MM) / weight
    edges_hu = AIR_HU + EDGE_SHARE * (np.minimum(lung_hu, _DENSEST_HU) - AIR_HU)
    edges_hu -= np.interp(share, _ESTABLISHED_SHARES, (_RISE_HU, 0))
    levels = anatomy.slices_with(*LUNGS)
    down, across = ring_steps(_WALL_RADII_MM, anatomy.scan.pixel_mm, 8).transpose(0, 2, 1).copy()

    def mark(index: int) -> None:
        place = np.clip((index - levels[0] + 0.5) / cell[0] - 0.5, 0, len(share) - 1)
        near = slice(int(place), int(place) + 2)
        if share[near].max() > _ESTABLISHED_SHARES[0]:
            below, above = edges_hu[near][[0, -1]]
            inside = anatomy.parenchyma(index)[box]
            edge = enlarge(below + place % 1 * (above - below), tuple(cell[1:]), inside.shape)
            plane, own, cysts = standard_hu[index][box], steps[index][box], cyst_like[index][box]
            _raise(
                plane, edge, inside, down, across, WALL_HU, least, _STEPS_PER_HU, MAX_STEP, own,
                cysts,
            )  # fmt: skip

    map_in_threads(mark, levels)


@kernel
def _raise(
    hu: NDArray[np.int16], edge: Floats, lung: NDArray[np.bool_], down: NDArray[np.intp],
    across: NDArray[np.intp], wall_hu: np.float32, least: int, steps_per_hu: float, highest: int,
    steps: NDArray[np.int16], cyst_like: NDArray[np.uint8],
) -> None:  # fmt: skip
    height, width = hu.shape
    for y in range(height):
        for x in range(width):
            raised = min(least + steps_per_hu * (edge[y, x] - hu[y, x]), highest)
            if not lung[y, x] or raised <= steps[y, x]:
                continue
            walls = 0
            # What is a mark already, or far from one, needs no look at its surroundings.
            for ray in range(len(down) if steps[y, x] < least < 2 * raised else 0):
                for radius in range(down.shape[1]):
                    row = min(max(y + down[ray, radius], 0), height - 1)
                    if hu[row, min(max(x + across[ray, radius], 0), width - 1)] > wall_hu:
                        walls += 1
                        break
            if walls < _WALLED_DIRECTIONS:
                cyst_like[y, x] *= steps[y, x] >= least
                steps[y, x] = raised
