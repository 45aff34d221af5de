"""Telling the air inside the body from the air around it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from steadyct.anatomy.coarse import Coarse, Mask, Pieces, dilate, erode
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

AERATED_BELOW_HU = -400

_PARENCHYMA_HU = (-930, -550)
_SLAB = 8


@dataclass(frozen=True, eq=False)
class Body:
    """`inner_air` holds lungs, airways and gas; `midline` is a coarse x index."""

    inner_air: Mask
    outer_air: Mask
    midline: float


def find_body(coarse: Coarse, progress: Progress) -> Body:
    """Find the air that the body encloses, also where the field of view cuts a lung open."""
    inner, outer = np.empty_like(coarse.padded), np.empty_like(coarse.padded)

    def split(first: int) -> np.ndarray:
        slab = slice(first, first + _SLAB)
        hu, padded = coarse.hu[slab], coarse.padded[slab]
        air = (hu < AERATED_BELOW_HU) & ~padded
        # The table and clothes are too thin to survive this.
        solid = erode(hu >= AERATED_BELOW_HU, 2)
        rim = dilate(padded)
        rim[:, [0, -1]] = rim[:, :, [0, -1]] = True
        pieces = Pieces.of(air, by_slice=True)
        is_open = np.zeros(pieces.count + 1, bool)
        is_open[pieces.labels[rim]] = True
        enclosed = pieces.mean(pieces.at(_between(solid, 1) | _between(solid, 2)))
        density = pieces.mean(pieces.at(hu), pieces.at(erode(air, 2)))
        lung_like = (density > _PARENCHYMA_HU[0]) & (density < _PARENCHYMA_HU[1])
        inner[slab] = pieces.paint(
            np.where(is_open, enclosed > np.where(lung_like, 0.4, 0.85), enclosed > 0.5)
        )
        outer[slab] = air & ~inner[slab]
        return np.asarray((solid | inner[slab]).sum(axis=(0, 1)))

    profile = np.sum(map_in_threads(split, range(0, len(inner), _SLAB), progress), axis=0)
    return Body(inner, outer, float(profile @ np.arange(len(profile)) / max(profile.sum(), 1)))


def _between(mask: Mask, axis: int) -> Mask:
    """Return the voxels that have some of the mask on both sides along an axis."""
    length = mask.shape[axis]
    first = np.where(mask.any(axis, keepdims=True), mask.argmax(axis, keepdims=True), length)
    last = length - 1 - np.flip(mask, axis).argmax(axis, keepdims=True)
    position = np.arange(length, dtype=np.int16).reshape((-1,) + (1,) * (2 - axis))
    return np.asarray((position > first.astype(np.int16)) & (position < last.astype(np.int16)))
