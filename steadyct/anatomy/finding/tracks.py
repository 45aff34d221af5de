"""Following a round structure from slice to slice."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.volume.morphology import dilate

Track = list[tuple[int, int, int]]
"""A slab, a row and a column for each of a run of slabs."""


def best_track(gains: NDArray[np.floating], reach: int) -> Track:
    """Return the run of centres, one a slab and each near the last, with the largest total gain."""
    if not gains.size:
        return []
    totals = gains.copy()
    for slab in range(1, len(totals)):
        totals[slab] += dilate(dilate(totals[slab - 1], reach, (0,)), reach, (1,)).clip(0)
    slab, row, column = map(int, np.unravel_index(totals.argmax(), totals.shape))
    track = []
    while slab >= 0 and totals[slab, row, column] > 0:
        track.append((slab, row, column))
        slab -= 1
        top, left = max(row - reach, 0), max(column - reach, 0)
        near = totals[slab, top : row + reach + 1, left : column + reach + 1]
        down, across = np.unravel_index(near.argmax(), near.shape)
        row, column = top + int(down), left + int(across)
    return track[::-1]
