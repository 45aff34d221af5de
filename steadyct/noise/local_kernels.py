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
from steadyct.filters import Floats
from steadyct.io.padding import PADDING
from steadyct.noise.class_windows import Doubles, slide_window
from steadyct.noise.gamma import MAX_MEAN_DEVIANCE, ORIGIN_HU, shape_for, weighted_density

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
                terms[0, x] = f32(1) - upper[new, x]
                terms[1, x] = (f32(1) - upper[new, x]) * below[new, x]
                terms[2, x] = upper[new, x]
                terms[3, x] = upper[new, x] * above[new, x]
        slide_window(lower, ring, y, radius, columns, sums)
        if y >= 0:
            _update_row(guide[y], sums, below[y], above[y], upper[y])


@kernel
def _update_row(
    guide: NDArray[np.int16], sums: Doubles, below: Floats, above: Floats, upper: Floats
) -> None:
    mass_below, spread_below, mass_above, spread_above = sums[0], sums[1], sums[2], sums[3]
    for x in range(len(guide)):
        level = max(f32(guide[x]) - f32(ORIGIN_HU), f32(8))
        floor = f32(MIN_CLASS_SD_HU**2 / 2) / (level * level)
        first = _local_density(f32(mass_below[x]), f32(spread_below[x]), floor, below[x])
        second = _local_density(f32(mass_above[x]), f32(spread_above[x]), floor, above[x])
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
                    terms[0, x], terms[1, x] = (1 - share) * first, (1 - share) * second
                    terms[2, x], terms[3, x] = share * first, share * second
            slide_window(lower, ring[window], y, radius, columns[window], sums[window])
        if y < 0:
            continue
        plain = sums[0]
        for x in range(width):
            share = np.float64(upper[y, x])
            # From here on, these two rows hold the weights of each class's sums.
            plain[0, x] = (1 - share) / max(plain[0, x], MIN_MASS)
            plain[2, x] = share / max(plain[2, x], MIN_MASS)
            moments[0, y, x] = plain[0, x] * plain[1, x] + plain[2, x] * plain[3, x]
        if windows > 1:
            _spread_row(values[y], sums, moments[1, y], moments[2, y])


@inlined
def _spread_row(values: NDArray[np.int16], sums: Doubles, noise: Floats, detail: Floats) -> None:
    for x in range(len(values)):
        below, above = sums[0, 0, x], sums[0, 2, x]
        mean = below * sums[0, 1, x] + above * sums[0, 3, x]
        variance = below * sums[1, 0, x] + above * sums[1, 2, x] - mean * mean
        root_mean = below * sums[1, 1, x] + above * sums[1, 3, x]
        root_variance = below * sums[2, 0, x] + above * sums[2, 2, x] - root_mean * root_mean
        root = _root(values[x])
        rounding = f32(ROUNDING_VARIANCE / 4) / (root * root)
        noise[x] = np.sqrt(max(f32(variance), f32(0)))
        detail[x] = f32(root - root_mean) / np.sqrt(max(f32(root_variance), rounding))


@inlined
def _root(hu: Any) -> Any:
    return np.sqrt(max(f32(hu) - f32(ORIGIN_HU), f32(1)))
