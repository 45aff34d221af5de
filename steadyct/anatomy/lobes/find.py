"""Dividing each lung into its lobes, or saying why that cannot be done."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from steadyct.anatomy.bronchial.names import trace_bronchi
from steadyct.anatomy.finding.frame import patient_axes
from steadyct.anatomy.fissures import Border
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.lobes.divide import Divider, Division
from steadyct.anatomy.lobes.lung import Lung
from steadyct.anatomy.lobes.marks import FissurePoints, mending_notices, read_marks
from steadyct.anatomy.lobes.measure import measure_borders
from steadyct.anatomy.lobes.verdict import lobe_flags, no_lobes
from steadyct.anatomy.lobes.vessels import Supply
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Fissure
from steadyct.arrays import Bytes
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.memory import untouched_zeros
from steadyct.volume.morphology import dilate
from steadyct.volume.slicing import measure_slicing

# Physics: on thicker slices a fissure's line and the smaller vessels are lost in the lung.
_THICKEST_MM = 3.5
# Anatomy: a scan that ends in more than this share of a lung's widest section has cut a lobe off.
_CUT_SHARE = 0.3
# Anatomy: less than the smallest lobe.
_LEAST_MM3 = 50_000


def find_lobes(
    anatomy: Anatomy, progress: Progress, points: FissurePoints | None = None, *, mend: bool = False
) -> Anatomy:
    """Return the anatomy with lobes in each lung that was given none, and its borders measured.

    Borders are fitted to any points. With `mend`, a lung is divided again only if it holds some of
    these points, or was fitted to others.
    """
    progress = progress.part(0, 1, "Mending the borders" if mend else "Finding the lobes")
    labels, lungs = _whole_lungs(anatomy)
    marks = list(read_marks(points, lungs))
    marked = {mark.side for mark in marks}
    if mend:
        edited = {fissure.lung for fissure, border in anatomy.fissures.items() if border.marks}
        lungs = [lung for lung in lungs if lung.side in marked | edited]
    obstacles = {lung: _obstacle(anatomy, lung, lung.side in marked) for lung in lungs}
    bronchi, diameters = ({}, {}) if all(obstacles.values()) else trace_bronchi(anatomy)

    def divide(lung: Lung) -> Division:
        is_supplied = anatomy.lobe_sources.get(lung.side) == "supplied"
        supplied = _lobes_in(lung, anatomy) if is_supplied else None
        if obstacles[lung]:
            notices = () if is_supplied else (no_lobes(lung.side, obstacles[lung]),)
            return Division(supplied, "supplied", notices=notices)
        divider = Divider(lung, Supply.of(lung, bronchi), labels, progress.silent())
        own = [mark for mark in marks if mark.side == lung.side]
        # Lobes that are supplied just as they would be found count as found.
        if supplied is not None and lung.side not in anatomy.supplied and not mend:
            found, scored = divider.divide(own, None), anatomy.lungs(lung.fine_box)
            if found.lobes is not None and np.array_equal(found.lobes * scored, supplied):
                return found
        return divider.divide(own, supplied)

    divisions = map_in_threads(divide, lungs, progress)
    if not anatomy.bronchus_diameters_mm:
        anatomy = replace(anatomy, bronchus_diameters_mm=diameters)
    return _assembled(anatomy, dict(zip(lungs, divisions, strict=True)))


def saved_borders(anatomy: Anatomy, marks: Mapping[Fissure, int]) -> dict[Fissure, Border]:
    """Measure again these borders of a saved lobe map, each fitted to so many points."""
    if not marks:
        return {}
    bronchi, borders = trace_bronchi(anatomy)[0], dict[Fissure, Border]()
    for lung in _whole_lungs(anatomy)[1]:
        if marks.keys() & lung.fissures:
            borders |= measure_borders(lung, Supply.of(lung, bronchi), _lobes_in(lung, anatomy))
    return {key: replace(border, marks=marks.get(key, 0)) for key, border in borders.items()}


def _whole_lungs(anatomy: Anatomy) -> tuple[Bytes, list[Lung]]:
    """Return the labels and the lungs with whatever is excluded, which must move no border."""
    scan, labels = anatomy.scan, anatomy.labels
    if anatomy.excluded is not None:
        labels = np.where(anatomy.excluded, anatomy.chest_labels, labels)
    coarse, slicing = scan.coarse.sample(labels), measure_slicing(scan)
    masks = {side: coarse == side.value for side in LUNGS}
    axes = patient_axes(anatomy.roll_degrees)
    return labels, [Lung.of(scan, own, s, axes, slicing) for s, own in masks.items() if own.any()]


def _assembled(anatomy: Anatomy, divisions: Mapping[Lung, Division]) -> Anatomy:
    """Put these lungs' divisions in place of their earlier ones, on one thread: boxes overlap."""
    earlier = anatomy.lobes
    lobes = untouched_zeros(anatomy.labels.shape, np.uint8) if earlier is None else earlier.copy()
    sources, borders = dict(anatomy.lobe_sources), dict(anatomy.fissures)
    outdated = [flag for lung in divisions for flag in lobe_flags(lung.side)]
    warnings = [warning for warning in anatomy.warnings if warning.flag not in outdated]
    for lung, division in divisions.items():
        if sources.pop(lung.side, None):
            lobes[lung.fine_box] -= _lobes_in(lung, anatomy)
        if division.lobes is not None:
            lobes[lung.fine_box] |= division.lobes
            sources[lung.side] = division.source
        borders = {key: own for key, own in borders.items() if key.lung != lung.side}
        borders |= division.borders
        warnings += division.notices
        warnings += mending_notices(lung.side, division.mending) if division.mending else ()
    if anatomy.excluded is not None:
        lobes[anatomy.excluded] = 0
    return replace(
        anatomy,
        lobes=lobes if sources else None,
        lobe_sources=dict(sorted(sources.items())),
        fissures={fissure: borders[fissure] for fissure in Fissure if fissure in borders},
        mendings=tuple(each.mending for each in divisions.values() if each.mending),
        warnings=tuple(warnings),
    )


def _lobes_in(lung: Lung, anatomy: Anatomy) -> Bytes:
    """Return a copy of this lung's lobes alone."""
    assert anatomy.lobes is not None
    box = lung.fine_box
    return anatomy.lobes[box] * (anatomy.labels[box] == lung.side.value)


def _obstacle(anatomy: Anatomy, lung: Lung, is_marked: bool) -> str:
    """Say why the scan cannot show a lung's lobes, if so. Whoever marks a fissure has seen it."""
    if np.count_nonzero(lung.interior) * np.prod(lung.mm) < _LEAST_MM3:
        return "the scan holds only part of it"
    if is_marked:
        return ""
    if (thickness_mm := lung.thickness_mm.max() * lung.scan.coarse.scale) > _THICKEST_MM:
        return f"slices of {thickness_mm:.2g} mm are too thick to show fissures"
    # Every fourth slice shows how much of the lung the field of view cuts.
    padded, solid = anatomy.scan.coarse.padded[lung.box[0]][::4], lung.solid[::4]
    rim = dilate(np.pad(padded, ((0, 0), (1, 1), (1, 1)), constant_values=True))[:, 1:-1, 1:-1]
    at_side = np.count_nonzero(rim[:, *lung.box[1:]] & solid) / np.count_nonzero(solid.any(axis=2))
    areas = [np.count_nonzero(plane) for plane in lung.solid]
    if max(at_side, areas[0] / max(areas), areas[-1] / max(areas)) > _CUT_SHARE:
        return "the scan holds only part of it"
    is_mirrored = any(warning.flag is AnatomyFlag.MIRRORED for warning in anatomy.warnings)
    return "its side is in doubt" if is_mirrored else ""
