"""Writing a volume as NRRD, with a faster compressor than ITK's."""

from __future__ import annotations

import sys
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk

try:
    from isal import isal_zlib as zlib
except ImportError:  # as in Slicer
    import zlib  # type: ignore[no-redef]

_TYPES = {"float32": "float", "float64": "double"}
_GZIP = 31


def write_nrrd(image: sitk.Image, path: Path, keys: Iterable[str]) -> None:
    """Write a 3D image with one value in each voxel, and these keys of its metadata."""
    voxels = sitk.GetArrayViewFromImage(image)
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T
    lines = [
        "NRRD0004",
        f"type: {_TYPES.get(voxels.dtype.name, voxels.dtype.name)}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, image.GetSize()))}",
        f"space directions: {' '.join(map(_vector, steps))}",
        "kinds: domain domain domain",
        f"endian: {sys.byteorder}",
        "encoding: gzip",
        f"space origin: {_vector(image.GetOrigin())}",
        *(f"{key}:={_escaped(image.GetMetaData(key))}" for key in keys),
    ]
    compressor = zlib.compressobj(1, wbits=_GZIP)
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode(errors="replace"))
        for plane in voxels:
            file.write(compressor.compress(plane.data))
        file.write(compressor.flush())


def _vector(values: Iterable[float]) -> str:
    return f"({','.join(repr(float(value)) for value in values)})"


def _escaped(text: str) -> str:
    return "\\n".join(text.replace("\\", "\\\\").splitlines())
