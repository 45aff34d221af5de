"""Sums over a sliding window, class by class, at a cost that hardly depends on the window's size.

A voxel can belong to two classes only: `lower` and the one above it. So each voxel adds to two
classes' column sums when it enters the window, and needs only two classes' totals.
"""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import inlined, kernel

Doubles = NDArray[np.float64]


@kernel
def slide_window(
    lower: NDArray[np.uint8],
    ring: Doubles,
    row: int,
    radius: tuple[int, int],
    columns: Doubles,
    sums: Doubles,
) -> None:
    """Move the window down to `row`, and put the sums around each of its voxels in `sums`.

    Each voxel has four terms: two for its lower class, then two for its upper. `ring[y % len]`
    holds those of row y, as `sums` holds the results: in four rows. `columns[class, x + radius]`
    carries the two column sums from one call to the next, and starts at zero.
    """
    entering, leaving = row + radius[0], row - radius[0] - 1
    if entering < len(lower):
        _add_row(lower[entering], ring[entering % len(ring)], 1.0, radius[1], columns)
    if leaving >= 0:
        _add_row(lower[leaving], ring[leaving % len(ring)], -1.0, radius[1], columns)
    if row < 0:
        return
    one, span = np.uint64(1), np.uint64(2 * radius[1])
    previous = np.uint64(len(columns))
    a = b = c = d = 0.0
    for x in range(np.uint64(lower.shape[1])):
        j = np.uint64(lower[row, x])
        k = j + one
        if j != previous:
            a = b = c = d = 0.0
            for i in range(x, x + span):
                a, b = a + columns[j, i, 0], b + columns[j, i, 1]
                c, d = c + columns[k, i, 0], d + columns[k, i, 1]
            previous = j
        a, b = a + columns[j, x + span, 0], b + columns[j, x + span, 1]
        c, d = c + columns[k, x + span, 0], d + columns[k, x + span, 1]
        sums[0, x], sums[1, x], sums[2, x], sums[3, x] = a, b, c, d
        a, b = a - columns[j, x, 0], b - columns[j, x, 1]
        c, d = c - columns[k, x, 0], d - columns[k, x, 1]


@inlined
def _add_row(
    lower: NDArray[np.uint8], terms: Doubles, sign: float, radius: int, columns: Doubles
) -> None:
    for x in range(np.uint64(len(lower))):
        j, i = np.uint64(lower[x]), x + np.uint64(radius)
        k = j + np.uint64(1)
        columns[j, i, 0] += sign * terms[0, x]
        columns[j, i, 1] += sign * terms[1, x]
        columns[k, i, 0] += sign * terms[2, x]
        columns[k, i, 1] += sign * terms[3, x]
