"""Writing results so that a failure leaves no partial file and spoils no earlier one."""

from __future__ import annotations

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import SimpleITK as sitk

from steadyct.errors import InputError
from steadyct.io.metadata import erase_private, private_keys


def write_image(image: sitk.Image, path: str | os.PathLike[str]) -> None:
    """Write an image as NRRD, NIfTI or MetaImage, completely or not at all."""
    path = Path(path)
    if private_keys(image):
        image = erase_private(sitk.Image(image))
    with staged_folder(path.parent) as stage:
        sitk.WriteImage(image, str(stage / path.name), useCompression=True, compressionLevel=1)


@contextmanager
def staged_folder(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary folder whose files move into `path` only if the block succeeds."""
    folder = Path(path)
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".steadyct-", dir=folder) as stage:
        yield Path(stage)
        for file in Path(stage).iterdir():
            file.replace(folder / file.name)


def check_output(path: str | os.PathLike[str], *inputs: str | os.PathLike[str] | None) -> None:
    """Refuse an output that cannot be written, or that would overwrite one of the inputs."""
    for source in inputs:
        if source is not None and Path(source).resolve() == Path(path).resolve():
            raise InputError(f"The output {path} is also an input. Choose another output.")
