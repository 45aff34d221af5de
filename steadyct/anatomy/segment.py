"""The anatomy of a scan: what the user supplied, and the rest found unaided."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from steadyct.anatomy.finding.automatic import label_structures
from steadyct.anatomy.finding.body import Body, find_body
from steadyct.anatomy.finding.orientation import flipped_axes, turned_axes
from steadyct.anatomy.lobes.find import with_lobes
from steadyct.anatomy.plausibility import checked_whole, refuse_geometry
from steadyct.anatomy.record import Anatomy, count_labels
from steadyct.anatomy.structures import LUNGS, is_lung
from steadyct.anatomy.supplied.parts import Ground
from steadyct.anatomy.supplied.read import read_supplied
from steadyct.options import LABEL_SCHEME
from steadyct.progress import Progress
from steadyct.volume.scan import Scan

_WHOLE_CHEST_MM = 280


def segment(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    label_scheme: str = LABEL_SCHEME.default,
    progress: Progress | None = None,
) -> Anatomy:
    """Find the lungs, their lobes, the airways and the descending aorta in a chest CT.

    Structures in `segmentation`, which may lie on any grid, replace those found. `label_scheme`
    says what its numbers mean, if its segments have no names.
    """
    progress = progress or Progress()
    scan = Scan.from_image(image)
    anatomy = find_anatomy(scan, segmentation, progress.part(0, 0.5), label_scheme=label_scheme)
    return with_lobes(anatomy, progress.part(0.5, 1))


def find_anatomy(
    scan: Scan,
    segmentation: sitk.Image | None,
    progress: Progress,
    *,
    label_scheme: str = LABEL_SCHEME.default,
) -> Anatomy:
    """Do what `segment` does, short of finding lobes, for a scan that is already checked."""
    label_scheme = LABEL_SCHEME.check(label_scheme)
    progress = progress.part(0, 1, "Finding the anatomy")
    coarse = scan.coarse
    body = find_body(coarse, progress.part(0.05, 0.25))
    if fault := turned_axes(coarse, body):
        refuse_geometry(scan, f"{fault}, so its orientation is not what the header says")
    found, pleural = label_structures(scan, coarse, body, progress.part(0.25, 0.85))
    if fault := flipped_axes(coarse, body, is_lung(coarse.sample(found))):
        refuse_geometry(scan, fault)
    pleural_ml = float(np.count_nonzero(pleural) * np.prod(coarse.spacing_mm) / 1000)
    anatomy = Anatomy(
        scan, found, None, frozenset(), count_labels(found), found, body.outer_air, pleural_ml
    )
    if segmentation is not None:
        anatomy = _with_supplied(
            anatomy, body, segmentation, label_scheme, progress.part(0.85, 0.95)
        )
    return replace(anatomy, warnings=checked_whole(anatomy, body))


def _with_supplied(
    found: Anatomy, body: Body, segmentation: sitk.Image, label_scheme: str, progress: Progress
) -> Anatomy:
    scan, coarse = found.scan, found.scan.coarse
    midline = (body.midline + 0.5) * coarse.factors[2]
    wide = scan.hu.shape[2] * scan.pixel_mm[1] > _WHOLE_CHEST_MM
    sure = all(map(found.has, LUNGS)) and "side" not in found.incomplete
    ground = Ground(scan, coarse.air_hu, midline if wide or sure else None)
    supplied = read_supplied(ground, segmentation, label_scheme, progress)
    labels = supplied.completed(found.labels, midline)
    return replace(
        found,
        labels=labels,
        counts=count_labels(labels),
        supplied=supplied.structures,
        lobes=supplied.lobes,
        lobe_sources={side: "supplied" for side in LUNGS if side in supplied.lungs_with_lobes},
    )
