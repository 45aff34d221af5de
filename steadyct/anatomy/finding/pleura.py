"""Finding a pneumothorax: bare air that wraps a lung, between it and the chest wall."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from scipy import ndimage

from steadyct.anatomy.finding.pockets import Chest
from steadyct.volume.morphology import ALL_AXES, Mask, Pieces, between, bounding_box, dilate, erode

Box = tuple[slice, ...]

_AIR_IN_BODY_HU = -980
_MARGINS_HU = (18, 50)
_OPENINGS = (1, 3)
_CANDIDATES = 4
_SLAB_MM = 30
_HEMITHORAX_MM = 100
_MIN_ML = 15
_MIN_MM2 = 400
_MIN_WALL_SHARE = 0.3
_MIN_LUNG_SHARE = 0.15
_VESSEL_HU = 110
_MAX_VESSELS = 0.006
_MAX_HOLES = 0.02
_SEPTUM_HU = 25
_MAX_SEPTA = 0.01
_FEW_SLICES_MM = 10
_MIN_STEP_HU = {_MIN_MM2: 65, 3000: 25}
"""From the air up to the lung beside it, by the air's area. Small bare spots are common."""
_CRESCENT = 2.6
_SHEET = 3.5
_MAX_INDENTING = 0.08
_HORN_STEPS = 12


def find_pleural_air(chest: Chest, lungs: Mask, airways: Mask) -> Mask:
    """Return the pleural air, with the voxels that it blurs into.

    Emphysema is as dark, but vessels and septa cross it, and it fades into the lung around it.
    A bulla is as bare, but round.
    """
    pleural = np.zeros_like(lungs)
    lumen = chest.hu[erode(airways)]
    air_hu = max(float(np.median(lumen)), -1000) if lumen.size else _AIR_IN_BODY_HU
    sample = chest.hu[:, ::3, ::3][lungs[:, ::3, ::3]]
    darkest, lung_hu = np.percentile(sample, (5, 70)) if sample.size else (air_hu, air_hu)
    # Beside emphysema, only a threshold just above the pleural air parts the two.
    tight = min(air_hu, darkest) + _MARGINS_HU[0]
    loose = min(air_hu + _MARGINS_HU[1], (air_hu + lung_hu) / 2)
    for threshold in (tight, loose) if loose > tight else (loose,):
        dark = _majority(chest.hu < threshold) & chest.air
        for opening in _OPENINGS:
            for box, void in _voids(dark & ~pleural, chest.air, opening):
                if _is_pleural(void, chest, box, lungs[box] & ~pleural[box], lung_hu):
                    pleural[box] |= _with_edges(void, chest, box, max(tight, loose))
    return pleural


def _majority(mask: Mask) -> Mask:
    """Let each pixel's eight neighbours outvote its noise."""
    padded = np.pad(mask, ((0, 0), (1, 1), (1, 1))).view(np.uint8)
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return np.asarray(rows[..., :-2] + rows[..., 1:-1] + rows[..., 2:] >= 5)


def _voids(dark: Mask, air: Mask, opening: int) -> Iterator[tuple[Box, Mask]]:
    """Yield the largest dark spaces that lie against the wall, each in a box of its own."""
    cores = erode(dark, opening)
    box = bounding_box(cores, opening + _HORN_STEPS)
    if not cores[box].size:
        return
    voids = Pieces.of(cores[box])
    by_wall = voids.at(dilate(~air[box], opening + 3))
    walled = voids.mean(by_wall, ~voids.at(erode(cores[box]))) > _MIN_WALL_SHARE
    sizes = voids.sizes() * walled
    for label in np.argsort(-sizes)[: min(_CANDIDATES, np.count_nonzero(sizes > 50))]:
        core = voids.labels == label
        near = bounding_box(core, opening + _HORN_STEPS)
        place = (slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, near, strict=True))
        yield tuple(place), dilate(core[near], opening)


def _is_pleural(void: Mask, chest: Chest, box: Box, lungs: Mask, lung_hu: float) -> bool:
    dz, dy, dx = chest.spacing_mm
    areas = np.count_nonzero(void, axis=(1, 2)) * dy * dx
    is_volume = len(chest.hu) * dz > _SLAB_MM
    if areas.max() < _MIN_MM2 or (is_volume and areas.sum() * dz / 1000 < _MIN_ML):
        return False
    hu, around = chest.hu[box], dilate(void, 2)
    closed = erode(around, 2)
    low, median = np.percentile(hu[void], (16, 50))
    vessels = np.mean(hu[erode(closed)] > median + _VESSEL_HU + 2 * (median - low))
    shell = dilate(around) & ~around
    beside_lung = shell & lungs & ~dilate(~chest.air[box])
    wraps = np.count_nonzero(beside_lung) > _MIN_LUNG_SHARE * np.count_nonzero(shell)
    step = (np.percentile(hu[beside_lung], 40) if wraps else lung_hu) - median
    holes = np.mean(~void[erode(closed)])
    least_step = np.interp(areas.max(), list(_MIN_STEP_HU), list(_MIN_STEP_HU.values()))
    if vessels > _MAX_VESSELS or holes > _MAX_HOLES or step < least_step:
        return False
    if _septa(hu > median + _SEPTUM_HU + 2 * (median - low), closed, chest.air[box]) > _MAX_SEPTA:
        return False
    if not wraps:
        # The lung has collapsed entirely. In a few slices, a giant bulla looks the same.
        return bool(np.count_nonzero(areas) * dz > _HEMITHORAX_MM and lungs[void].mean() > 0.5)
    widest = np.argsort(-areas)[: max(np.count_nonzero(areas) // 2, 1)][::3]
    depths = np.array(
        [ndimage.distance_transform_edt(np.pad(closed[z], 1), (dy, dx)).max() for z in widest]
    )
    # These are 1 for a disc and for a ball, and grow as a shape spreads out.
    in_slices = np.median(areas[widest] / (np.pi * depths**2))
    in_volume = areas.sum() * dz / (4 / 3 * np.pi * depths.max() ** 3)
    spares_lung = _indenting(void, lungs & ~around) < _MAX_INDENTING
    if len(chest.hu) * dz < _FEW_SLICES_MM:
        # One section of a bulla can have any shape, so both signs are needed.
        return bool(in_slices > _CRESCENT and spares_lung)
    return bool(in_slices > _CRESCENT or (in_volume > _SHEET and spares_lung))


def _septa(bright: Mask, space: Mask, air: Mask) -> float:
    """Return how much of a space's outer layer is faintly bright, as between bullae in a row.

    Deeper down, the space may run on into emphysema. Next to the wall, the wall blurs into it.
    """
    blurred = dilate(dilate(~air), 1, ALL_AXES)
    layer = erode(space, 1, ALL_AXES) & dilate(blurred, 3) & ~blurred
    return float(bright[layer].mean()) if layer.any() else 0.0


def _indenting(void: Mask, lungs: Mask) -> float:
    """Return the share of a space that has lung on both sides. A bulla pushes into its lung."""
    solid = erode(lungs)
    return float(np.mean((between(solid, 1) | between(solid, 2))[void]))


def _with_edges(void: Mask, chest: Chest, box: Box, threshold: float) -> Mask:
    """Follow the crescent's horns along the chest wall, and take in its blurred rim."""
    dark, wall = chest.hu[box] < threshold, dilate(~chest.air[box], 1, ALL_AXES)
    horns = dark & dilate(wall, 2, ALL_AXES) & chest.air[box]
    for _ in range(_HORN_STEPS - 2):
        void = void | (dilate(void, 1, ALL_AXES) & horns)
    void = erode(dilate(void | (dilate(void, 1, ALL_AXES) & dark)))
    return np.asarray(void | (dilate(void, 2, ALL_AXES) & wall))
