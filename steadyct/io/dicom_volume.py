"""Stacking the slices of a DICOM series into a volume with true geometry."""

from __future__ import annotations

import math
from collections import defaultdict
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.errors import InputError
from steadyct.io.checks import check_shear, check_size
from steadyct.io.dicom_series import Frame, Series
from steadyct.io.volume_file import read_volume_file
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

# Scanners write positions with as few as one decimal.
_ROUNDING_MM = 0.11
_ROUNDING_SHARE = 0.02
_SAME_POSITION_MM = 0.01


def read_series(series: Series, progress: Progress) -> sitk.Image:
    """Read a series in the order of its slices' positions."""
    first = series.frames[0]
    check_size((*first.shape, len(series.frames)), "The series")
    for frame in series.frames:
        if frame.shape != first.shape or not np.allclose(frame.pixel_mm, first.pixel_mm, rtol=1e-3):
            raise InputError(f"{frame.path} and {first.path} differ in size or pixel spacing.")
    along_row, along_column = np.reshape(first.orientation, (2, 3))
    normal = np.cross(along_row, along_column)
    frames = sorted(series.frames, key=lambda frame: normal @ frame.position)
    slice_mm = _slice_spacing(frames, normal)

    image = sitk.GetImageFromArray(_read_voxels(frames, progress))
    image.SetOrigin(frames[0].position)
    image.SetSpacing((first.pixel_mm[1], first.pixel_mm[0], slice_mm))
    image.SetDirection(np.column_stack([along_row, along_column, normal]).ravel().tolist())
    for key, value in series.fields.items():
        image.SetMetaData(key, value)
    return image


def _slice_spacing(frames: list[Frame], normal: NDArray[np.float64]) -> float:
    if len(frames) == 1:
        return frames[0].thickness_mm
    offsets = np.array([frame.position for frame in frames]) - frames[0].position
    heights = offsets @ normal
    gaps = np.diff(heights)

    def around(gap: np.intp) -> str:
        return f"{frames[gap].path} and {frames[gap + 1].path}"

    if gaps.min() < _SAME_POSITION_MM:
        raise InputError(
            f"A slice is duplicated: {around(gaps.argmin())} lie at the same position. "
            "Keep one copy, or one phase of the series."
        )
    usual = float(np.percentile(gaps, 50, method="lower"))
    tolerance = max(_ROUNDING_MM, _ROUNDING_SHARE * usual)
    worst = np.abs(gaps - usual).argmax()
    spacing = float(heights[-1]) / len(gaps)
    drift = np.abs(heights - spacing * np.arange(len(frames))).max()
    if abs(gaps[worst] - usual) > tolerance or drift > 2 * tolerance:
        steps = gaps[worst] / usual
        missing = steps > 1.5 and abs(steps - round(steps)) < 0.15
        raise InputError(
            f"{'A slice is missing' if missing else 'The slice spacing is uneven'}: "
            f"{around(worst)} are {gaps[worst]:.2f} mm apart, where others are {usual:.2f} mm."
        )
    sideways = np.linalg.norm(offsets - np.outer(heights, normal), axis=1).max()
    if sideways > 2 * _ROUNDING_MM:
        check_shear(math.degrees(math.atan2(sideways, heights[-1])))
    return spacing


def _read_voxels(frames: list[Frame], progress: Progress) -> NDArray[np.int16]:
    hu = np.empty((len(frames), *frames[0].shape), np.int16)
    files: dict[Path, dict[int, Frame]] = defaultdict(dict)
    for place, frame in enumerate(frames):
        files[frame.path][place] = frame

    def read(path: Path) -> None:
        image = read_volume_file(path)
        if image.GetNumberOfComponentsPerPixel() > 1:
            raise InputError(f"{path} is a colour image, not a CT slice.")
        planes = sitk.GetArrayViewFromImage(image)
        # ITK rescales every frame of a file with the first one's slope and intercept.
        applied = min(files[path].values(), key=lambda frame: frame.index)
        for place, frame in files[path].items():
            plane = planes[frame.index]
            if (frame.slope, frame.intercept) != (applied.slope, applied.intercept):
                stored = (plane.astype(np.float64) - applied.intercept) / applied.slope
                plane = stored * frame.slope + frame.intercept
            hu[place] = np.rint(plane.astype(np.float32)).clip(-32768, 32767)

    map_in_threads(read, list(files), progress)
    return hu
