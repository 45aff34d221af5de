"""Growing, shrinking and bounding masks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel

Mask = NDArray[np.bool_]

IN_PLANE = (1, 2)
ALL_AXES = (0, 1, 2)


def bounding_box(mask: NDArray[np.bool_], margin: int = 0) -> tuple[slice, ...]:
    """Return the smallest box that holds a mask's voxels, widened by `margin`."""
    held = np.flatnonzero(mask.any(axis=tuple(range(1, mask.ndim))))
    if held.size == 0:
        return (slice(0, 0),) * mask.ndim
    first, end = int(held[0]), int(held[-1]) + 1
    rest = bounding_box(np.asarray(mask[first:end].any(axis=0)), margin) if mask.ndim > 1 else ()
    return (slice(max(first - margin, 0), min(end + margin, len(mask))), *rest)


def between(mask: NDArray[np.bool_], axis: int) -> NDArray[np.bool_]:
    """Return the voxels that have some of the mask on both sides along an axis."""
    shape = (math.prod(mask.shape[:axis]), mask.shape[axis], math.prod(mask.shape[axis + 1 :]))
    inside = np.zeros(shape, bool)
    _between(np.ascontiguousarray(mask).reshape(shape), inside)
    return inside.reshape(mask.shape)


def dilate(volume: NDArray[Any], steps: int = 1, axes: tuple[int, ...] = IN_PLANE) -> NDArray[Any]:
    """Give each voxel the largest value among it and its face neighbours, `steps` times."""
    return _spread(volume, steps, axes, largest=True)


def erode(mask: Mask, steps: int = 1, axes: tuple[int, ...] = IN_PLANE) -> Mask:
    """Shrink a mask, except from the border of the image."""
    return _spread(mask, steps, axes, largest=False)


def _spread(volume: NDArray[Any], steps: int, axes: tuple[int, ...], *, largest: bool) -> Any:
    if steps < 1 or not volume.size:
        return volume
    missing = 3 - volume.ndim
    source = np.ascontiguousarray(volume).reshape((1,) * missing + volume.shape)
    source = source.view(np.uint8) if source.dtype == bool else source
    dz, dy, dx = (int(axis - missing in axes) for axis in ALL_AXES)
    targets = [np.empty_like(source) for _ in range(min(steps, 2))]
    for step in range(steps):
        _extreme_of_neighbours(source, targets[step % 2], dz, dy, dx, largest)
        source = targets[step % 2]
    return source.view(volume.dtype).reshape(volume.shape)


@kernel
def _extreme_of_neighbours(
    source: NDArray[Any], target: NDArray[Any], dz: int, dy: int, dx: int, largest: bool
) -> None:
    depth, height, width = source.shape
    for z in range(depth):
        for y in range(height):
            row, out = source[z, y], target[z, y]
            a, b = source[max(z - dz, 0), y], source[min(z + dz, depth - 1), y]
            c, d = source[z, max(y - dy, 0)], source[z, min(y + dy, height - 1)]
            left, right = row[: width - dx], row[dx:]
            inner = out[dx:]
            if largest:
                for x in range(width):
                    out[x] = max(row[x], a[x], b[x], c[x], d[x])
                for x in range(width - dx):
                    out[x] = max(out[x], right[x])
                for x in range(width - dx):
                    inner[x] = max(inner[x], left[x])
            else:
                for x in range(width):
                    out[x] = min(row[x], a[x], b[x], c[x], d[x])
                for x in range(width - dx):
                    out[x] = min(out[x], right[x])
                for x in range(width - dx):
                    inner[x] = min(inner[x], left[x])


@kernel
def _between(mask: Mask, inside: Mask) -> None:
    """Mark what lies between the first and the last voxel of the mask along its middle axis."""
    blocks, length, lines = mask.shape
    for block in range(blocks):
        for line in range(lines):
            first, last = 0, length - 1
            while first < last and not mask[block, first, line]:
                first += 1
            while first < last and not mask[block, last, line]:
                last -= 1
            for place in range(first + 1, last):
                inside[block, place, line] = True
