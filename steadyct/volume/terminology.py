"""The SNOMED CT codes of SteadyCT's segments, from DICOM's list as 3D Slicer ships it."""

from __future__ import annotations

from typing import NamedTuple


class Code(NamedTuple):
    """A coded concept, in the order of DICOM's code sequences."""

    value: str
    scheme: str
    meaning: str


ANATOMICAL_STRUCTURE = Code("123037004", "SCT", "Anatomical Structure")

_RIGHT, _LEFT = Code("24028007", "SCT", "Right"), Code("7771000", "SCT", "Left")
_LUNG = Code("39607008", "SCT", "Lung")
_UPPER_LOBE = Code("45653009", "SCT", "Upper lobe of lung")
_LOWER_LOBE = Code("90572001", "SCT", "Lower lobe of lung")

SEGMENT_CODES: dict[str, tuple[Code, Code | None]] = {
    "Right lung": (_LUNG, _RIGHT),
    "Left lung": (_LUNG, _LEFT),
    "Right upper lobe": (_UPPER_LOBE, _RIGHT),
    "Right middle lobe": (Code("72481006", "SCT", "Middle lobe of right lung"), None),
    # SNOMED CT has no concept for the two together.
    "Right upper and middle lobes": (Code("31094006", "SCT", "Lobe of lung"), _RIGHT),
    "Right lower lobe": (_LOWER_LOBE, _RIGHT),
    "Left upper lobe": (_UPPER_LOBE, _LEFT),
    "Left lower lobe": (_LOWER_LOBE, _LEFT),
    "Trachea": (Code("44567001", "SCT", "Trachea"), None),
    "Other airways": (Code("955009", "SCT", "Bronchus"), None),
    "Descending aorta": (Code("32672002", "SCT", "Descending aorta"), None),
}
"""Each segment's type and side, by its name."""


def terminology_of(name: str) -> str:
    """Return a segment's codes as Slicer spells them, or "" for a name that is not SteadyCT's."""
    if name not in SEGMENT_CODES:
        return ""
    category, kind, side = (
        f"{code.scheme}^{code.value}^{code.meaning}" if code else "^^"
        for code in (ANATOMICAL_STRUCTURE, *SEGMENT_CODES[name])
    )
    return (
        f"Segmentation category and type - DICOM master list~{category}~{kind}~{side}"
        "~Anatomic codes - DICOM master list~^^~^^"
    )
