"""Finding a slice whose values are not on its neighbours' scale."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.volume.padding import PADDING_BELOW_HU

# The intercepts in use, -1000 and -1024, differ by a little more than this.
_LEAST_JUMP_HU = 20
# Chance gives a step of this many standard errors once in 500 million slices.
_STANDARD_ERRORS = 6
# From lung or air, at -850 HU or less, to fat, at -100 HU.
_AIR_TO_TISSUE_HU = 750
# 64 x 64 pixels give a median to about 1 HU at the noise of a screening scan.
_SAMPLED_SIDE = 64


def sampled(planes: NDArray[Any]) -> NDArray[np.float32]:
    """Return the same few pixels of one slice, or of each."""
    step = max(min(planes.shape[-2:]) // _SAMPLED_SIDE, 1)
    return planes[..., ::step, ::step].astype(np.float32)


def first_jump(slices: NDArray[Any]) -> tuple[int, float] | None:
    """Return the first slice after which air and tissue both step by one amount, and that step.

    Anatomy changes some pixels from one slice to the next. Only a wrong offset moves them all.
    """
    planes = sampled(slices)
    for index in range(len(planes) - 1):
        first, second = planes[index], planes[index + 1]
        scanned = np.maximum(first, second) >= PADDING_BELOW_HU
        first, second = first[scanned], second[scanned]
        if first.size < _SAMPLED_SIDE**2 / 2 or abs(np.median(second - first)) < _LEAST_JUMP_HU:
            continue
        air, *_, tissue = np.array_split(np.argsort(first + second), 4)
        if any(
            np.median(p[tissue]) - np.median(p[air]) < _AIR_TO_TISSUE_HU for p in (first, second)
        ):
            continue  # a small crop, in which anatomy can move every pixel
        dark, bright = (_sure_median(second[part] - first[part]) for part in (air, tissue))
        if min(abs(dark), abs(bright)) >= max(_LEAST_JUMP_HU, 4 * abs(dark - bright)):
            return index, (dark + bright) / 2
    return None


def _sure_median(values: NDArray[np.float32]) -> float:
    """Return the median, or 0 where noise could explain it."""
    lower, median, upper = np.percentile(values, [25, 50, 75])
    # For normal noise, a median's standard error is about the interquartile range over root n.
    is_sure = abs(median) > _STANDARD_ERRORS * (upper - lower) / np.sqrt(values.size)
    return float(median) if is_sure else 0.0
