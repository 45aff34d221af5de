"""Telling the air inside the body from the air around it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.coarse import Coarse
from steadyct.volume.morphology import Mask, Pieces, between, dilate, erode

AERATED_BELOW_HU = -400

_PARENCHYMA_HU = (-930, -550)
_EMPHYSEMA_HU = -965
_WHOLE_LUNG_HU = -950
_MIN_ENCLOSED = np.array([0.5, 0.15, 0.85, 0.4])
"""For air that is closed in or open to the rim, each when unlike and like lung."""
_MIN_CONTACT_MM2 = 1000
_MIN_BODY_SHARE = 0.08
_SPINE_WITHIN_MM = 50
_HALF_WIDTH_MM = 150
_WALL_MM = 17
_SLAB = 8
_OUTER, _UNSURE, _INNER, _LUNG = range(1, 5)


@dataclass(frozen=True, eq=False)
class Body:
    """`inner_air` holds lungs, airways and gas; `midline` and `middle_row` are coarse indices."""

    inner_air: Mask
    deep_air: Mask
    """The bulk of the inner air, without any in the chest wall: roughly where the lungs are."""
    outer_air: Mask
    under_skin: Mask
    """The outer air, and the layer of the body that lies outside the ribs of most adults."""
    midline: float
    middle_row: float


def find_body(coarse: Coarse, progress: Progress) -> Body:
    """Find the air that the body encloses, also where the field of view cuts a lung open."""
    levelled = coarse.levelled
    kinds = np.empty(levelled.shape, np.uint8)

    def split(first: int) -> NDArray[np.intp]:
        slab = slice(first, first + _SLAB)
        hu, padded = levelled[slab], coarse.padded[slab]
        air = (hu < AERATED_BELOW_HU) & ~padded
        # Clothes are too thin to survive erosion, and the table leaves only small pieces.
        thick = Pieces.of(erode(hu >= AERATED_BELOW_HU, 2)[:, ::2, ::2])
        solid = thick.paint(thick.sizes() > _MIN_BODY_SHARE * thick.sizes().max())
        spanned = (between(solid, 1) | between(solid, 2)).repeat(2, 1).repeat(2, 2)
        rim = dilate(padded)
        rim[:, [0, -1]] = rim[:, :, [0, -1]] = True
        pieces = Pieces.of(air, by_slice=True)
        is_open = np.zeros(pieces.count + 1, bool)
        is_open[pieces.labels[rim]] = True
        enclosed = pieces.mean(pieces.at(spanned[:, : hu.shape[1], : hu.shape[2]]))
        density = pieces.mean(pieces.at(hu), pieces.at(erode(air, 2)))
        lung_like = (density > _PARENCHYMA_HU[0]) & (density < _PARENCHYMA_HU[1])
        is_inner = enclosed > _MIN_ENCLOSED[2 * is_open + lung_like]
        maybe_lung = (density > _EMPHYSEMA_HU) & (density < _PARENCHYMA_HU[1])
        kinds[slab] = pieces.paint(
            np.select(
                [is_inner & maybe_lung, is_inner, maybe_lung], [_LUNG, _INNER, _UNSURE], _OUTER
            ).astype(np.uint8)
        )
        within = (hu >= AERATED_BELOW_HU) | (kinds[slab] >= _INNER)
        return np.array([within.sum(axis=0), (within & rim).sum(axis=0)])

    shadow, cut = np.sum(map_in_threads(split, range(0, len(kinds), _SLAB), progress), axis=0)
    inner = kinds >= _INNER
    # Where little wall is in view, lung is known by going on from lung in the next slice.
    contact = (kinds == _UNSURE) & dilate(kinds == _LUNG, 1, (0,))
    if np.count_nonzero(contact) * coarse.pixel_mm2 > _MIN_CONTACT_MM2:
        unsure = Pieces.of(kinds == _UNSURE)
        touching_mm2 = unsure.mean(unsure.at(contact)) * unsure.sizes() * coarse.pixel_mm2
        density = unsure.mean(unsure.at(levelled), unsure.at(erode(kinds == _UNSURE, 2)))
        inner |= unsure.paint((touching_mm2 > _MIN_CONTACT_MM2) & (density > _WHOLE_LUNG_HU))
    row, column = (
        float(profile @ np.arange(len(profile)) / max(profile.sum(), 1))
        for profile in (shadow.sum(axis=1), shadow.sum(axis=0))
    )
    outer, pixel_mm = (kinds > 0) & ~inner, coarse.adult_mm[2]
    under_skin = _under_skin(outer, pixel_mm)
    deep = erode(inner & ~under_skin)
    moved = _towards_cut(column, shadow.sum(axis=0), cut.sum(axis=0), pixel_mm)
    midline = _spine_gap(deep, column, pixel_mm) or _spine_gap(deep, moved, pixel_mm) or moved
    return Body(inner, deep, outer, under_skin, midline, row)


def _towards_cut(
    centre: float, shadow: NDArray[np.intp], cut: NDArray[np.intp], pixel_mm: float
) -> float:
    """Move the body's centre to where it would be, if the view holds only one of its flanks."""
    right, left = cut[: int(centre)].sum(), cut[int(centre) :].sum()
    if max(right, left) <= 0.6 * shadow.max() or min(right, left) > 0.8 * max(right, left):
        return centre
    held, half = np.flatnonzero(shadow > 0.2 * shadow.max()), _HALF_WIDTH_MM / pixel_mm
    moved = max(centre, held[0] + half) if left > right else min(centre, held[-1] - half)
    return float(np.clip(moved, 0, len(shadow) - 1))


def _under_skin(outer_air: Mask, pixel_mm: float) -> Mask:
    near = outer_air[:, ::2, ::2]
    # Crosses and squares in turn make a nearly round margin.
    for step in range(round(_WALL_MM / (2 * pixel_mm))):
        near = dilate(dilate(near, 1, (1,)), 1, (2,)) if step % 2 else dilate(near)
    return np.asarray(near.repeat(2, 1).repeat(2, 2)[:, : outer_air.shape[1], : outer_air.shape[2]])


def _spine_gap(inner_air: Mask, centre: float, pixel_mm: float) -> float | None:
    """Return the column of the gap that the spine makes between the lungs, if one is near."""
    air = np.count_nonzero(inner_air[::2], axis=0)
    behind = air.sum(axis=1).cumsum() > 0.6 * air.sum()
    across = ndimage.gaussian_filter1d(air[behind].sum(axis=0, dtype=float), 12 / pixel_mm)
    near = np.flatnonzero(
        np.abs(np.arange(len(across)) - centre) <= max(_SPINE_WITHIN_MM / pixel_mm, 1)
    )
    gap = near[across[near].argmin()]
    is_gap = across[gap] < 0.5 * min(across[: gap + 1].max(), across[gap:].max())
    return float(gap) if is_gap else None
