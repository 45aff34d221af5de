"""The warnings that arise in reading a scan. They travel with the image, in its metadata."""

from __future__ import annotations

import SimpleITK as sitk

from steadyct.flags import Flag, Notice

FLAGS_KEY = "SteadyCT_InputFlags"


class InputFlag(Flag):
    """What was wrong with the files, and was put right or could not be."""

    LOSSY_COMPRESSION = "The scan was compressed with loss"
    DAMAGED_FILE_LEFT_OUT = "A DICOM file that was too damaged to tell its series was left out"
    BLANK_SLICES_LEFT_OUT = "DICOM files at an end of the scan hold only zeros, and were left out"
    VIRTUAL_NON_CONTRAST = "The scan is a spectral image with a material, such as iodine, taken out"
    TILT_RESAMPLED = "Tilted slices were resampled to a square grid"
    SPACING_RESAMPLED = "Unevenly spaced slices were resampled to an even grid"


_ADVICE = {
    InputFlag.LOSSY_COMPRESSION: "That alters its noise and its darkest voxels. "
    "Use the original if there is one.",
    InputFlag.DAMAGED_FILE_LEFT_OUT: "If it was the first or the last slice, the scan is shorter.",
    InputFlag.BLANK_SLICES_LEFT_OUT: "The scan is shorter for it. Export or copy it again.",
    InputFlag.VIRTUAL_NON_CONTRAST: "Its densities are computed, and can differ from those of a "
    "scan without contrast.",
    InputFlag.TILT_RESAMPLED: "The results lie on that grid.",
    InputFlag.SPACING_RESAMPLED: "The results lie on that grid.",
}


def raise_flag(image: sitk.Image, flag: InputFlag) -> None:
    """Note a warning in the image."""
    codes = {flag.code, *(notice.flag.code for notice in notices_of(image))}
    image.SetMetaData(FLAGS_KEY, " ".join(sorted(codes)))


def notices_of(image: sitk.Image) -> tuple[Notice, ...]:
    """Return the warnings that are noted in an image."""
    codes = image.GetMetaData(FLAGS_KEY).split() if image.HasMetaDataKey(FLAGS_KEY) else []
    return tuple(
        flag.notice(f"{flag.value}. {_ADVICE[flag]}") for flag in InputFlag if flag.code in codes
    )


def is_resampled(image: sitk.Image) -> bool:
    """Whether an image's warnings say that its grid is not that of the scanner's slices."""
    resampled = (InputFlag.TILT_RESAMPLED, InputFlag.SPACING_RESAMPLED)
    return any(notice.flag in resampled for notice in notices_of(image))
