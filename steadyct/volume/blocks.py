"""Averaging a volume over blocks of voxels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel
from steadyct.volume.padding import PADDING


def blocks_of(plane: NDArray[Any], side: int) -> NDArray[Any]:
    """Return a slice's whole blocks, indexed [block row, block column, y, x]."""
    rows, columns = np.floor_divide(plane.shape, side)
    return plane[: rows * side, : columns * side].reshape(rows, side, columns, side).swapaxes(1, 2)


def block_means(volume: NDArray[Any], factors: int | Sequence[int]) -> NDArray[np.float32]:
    """Return the mean of each whole block, or `PADDING` for a block that holds any.

    One factor stands for square blocks in one slice. The means of a mask are the shares of its
    blocks that it fills.

    >>> block_means(np.array([[[1, 2, 3, PADDING, 9]]], np.int16), (1, 1, 2)).tolist()
    [[[1.5, -32768.0]]]
    """
    if not isinstance(factors, Sequence):
        return np.asarray(block_means(volume[None], (1, factors, factors))[0])
    volume, (fz, fy, fx) = np.ascontiguousarray(volume), factors
    means = np.empty(np.floor_divide(volume.shape, factors), np.float32)
    _average(volume.view(np.uint8) if volume.dtype == bool else volume, fz, fy, fx, PADDING, means)
    return means


@kernel
def _average(
    volume: NDArray[Any], fz: int, fy: int, fx: int, padding: int, means: NDArray[np.float32]
) -> None:
    depth, height, width = means.shape
    sums, lowest = np.empty(width * fx, np.float32), np.empty(width * fx, np.float32)
    for z in range(depth):
        for y in range(height):
            for x in range(width * fx):
                sums[x] = lowest[x] = 0
            for line in range(fz * fy):
                row = volume[z * fz + line // fy, y * fy + line % fy]
                for x in range(width * fx):
                    value = np.float32(row[x])
                    sums[x] += value
                    lowest[x] = value if value < lowest[x] else lowest[x]
            for x in range(width):
                total, is_padded = 0.0, False
                for step in range(fx):
                    total += sums[np.uintp(x * fx + step)]
                    is_padded |= lowest[np.uintp(x * fx + step)] == padding
                means[z, y, x] = padding if is_padded else total / (fz * fy * fx)
