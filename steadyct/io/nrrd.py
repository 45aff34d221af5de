"""Writing a volume as NRRD, with a faster compressor than ITK's."""

from __future__ import annotations

import struct
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.parallel import iterate_in_threads
from steadyct.volume.maps import VoxelMap

try:
    from isal import isal_zlib as zlib
except ImportError:  # as in Slicer
    import zlib  # type: ignore[no-redef]

_TYPES = {"float32": "float", "float64": "double"}
# RFC 1952: deflate, with no name and no date.
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
# About what a core's cache holds.
_PIECE_BYTES = 1 << 21


def write_nrrd(image: sitk.Image, path: Path, keys: Iterable[str]) -> None:
    """Write a 3D image with one value in each voxel, and these keys of its metadata."""
    voxels, fields = sitk.GetArrayViewFromImage(image), {k: image.GetMetaData(k) for k in keys}
    _write(path, image, voxels.dtype, fields, lambda slices: voxels[slices.start : slices.stop])


def write_map(volume: VoxelMap, path: Path) -> None:
    """Write a map as it is drawn."""
    grid = volume.scan.source

    def drawn(slices: range) -> NDArray[Any]:
        planes = np.zeros((len(slices), grid.GetHeight(), grid.GetWidth()), volume.kind)
        for index, plane in zip(slices, planes, strict=True):
            volume.draw(index, plane)
        return planes

    _write(path, grid, np.dtype(volume.kind), volume.fields, drawn)


def _write(
    path: Path,
    image: sitk.Image,
    kind: np.dtype[Any],
    fields: Mapping[str, str],
    voxels_of: Callable[[range], NDArray[Any]],
) -> None:
    steps = (np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()).T
    lines = [
        "NRRD0004",
        f"type: {_TYPES.get(kind.name, kind.name)}",
        "dimension: 3",
        "space: left-posterior-superior",
        f"sizes: {' '.join(map(str, image.GetSize()))}",
        f"space directions: {' '.join(map(_vector, steps))}",
        "kinds: domain domain domain",
        f"endian: {sys.byteorder}",
        "encoding: gzip",
        f"space origin: {_vector(image.GetOrigin())}",
        *(f"{key}:={_escaped(text)}" for key, text in fields.items()),
    ]
    depth, slice_bytes = image.GetDepth(), image.GetWidth() * image.GetHeight() * kind.itemsize
    step = max(_PIECE_BYTES // slice_bytes, 1)
    pieces = [range(depth)[first : first + step] for first in range(0, depth, step)]
    with path.open("wb") as file:
        file.write("\n".join([*lines, "", ""]).encode(errors="replace"))
        file.writelines(_gzipped(lambda number: voxels_of(pieces[number]).data, len(pieces)))


def _gzipped(piece_at: Callable[[int], memoryview], count: int) -> Iterator[bytes]:
    """Compress pieces side by side into one gzip member: some readers stop after the first."""

    def compress(number: int) -> tuple[bytes, int, int]:
        piece, compressor = piece_at(number), zlib.compressobj(1, wbits=-zlib.MAX_WBITS)
        ending = zlib.Z_FINISH if number == count - 1 else zlib.Z_SYNC_FLUSH
        return (
            compressor.compress(piece) + compressor.flush(ending),
            zlib.crc32(piece),
            piece.nbytes,
        )

    yield _GZIP_HEADER
    checksum, total = 0, 0
    for block, own, length in iterate_in_threads(compress, range(count)):
        # A CRC is linear, so that of the whole follows from those of its pieces.
        zeros = bytes(length)
        checksum, total = zlib.crc32(zeros, checksum) ^ zlib.crc32(zeros) ^ own, total + length
        yield block
    yield struct.pack("<II", checksum, total % 2**32)


def _vector(values: Iterable[float]) -> str:
    return f"({','.join(repr(float(value)) for value in values)})"


def _escaped(text: str) -> str:
    return "\\n".join(text.replace("\\", "\\\\").splitlines())
