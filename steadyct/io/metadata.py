"""The few header fields that SteadyCT keeps. Any other might name the patient."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass

import SimpleITK as sitk

from steadyct.io.provenance import NOTE_KEY, processing_of

# As ITK spells DICOM tags.
ACQUISITION_KEYS = {
    "ConvolutionKernel": "0018|1210",
    "Manufacturer": "0008|0070",
    "SliceThickness": "0018|0050",
}
_SEGMENT_KEY = re.compile(r"Segment(\d+|ation)_\w+")


@dataclass(frozen=True)
class Acquisition:
    """What the header says about how a scan was made; None where it says nothing."""

    kernel: str | None = None
    manufacturer: str | None = None
    slice_thickness_mm: float | None = None

    @classmethod
    def of(cls, image: sitk.Image) -> Acquisition:
        """Read the acquisition from an image's DICOM tags, if it has any."""
        kernel, manufacturer, thickness = (_text(image, key) for key in ACQUISITION_KEYS.values())
        return cls(kernel, manufacturer, _length(thickness))


def private_keys(image: sitk.Image) -> list[str]:
    """Return the image's metadata keys that must not reach a file."""
    kept = {*ACQUISITION_KEYS.values(), *([NOTE_KEY] if processing_of(image) else [])}
    return [
        key for key in image.GetMetaDataKeys() if not (key in kept or _SEGMENT_KEY.fullmatch(key))
    ]


def erase_private(image: sitk.Image) -> sitk.Image:
    """Erase all but acquisition, segment and provenance fields from the image, and return it."""
    for key in private_keys(image):
        image.EraseMetaData(key)
    return image


def _text(image: sitk.Image, key: str) -> str | None:
    value = image.GetMetaData(key) if image.HasMetaDataKey(key) else ""
    return "".join(filter(str.isprintable, value)).strip() or None


def _length(text: str | None) -> float | None:
    with suppress(ValueError):
        if 0 < (length := float(text or "")) < float("inf"):
            return length
    return None
