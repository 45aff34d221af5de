"""Reading one volume file through SimpleITK."""

from __future__ import annotations

import gzip
import math
import os
import zlib
from pathlib import Path

import SimpleITK as sitk

from steadyct.errors import InputError
from steadyct.io.checks import check_path_text, check_size


def read_volume_file(path: Path, pixel_type: int = sitk.sitkUnknown) -> sitk.Image:
    """Read a file whole, after checking from its header that it is within the size limit."""
    check_path_text(path)
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    reader.SetOutputPixelType(pixel_type)
    try:
        reader.ReadImageInformation()
    except RuntimeError as error:
        reason = str(error).strip().splitlines()[-1]
        if "Unable to determine ImageIO" in reason:
            reason = "it is not DICOM, NRRD, NIfTI or MetaImage, or it is truncated or damaged."
        raise InputError(f"Cannot read {path}: {reason}") from error
    check_size(reader.GetSize(), str(path))
    try:
        if reader.HasMetaDataKey("vox_offset") and not _nifti_is_whole(path, reader):
            raise EOFError
        image: sitk.Image = reader.Execute()
    except (RuntimeError, EOFError, zlib.error, gzip.BadGzipFile) as error:
        if "allocate memory" in str(error):
            raise InputError(f"{path} does not fit in this computer's memory.") from error
        raise InputError(
            f"Cannot read the voxels of {path}: the file is truncated or damaged."
        ) from error
    return image


def _nifti_is_whole(path: Path, header: sitk.ImageFileReader) -> bool:
    """ITK reads a truncated NIfTI file without complaint, and fills the rest with zeros."""
    compressed = path.suffix.lower() == ".gz"
    if ".hdr" in path.suffixes[-2:]:
        path = path.with_name(".img".join(path.name.rsplit(".hdr", 1)))
    voxel_bytes = math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    with gzip.open(path) if compressed else path.open("rb") as file:
        return file.seek(0, os.SEEK_END) >= float(header.GetMetaData("vox_offset")) + voxel_bytes
