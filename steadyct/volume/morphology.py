"""Growing, shrinking, bounding and splitting masks."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

Mask = NDArray[np.bool_]

IN_PLANE = (1, 2)
ALL_AXES = (0, 1, 2)

_WITHIN_SLICES = np.pad(ndimage.generate_binary_structure(2, 1)[None], ((1, 1), (0, 0), (0, 0)))


def bounding_box(mask: NDArray[np.bool_], margin: int = 0) -> tuple[slice, ...]:
    """Return the smallest box that holds a mask's voxels, widened by `margin`."""
    box = []
    for axis in range(mask.ndim):
        others = tuple(other for other in range(mask.ndim) if other != axis)
        held = np.flatnonzero(mask.any(axis=others))
        if held.size == 0:
            return (slice(0, 0),) * mask.ndim
        end = min(int(held[-1]) + 1 + margin, mask.shape[axis])
        box.append(slice(max(int(held[0]) - margin, 0), end))
    return tuple(box)


def between(mask: NDArray[np.bool_], axis: int) -> NDArray[np.bool_]:
    """Return the voxels that have some of the mask on both sides along an axis."""
    length = mask.shape[axis]
    first = np.where(mask.any(axis, keepdims=True), mask.argmax(axis, keepdims=True), length)
    last = length - 1 - np.flip(mask, axis).argmax(axis, keepdims=True)
    position = np.arange(length, dtype=np.int16).reshape((-1,) + (1,) * (2 - axis))
    return np.asarray((position > first.astype(np.int16)) & (position < last.astype(np.int16)))


def dilate(volume: NDArray[Any], steps: int = 1, axes: tuple[int, ...] = IN_PLANE) -> NDArray[Any]:
    """Give each voxel the largest value among it and its face neighbours, `steps` times."""
    for _ in range(steps):
        grown = volume.copy()
        for axis in axes:
            source, target = np.moveaxis(volume, axis, 0), np.moveaxis(grown, axis, 0)
            np.maximum(target[1:], source[:-1], out=target[1:])
            np.maximum(target[:-1], source[1:], out=target[:-1])
        volume = grown
    return volume


def erode(mask: Mask, steps: int = 1, axes: tuple[int, ...] = IN_PLANE) -> Mask:
    """Shrink a mask, except from the border of the image."""
    return ~dilate(~mask, steps, axes)


@dataclass(frozen=True, eq=False)
class Pieces:
    """The connected parts of a mask. Arrays by piece are indexed by label; 0 is the background."""

    labels: NDArray[np.int32]
    count: int
    voxels: NDArray[np.intp]
    """The flat index of each voxel of the mask."""
    owners: NDArray[np.intp]
    """The label of each of `voxels`."""

    @classmethod
    def of(cls, mask: Mask, *, by_slice: bool = False) -> Pieces:
        """Split a mask in three dimensions, or each of its slices on its own."""
        labels, count = ndimage.label(mask, _WITHIN_SLICES if by_slice else None)
        return cls._of(labels, count, mask)

    @classmethod
    def labelled(cls, labels: NDArray[np.int32], count: int) -> Pieces:
        """Take pieces that are already numbered from 1 to `count`."""
        return cls._of(labels, count, labels > 0)

    @classmethod
    def _of(cls, labels: NDArray[np.int32], count: int, mask: Mask) -> Pieces:
        voxels = np.flatnonzero(mask)
        return cls(labels, count, voxels, labels.ravel()[voxels].astype(np.intp))

    def sizes(self) -> NDArray[np.intp]:
        """Return the number of voxels in each piece."""
        return np.bincount(self.owners, minlength=self.count + 1)

    def at(self, volume: NDArray[Any]) -> NDArray[Any]:
        """Return a volume's value at each of `voxels`."""
        return np.asarray(volume.ravel()[self.voxels])

    def mean(self, values: NDArray[Any], counted: Mask | None = None) -> NDArray[np.float64]:
        """Average one value for each of `voxels` over each piece; NaN where none is counted."""
        owners, values = (
            (self.owners, values) if counted is None else (self.owners[counted], values[counted])
        )
        sizes = np.bincount(owners, minlength=self.count + 1)
        return np.bincount(owners, values, self.count + 1) / np.where(sizes, sizes, np.nan)

    def paint(self, by_piece: NDArray[Any]) -> NDArray[Any]:
        """Return a volume in which each piece has its value from `by_piece`."""
        volume = np.zeros(self.labels.shape, by_piece.dtype)
        volume.ravel()[self.voxels] = by_piece[self.owners]
        return volume
