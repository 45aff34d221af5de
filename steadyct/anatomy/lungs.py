"""Finding the right and the left lung among the air inside the body."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.body import Body
from steadyct.anatomy.coarse import ALL_AXES, Coarse, Mask, Pieces, dilate, erode
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.io.padding import bounding_box
from steadyct.progress import Progress

_GAS = 3
_DENSER_THAN_GAS_HU = -940
_EMPTY_HU = -980
_MIN_LUNG_MM2 = 1000
_SURELY_LUNG_MM2 = 8000
_MAX_LUNGS_MM2 = 65000
_MAX_EROSIONS = 7
_GROWTH_STEPS = 6
_VESSEL_RADIUS = 2


def find_lungs(coarse: Coarse, body: Body, airways: Mask, progress: Progress) -> NDArray[np.uint8]:
    """Label the lungs, with their small vessels and bullae and without the airways."""
    labels = np.zeros(coarse.hu.shape, np.uint8)
    box = bounding_box(body.inner_air, _VESSEL_RADIUS + 1)
    if not labels[box].size:
        return labels
    hu = np.ascontiguousarray(coarse.hu[box])
    near_airways = dilate(dilate(airways[box]), 1, ALL_AXES if coarse.spacing_mm[0] < 3 else ())
    air = body.inner_air[box] & ~near_airways
    # At this threshold, the diaphragm and most junction lines still part what lies around them.
    sample = hu[:, ::3, ::3][air[:, ::3, ::3]]
    pieces = Pieces.of(
        air & (hu < np.clip(np.median(sample) + 140 if sample.size else 0, -750, -500))
    )
    progress.report(0.3)
    is_lung, is_gas = _lung_or_gas(pieces, hu, air, coarse)
    if not is_lung.any():
        return labels

    midline = body.midline - box[2].start
    sides = np.where(is_lung, _sides(pieces, midline), _GAS * is_gas).astype(np.uint8)
    seeds, eroded = pieces.paint(sides), 0
    sizes = pieces.sizes() * is_lung
    if sizes.max() > 0.75 * sizes.sum():
        eroded = _part_touching_lungs(seeds, pieces.labels == sizes.argmax(), midline, progress)
    for step in range(2 * eroded + _GROWTH_STEPS):
        progress.report(0.7)
        free = (pieces.labels > 0 if step < 2 * eroded else air) & (seeds == 0)
        seeds += dilate(seeds, 1, ALL_AXES) * free
    # Erosion took thin tips of the lungs with it, further than growth comes back.
    if eroded:
        tips = Pieces.of(pieces.paint(is_lung) & (seeds == 0))
        seeds += tips.paint(_sides(tips, midline))
    for side in LUNGS:
        closed = erode(dilate(seeds == side, _VESSEL_RADIUS), _VESSEL_RADIUS)
        labels[box][closed & ~near_airways & ((seeds == side) | (seeds == 0))] = side
    return labels


def _lung_or_gas(
    pieces: Pieces, hu: NDArray[np.int16], air: Mask, coarse: Coarse
) -> tuple[Mask, Mask]:
    """Lung has tissue all through it; gas has none, once its wall is left out."""
    sizes = pieces.sizes()
    nothing = np.zeros(len(sizes), bool)
    if not pieces.count:
        return nothing, nothing
    interior = pieces.at(erode(erode(air), 1, ALL_AXES))
    tissue_share = pieces.mean(pieces.at(hu) > _DENSER_THAN_GAS_HU, interior)
    density = pieces.mean(pieces.at(hu), interior)
    z = pieces.voxels // hu[0].size

    def widest_mm2(piece: int) -> float:
        return float(np.bincount(z[pieces.owners == piece]).max() * coarse.pixel_mm2)

    for main in np.argsort(-sizes)[: min(4, pieces.count)]:
        destroyed = density[main] > _EMPTY_HU and widest_mm2(main) > _SURELY_LUNG_MM2
        if widest_mm2(main) > _MAX_LUNGS_MM2:
            continue
        if destroyed or (tissue_share[main] > 0.3 and widest_mm2(main) > _MIN_LUNG_MM2):
            break
    else:
        return nothing, nothing
    heights = z[pieces.owners == main]
    height = pieces.mean(z)
    level_with_main = (height >= heights.min()) & (height <= heights.max())
    # The table's foam is as dense as lung, but lies behind the patient.
    rows = pieces.voxels // hu.shape[2] % hu.shape[1]
    level_with_main &= (
        np.abs(pieces.mean(rows) - pieces.mean(rows)[main])
        < 0.6 * np.ptp(rows[pieces.owners == main]) + 1
    )
    like_main = tissue_share > 0.7 * tissue_share[main]
    large = sizes > 0.3 * sizes[main]
    is_lung = level_with_main & (
        (large & (like_main | (height > np.percentile(heights, 20))))
        | (like_main & (sizes > 0.01 * sizes[main]))
    )
    return is_lung, ~is_lung & (tissue_share < 0.5) & (sizes > 0.001 * sizes[main])


def _sides(pieces: Pieces, midline: float) -> NDArray[np.uint8]:
    across = pieces.mean(pieces.voxels % pieces.labels.shape[2])
    return np.where(across < midline, Structure.RIGHT_LUNG, Structure.LEFT_LUNG).astype(np.uint8)


def _part_touching_lungs(
    seeds: NDArray[np.uint8], joined: Mask, midline: float, progress: Progress
) -> int:
    """Erode a piece until it parts into two sides, seed those, and return the steps taken."""
    cores = joined
    for steps in range(1, _MAX_EROSIONS + 1):
        progress.report(0.5)
        cores = erode(cores, 1, ALL_AXES if steps % 2 else (1, 2))
        parts = Pieces.of(cores)
        sides, sizes = _sides(parts, midline), parts.sizes()
        if np.bincount(sides, sizes, 3)[1:].min() > 0.15 * sizes.sum():
            seeds[joined] = parts.paint(sides)[joined]
            return steps
    return 0
