"""The harmonized scan as a derived CT series, and the slices that other results point to."""

from __future__ import annotations

from pathlib import Path

import pydicom
import SimpleITK as sitk
from pydicom.uid import CTImageStorage

from steadyct.export.study import Study, decimals, reference_to
from steadyct.io.dicom.series import Series
from steadyct.io.dicom.volume import in_order
from steadyct.progress import Progress
from steadyct.volume.flags import InputFlag, is_resampled
from steadyct.volume.header import Header
from steadyct.volume.provenance import NOTE_KEY

_LUNG_WINDOW_HU = -600, 1500


def source_slices(study: Study, series: Series, image: sitk.Image) -> list[pydicom.Dataset]:
    """Return a header for each of the scanner's files, if those are the image's slices."""
    frames = in_order(series)
    if (
        is_resampled(image)
        or len({frame.instance_uid for frame in frames} - {""}) < len(frames)
        or {(f.sop_class, f.origin.uid) for f in frames} != {(CTImageStorage, series.origin.uid)}
        or not (series.origin.uid and series.origin.frame_of_reference)
    ):
        return []
    return study.slices(image, series.origin.uid, [frame.instance_uid for frame in frames])


def write_harmonized(
    study: Study,
    harmonized: sitk.Image,
    source: sitk.Image,
    headers: list[pydicom.Dataset],
    originals: list[pydicom.Dataset],
    folder: Path,
    progress: Progress,
) -> None:
    """Write a file for each slice, with the identity and the geometry in its `headers`."""
    header = Header.of(source)
    file = study.sign(study.new_file(CTImageStorage, "CT"), 1, "harmonized")
    file.ImageType = ["DERIVED", "SECONDARY", "AXIAL"]
    file.DerivationDescription = harmonized.GetMetaData(NOTE_KEY)
    file.ImageComments = "For research, not for diagnosis"
    file.BodyPartExamined, file.PatientPosition = "CHEST", study.patient_position
    file.KVP, file.AcquisitionNumber = header.kvp and decimals([header.kvp]), None
    if any(notice.flag is InputFlag.LOSSY_COMPRESSION for notice in header.notices):
        file.LossyImageCompression = "01"
    file.SamplesPerPixel, file.PhotometricInterpretation = 1, "MONOCHROME2"
    file.BitsAllocated, file.BitsStored, file.HighBit, file.PixelRepresentation = 16, 16, 15, 1
    file.RescaleSlope, file.RescaleIntercept, file.RescaleType = 1, 0, "HU"
    file.WindowCenter, file.WindowWidth = _LUNG_WINDOW_HU
    for index, plane in enumerate(sitk.GetArrayViewFromImage(harmonized)):
        progress.report(index / harmonized.GetDepth())
        file.update(headers[index])
        file.file_meta.MediaStorageSOPInstanceUID = file.SOPInstanceUID
        if originals:
            file.SourceImageSequence = [reference_to(originals[index])]
        file.add_new("PixelData", "OW", plane.astype("<i2").tobytes())
        pydicom.dcmwrite(folder / f"{index + 1:04}.dcm", file)
