"""Reading a DICOM header's values quickly, and however oddly they were written."""

from __future__ import annotations

import math
import struct
from functools import cache

from pydicom import Dataset
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import BaseTag, Tag

UNDEFINED_LENGTH = 0xFFFFFFFF
"""Stands for the length of a value that ends at a delimiter (PS3.5, 7.1)."""

# The binary value representations of PS3.5, 6.2, as `struct` spells them.
_BINARY = {"US": "H", "SS": "h", "UL": "I", "SL": "i", "FL": "f", "FD": "d"}


class Tags:
    """The values of some datasets, of which the first wins. An empty or garbled one is absent.

    pydicom's own conversion raises on such values, and takes longer than reading the pixels.
    """

    def __init__(self, *datasets: Dataset) -> None:
        self._sources = datasets

    def text(self, keyword: str) -> str:
        """Return a value as text; several have backslashes between them."""
        tag, usual_vr = _entry(keyword)
        for dataset in self._sources:
            element = dataset.get_item(tag) if tag in dataset.keys() else None  # noqa: SIM118 - quicker
            if element is None or element.value is None or element.value == b"":
                continue
            if isinstance(element, RawDataElement):
                code = _BINARY.get(usual_vr if element.VR in (None, "UN") else str(element.VR))
                if code and len(element.value) == struct.calcsize(f"<{code}"):
                    order = "<" if element.is_little_endian else ">"
                    return str(struct.unpack(order + code, element.value)[0])
                is_plain = element.value.isascii() and b"\x1b" not in element.value
                if is_plain or usual_vr not in ("LO", "SH", "PN"):
                    return element.value.decode("latin-1").strip(" \0")
                element = dataset[tag]  # in the file's character set
            return "\\".join(map(str, element.value if element.VM > 1 else [element.value]))
        return ""

    def numbers(self, keyword: str) -> tuple[float, ...]:
        """Return a value's numbers; none unless all are finite."""
        try:
            # Some programs write the decimal comma of their locale.
            numbers = tuple(map(float, self.text(keyword).replace(",", ".").split("\\")))
        except ValueError:
            return ()
        return numbers if all(map(math.isfinite, numbers)) else ()

    def number(self, keyword: str, default: float = 0) -> float:
        """Return a value's first number."""
        return next(iter(self.numbers(keyword)), default)


@cache
def _entry(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)
