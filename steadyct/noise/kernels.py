"""The local mixture (2017 paper, Algorithm 2) and its moments, streamed row by row.

`upper` is each voxel's posterior for the upper of its two classes. `ring`, `columns` and `sums`
are the working memory that `slide_window` describes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import float32 as f32
from numpy.typing import NDArray

from steadyct.compiled import inlined, kernel
from steadyct.noise.class_windows import TERMS, Doubles, slide_window
from steadyct.noise.gamma import MAX_MEAN_DEVIANCE, ORIGIN_HU, shape_for, weighted_density
from steadyct.volume.filters import Floats
from steadyct.volume.padding import PADDING

MIN_CLASS_SD_HU = 2.0
"""Keeps a class from collapsing onto one value where a scan has no noise."""

MIN_MASS = 1e-6
"""The least that a class counts in a window, in voxels."""

# Keeps products clear of subnormal numbers, which are a hundred times slower.
_NEGLIGIBLE = 1e-12

ROUNDING_VARIANCE = 1 / 12
"""What rounding to whole HU adds. A flat region has no detail to amplify below it."""


@kernel
def look_up(
    guide: NDArray[np.int16], table: Floats, lower: NDArray[np.uint8], state: Floats
) -> None:
    """Start each voxel from its value's row of `GlobalMixture.table`; padding has the last row."""
    padding = len(table) - 1
    for y in range(guide.shape[0]):
        for x in range(guide.shape[1]):
            value = guide[y, x]
            level = padding if value == PADDING else min(max(value - ORIGIN_HU, 0), padding - 1)
            entry = np.uint64(level)
            lower[y, x] = np.uint8(table[entry, 0])
            state[0, y, x] = table[entry, 1]
            state[1, y, x] = table[entry, 2]
            state[2, y, x] = table[entry, 3]


@kernel
def update_posterior(
    guide: NDArray[np.int16],
    lower: NDArray[np.uint8],
    state: Floats,
    radius: tuple[int, int],
    ring: Doubles,
    columns: Doubles,
    sums: Doubles,
) -> None:
    """Run one round: local priors and shapes from the posterior, then the posterior from them."""
    upper, below, above = state[0], state[1], state[2]
    for y in range(-radius[0], len(lower)):
        new = y + radius[0]
        if new < len(lower):
            terms = ring[new % len(ring)]
            for x in range(lower.shape[1]):
                terms[TERMS * x] = f32(1) - upper[new, x]
                terms[TERMS * x + 1] = (f32(1) - upper[new, x]) * below[new, x]
                terms[TERMS * x + 2] = upper[new, x]
                terms[TERMS * x + 3] = upper[new, x] * above[new, x]
        slide_window(lower, ring, y, radius, columns, sums)
        if y >= 0:
            _update_row(guide[y], sums, below[y], above[y], upper[y])


@kernel
def _update_row(
    guide: NDArray[np.int16], sums: Doubles, below: Floats, above: Floats, upper: Floats
) -> None:
    for x in range(len(guide)):
        level = max(f32(guide[x]) - f32(ORIGIN_HU), f32(8))
        floor = f32(MIN_CLASS_SD_HU**2 / 2) / (level * level)
        first = _local_density(f32(sums[TERMS * x]), f32(sums[TERMS * x + 1]), floor, below[x])
        second = _local_density(f32(sums[TERMS * x + 2]), f32(sums[TERMS * x + 3]), floor, above[x])
        upper[x] = max(second / (first + second), f32(_NEGLIGIBLE))


@inlined
def _local_density(mass: Any, deviance_sum: Any, floor: Any, deviance: Any) -> Any:
    mass = max(mass, f32(MIN_MASS))
    mean_deviance = min(max(deviance_sum / mass, floor), f32(MAX_MEAN_DEVIANCE))
    return weighted_density(mass, shape_for(mean_deviance), deviance)


@kernel
def expectations(
    values: NDArray[np.int16],
    lower: NDArray[np.uint8],
    upper: Floats,
    radius: tuple[int, int],
    ring: Doubles,
    columns: Doubles,
    sums: Doubles,
    moments: Floats,
) -> None:
    """Fill `moments` with E[X] and, if it has room, σ and the detail z (Eq. 41).

    Each class counts by the voxel's posterior, not by its prior as printed, which would be a box
    filter. Three windows slide together: over (1, X), (X², √Y) and (Y, nothing).
    """
    width, windows = lower.shape[1], len(ring)
    for y in range(-radius[0], len(lower)):
        new = y + radius[0]
        for window in range(windows):
            if new < len(lower):
                terms = ring[window, new % ring.shape[1]]
                for x in range(width):
                    value, share = np.float64(values[new, x]), np.float64(upper[new, x])
                    root = np.float64(_root(values[new, x]))
                    first = 1.0 if window == 0 else value * value if window == 1 else root * root
                    second = value if window == 0 else root
                    terms[TERMS * x], terms[TERMS * x + 1] = (
                        (1 - share) * first,
                        (1 - share) * second,
                    )
                    terms[TERMS * x + 2], terms[TERMS * x + 3] = share * first, share * second
            slide_window(lower, ring[window], y, radius, columns[window], sums[window])
        if y < 0:
            continue
        plain = sums[0]
        for x in range(width):
            share = np.float64(upper[y, x])
            # From here on, these two terms hold the weights of each class's sums.
            plain[TERMS * x] = (1 - share) / max(plain[TERMS * x], MIN_MASS)
            plain[TERMS * x + 2] = share / max(plain[TERMS * x + 2], MIN_MASS)
            moments[0, y, x] = (
                plain[TERMS * x] * plain[TERMS * x + 1]
                + plain[TERMS * x + 2] * plain[TERMS * x + 3]
            )
        if windows > 1:
            _spread_row(values[y], sums, moments[1, y], moments[2, y])


@inlined
def _spread_row(values: NDArray[np.int16], sums: Doubles, noise: Floats, detail: Floats) -> None:
    for x in range(len(values)):
        below, above = sums[0, TERMS * x], sums[0, TERMS * x + 2]
        mean = below * sums[0, TERMS * x + 1] + above * sums[0, TERMS * x + 3]
        variance = below * sums[1, TERMS * x] + above * sums[1, TERMS * x + 2] - mean * mean
        root_mean = below * sums[1, TERMS * x + 1] + above * sums[1, TERMS * x + 3]
        root_variance = (
            below * sums[2, TERMS * x] + above * sums[2, TERMS * x + 2] - root_mean * root_mean
        )
        root = _root(values[x])
        rounding = f32(ROUNDING_VARIANCE / 4) / (root * root)
        noise[x] = np.sqrt(max(f32(variance), f32(0)))
        detail[x] = f32(root - root_mean) / np.sqrt(max(f32(root_variance), rounding))


@inlined
def _root(hu: Any) -> Any:
    return np.sqrt(max(f32(hu) - f32(ORIGIN_HU), f32(1)))
