"""The patient's own left and back within a slice. They turn with a patient who lies rolled."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import fft, ndimage

from steadyct.volume.morphology import Mask

_ROLLS_DEGREES = np.arange(-90, 90, 5)
"""A step moves the chest's wall by about 10 mm, half the size of the detail that is compared."""
_TURNED_DEGREES = (15, 70)
"""A supine chest's axis is within 10 degrees in all development scans. Nearer to 90 degrees, a
roll cannot be told from swapped axes."""
_DETAIL_MM = 20
"""Keeps the outlines of lungs, spine and skin, and drops the shape of the field of view."""


@dataclass(frozen=True)
class Frame:
    """Axes on the coarse grid. They cross on the midline, halfway from the front to the back."""

    row: float
    column: float
    pixel_mm: tuple[float, ...]
    roll_degrees: float = 0.0
    """Positive if the patient's left side is the lower."""

    def leftward_mm(self, rows: Any, columns: Any) -> Any:
        """Return how far places lie to the patient's left of the midline."""
        roll = np.radians(self.roll_degrees)
        down, across = self._offsets_mm(rows, columns)
        return down * np.sin(roll) + across * np.cos(roll)

    def backward_mm(self, rows: Any, columns: Any) -> Any:
        """Return how far places lie behind the middle of the body."""
        roll = np.radians(self.roll_degrees)
        down, across = self._offsets_mm(rows, columns)
        return down * np.cos(roll) - across * np.sin(roll)

    def upright(self, planes: NDArray[Any]) -> NDArray[Any]:
        """Turn one or more slices about the axes' crossing, so that the patient is supine."""
        return replace(self, roll_degrees=-self.roll_degrees).as_scanned(planes)

    def as_scanned(self, planes: NDArray[Any]) -> NDArray[Any]:
        """Undo `upright`. Corners that turn into view repeat the nearest edge."""
        if not (self.roll_degrees and planes.size):
            return planes
        (height, width), (dy, dx) = planes.shape[-2:], self.pixel_mm
        places = np.ogrid[:height, :width]
        rows = np.rint(self.row + self.backward_mm(*places) / dy).clip(0, height - 1)
        columns = np.rint(self.column + self.leftward_mm(*places) / dx).clip(0, width - 1)
        flat = planes.reshape(*planes.shape[:-2], -1)
        return flat.take((rows * width + columns).astype(np.intp), axis=-1)

    def moved_left(self, mm: float) -> Frame:
        """Return the frame whose midline lies this far to the patient's left."""
        roll, (dy, dx) = np.radians(self.roll_degrees), self.pixel_mm
        row, column = self.row + mm * np.sin(roll) / dy, self.column + mm * np.cos(roll) / dx
        return replace(self, row=float(row), column=float(column))

    def within(self, box: tuple[slice, ...]) -> Frame:
        """Return the same axes for a box of the grid."""
        return replace(self, row=self.row - box[1].start, column=self.column - box[2].start)

    def _offsets_mm(self, rows: Any, columns: Any) -> tuple[Any, Any]:
        return (rows - self.row) * self.pixel_mm[0], (columns - self.column) * self.pixel_mm[1]


def find_roll(
    pictures: NDArray[np.float32], scanned: Mask, pixel_mm: tuple[float, ...], cut_share: float
) -> float:
    """Return the tilt of the axis about which the chest is most nearly its own mirror image.

    `pictures` show the chest from the feet: its air, its outline and its bone. `cut_share` is how
    much of the rim of the view cuts through the body.
    """
    fits = _symmetry(pictures, scanned, pixel_mm)
    roll = float(_ROLLS_DEGREES[fits.argmax()])
    lead = fits.max() - fits[np.abs(_ROLLS_DEGREES) <= 5].max()
    # A part of a chest can be symmetric by chance. In the development scans, chance led by up to
    # 0.04 in whole sections and over 0.3 in narrow views; a roll of 35 degrees by 0.25 or more.
    is_clear = lead > 0.06 + 0.5 * cut_share**2
    return roll if is_clear and _TURNED_DEGREES[0] <= abs(roll) <= _TURNED_DEGREES[1] else 0.0


def _symmetry(
    pictures: NDArray[np.float32], scanned: Mask, pixel_mm: tuple[float, ...]
) -> NDArray[np.float64]:
    """For each roll, correlate the pictures with their mirror images about the best midline."""
    sigma = np.divide(_DETAIL_MM, pixel_mm)
    weights = ndimage.gaussian_filter(scanned.astype(np.float32), sigma, mode="constant")
    smooth = ndimage.gaussian_filter(pictures * scanned, (0, *sigma), mode="constant")
    detail = (pictures - smooth / np.maximum(weights, 1e-6)) * scanned
    detail /= np.sqrt(len(detail) * (detail**2).sum(axis=(1, 2), keepdims=True)) + 1e-6
    detail = np.pad(detail, ((0, 0), (2, 2), (2, 2)))
    height, width = detail.shape[1:]
    turned = [
        Frame(height / 2, width / 2, pixel_mm, float(r)).upright(detail) for r in _ROLLS_DEGREES
    ]
    # A row convolved with itself is its product with its mirror image about each column.
    spectra = fft.rfft(np.array(turned), fft.next_fast_len(2 * width, real=True))
    return np.asarray(fft.irfft((spectra**2).sum(axis=(1, 2))).max(axis=1), np.float64)
