"""Writing DICOM series as scanners and archives leave them."""

import numpy as np
import pydicom
from pydicom.dataset import Dataset, FileMetaDataset
from pydicom.uid import (
    CTImageStorage,
    EnhancedCTImageStorage,
    ExplicitVRLittleEndian,
    RTStructureSetStorage,
    generate_uid,
)

PATIENT = "Quirinal^Zebedee"
BIRTH_DATE = "19470311"
STUDY, FRAME_OF_REFERENCE = "2.25.1001", "2.25.1002"


def write_series(folder, hu, spacing=(0.8, 0.8, 2.0), heights=None, rescales=None, **tags):
    """Write a file a slice, in shuffled order, nested and with no extension. Return their paths.

    A tag's value may be a function of the slice's index, None for no such tag, or raw bytes.
    """
    heights = np.arange(len(hu)) * spacing[2] if heights is None else heights
    rescales = rescales or [(1, -1024)] * len(hu)
    uid, paths = generate_uid(), []
    for index, name in enumerate(np.random.default_rng(0).permutation(len(hu))):
        slope, intercept = rescales[index]
        file = _dataset(CTImageStorage, (hu[index] - intercept) / slope, uid)
        file.ImagePositionPatient = [0, 0, round(float(heights[index]), 4)]
        file.ImageOrientationPatient = [1, 0, 0, 0, 1, 0]
        file.PixelSpacing = [spacing[1], spacing[0]]
        file.SliceThickness = spacing[2]
        file.RescaleSlope, file.RescaleIntercept = slope, intercept
        file.InstanceNumber = int(name)
        for keyword, value in tags.items():
            _set(file, keyword, value(index) if callable(value) else value)
        paths.append(_save(file, folder / f"part{name % 2}" / f"IM{name}"))
    return paths


def write_enhanced(path, hu, rescales, spacing=(0.8, 0.8, 2)):
    """Write one multi-frame file, from the head down."""
    stored = [
        (plane - intercept) / slope for plane, (slope, intercept) in zip(hu, rescales, strict=True)
    ]
    file = _dataset(EnhancedCTImageStorage, np.array(stored[::-1]), generate_uid())
    file.NumberOfFrames = len(hu)
    file.SharedFunctionalGroupsSequence = [
        _item(
            PixelMeasuresSequence=[
                _item(PixelSpacing=list(spacing[1::-1]), SliceThickness=spacing[2])
            ],
            PlaneOrientationSequence=[_item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        )
    ]
    file.PerFrameFunctionalGroupsSequence = [
        _item(
            PlanePositionSequence=[_item(ImagePositionPatient=[0, 0, spacing[2] * index])],
            PixelValueTransformationSequence=[
                _item(RescaleSlope=slope, RescaleIntercept=intercept, RescaleType="HU")
            ],
        )
        for index, (slope, intercept) in reversed(list(enumerate(rescales)))
    ]
    return _save(file, path)


def write_rtstruct(path, contours, frame_of_reference=FRAME_OF_REFERENCE):
    """Write each named structure's rings, which are arrays of points in patient coordinates."""
    file = _file(RTStructureSetStorage, Modality="RTSTRUCT")
    file.StructureSetROISequence = [
        _item(ROINumber=number, ROIName=name, ReferencedFrameOfReferenceUID=frame_of_reference)
        for number, name in enumerate(contours, 1)
    ]
    file.ROIContourSequence = [
        _item(
            ReferencedROINumber=number,
            ContourSequence=[
                _item(
                    ContourGeometricType="CLOSED_PLANAR",
                    NumberOfContourPoints=len(ring),
                    ContourData=np.round(ring, 2).ravel().tolist(),
                )
                for ring in rings
            ],
        )
        for number, rings in enumerate(contours.values(), 1)
    ]
    return _save(file, path)


def recode(path, syntax):
    """Save a file again in another transfer syntax."""
    file = pydicom.dcmread(path)
    if syntax.is_compressed:
        uid = file.SOPInstanceUID
        file.compress(syntax)
        file.SOPInstanceUID = uid
    else:
        file.file_meta.TransferSyntaxUID = syntax
    _save(file, path)


def _set(file, keyword, value):
    if value is None:
        file.pop(keyword, None)
    elif isinstance(value, bytes) and keyword != "PixelData":
        file.add_new(keyword, "LT", value.decode())  # pydicom would refuse it as a number
    else:
        setattr(file, keyword, value)


def _item(**tags):
    item = Dataset()
    item.update(tags)
    return item


def _dataset(kind, stored, series_uid):
    return _file(
        kind, SeriesInstanceUID=series_uid, StudyInstanceUID=STUDY,
        FrameOfReferenceUID=FRAME_OF_REFERENCE,
        Modality="CT", SeriesNumber=4, ConvolutionKernel="B30f", PatientName=PATIENT,
        PatientBirthDate=BIRTH_DATE, Rows=stored.shape[-2], Columns=stored.shape[-1],
        SamplesPerPixel=1, PhotometricInterpretation="MONOCHROME2", BitsAllocated=16,
        BitsStored=16, HighBit=15, PixelRepresentation=1, PixelData=stored.astype("<i2").tobytes(),
    )  # fmt: skip


def _file(kind, **tags):
    file = _item(SOPClassUID=kind, SOPInstanceUID=generate_uid(), **tags)
    file.file_meta = FileMetaDataset()
    file.file_meta.MediaStorageSOPClassUID = kind
    file.file_meta.MediaStorageSOPInstanceUID = file.SOPInstanceUID
    file.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    file.preamble = bytes(128)
    return file


def _save(file, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    if pydicom.__version__ < "3":
        file.is_little_endian = True
        file.is_implicit_VR = file.file_meta.TransferSyntaxUID.is_implicit_VR
    pydicom.dcmwrite(path, file)
    return path
