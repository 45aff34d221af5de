"""Finding the right and the left lung among the air inside the body."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.finding.body import Body
from steadyct.anatomy.finding.flood import flood
from steadyct.anatomy.finding.pleura import find_pleural_air
from steadyct.anatomy.finding.pockets import Chest, lung_pockets
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.progress import Progress
from steadyct.volume.coarse import Coarse
from steadyct.volume.morphology import ALL_AXES, Mask, Pieces, bounding_box, dilate, erode

_THICK_SLICES_MM = 3
_MIN_CORE_VOXELS = 20
_MAX_POCKETS = 200
_MAX_EROSIONS = 7
_SIDE_SHARE = 0.15
_MEDIASTINUM_MM = 25
_VESSEL_RADIUS = 2


def find_lungs(
    coarse: Coarse, body: Body, airways: Mask, progress: Progress
) -> tuple[NDArray[np.uint8], Mask]:
    """Label the lungs, with their small vessels and bullae, and return any pleural air too."""
    labels, pleural = np.zeros(coarse.hu.shape, np.uint8), np.zeros(coarse.hu.shape, bool)
    box = bounding_box(body.inner_air, _VESSEL_RADIUS + 1)
    if not labels[box].size:
        return labels, pleural
    thin = coarse.adult_mm[0] < _THICK_SLICES_MM
    near_airways = dilate(dilate(airways[box]), 1, ALL_AXES if thin else ())
    chest = Chest(
        np.ascontiguousarray(coarse.levelled[box]),
        body.inner_air[box] & ~near_airways,
        body.under_skin[box],
        coarse.adult_mm,
        body.midline - box[2].start,
        body.middle_row - box[1].start,
    )
    pockets = _pockets(chest, progress)
    progress.report(0.6)
    is_lung = lung_pockets(pockets, chest)
    if not is_lung.any():
        return labels, pleural
    sides = pockets.paint(_sides(pockets, chest.midline) * is_lung)
    progress.report(0.8)
    pleural[box] = find_pleural_air(chest, sides > 0, airways[box])
    taken = near_airways | pleural[box] | ((pockets.labels > 0) & (sides == 0))
    for side in LUNGS:
        closed = erode(dilate((sides == side) & ~taken, _VESSEL_RADIUS), _VESSEL_RADIUS)
        labels[box][closed & ~taken & ((sides == side) | (sides == 0))] = side
    return labels, pleural


def _pockets(chest: Chest, progress: Progress) -> Pieces:
    """Share the air out among its cores, so that thin walls and narrow necks part it."""
    sample = chest.hu[:, ::3, ::3][chest.air[:, ::3, ::3]]
    # At this threshold, the diaphragm and most junction lines still part what lies around them.
    threshold = np.clip(np.median(sample) + 140 if sample.size else 0, -750, -500)
    cores = Pieces.of(erode(chest.air & (chest.hu < threshold), 1, ALL_AXES))
    progress.report(0.2)
    sizes = cores.sizes()
    largest = np.argsort(-sizes, kind="stable")[:_MAX_POCKETS]
    largest = largest[sizes[largest] >= _MIN_CORE_VOXELS]
    numbers = np.zeros(len(sizes), np.int32)
    numbers[largest] = np.arange(1, len(largest) + 1)
    seeds = cores.paint(numbers)
    on_right = cores.mean(cores.voxels % seeds.shape[2] < chest.midline)
    count = len(largest)
    for core in largest[:2]:
        if _SIDE_SHARE < on_right[core] < 1 - _SIDE_SHARE and sizes[core] > 0.3 * sizes.max():
            joined = cores.labels == core
            if (sides := _part_touching_lungs(joined, chest, progress)) is not None:
                count += 1
                seeds[joined] = np.array([0, numbers[core], count])[sides[joined]]
    return Pieces.labelled(flood(seeds, chest.hu, chest.air), count)


def _sides(pieces: Pieces, midline: float) -> NDArray[np.uint8]:
    across = pieces.mean(pieces.voxels % pieces.labels.shape[2])
    return np.where(across < midline, Structure.RIGHT_LUNG, Structure.LEFT_LUNG).astype(np.uint8)


def _part_touching_lungs(
    joined: Mask, chest: Chest, progress: Progress
) -> NDArray[np.uint8] | None:
    """Return seeds for the two sides of a core, or None if it is one lung that crosses over."""
    cores = joined
    for steps in range(1, _MAX_EROSIONS + 1):
        progress.report(0.4)
        cores = erode(cores, 1, ALL_AXES if steps % 2 else (1, 2))
        parts = Pieces.of(cores)
        sides, sizes = _sides(parts, chest.midline), parts.sizes()
        if np.bincount(sides, sizes, 3)[1:].min() > _SIDE_SHARE * sizes.sum():
            return parts.paint(sides * (sizes > 0.05 * sizes.max()))
    across = (np.arange(joined.shape[2]) - chest.midline) * chest.spacing_mm[2]
    sides = np.select([across < -_MEDIASTINUM_MM, across > _MEDIASTINUM_MM], LUNGS).astype(np.uint8)
    # Two lungs each fill a gutter, with the spine between them.
    behind = joined[:, max(int(chest.middle_row), 0) :].sum(axis=(0, 1))
    gutters = min(behind[sides == side].max(initial=0) for side in LUNGS)
    return sides * joined if behind[sides == 0].min(initial=gutters) < 0.5 * gutters else None
