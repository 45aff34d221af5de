"""The anatomy of a scan: what the user supplied, and the rest found unaided."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.dense import dense_lung_ml
from steadyct.anatomy.finding.automatic import find
from steadyct.anatomy.finding.body import find_body
from steadyct.anatomy.finding.orientation import flipped_axes, turned_axes
from steadyct.anatomy.geometry import doubted_orientation
from steadyct.anatomy.lobes.find import with_lobes
from steadyct.anatomy.lobes.marks import FissurePoints
from steadyct.anatomy.plausibility import checked_whole
from steadyct.anatomy.record import Anatomy, count_labels
from steadyct.anatomy.structures import LUNGS, Structure, is_lung
from steadyct.anatomy.supplied.merge import with_supplied
from steadyct.anatomy.supplied.read import read_supplied
from steadyct.options import LABEL_SCHEME
from steadyct.progress import Progress
from steadyct.volume.scan import Scan


def segment(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    label_scheme: str = LABEL_SCHEME.default,
    fissure_points: FissurePoints | None = None,
    progress: Progress | None = None,
) -> Anatomy:
    """Find the lungs, their lobes, the airways and the descending aorta in a chest CT.

    Structures in `segmentation`, which may lie on any grid, replace those found. `label_scheme`
    says what its numbers mean, if its segments have no names. The lobes' borders are fitted
    through any `fissure_points`.
    """
    progress = progress or Progress()
    scan = Scan.from_image(image)
    anatomy = find_anatomy(scan, segmentation, progress.part(0, 0.5), label_scheme=label_scheme)
    return with_lobes(anatomy, progress.part(0.5, 1), fissure_points)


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
    given: frozenset[Structure] = frozenset()
    drawn = np.zeros(coarse.hu.shape, np.uint8)
    if segmentation is not None:
        supplied = read_supplied(scan, body, segmentation, label_scheme, progress.part(0.25, 0.35))
        given, (drawn, _) = supplied.structures, supplied.on_coarse_grid
    doubts = doubted_orientation(scan, turned_axes(coarse, body), given)
    found = find(scan, body, given, drawn, progress.part(0.35, 0.85))
    anatomy = Anatomy(
        scan, found.labels, None, frozenset(), count_labels(found.labels), found.labels,
        body.outer_air, found.pleural_air_ml, roll_degrees=body.frame.roll_degrees,
    )  # fmt: skip
    if segmentation is not None:
        anatomy = with_supplied(anatomy, found, supplied, body, progress.part(0.85, 0.95))
    chest = coarse.sample(anatomy.chest_labels)
    doubts = doubts or doubted_orientation(scan, flipped_axes(coarse, body, is_lung(chest)), given)
    if given & {*LUNGS}:
        # Supplied lungs may hold consolidation that no search would find.
        scored = coarse.sample(anatomy.labels)
        np.copyto(chest, scored, where=(chest == 0) & is_lung(scored))
    anatomy = replace(anatomy, dense_lung_ml=dense_lung_ml(coarse, body.frame, chest))
    warnings = (*doubts, *checked_whole(anatomy, body, chest), *anatomy.warnings)
    return replace(anatomy, warnings=warnings)


def find_labels(scan: Scan, progress: Progress) -> NDArray[np.uint8]:
    """Return the labels alone. They are not judged, so they must not be scored."""
    progress = progress.part(0, 1, "Finding the lungs")
    body = find_body(scan.coarse, progress.part(0, 0.25))
    none = np.zeros(scan.coarse.hu.shape, np.uint8)
    return find(scan, body, frozenset(), none, progress.part(0.25, 1)).labels
