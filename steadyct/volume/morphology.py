"""Growing, shrinking and bounding masks."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import inlined, kernel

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


def ring_steps(
    radii_mm: NDArray[np.floating], pixel_mm: tuple[float, ...], directions: int = 16
) -> NDArray[np.intp]:
    """Return the rows and the columns from a centre to its rings, by ring and direction."""
    angles = np.linspace(0, 2 * np.pi, directions, endpoint=False)
    down, across = np.outer(radii_mm, np.sin(angles)), np.outer(radii_mm, np.cos(angles))
    return np.rint([down / pixel_mm[0], across / pixel_mm[1]]).astype(np.intp)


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
    depth, _, width = (1,) * missing + volume.shape
    source = np.ascontiguousarray(volume).reshape(depth, -1)
    source = source.view(np.uint8) if source.dtype == bool else source
    dz, dy, dx = (int(axis - missing in axes) for axis in ALL_AXES)
    targets = [np.empty_like(source) for _ in range(min(steps, 2))]
    for step in range(steps):
        _extreme_of_neighbours(source, targets[step % 2], width, dz, dy, dx, largest)
        source = targets[step % 2]
    return source.view(volume.dtype).reshape(volume.shape)


@inlined
def _extreme(first: NDArray[Any], second: NDArray[Any], out: NDArray[Any], largest: bool) -> None:
    if largest:
        for i in range(len(out)):
            out[i] = max(first[i], second[i])
    else:
        for i in range(len(out)):
            out[i] = min(first[i], second[i])


@kernel
def _extreme_of_neighbours(
    source: NDArray[Any], target: NDArray[Any], width: int, dz: int, dy: int, dx: int, largest: bool
) -> None:
    """Each slice is one long row, so that the loops vectorize however narrow it is."""
    depth, size = source.shape
    one, two = np.empty(size, source.dtype), np.empty(size, source.dtype)
    for z in range(depth):
        plane, shift = source[z], width * dy
        _extreme(plane, plane[dx:], two[: size - dx], largest)
        for last in range(width - 1, size, width):
            two[last] = plane[last]
        _extreme(two[dx:], plane, one[dx:], largest)
        for first in range(0, size, width):
            one[first] = two[first]
        _extreme(one, plane[shift:], two[: size - shift], largest)
        _extreme(one[size - shift :], one[size - shift :], two[size - shift :], largest)
        _extreme(two, two, one[:shift], largest)
        _extreme(two[shift:], plane, one[shift:], largest)
        _extreme(one, source[max(z - dz, 0)], two, largest)
        _extreme(two, source[min(z + dz, depth - 1)], target[z], largest)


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
