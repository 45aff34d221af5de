"""The mixture's compiled loops (2017 paper, Algorithms 1 and 2), streamed row by row.

A voxel can belong to two classes only: `lower`, and the one above it, whose posterior is `upper`.
`columns[x, class]` holds each class's sums over the window's height. The classes lie side by side
in memory, so one vector holds all that a voxel needs of a column.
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

FIT_TERMS, MOMENT_TERMS = 2, 5
"""Sums for each class: of 1 and the deviance in the fit; of X, X², √Y, Y and 1 for the moments."""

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
    columns: Doubles,
) -> None:
    """Run one round: local priors and shapes from the posterior, then the posterior from them."""
    upper, below, above = state[0], state[1], state[2]
    height, width = lower.shape
    sums, stride = np.empty(2 * FIT_TERMS * width), FIT_TERMS * columns.shape[1]
    # A row leaves the window as it entered, although its posterior has changed since.
    ring = np.empty((2 * radius[0] + 2, 2 * FIT_TERMS * width))
    for y in range(-radius[0], height):
        new, old = y + radius[0], y - radius[0] - 1
        if new < height:
            terms = ring[new % len(ring)]
            for x in range(width):
                terms[4 * x] = f32(1) - upper[new, x]
                terms[4 * x + 1] = (f32(1) - upper[new, x]) * below[new, x]
                terms[4 * x + 2] = upper[new, x]
                terms[4 * x + 3] = upper[new, x] * above[new, x]
        for row, sign in ((new, 1.0), (old, -1.0)):
            if 0 <= row < height:
                terms, classes = ring[row % len(ring)], lower[row]
                for x in range(width):
                    place = (x + radius[1]) * stride + FIT_TERMS * classes[x]
                    own = terms[4 * x], terms[4 * x + 1], terms[4 * x + 2], terms[4 * x + 3]
                    _add_vector(columns, place, own, sign)
        if y >= 0:
            _sum_windows(lower[y], columns, 2 * radius[1] + 1, sums, FIT_TERMS)
            _update_row(guide[y], sums, below[y], above[y], upper[y])


@inlined
def _update_row(
    guide: NDArray[np.int16], sums: Doubles, below: Floats, above: Floats, upper: Floats
) -> None:
    for x in range(len(guide)):
        level = max(f32(guide[x]) - f32(ORIGIN_HU), f32(8))
        floor = f32(MIN_CLASS_SD_HU**2 / 2) / (level * level)
        first = _local_density(f32(sums[4 * x]), f32(sums[4 * x + 1]), floor, below[x])
        second = _local_density(f32(sums[4 * x + 2]), f32(sums[4 * x + 3]), floor, above[x])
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
    columns: Doubles,
    moments: Floats,
) -> None:
    """Fill `moments` with E[X], σ and the detail z (Eq. 41).

    Each class counts by the voxel's posterior, not by its prior as printed, which would be a box
    filter.
    """
    height, width = lower.shape
    sums, stride = np.empty(2 * MOMENT_TERMS * width), MOMENT_TERMS * columns.shape[1]
    roots, spread = np.empty((2 * radius[0] + 2, width), f32), np.empty(width, f32)
    for y in range(-radius[0], height):
        new, old = y + radius[0], y - radius[0] - 1
        if new < height:
            root = roots[new % len(roots)]
            for x in range(width):
                root[x] = np.sqrt(max(f32(values[new, x]) - f32(ORIGIN_HU), f32(1)))
        for row, sign in ((new, 1.0), (old, -1.0)):
            if 0 <= row < height:
                hu, root, shares = values[row], roots[row % len(roots)], upper[row]
                classes = lower[row]
                for x in range(width):
                    value, own_root = np.float64(hu[x]), np.float64(root[x])
                    own = value, value * value, own_root, own_root * own_root, 1.0
                    place, share = (x + radius[1]) * stride + MOMENT_TERMS * classes[x], shares[x]
                    _add_vector(columns, place, own, sign - sign * share)
                    _add_vector(columns, place + MOMENT_TERMS, own, sign * share)
        if y >= 0:
            _sum_windows(lower[y], columns, 2 * radius[1] + 1, sums, MOMENT_TERMS)
            signal, noise, detail = moments[0, y], moments[1, y], moments[2, y]
            _moments_row(sums, upper[y], roots[y % len(roots)], signal, noise, detail, spread)


@inlined
def _moments_row(
    sums: Doubles, upper: Floats, root: Floats, signal: Floats, noise: Floats, detail: Floats,
    spread: Floats,
) -> None:  # fmt: skip
    for x in range(len(upper)):
        i, share = 10 * x, np.float64(upper[x])
        below, above = (1 - share) / max(sums[i + 4], MIN_MASS), share / max(sums[i + 9], MIN_MASS)
        mean = below * sums[i] + above * sums[i + 5]
        root_mean = below * sums[i + 2] + above * sums[i + 7]
        signal[x], detail[x] = mean, root[x] - root_mean
        noise[x] = below * sums[i + 1] + above * sums[i + 6] - mean * mean
        spread[x] = below * sums[i + 3] + above * sums[i + 8] - root_mean * root_mean
    for x in range(len(upper)):
        rounding = f32(ROUNDING_VARIANCE / 4) / (root[x] * root[x])
        noise[x] = np.sqrt(max(noise[x], f32(0)))
        detail[x] /= np.sqrt(max(spread[x], rounding))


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
def _sum_windows(
    lower: NDArray[np.uint8], columns: Doubles, span: int, sums: Doubles, terms: int
) -> None:
    """Sum each voxel's two classes over `span` columns, sliding along each run of one class."""
    stride, start = terms * columns.shape[1], 0
    while start < len(lower):
        stop = start + 1
        while stop < len(lower) and lower[stop] == lower[start]:
            stop += 1
        first = start * stride + terms * lower[start]
        _slide(sums, 2 * terms * start, columns, first, stride, span, stop - start, terms)
        start = stop


# numba vectorizes only along loops, so these two spell their vectors out. Places are flat indices.


@intrinsic  # type: ignore[untyped-decorator]
def _add_vector(_: Any, target: Any, place: Any, terms: Any, weight: Any) -> Any:
    """target[place:][:len(terms)] += weight * terms"""
    vector = ir.VectorType(ir.DoubleType(), len(terms))

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        own = weights = ir.Constant(vector, None)
        for lane in range(len(terms)):
            index = ir.IntType(32)(lane)
            own = builder.insert_element(own, builder.extract_value(values[2], lane), index)
            weights = builder.insert_element(weights, values[3], index)
        to = _pointer(context, builder, target, values[0], values[1], vector)
        total = builder.fadd(builder.load(to, align=8), builder.fmul(own, weights))
        builder.store(total, to, align=8)

    return types.none(target, types.intp, terms, types.float64), generate


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def _slide(
    _: Any, target: Any, place: Any, source: Any, start: Any, stride: Any, span: Any, count: Any,
    terms: Any,
) -> Any:  # fmt: skip
    """Store `count` sliding sums of `span` vectors of `source`, which lie `stride` apart."""
    vector = ir.VectorType(ir.DoubleType(), 2 * terms.literal_value)

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> None:
        to, place, array, start, stride, span, count, _ = values

        def column(number: Any) -> Any:
            index = builder.add(start, builder.mul(number, stride))
            return builder.load(_pointer(context, builder, source, array, index, vector), align=8)

        total = cgutils.alloca_once_value(builder, ir.Constant(vector, None))
        last = builder.sub(span, span.type(1))
        with cgutils.for_range(builder, last) as loop:
            builder.store(builder.fadd(builder.load(total), column(loop.index)), total)
        with cgutils.for_range(builder, count) as loop:
            whole = builder.fadd(builder.load(total), column(builder.add(loop.index, last)))
            index = builder.add(place, builder.mul(loop.index, place.type(vector.count)))
            builder.store(whole, _pointer(context, builder, target, to, index, vector), align=8)
            builder.store(builder.fsub(whole, column(loop.index)), total)

    return types.none(target, types.intp, source, *[types.intp] * 4, terms), generate


def _pointer(context: Any, builder: Any, kind: Any, array: Any, index: Any, vector: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), vector.as_pointer())
