"""Choosing, by a rule, the series of a study that is best for lung density."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.errors import InputError
from steadyct.io.dicom.frames import Frame
from steadyct.io.dicom.pixels import rescale
from steadyct.io.dicom.stacks import grouped, heights_of

# A breath out seldom leaves over 80% of a breath in, even with air trapping. Sampling errs by 2%.
_MOST_OF_THE_LUNGS = 0.9
# Lungs are 250 mm long, so this gives each series about 25 slices through them.
_SAMPLED_STEP_MM = 10
# Finer than the chest wall, and coarser than the shell of the scanner's table.
_SAMPLED_PIXEL_MM = 3
# Halfway from air to soft tissue.
_TISSUE_HU = -500
# The cosine of 30 degrees, which is as far as a gantry tilts.
_AXIAL_COSINE = 0.86
# The vendors' names, in the order Siemens, GE and United Imaging, Canon, Philips. Siemens counts
# sharpness from 10 to 99, and Canon keeps FC30 and up for bone and lung.
_SHARP = re.compile(
    r"[A-Z]{1,2}[5-9]\d[A-Z]?\b|.*(LUNG|BONE|EDGE|SHARP|DETAIL)|FC[3-8]\d|([DEL]|Y[A-F])\b"
)
_SOFT = re.compile(
    r"[A-Z]{1,2}[1-4]\d[A-Z]?\b|.*(STANDARD|STD|SOFT|BODY|ROUTINE)|FC[0-2]\d|[ABC]\b"
)


def best_for_density(stacks: Sequence[list[Frame]]) -> int:
    """Return the place of the thinnest axial soft-kernel series among those that hold the lungs.

    Of equals, it is one without contrast, then the scanner's own, then the first.
    """
    volumes = [_enclosed_air_ml(stack) for stack in stacks]

    def rank(place: int) -> tuple[float, ...]:
        first = stacks[place][0]
        normal = np.cross(first.orientation[:3], first.orientation[3:])
        kernel = first.fields["ConvolutionKernel"].upper()
        step = _step_mm(stacks[place])
        return (
            volumes[place] < _MOST_OF_THE_LUNGS * max(volumes),
            abs(normal[2]) < _AXIAL_COSINE,
            1 if _SHARP.match(kernel) else -1 if _SOFT.match(kernel) else 0,
            # Thin slices with gaps between them, as in HRCT, count by their spacing.
            round(max(float(first.fields["SliceThickness"] or 0), step), 1),
            first.has_contrast,
            not first.is_original,
        )

    return min(range(len(stacks)), key=rank)


def _step_mm(stack: list[Frame]) -> float:
    return float(np.ptp(heights_of(stack, stack[0]))) / max(len(stack) - 1, 1)


def _enclosed_air_ml(stack: list[Frame]) -> float:
    """Estimate the lungs' volume from a few slices. A series that cannot be read has none."""
    heights = heights_of(stack, stack[0])
    if not np.ptp(heights):
        return 0
    places = np.linspace(
        heights.min(), heights.max(), round(np.ptp(heights) / _SAMPLED_STEP_MM) + 2
    )
    sampled = sorted({int(np.abs(heights - place).argmin()) for place in places}, key=heights.item)
    try:
        areas = [
            _enclosed_air_mm2(stack[place], stored[stack[place].index])
            for same_file in grouped(sampled, lambda place: stack[place].path)
            for stored in [stack[same_file[0]].pixels.stored()]
            for place in same_file
        ]
    except InputError:
        return 0
    return float(np.mean(areas) * np.ptp(heights)) / 1000


def _enclosed_air_mm2(frame: Frame, stored: NDArray[Any]) -> float:
    step = max(round(_SAMPLED_PIXEL_MM / max(*frame.pixel_mm, 0.1)), 1)
    hu = np.empty(stored[::step, ::step].shape, np.int16)
    rescale(stored[::step, ::step], frame.slope, frame.intercept or 0.0, hu)
    tissue = ndimage.binary_opening(hu > _TISSUE_HU, np.ones((2, 2)))
    enclosed = ndimage.binary_fill_holes(tissue) & ~tissue
    return float(enclosed.sum() * step**2 * np.prod(frame.pixel_mm))
