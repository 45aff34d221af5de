"""Telling the voxels that a scanner reconstructed from the padding around them."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

PADDING = -32768
"""Stands in `Scan.hu` for every voxel that the scanner did not reconstruct."""

PADDING_BELOW_HU = -1500
"""Scanners pad with -2000 or less. Strong noise in air reaches this too, but only in specks."""

# Noise is correlated over two or three pixels, so its specks are smaller than four by four.
_SPECK_PIXELS = 16
_BLEND_REACH = 2
_CORNER = 4
_AIR_BELOW_HU = -900


def fill_value(slices: NDArray[Any]) -> float | None:
    """Return the value that a program padded a scan with, if that could pass for tissue.

    Only padding is perfectly flat in a noisy scan. Flat air is left alone: it does no harm.
    """
    ends = (slice(_CORNER), slice(-_CORNER, None))
    corners = np.concatenate([slices[:, rows, columns] for rows in ends for columns in ends])
    lowest, highest = corners.min(axis=(1, 2)), corners.max(axis=(1, 2))
    values, counts = np.unique(
        lowest[(lowest == highest) & (lowest > _AIR_BELOW_HU)], return_counts=True
    )
    if not values.size:
        return None
    fill = values[counts.argmax()]
    rows = slices[:: 1 + len(slices) // 8, ::4]
    scanned = (rows[..., 1:] != fill) & (rows[..., 1:] > _AIR_BELOW_HU)
    is_noisy = scanned.any() and np.mean((rows[..., 1:] != rows[..., :-1])[scanned]) > 0.7
    # A drawn phantom fades into its background. Padding ends abruptly.
    rim = (rows[..., 1:] != fill) & (rows[..., :-1] == fill) & (rows[..., :1] == fill)
    first_in_row = rows[..., 1:][rim & (rim.cumsum(axis=-1) == 1)].astype(np.float64)
    is_abrupt = not first_in_row.size or np.median(np.abs(first_in_row - fill)) > 5
    return fill.item() if is_noisy and is_abrupt else None


def mark_fill(plane: NDArray[np.int16], has_fill_value: NDArray[np.bool_]) -> None:
    """Set those voxels of a slice to `PADDING` that have the fill value and join its corners."""
    regions, _ = ndimage.label(has_fill_value)
    in_corners = regions[[0, 0, -1, -1], [0, -1, 0, -1]]
    plane[np.isin(regions, in_corners[in_corners > 0])] = PADDING


def mark_padding(plane: NDArray[np.int16]) -> None:
    """Set the padding of one slice to `PADDING`, with any voxels it was blended into."""
    padding = plane < PADDING_BELOW_HU
    values = plane[padding]
    if values.size and (values.size < _SPECK_PIXELS or values.min() != values.max()):
        regions, _ = ndimage.label(padding)
        is_padding = np.bincount(regions.ravel()) >= _SPECK_PIXELS
        is_padding[regions[[0, 0, -1, -1], [0, -1, 0, -1]]] = True
        padding &= is_padding[regions]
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
