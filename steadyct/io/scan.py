"""A CT image in the one form that every step computes on."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import permutations
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.io.metadata import Acquisition

PADDING = -32768
"""Stands in `Scan.hu` for every voxel that the scanner did not reconstruct."""


@dataclass(frozen=True, eq=False)
class Scan:
    """Axial slices of whole HU values, however the image was stored.

    `hu` is C-contiguous int16, indexed [towards head, towards back, towards patient's left].
    `spacing_mm` is in the same order. `source` is never modified.
    """

    hu: NDArray[np.int16]
    spacing_mm: tuple[float, float, float]
    source: sitk.Image

    @classmethod
    def from_image(cls, image: sitk.Image) -> Scan:
        """Check that an image is a CT in HU, and turn it into axial slices."""
        stored = _to_axial(sitk.GetArrayViewFromImage(image), image)
        if stored.dtype.kind == "f":
            stored = np.rint(stored).clip(-32768, 32767)
        hu = np.array(stored, dtype=np.int16, order="C")
        hu[hu < -1500] = PADDING
        z, y, x = (image.GetSpacing()[2 - axis] for axis in _orientation(image)[0])
        return cls(hu, (z, y, x), image)

    @property
    def acquisition(self) -> Acquisition:
        """Kernel, manufacturer and slice thickness, where the header gives them."""
        return Acquisition.of(self.source)

    @property
    def voxel_ml(self) -> float:
        """The volume of one voxel."""
        return float(np.prod(self.spacing_mm)) / 1000

    def to_image(self, array: NDArray[Any], *, restore_padding: bool = False) -> sitk.Image:
        """Put an array that is laid out like `hu` on the source image's own grid."""
        if restore_padding:
            stored = _to_axial(sitk.GetArrayViewFromImage(self.source), self.source)
            array = array.copy()
            np.copyto(array, stored, where=self.hu == PADDING, casting="unsafe")
        order, flipped = _orientation(self.source)
        image = sitk.GetImageFromArray(np.flip(array, flipped).transpose(np.argsort(order)))
        image.CopyInformation(self.source)
        return image

    def to_array(self, image: sitk.Image) -> NDArray[Any]:
        """Copy an image on the source image's grid into an array that is laid out like `hu`."""
        return np.array(_to_axial(sitk.GetArrayViewFromImage(image), self.source), order="C")


def _orientation(image: sitk.Image) -> tuple[tuple[int, ...], tuple[int, ...]]:
    """Return the stored array axis nearest to each patient axis, and which then run backwards."""
    cosines = np.reshape(image.GetDirection(), (3, 3))[::-1, ::-1]
    order = max(permutations(range(3)), key=lambda axes: np.abs(cosines[range(3), axes]).sum())
    return order, tuple(axis for axis in range(3) if cosines[axis, order[axis]] < 0)


def _to_axial(stored: NDArray[Any], image: sitk.Image) -> NDArray[Any]:
    order, flipped = _orientation(image)
    return np.flip(stored.transpose(order), flipped)
