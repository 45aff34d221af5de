"""Growing labels through air, slowly through anything denser, so that they meet on thin walls."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel
from steadyct.volume.morphology import Mask

_DOUBLES_AT_HU = 50
"""The least that a fissure or a junction line adds to a coarse voxel."""
_DEAREST = 255
"""A cost is one byte."""


def flood(labels: NDArray[np.uint8], hu: NDArray[np.int16], within: Mask, usual_hu: int) -> None:
    """Give each voxel of `within` the label of the seed that is cheapest to reach it from.

    A step costs 1 in air of the usual density, and more by the square of any excess.
    """
    # With a border of no cost, which is never entered, no neighbour falls off the array.
    grown = np.pad(labels, 1)
    costs = np.zeros_like(grown)
    count = _price(labels, hu, within, usual_hu, costs)
    _flood(grown.ravel(), costs.ravel(), costs.strides[0], costs.strides[1], count)
    labels[...] = grown[1:-1, 1:-1, 1:-1]


@kernel
def _price(
    labels: NDArray[np.uint8], hu: NDArray[np.int16], within: Mask, usual_hu: int,
    costs: NDArray[np.uint8],
) -> int:  # fmt: skip
    count = 0
    for z in range(len(hu)):
        for y in range(hu.shape[1]):
            row, seeds, inside, out = hu[z, y], labels[z, y], within[z, y], costs[z + 1, y + 1, 1:]
            for x in range(len(row)):
                excess = max(row[x] - usual_hu, 0)
                is_open = inside[x] & (seeds[x] == 0)
                out[x] = min(1 + excess * excess // _DOUBLES_AT_HU**2, _DEAREST) * is_open
                count += is_open
    return count


@kernel
def _flood(
    labels: NDArray[np.uint8], costs: NDArray[np.uint8], plane: int, row: int, count: int
) -> None:
    """Dial's shortest paths: a ring of linked lists holds the voxels that are due at each time."""
    steps = (-1, 1, -row, row, -plane, plane)
    due = np.full(_DEAREST + 1, -1, np.intp)
    voxels, following = np.empty(count, np.intp), np.empty(count, np.intp)
    entered = left = 0
    for voxel in range(len(costs)):
        if costs[voxel]:
            for step in steps:
                # Voxels beside a seed keep their cost for now, so that none passes for a seed.
                if labels[voxel + step] and not costs[voxel + step]:
                    labels[voxel], voxels[entered] = labels[voxel + step], voxel
                    following[entered], due[costs[voxel]] = due[costs[voxel]], entered
                    entered += 1
                    break
    for entry in range(entered):
        costs[voxels[entry]] = 0
    now = 0
    while left < entered:
        entry, due[now] = due[now], -1
        while entry >= 0:
            for step in steps:
                other = voxels[entry] + step
                if costs[other]:
                    then = (now + costs[other]) & _DEAREST
                    labels[other], costs[other], voxels[entered] = labels[voxels[entry]], 0, other
                    following[entered], due[then] = due[then], entered
                    entered += 1
            left += 1
            entry = following[entry]
        now = (now + 1) & _DEAREST
