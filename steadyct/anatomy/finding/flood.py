"""Growing labels through air, slowly through anything denser, so that they meet on thin walls."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.paths import PathTree
from steadyct.compiled import kernel
from steadyct.volume.morphology import ALL_AXES, Mask, dilate

_DOUBLES_AT_HU = 50
"""The least that a fissure or a junction line adds to a coarse voxel."""
_DEAREST = 255
"""A cost is one byte."""


def flood(labels: NDArray[np.uint8], hu: NDArray[np.int16], within: Mask, usual_hu: int) -> None:
    """Give each voxel of `within` the label of the seed that is cheapest to reach it from.

    A step costs 1 in air of the usual density, and more by the square of any excess.
    """
    # The border of a volume is never entered.
    grown = np.pad(labels, 1)
    costs = np.zeros_like(grown)
    _price(labels, hu, within, usual_hu, costs)
    seeds = np.flatnonzero(dilate(costs > 0, 1, ALL_AXES) & (grown > 0))
    costs.put(seeds, 1)
    tree = PathTree.grow(seeds, costs, (1, 1, 1))
    grown.put(tree.voxels, tree.at(grown)[tree.first_marked(np.ones(len(tree.voxels), bool))])
    labels[...] = grown[1:-1, 1:-1, 1:-1]


@kernel
def _price(
    labels: NDArray[np.uint8], hu: NDArray[np.int16], within: Mask, usual_hu: int,
    costs: NDArray[np.uint8],
) -> None:  # fmt: skip
    for z in range(len(hu)):
        for y in range(hu.shape[1]):
            row, seeds, inside, out = hu[z, y], labels[z, y], within[z, y], costs[z + 1, y + 1, 1:]
            for x in range(len(row)):
                excess = max(row[x] - usual_hu, 0)
                is_open = inside[x] & (seeds[x] == 0)
                out[x] = min(1 + excess * excess // _DOUBLES_AT_HU**2, _DEAREST) * is_open
