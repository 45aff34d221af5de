"""Growing labels through air, slowly through anything denser, so that they meet on thin walls."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel
from steadyct.volume.morphology import Mask

_DOUBLES_AT_HU = 50
_DEAREST = 255


def flood(seeds: NDArray[np.int32], hu: NDArray[np.int16], within: Mask) -> NDArray[np.int32]:
    """Give each voxel of `within` the label of the seed that is cheapest to reach it from.

    A step costs 1 in air of the usual density, and more by the square of any excess.
    """
    usual = int(np.median(hu[within][::17])) if within.any() else 0
    excess = np.arange(1024) / _DOUBLES_AT_HU
    prices = np.minimum(1 + excess**2, _DEAREST).astype(np.uint8)
    # With a border of no cost, which is never entered, no neighbour falls off the array.
    costs = np.pad(prices[(hu - np.int16(usual)).clip(0, 1023)] * (within & (seeds == 0)), 1)
    labels = np.pad(seeds, 1)
    _flood(labels.ravel(), costs.ravel(), costs.strides[0], costs.strides[1])
    return np.ascontiguousarray(labels[1:-1, 1:-1, 1:-1])


@kernel
def _flood(labels: NDArray[np.int32], costs: NDArray[np.uint8], plane: int, row: int) -> None:
    """Dial's shortest paths: a ring of linked lists holds the voxels that are due at each time."""
    steps = (-1, 1, -row, row, -plane, plane)
    due = np.full(_DEAREST + 1, -1, np.int32)
    following = np.empty(len(labels), np.int32)
    waiting = 0
    for voxel in range(len(labels)):
        if labels[voxel]:
            following[voxel], due[0] = due[0], voxel
            waiting += 1
    now = 0
    while waiting:
        voxel, due[now] = due[now], -1
        while voxel >= 0:
            for step in steps:
                other = voxel + step
                if costs[other]:
                    then = (now + costs[other]) & _DEAREST
                    labels[other], costs[other] = labels[voxel], 0
                    following[other], due[then] = due[then], other
                    waiting += 1
            waiting -= 1
            voxel = following[voxel]
        now = (now + 1) & _DEAREST
