"""Telling a plain CT in HU from the other images that a scanner files under CT."""

from __future__ import annotations

import re

from steadyct.io.dicom.tags import Tags

_KINDS = {
    "a minimum intensity projection (MinIP)": r"MIN ?IP|MNIP|MINIMUM",
    "a maximum intensity projection (MIP)": r"MIP|MAX ?IP|MAXIMUM",
    "a rendering": r"VRT?|SSD|(VOLUME|SURFACE) ?RENDER\w*|PROJECTION IMAGE|CPR|CURVED",
    "a subtraction": r"SUBTRACT\w*",
    "a perfusion or material map": r"PBV|IODINE|MAT (SPECIFIC|FRACTIONAL|REMOVED|MODIFIED|VALUE)"
    r"|EFF ATOMIC NUM|Z ?EFF|ELECTRON DENSITY|VNC|VUE",
    "a localizer": r"LOCALIZER",
    "a screenshot or a report": r"SCREEN ?(SAVE|SHOT)|DOSE (INFO|REPORT)|PROT",
}
_PATTERNS = {kind: re.compile(rf"(?<![A-Z])({words})(?![A-Z])") for kind, words in _KINDS.items()}
# Free text is less sure than a code: "with iodine" and "maximum inspiration" are plain CTs.
_KNOWN_BY_DESCRIPTION = list(_KINDS)[:2]
_OTHER_EXTREMES = re.compile(r"M(AX|IN)IMUM(?![ _-]?INTENSITY)")
_TYPE_TAGS = ("ImageType", "FrameType", "VolumeBasedCalculationTechnique")
_LOSSY_SYNTAXES = {f"1.2.840.10008.1.2.4.{number}" for number in (50, 51, 81)}


def why_not_plain_ct(tags: Tags) -> str:
    """Complete the sentence "The series ...", or return nothing for a plain CT."""
    types = " ".join(map(tags.text, _TYPE_TAGS)).upper().replace("_", " ")
    named = "" if "ORIGINAL" in types else tags.text("SeriesDescription")
    described = _OTHER_EXTREMES.sub("", f"{named} {tags.text('DerivationDescription')}".upper())
    for kind, pattern in _PATTERNS.items():
        if pattern.search(types) or (kind in _KNOWN_BY_DESCRIPTION and pattern.search(described)):
            return f"is {kind}, not a plain CT"
    if tags.number("SamplesPerPixel", 1) > 1 or "PALETTE" in tags.text("PhotometricInterpretation"):
        return "is a colour image, not a plain CT"
    if tags.number("BitsAllocated") == 8:
        return "is 8-bit, so it cannot hold Hounsfield units (HU)"
    unit = tags.text("RescaleType")
    if unit and unit.upper() != "HU" and "HOUNSFIELD" not in unit.upper():
        return f"has the rescale type {unit[:16]}, so its values are not Hounsfield units (HU)"
    return ""


def is_lossy(tags: Tags, transfer_syntax: str) -> bool:
    """Whether the pixels are compressed with loss, or ever were."""
    if flag := tags.text("LossyImageCompression"):
        return flag.lstrip("0") == "1" or transfer_syntax in _LOSSY_SYNTAXES
    return transfer_syntax in _LOSSY_SYNTAXES or tags.number("LossyImageCompressionRatio") > 1
