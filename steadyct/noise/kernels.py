"""The mixture's compiled loops (2017 paper, Algorithms 1 and 2), streamed row by row.

A voxel can belong to two classes only: `lower` and the one above it. Each has two terms, and the
classes lie side by side in memory, so one vector instruction adds a voxel's four terms to its
column, and one more for each column gives the window's four sums.

`upper` is each voxel's posterior for the upper of its two classes. `ring`, `columns` and `sums`
are the working memory that `slide_window` describes.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy import float32 as f32
from numpy.typing import NDArray

from steadyct.compiled import inlined, kernel
from steadyct.noise.gamma import ORIGIN_HU
from steadyct.volume.filters import Floats
from steadyct.volume.padding import PADDING

Doubles = NDArray[np.float64]

TERMS = 4
"""Two for each of the two classes that a voxel can belong to."""

_VECTOR = ir.VectorType(ir.DoubleType(), TERMS)

MAX_MEAN_DEVIANCE = 0.5
"""Keeps every shape above 1: below it, a density has a pole at the origin."""

MIN_CLASS_SD_HU = 2.0
"""Keeps a class from collapsing onto one value where a scan has no noise."""

MIN_MASS = 1e-6
"""The least that a class counts in a window, in voxels."""

# Keeps products clear of subnormal numbers, which are a hundred times slower.
_NEGLIGIBLE = 1e-12

ROUNDING_VARIANCE = 1 / 12
"""What rounding to whole HU adds. A flat region has no detail to amplify below it."""


@kernel
def fill_densities(terms: Floats, densities: Floats) -> None:
    """Work out `weighted_density` for columns of prior, mean deviance and deviance."""
    for i in range(len(densities)):
        densities[i] = weighted_density(terms[0, i], shape_for(terms[1, i]), terms[2, i])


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


@inlined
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


@inlined
def shape_for(mean_deviance: Any) -> Any:
    """Solve log α - ψ(α) = `mean_deviance` for the shape α, to 0.1% where α > 1."""
    s = mean_deviance
    return f32(0.5) / s + f32(1 / 6) - s * f32(0.0585)


@inlined
def weighted_density(prior: Any, shape: Any, deviance: Any) -> Any:
    """Return π α^α exp(-α - α d) / Γ(α), up to a constant, by Stirling's series."""
    exponent = shape * deviance + f32(1) / (f32(12) * shape + f32(0.3))
    return prior * np.sqrt(shape) * _exp_of_minus(exponent)


@inlined
def _exp_of_minus(x: Any) -> Any:
    # A series for exp(-x/32), squared five times: a call to exp would not vectorize. The cap keeps
    # products clear of subnormal numbers, which are a hundred times slower.
    t = min(x, f32(48)) * f32(-1 / 32)
    power = f32(1 / 120) + t * f32(1 / 720)
    power = f32(1) + t * (
        f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * (f32(1 / 24) + t * power)))
    )
    power *= power
    power *= power
    power *= power
    power *= power
    return power * power


@inlined
def slide_window(
    lower: NDArray[np.uint8],
    ring: Doubles,
    row: int,
    radius: tuple[int, int],
    columns: Doubles,
    sums: Doubles,
) -> None:
    """Move the window down to `row`, and put the sums around each of its voxels in `sums`.

    `ring[y % len]` holds the terms of row y, as `sums` holds the results: `TERMS` for each voxel
    in turn. `columns[x + radius, class]` carries the two column sums from one call to the next,
    and starts at zero.
    """
    entering, leaving = row + radius[0], row - radius[0] - 1
    if entering < len(lower):
        _add_row(lower[entering], ring[entering % len(ring)], 1.0, radius[1], columns)
    if leaving >= 0:
        _add_row(lower[leaving], ring[leaving % len(ring)], -1.0, radius[1], columns)
    if row >= 0:
        stride, span = 2 * columns.shape[1], 2 * radius[1] + 1
        for x in range(lower.shape[1]):
            _sum_vectors(sums, TERMS * x, columns, x * stride + 2 * lower[row, x], stride, span)


@inlined
def _add_row(
    lower: NDArray[np.uint8], terms: Doubles, sign: float, radius: int, columns: Doubles
) -> None:
    stride = 2 * columns.shape[1]
    for x in range(len(lower)):
        _add_vector(columns, (x + radius) * stride + 2 * lower[x], terms, TERMS * x, sign)


# numba vectorizes only along loops, so these two spell their vectors out. Places are flat indices.


@intrinsic  # type: ignore[untyped-decorator]
def _add_vector(_: Any, target: Any, place: Any, source: Any, start: Any, sign: Any) -> Any:
    """target[place:][:TERMS] += sign * source[start:][:TERMS]"""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, own = (
            _pointer(context, builder, signature.args[i], *values[i : i + 2]) for i in (0, 2)
        )
        signs = ir.Constant(_VECTOR, None)
        for lane in range(TERMS):
            signs = builder.insert_element(signs, values[4], ir.IntType(32)(lane))
        step = builder.fmul(builder.load(own, align=8), signs)
        builder.store(builder.fadd(builder.load(to, align=8), step), to, align=8)

    return types.none(target, types.intp, source, types.intp, types.float64), generate


@intrinsic  # type: ignore[untyped-decorator]
def _sum_vectors(
    _: Any, target: Any, place: Any, source: Any, start: Any, stride: Any, count: Any
) -> Any:
    """target[place:][:TERMS] = the sum of `count` vectors of `source`, `stride` apart."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        total = cgutils.alloca_once_value(builder, ir.Constant(_VECTOR, None))
        with cgutils.for_range(builder, values[5]) as loop:
            index = builder.add(values[3], builder.mul(loop.index, values[4]))
            own = builder.load(_pointer(context, builder, source, values[2], index), align=8)
            builder.store(builder.fadd(builder.load(total), own), total)
        builder.store(builder.load(total), _pointer(context, builder, target, *values[:2]), align=8)

    return types.none(target, types.intp, source, types.intp, types.intp, types.intp), generate


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())
