"""Sums over a sliding window, class by class.

A voxel can belong to two classes only: `lower` and the one above it. Each has two terms, and the
classes lie side by side in memory, so one vector instruction adds a voxel's four terms to its
column, and one more for each column gives the window's four sums.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from llvmlite import ir  # type: ignore[import-untyped]
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import NDArray

from steadyct.compiled import inlined, kernel

Doubles = NDArray[np.float64]

TERMS = 4

_VECTOR = ir.VectorType(ir.DoubleType(), TERMS)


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
