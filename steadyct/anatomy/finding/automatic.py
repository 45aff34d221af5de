"""Finding all structures on the coarse grid, and drawing them on the scan's own."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.finding.airways import grow_airways
from steadyct.anatomy.finding.aorta import find_aorta
from steadyct.anatomy.finding.body import Body
from steadyct.anatomy.finding.lungs import find_lungs
from steadyct.anatomy.finding.trachea import deep_lumen, find_trachea
from steadyct.anatomy.structures import Structure
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.coarse import Coarse
from steadyct.volume.filters import box_taps, filter_plane
from steadyct.volume.morphology import ALL_AXES, Mask, bounding_box, dilate, erode
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan

_SURFACE_ABOVE_AIR_HU = 500
_FILLED_HU = 60
_PLEURAL_AIR = 7
_UNSURE = 8


def label_structures(
    scan: Scan, coarse: Coarse, body: Body, progress: Progress
) -> tuple[NDArray[np.uint8], Mask]:
    """Return a `Structure` or 0 for each voxel of the scan, and pleural air on the coarse grid."""
    # Labelling connected parts keeps to one thread, so the aorta is found meanwhile.
    searches: list[Callable[[Coarse, Body, Progress], NDArray[Any]]] = [_air_zones, find_aorta]
    zones, aorta = map_in_threads(
        lambda search: search(coarse, body, progress.silent()), searches, progress.part(0, 0.75)
    )
    pleural = zones == _PLEURAL_AIR
    zones[pleural] = 0
    pleural &= body.inner_air
    zones[aorta] = Structure.AORTA
    labels = np.zeros(scan.hu.shape, np.uint8)

    def draw(index: int) -> None:
        zone = coarse.enlarge(zones, index)
        box = bounding_box(zone > 0, 1)
        hu, zone = scan.hu[index][box], zone[box]
        if hu.size:
            is_air = (
                filter_plane(hu - np.float32(coarse.air_hu), *[box_taps(1)] * 2)
                < _SURFACE_ABOVE_AIR_HU
            )
            kept = ((zone < _UNSURE) | is_air) & (hu != PADDING)
            labels[index][box] = (zone & (_UNSURE - 1)) * kept
        lumen = labels[index] == Structure.TRACHEA.value
        if lumen.any():
            labels[index][
                lumen & ~deep_lumen(scan.hu[index], lumen, scan.pixel_mm, coarse.air_hu)
            ] = 0

    map_in_threads(draw, range(len(labels)), progress.part(0.75, 1))
    return labels, pleural


def _air_zones(coarse: Coarse, body: Body, progress: Progress) -> NDArray[np.uint8]:
    """Label lungs and airways. Near a surface a label is unsure, and the scan's voxels decide."""
    trachea, seeds = find_trachea(coarse, body)
    progress.report(0.1)
    airways = grow_airways(coarse, body.inner_air, seeds)
    lungs, pleural = find_lungs(coarse, body, airways, progress)
    if _is_filled(coarse, trachea, lungs > 0):
        trachea[:] = airways[:] = False
    axes = ALL_AXES if coarse.factors[0] > 1 else ALL_AXES[1:]
    zones = dilate(lungs, 1, axes)
    zones += ((zones > 0) & ~erode(lungs > 0, 1, axes)) * np.uint8(_UNSURE)
    zones[pleural] = _PLEURAL_AIR
    zones[dilate(airways)] = Structure.AIRWAYS + _UNSURE
    # The trachea is a reference for air, so its rim, which the wall blurs into, stays unlabelled.
    box = bounding_box(trachea, 3)
    zones[box][dilate(trachea[box], 3) & (lungs[box] == 0)] = 0
    zones[trachea] = Structure.TRACHEA
    return zones


def _is_filled(coarse: Coarse, trachea: Mask, lungs: Mask) -> bool:
    """Whether the trachea is denser than the lungs, as a phantom's foam is, and so holds no air."""
    lumen, lung = coarse.hu[erode(trachea)], coarse.hu[:, ::4, ::4][lungs[:, ::4, ::4]]
    return bool(lumen.size and lung.size and np.median(lumen) > np.median(lung) + _FILLED_HU)
