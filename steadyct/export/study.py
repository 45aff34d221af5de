"""The patient and study that new DICOM files join."""

from __future__ import annotations

import copy
import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime

import highdicom
import numpy as np
import pydicom
import SimpleITK as sitk
from pydicom.uid import UID, CTImageStorage, ExplicitVRLittleEndian, generate_uid
from pydicom.valuerep import format_number_as_ds

import steadyct
from steadyct.errors import InputError
from steadyct.io.dicom.series import Series
from steadyct.io.dicom.tags import Tags
from steadyct.io.visit import date_of
from steadyct.volume.header import Header

MAKER = "SteadyCT"

_ALWAYS_THERE = (
    "PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyInstanceUID", "StudyDate",
    "StudyTime", "StudyID", "AccessionNumber", "ReferringPhysicianName",
)  # fmt: skip
_IF_GIVEN = ("IssuerOfPatientID", "StudyDescription")
# Our series sort after the scanner's, which rarely numbers any this high.
_FIRST_SERIES_NUMBER = 9100


@dataclass(frozen=True, eq=False)
class Study:
    """`shared` holds what every file repeats, from the source's header but always well formed."""

    shared: pydicom.Dataset
    frame_of_reference: str
    patient_position: str

    @classmethod
    def of(cls, series: Series) -> Study:
        """Take the study of a series."""
        tags = Tags(pydicom.dcmread(series.frames[0].path, stop_before_pixels=True, force=True))
        values = {keyword: tags.text(keyword) for keyword in _ALWAYS_THERE + _IF_GIVEN}
        if not values["StudyInstanceUID"]:
            raise InputError("The scan has no StudyInstanceUID tag, so results cannot join it.")
        for keyword in ("PatientBirthDate", "StudyDate"):
            values[keyword] = f"{date:%Y%m%d}" if (date := date_of(values[keyword])) else ""
        time = re.fullmatch(
            r"([01]\d|2[0-3])([0-5]\d){0,2}(\.\d{1,6})?", values["StudyTime"].replace(":", "")
        )
        values["StudyTime"] = time[0] if time else ""
        values["PatientSex"] = next(
            (sex for sex in "MFO" if values["PatientSex"][:1].upper() == sex), ""
        )
        shared = pydicom.Dataset()
        shared.SpecificCharacterSet = "ISO_IR 192"
        for keyword, value in values.items():
            if value or keyword in _ALWAYS_THERE:
                setattr(shared, keyword, value)
        space = series.origin.frame_of_reference or new_uid()
        return cls(shared, space, tags.text("PatientPosition"))

    def new_file(self, kind: UID, modality: str) -> pydicom.Dataset:
        """Return the first file of a new series, to fill and then to `sign`."""
        return highdicom.SOPClass(
            self.shared.StudyInstanceUID, new_uid(), 1, new_uid(), kind, 1, modality, MAKER,
            transfer_syntax_uid=ExplicitVRLittleEndian,
        )  # fmt: skip

    def sign(self, file: pydicom.Dataset, order: int, description: str) -> pydicom.Dataset:
        """Say in a file whose it is, and when and by what it was made. Return it."""
        file.update(copy.deepcopy(self.shared))
        file.Manufacturer = file.ManufacturerModelName = MAKER
        file.SoftwareVersions = steadyct.__version__
        file.SeriesNumber = _FIRST_SERIES_NUMBER + order
        file.SeriesDescription = f"{MAKER} {description} (research)"
        now = datetime.now()
        file.SeriesDate = file.ContentDate = f"{now:%Y%m%d}"
        file.SeriesTime = file.ContentTime = f"{now:%H%M%S}"
        return file

    def slices(self, image: sitk.Image, series_uid: str, uids: list[str]) -> list[pydicom.Dataset]:
        """Return the identity and the geometry of a CT series that holds an image's slices."""
        common = copy.deepcopy(self.shared)
        common.Modality, common.SOPClassUID, common.SeriesInstanceUID = (
            "CT",
            CTImageStorage,
            series_uid,
        )
        common.FrameOfReferenceUID, common.PositionReferenceIndicator = self.frame_of_reference, ""
        common.Columns, common.Rows = image.GetSize()[:2]
        common.ImageOrientationPatient = decimals(
            np.reshape(image.GetDirection(), (3, 3)).T[:2].flat
        )
        *common.PixelSpacing, step = decimals(np.take(image.GetSpacing(), [1, 0, 2]))
        thickness = Header.of(image).slice_thickness_mm
        common.SpacingBetweenSlices, common.SliceThickness = (
            step,
            f"{thickness:g}" if thickness else step,
        )
        headers = [pydicom.Dataset(dict(common.items())) for _ in uids]
        for index, (header, uid) in enumerate(zip(headers, uids, strict=True)):
            header.SOPInstanceUID, header.InstanceNumber = uid, index + 1
            header.ImagePositionPatient = decimals(
                image.TransformIndexToPhysicalPoint((0, 0, index))
            )
        return headers


def new_uid() -> UID:
    """Return a UID under the root that needs no registration."""
    return generate_uid(None)


def decimals(values: Iterable[float]) -> list[str]:
    """Return numbers as DICOM's decimal strings, which have at most 16 characters."""
    return [format_number_as_ds(round(float(value), 9)) for value in values]


def reference_to(file: pydicom.Dataset) -> pydicom.Dataset:
    """Return a sequence item that points to a file."""
    item = pydicom.Dataset()
    item.ReferencedSOPClassUID = file.SOPClassUID
    item.ReferencedSOPInstanceUID = file.SOPInstanceUID
    return item
