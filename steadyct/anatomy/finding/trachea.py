"""Finding the trachea: a stack of round, isolated pockets of air near the midline."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.finding.body import Body
from steadyct.volume.coarse import Coarse
from steadyct.volume.morphology import Mask, Pieces, bounding_box

LUMEN_BELOW_HU = -750

_WALL_ABOVE_AIR_HU = 500
_CLEAR_OF_WALL_MM = 4.5
_SEARCH_MM = 60
_MAX_OFFSET_MM = 35
_AREA_MM2 = (70, 900)
_MAX_ELONGATION = 2.3
_MIN_LENGTH_MM = 8
_SURE_LENGTH_MM = 20
_SURE_AREA_MM2 = 125
_SURE_OFFSET_MM = 25
_FELLOW_SHARE = 0.45
_MAX_WIDENING = 1.3
_MIN_FILL = 0.8
_MAX_MEAN_HU = -880
_LUNG_AREA_MM2 = 1200
_ABOVE_APEX_MM = 30


def find_trachea(coarse: Coarse, body: Body) -> tuple[Mask, Mask]:
    """Return the trachea's lumen, empty if there is none, and seeds for the airway tree.

    Below the carina there is no trachea, but the two main bronchi still seed the tree.
    """
    dz, _, dx = coarse.adult_mm
    band = np.s_[
        ..., max(int(body.midline - _SEARCH_MM / dx), 0) : int(body.midline + _SEARCH_MM / dx)
    ]
    trachea, seeds = np.zeros_like(coarse.padded), np.zeros_like(coarse.padded)
    aerated = np.flatnonzero(body.deep_air.sum(axis=(1, 2)) * coarse.pixel_mm2 > _LUNG_AREA_MM2)
    if not aerated.size:
        return trachea, seeds
    hu = np.ascontiguousarray(coarse.levelled[band])
    lumen = body.inner_air[band] & (hu < LUMEN_BELOW_HU)
    # Gas in the bowel lies lower than this, and the larynx higher.
    lumen[: (aerated[0] + aerated[-1]) // 2 if np.ptp(aerated) * dz > 120 else 0] = False
    lumen[aerated[-1] + 1 + round(_ABOVE_APEX_MM / dz) :] = False
    midline = body.midline - band[1].start
    tubes = Pieces.of(_round_pockets(lumen, hu, body.under_skin[band], coarse, midline))
    if not tubes.count:
        return trachea, seeds

    z = tubes.voxels // lumen[0].size
    areas = np.zeros((tubes.count + 1, len(lumen)))
    np.add.at(areas, (tubes.owners, z), 1)
    best = int(np.argmax((areas**2).sum(axis=1)))
    rivals = np.delete(areas, best, axis=0).max(axis=0)
    tube = tubes.labels == best
    sections = Pieces.of(tube, by_slice=True)
    single = (
        np.bincount(
            sections.mean(sections.voxels // lumen[0].size)[1:].round().astype(int),
            minlength=len(lumen),
        )
        == 1
    )
    alone = single & (rivals < 0.55 * areas[best])
    # The carina is wider, and its floor blurs into its lumen.
    alone &= areas[best] <= _MAX_WIDENING * np.median(areas[best][areas[best] > 0])
    if alone.sum() < min(_MIN_LENGTH_MM / dz, len(lumen)):
        alone[:] = False
    elif alone.sum() * dz < _SURE_LENGTH_MM:
        alone &= not _may_be_a_bronchus(tube[alone], lumen[alone], coarse, midline)
    trachea[band] = tube & alone[:, None, None]
    seeds[band] = trachea[band] if alone.any() else tubes.labels > 0
    return trachea, seeds


def deep_lumen(
    plane: NDArray[np.int16], trachea: Mask, pixel_mm: tuple[float, float], air_hu: int
) -> Mask:
    """Return the part of one slice's trachea that its wall does not blur into.

    Depth is measured in the scan, so a lumen drawn generously or tightly gives the same core.
    """
    deep = np.zeros_like(trachea)
    box = bounding_box(trachea, round(2 * _CLEAR_OF_WALL_MM / min(pixel_mm)))
    if trachea[box].any():
        air = (
            ndimage.uniform_filter(plane[box].astype(np.float32), 3).round()
            < air_hu + _WALL_ABOVE_AIR_HU
        )
        depth = ndimage.distance_transform_edt(np.pad(air, 1), pixel_mm)[1:-1, 1:-1] * trachea[box]
        deep[box] = depth > min(_CLEAR_OF_WALL_MM, 0.6 * depth.max())
    return deep


def _may_be_a_bronchus(tube: Mask, lumen: Mask, coarse: Coarse, midline: float) -> bool:
    """A bronchus is narrower, lies to one side, or has a fellow of any shape."""
    area = np.count_nonzero(tube) / len(tube) * coarse.pixel_mm2
    others = Pieces.of(lumen & ~tube, by_slice=True)
    offsets = np.abs(others.mean(others.voxels % lumen.shape[2]) - midline) * coarse.adult_mm[2]
    areas = others.sizes() * coarse.pixel_mm2
    fellows = (offsets < _MAX_OFFSET_MM) & (areas > _FELLOW_SHARE * area) & (areas < _AREA_MM2[1])
    offset = abs(np.nonzero(tube)[2].mean() - midline) * coarse.adult_mm[2]
    unlike = area < _SURE_AREA_MM2 or offset > _SURE_OFFSET_MM
    return bool(unlike or np.count_nonzero(fellows) > len(tube) / 2)


def _round_pockets(
    lumen: Mask, hu: NDArray[np.int16], under_skin: Mask, coarse: Coarse, midline: float
) -> Mask:
    _, dy, dx = coarse.adult_mm
    pockets = Pieces.of(lumen, by_slice=True)
    area = pockets.sizes() * coarse.pixel_mm2
    pockets = Pieces.of(pockets.paint((area > _AREA_MM2[0]) & (area < _AREA_MM2[1])), by_slice=True)
    _, y, x = np.unravel_index(pockets.voxels, lumen.shape)
    across, down = (x - midline) * dx, y * dy
    offset = pockets.mean(across)
    across, down = across - offset[pockets.owners], down - pockets.mean(down)[pockets.owners]
    xx, yy, xy = pockets.mean(across**2), pockets.mean(down**2), pockets.mean(across * down)
    half_difference = np.hypot((xx - yy) / 2, xy)
    major, minor = (xx + yy) / 2 + half_difference, (xx + yy) / 2 - half_difference
    ellipse_area = 4 * np.pi * np.sqrt(np.maximum(major * minor, 0))
    return pockets.paint(
        (np.abs(offset) < _MAX_OFFSET_MM)
        & (major < _MAX_ELONGATION**2 * minor)
        & (pockets.sizes() * coarse.pixel_mm2 > _MIN_FILL * ellipse_area)
        & (pockets.mean(pockets.at(under_skin)) < 0.5)
        & (pockets.mean(pockets.at(hu)) < _MAX_MEAN_HU)
    )
