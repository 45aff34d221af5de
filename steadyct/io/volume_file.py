"""Reading one volume file through SimpleITK."""

from __future__ import annotations

import gzip
import math
import os
import tempfile
import threading
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from steadyct.errors import InputError, PrivateInputError, printable
from steadyct.volume.checks import check_path_text, check_size

_ARCHIVES = (".zip", ".tar", ".tgz", ".tar.gz", ".7z", ".rar")
_ANY_SFORM = "ITK_NIFTI_SFORM_PERMISSIVE"
# The signature of a NIfTI-2 file, after the four bytes of its header's size.
_NIFTI_2 = b"n+2\0"
_environment = threading.Lock()


def read_volume_file(path: Path) -> sitk.Image:
    """Read a file whole, after checking from its header that it is within the size limit."""
    if path.name.lower().endswith(_ARCHIVES):
        raise InputError(f"{path} is an archive. Unpack it, and give the folder.")
    check_path_text(path)
    path.open("rb").close()  # for the system's own reason, which ITK does not pass on
    return _read_nifti_2(path) if _is_nifti_2(path) else _read_with_itk(path)


def _read_with_itk(path: Path) -> sitk.Image:
    reader = sitk.ImageFileReader()
    reader.SetFileName(str(path))
    with _accepting_any_sform():
        try:
            reader.ReadImageInformation()
        except RuntimeError as error:
            raise _header_error(path, str(error).strip().splitlines()[-1]) from error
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
    _restore_shear(image)
    return image


def _header_error(path: Path, reason: str) -> InputError:
    if "Unable to determine ImageIO" in reason:
        return InputError(
            f"Cannot read {path}: it is not DICOM, NRRD, NIfTI or MetaImage, its extension is not "
            "that of its content, or it is truncated or damaged."
        )
    # ITK's reason may quote a line of the header.
    return PrivateInputError(
        f"Cannot read {path}: {printable(reason)}",
        f"Cannot read {path}: its header is damaged, or names a file that is missing.",
    )


def _is_nifti_2(path: Path) -> bool:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    with suppress(OSError, EOFError, zlib.error), opener(path, "rb") as file:
        return file.read(8)[4:] == _NIFTI_2
    return False


def _read_nifti_2(path: Path) -> sitk.Image:
    """ITK reads only NIfTI-1. Going through that keeps one reading of units, sform and qform."""
    import nibabel

    try:
        source = nibabel.Nifti2Image.from_filename(path, mmap=False)
        check_size(source.shape, str(path))
        voxels = np.asanyarray(source.dataobj)
        header = nibabel.Nifti1Header.from_header(source.header, check=False)
        header["sizeof_hdr"] = header.sizeof_hdr
        copy = nibabel.Nifti1Image(voxels, None, header, dtype=voxels.dtype)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # on a damaged header, nibabel raises anything
        raise InputError(f"Cannot read {path}: the file is truncated or damaged.") from error
    with tempfile.TemporaryDirectory() as folder:
        copy.to_filename(converted := Path(folder, "converted.nii"))
        return _read_with_itk(converted)


@contextmanager
def _accepting_any_sform() -> Iterator[None]:
    """Only an environment variable makes ITK read a sheared NIfTI. Slicer must not inherit it."""
    with _environment:
        earlier = os.environ.get(_ANY_SFORM)
        os.environ[_ANY_SFORM] = "1"
        try:
            yield
        finally:
            if earlier is None:
                del os.environ[_ANY_SFORM]
            else:
                os.environ[_ANY_SFORM] = earlier


def _restore_shear(image: sitk.Image) -> None:
    """ITK turns a NIfTI file's shear into a rotation, which puts the voxels in the wrong place."""
    has_sform = image.HasMetaDataKey("srow_x") and image.GetMetaData("sform_code") != "0"
    if not has_sform or image.GetDimension() != 3:
        return
    rows = np.array([image.GetMetaData(f"srow_{axis}").split() for axis in "xyz"], float)
    steps, origin = np.split(rows * [[-1], [-1], [1]], [3], axis=1)  # from RAS to LPS
    spacing = np.linalg.norm(steps, axis=0)
    if (
        spacing.min() > 0
        and np.abs((steps / spacing).T @ (steps / spacing) - np.eye(3)).max() > 1e-4
    ):
        mm_per_unit = 1000.0 ** round(math.log(image.GetSpacing()[0] / spacing[0], 1000))
        image.SetDirection((steps / spacing).ravel().tolist())
        image.SetSpacing((mm_per_unit * spacing).tolist())
        image.SetOrigin((mm_per_unit * origin.ravel()).tolist())


def _nifti_is_whole(path: Path, header: sitk.ImageFileReader) -> bool:
    """ITK reads a truncated NIfTI file without complaint, and fills the rest with zeros."""
    if ".hdr" in path.suffixes[-2:]:
        path = path.with_name(".img".join(path.name.rsplit(".hdr", 1)))
    voxel_bytes = math.prod(header.GetSize()) * int(header.GetMetaData("bitpix")) // 8
    needed = int(float(header.GetMetaData("vox_offset"))) + voxel_bytes
    with path.open("rb") as file:
        # A browser may unpack a download and keep its name.
        if path.suffix.lower() != ".gz" or file.read(2) != b"\x1f\x8b":
            return path.stat().st_size >= needed
        # A whole gzip file ends with its content's size, which mostly saves unpacking it twice.
        file.seek(-4, os.SEEK_END)
        if int.from_bytes(file.read(), "little") == needed % 2**32:
            return True
    with gzip.open(path) as unpacked:
        return unpacked.seek(0, os.SEEK_END) >= needed
