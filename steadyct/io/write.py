"""Writing results so that a failure leaves no partial file and spoils no earlier one."""

from __future__ import annotations

import errno
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import SimpleITK as sitk

from steadyct.errors import InputError
from steadyct.io.metadata import erase_private, private_keys

STAGE_PREFIX = ".steadyct-"
_WRITTEN_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def write_image(image: sitk.Image, path: str | os.PathLike[str]) -> None:
    """Write an image as NRRD, NIfTI or MetaImage, completely or not at all."""
    path = Path(path)
    check_image_name(path)
    with staged_folder(path.parent) as stage:
        write_staged(image, stage / path.name)


def write_staged(image: sitk.Image, path: Path) -> None:
    """Write an image into a `staged_folder`, without any field that could name the patient."""
    if private_keys(image):
        image = sitk.Image(image)
        image.MakeUnique()  # until then, a copy shares its header with the caller's image
        erase_private(image)
    try:
        sitk.WriteImage(image, str(path), useCompression=True, compressionLevel=1)
    except RuntimeError as error:
        _check_room(path)
        raise OSError(errno.EIO, str(error).strip().splitlines()[-1]) from error
    _check_room(path)


@contextmanager
def staged_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary folder whose files move into `path` only if the block succeeds."""
    folder = Path(path)
    created: list[Path] = []
    try:
        created = [place for place in (folder, *folder.parents) if not place.exists()]
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=STAGE_PREFIX, dir=folder) as stage:
            yield Path(stage)
            moves = {file: folder / file.name for file in Path(stage).iterdir()}
            for blocked in filter(Path.is_dir, moves.values()):
                raise InputError(f"Cannot write {blocked}: a folder has that name.")
            for file, target in moves.items():
                file.replace(target)
    except OSError as error:
        reason = "it is a file, not a folder" if folder.is_file() else error.strerror
        raise InputError(f"Cannot write to {folder}: {reason}.") from error
    finally:
        # Only folders that stayed empty can be removed.
        with suppress(OSError):
            for place in created:
                place.rmdir()


def check_image_name(path: Path) -> None:
    """Refuse a file name whose format cannot be written in one piece."""
    if not path.name.endswith(_WRITTEN_SUFFIXES):
        raise InputError(
            f"The name of the output {path} must end in {', '.join(_WRITTEN_SUFFIXES)}."
        )


def check_outputs(outputs: list[Path], *inputs: Path | None) -> None:
    """Refuse, before any work, outputs that cannot be written or that are also inputs."""
    with staged_folder(outputs[0].parent):
        for output in filter(Path.exists, outputs):
            if any(source and source.exists() and source.samefile(output) for source in inputs):
                raise InputError(f"The output {output} is also an input. Choose another output.")


def _check_room(path: Path) -> None:
    """Raise if a file cannot grow: on a full disk, ITK can stop writing without a word."""
    with path.open("ab") as file:
        size = file.tell()
        file.write(bytes(1 << 16))
        file.truncate(size)
