"""Telling the voxels that a scanner reconstructed from the padding around them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

PADDING = -32768
"""Stands in `Scan.hu` for every voxel that the scanner did not reconstruct."""

PADDING_BELOW_HU = -1500
"""Scanners pad with -2000 or less, and the noise in air stays well above this."""

_BLEND_REACH = 2


def mark_padding(plane: NDArray[np.int16]) -> None:
    """Set the padding of one slice to `PADDING`, with any voxels it was blended into."""
    padding = plane < PADDING_BELOW_HU
    if not padding.any():
        return
    # Clean padding has one value up to its edge. Resampling leaves a ramp there instead.
    edge = padding[:, 1:] != padding[:, :-1]
    rim = np.minimum(plane[:, 1:][edge], plane[:, :-1][edge])
    if len(np.unique(rim)) > max(4, rim.size // 20):
        padding = ndimage.maximum_filter(padding, 2 * _BLEND_REACH + 1)
    plane[padding] = PADDING


def to_whole_hu(plane: NDArray[Any], original: NDArray[np.int16]) -> NDArray[np.int16]:
    """Round a computed slice, and keep the original's padding."""
    whole = np.rint(plane)
    whole = np.clip(whole, PADDING + 1, 32767, out=whole).astype(np.int16)
    np.copyto(whole, original, where=original == PADDING)
    return whole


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
