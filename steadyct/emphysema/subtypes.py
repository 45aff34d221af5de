"""Naming the pattern around each place, from how much of it is marked and how dark the rest is."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.emphysema.legend import LUCENT, SUBTYPES
from steadyct.parallel import map_in_threads
from steadyct.volume.filters import Floats, enlarge

GRADE_SHARES = (0.22, 0.54, 0.89)
"""The marked share of a window that best parts the labelled patches: CL1, CL2, CL3 and PL."""

_GRADES = np.array([list(SUBTYPES).index(code) for code in ("CL1", "CL2", "CL3", "PL")], np.uint8)
# A Gaussian with the spread of a labelled patch's 24 mm, which one sample in 4 mm resolves.
_WINDOW_MM, _SAMPLE_MM = 7, 4
# Of the normal patches, one in ten is darker between its vessels.
_LUCENT_HU = -922
# In such lung, anything denser is partly vessel.
_VESSEL_HU = -830


def sampled(anatomy: Anatomy, box: tuple[slice, ...]) -> tuple[slice, ...]:
    """Return an even sample of the lungs, which lie within `box` of each slice."""
    levels = anatomy.slices_with(*LUNGS)
    strides = (max(round(_SAMPLE_MM / step), 1) for step in anatomy.scan.spacing_mm)
    return tuple(
        slice(min(part.start + stride // 2, part.stop - 1), part.stop, stride)
        for part, stride in zip((slice(levels[0], levels[-1] + 1), *box), strides, strict=True)
    )


def name_patterns(
    anatomy: Anatomy,
    box: tuple[slice, ...],
    standard_hu: NDArray[np.int16],
    steps: NDArray[np.int16],
    least: int,
    subtypes: NDArray[np.uint8],
) -> None:
    """Give each lung voxel the subtype that a mark there has, or `LUCENT`.

    Voxels with `least` steps or more are marked, and the lungs lie within `box` of each slice.
    """
    levels, spacing = anatomy.slices_with(*LUNGS), np.array(anatomy.scan.spacing_mm)
    sample = sampled(anatomy, box)
    strides = [part.step for part in sample]
    lung, hu = anatomy.lungs(sample), standard_hu[sample]
    window = _WINDOW_MM / spacing / strides

    def summed(values: NDArray[np.generic]) -> Floats:
        smooth = ndimage.gaussian_filter(np.float32(values), window, mode="nearest", truncate=2.5)
        return np.asarray(smooth)

    share = summed(steps[sample] >= least) / (summed(lung) + np.float32(1e-3))
    # A lesion's edge takes the grade of its middle, where a reader would place the window.
    few_marks = share < GRADE_SHARES[0]
    share = ndimage.maximum_filter(share, 2 * np.rint(window).astype(int) + 1)
    between_vessels = lung & (hu < _VESSEL_HU)
    darkness = summed(np.where(between_vessels, _LUCENT_HU - hu, 0))
    lucent = (darkness > 0) & few_marks & (share < GRADE_SHARES[1])
    shape = subtypes[0][box].shape

    def name(layer: int) -> None:
        own = min(layer, len(share) - 1)
        marked = enlarge(share[own], tuple(strides[1:]), shape)
        grades = np.full(shape, _GRADES[0])
        for limit, grade in zip(GRADE_SHARES, _GRADES[1:], strict=True):
            grades[marked > limit] = grade
        if lucent[own].any():
            grades[enlarge(lucent[own], tuple(strides[1:]), shape) > 0.5] = LUCENT
        first = levels[0] + layer * strides[0]
        for index in range(first, min(first + strides[0], levels[-1] + 1)):
            np.multiply(grades, anatomy.lungs((index, *box)), out=subtypes[index][box])

    map_in_threads(name, range((levels[-1] - levels[0]) // strides[0] + 1))
