"""Finding the CT series in a folder of DICOM files."""

from __future__ import annotations

import struct
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pydicom
from pydicom.dataelem import RawDataElement
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import data_element_generator
from pydicom.uid import DeflatedExplicitVRLittleEndian

from steadyct.errors import InputError, PrivateInputError
from steadyct.io.checks import check_modality
from steadyct.io.files import is_dicom
from steadyct.io.metadata import ACQUISITION_KEYS
from steadyct.progress import Progress

# A file without the standard's preamble starts at once with one of these groups.
_FIRST_GROUPS = (b"\x02\x00", b"\x08\x00")
_SIGNS_OF_DAMAGE = (
    BytesLengthException, InvalidDicomError, EOFError, OSError, TypeError, ValueError,
    struct.error, zlib.error,
)  # fmt: skip


@dataclass(frozen=True)
class Frame:
    """One slice: a file, or one frame of an enhanced multi-frame file."""

    path: Path
    index: int
    shape: tuple[int, int]
    position: tuple[float, ...]
    orientation: tuple[float, ...]
    pixel_mm: tuple[float, ...]
    thickness_mm: float
    slope: float
    intercept: float
    kernel: str
    acquisition: dict[str, str]


@dataclass(frozen=True)
class Series:
    """The slices of one reconstruction."""

    uid: str
    number: str
    description: str
    frames: list[Frame]

    @property
    def kernel(self) -> str:
        """The name of the convolution kernel."""
        return self.frames[0].kernel

    @property
    def fields(self) -> dict[str, str]:
        """The acquisition's metadata, by key. A dose that varies along the body is its mean."""
        fields = dict(self.frames[0].acquisition)
        for keyword in ("Exposure", "CTDIvol"):
            doses = [float(dose) for f in self.frames if (dose := f.acquisition[keyword])]
            fields[keyword] = f"{sum(doses) / len(doses):.4g}" if doses else ""
        return {ACQUISITION_KEYS[keyword]: value for keyword, value in fields.items() if value}

    def __str__(self) -> str:
        return (
            f'series {self.number or self.uid}: "{self.description}", '
            f"kernel {self.kernel or 'unknown'}, {len(self.frames)} slices"
        )


def find_series(files: Sequence[Path], progress: Progress) -> list[Series]:
    """Sort the CT slices among these files into series, and leave out everything else."""
    groups: dict[tuple[Any, ...], list[Frame]] = defaultdict(list)
    modalities = set()
    for done, path in enumerate(files):
        progress.report(done / len(files))
        if not is_dicom(path):
            continue
        try:
            header = _read_header(path)
            modality = header.get("Modality")
            modalities.add(modality)
            if modality != "CT" or "LOCALIZER" in (header.get("ImageType") or ()):
                continue
            names = ("SeriesInstanceUID", "SeriesNumber", "SeriesDescription")
            identity = tuple(_as_text(header.get(name)) for name in names)
            for frame in _frames(path, header):
                plane = tuple(round(cosine, 2) for cosine in frame.orientation)
                groups[identity, frame.kernel, plane].append(frame)
        except _SIGNS_OF_DAMAGE as error:
            raise InputError(f"The DICOM file {path} is truncated or damaged.") from error
    if not groups and "CT" not in modalities:
        check_modality(", ".join(sorted(filter(None, modalities))))
    found = [Series(*identity, frames) for (identity, *_), frames in groups.items()]  # type: ignore[call-arg]
    # Some scanners put one picture of the slice positions, in another plane, into a series.
    stacks = {series.uid for series in found if len(series.frames) > 1}
    return sorted((s for s in found if len(s.frames) > 1 or s.uid not in stacks), key=str)


def choose_series(found: Sequence[Series], wanted: str | None, where: Path) -> Series:
    """Return the only series, or the one with the wanted number, UID, description or kernel."""
    if not found:
        raise InputError(f"{where} holds no DICOM CT slices.")
    matching = list(found)
    if wanted is not None:
        for field in ("uid", "number", "description", "kernel"):
            matching = [s for s in found if getattr(s, field).lower() == wanted.strip().lower()]
            if matching:
                break
    if len(matching) == 1:
        return matching[0]
    listed = matching or found
    numbers_differ = len({series.number for series in listed}) == len(listed)
    listing = "".join(f"\n  {s}" + ("" if numbers_differ else f", UID {s.uid}") for s in listed)
    problem = f"holds {len(matching)} CT series" if matching else f"has no series {wanted!r}"
    raise PrivateInputError(
        f"{where} {problem}. Choose one with --series, by number, description, kernel or UID:"
        + listing,
        f"{where} holds several series.",
    )


def _read_header(path: Path) -> pydicom.Dataset:
    """Read up to the pixels, and raise EOFError if a CT slice ends before they do.

    The ITK in Slicer 5.10 would read such a slice without complaint.
    """
    with path.open("rb") as file:
        header = pydicom.dcmread(file, stop_before_pixels=True, force=True)
        if not len(header):
            raise EOFError
        kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
        # pydicom unpacks a deflated file whole, which fails if it is cut short.
        unpacked = header.file_meta.get("TransferSyntaxUID") == DeflatedExplicitVRLittleEndian
        if _is_ct_image(kind) and not unpacked:
            rows = header.get_item("Rows")
            if not isinstance(rows, RawDataElement):
                raise EOFError
            encoding = rows.is_implicit_VR, rows.is_little_endian
            pixels = next(data_element_generator(file, *encoding, defer_size=0), None)
            if pixels is None or file.tell() > path.stat().st_size:
                raise EOFError
    return header


def _frames(path: Path, header: pydicom.Dataset) -> Iterator[Frame]:
    shared = header.get("SharedFunctionalGroupsSequence") or []
    for index, own in enumerate(header.get("PerFrameFunctionalGroupsSequence") or [[]]):
        macros = [
            element.value[0]
            for group in (own, *shared)
            for element in group
            if element.VR == "SQ" and element.value and not element.tag.is_private
        ]
        sources = [*macros, header]
        position = _field(sources, "ImagePositionPatient")
        if position is None:
            # Dose reports and screenshots are filed under CT too; true slices have a position.
            if _is_ct_image(header.get("SOPClassUID")):
                raise ValueError("no position")
            return
        yield Frame(
            path,
            index,
            (int(_field(sources, "Rows")), int(_field(sources, "Columns"))),
            tuple(map(float, position)),
            tuple(map(float, _field(sources, "ImageOrientationPatient"))),
            tuple(map(float, _field(sources, "PixelSpacing"))),
            float(_field(sources, "SliceThickness") or 1),
            float(_field(sources, "RescaleSlope") or 1),
            float(_field(sources, "RescaleIntercept") or 0),
            _as_text(_field(sources, "ConvolutionKernel")),
            _acquisition(sources),
        )


def _acquisition(sources: Sequence[pydicom.Dataset]) -> dict[str, str]:
    fields = {keyword: _as_text(_field(sources, keyword)) for keyword in ACQUISITION_KEYS}
    current, time = _field(sources, "XRayTubeCurrent"), _field(sources, "ExposureTime")
    if not float(fields["Exposure"] or 0):
        exposure = _field(sources, "ExposureInmAs") or (current and time and current * time / 1000)
        fields["Exposure"] = _as_text(exposure)
    return fields


def _is_ct_image(sop_class: object) -> bool:
    return "CT Image" in getattr(sop_class, "name", "")


def _field(sources: Sequence[pydicom.Dataset], keyword: str) -> Any:
    return next((source.get(keyword) for source in sources if keyword in source), None)


def _as_text(value: object) -> str:
    if isinstance(value, pydicom.multival.MultiValue):
        return " ".join(map(str, value))
    return "" if value is None else str(value).strip()
