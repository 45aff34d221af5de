"""Dividing each lung into its lobes, or saying why that cannot be done."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.lobes.fissure import COURSES, part_above, trace
from steadyct.anatomy.lobes.lung import Lung
from steadyct.anatomy.lobes.seen import percent_seen
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import FISSURES, LUNGS, Lobe, Structure
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.header import Header
from steadyct.volume.morphology import bounding_box, dilate

MAX_SLICE_MM = 3.5

_CUT_SHARE = 0.3
_SHARES_OF_LUNG = {
    Lobe.RIGHT_UPPER: (0.1, 0.7),
    Lobe.RIGHT_MIDDLE: (0.02, 0.4),
    Lobe.RIGHT_LOWER: (0.15, 0.75),
    Lobe.LEFT_UPPER: (0.2, 0.85),
    Lobe.LEFT_LOWER: (0.15, 0.8),
}
_FLAGS = dict(zip(LUNGS, (AnatomyFlag.NO_RIGHT_LOBES, AnatomyFlag.NO_LEFT_LOBES), strict=True))
_HIDDEN_BY = "Surgery, collapse, noise or thick slices can all hide it"


@dataclass(frozen=True)
class _Outcome:
    """Why a lung has no lobes, or else how much of each of its fissures was seen."""

    obstacle: str | None = None
    fissures: dict[str, float] = field(default_factory=dict)


def with_lobes(anatomy: Anatomy, progress: Progress) -> Anatomy:
    """Return the anatomy with lobes in each lung that was given none, and its fissures measured."""
    progress = progress.part(0, 1, "Finding the lobes")
    lobes = np.zeros_like(anatomy.labels) if anatomy.lobes is None else anatomy.lobes.copy()
    sides = [side for side in LUNGS if anatomy.has(side)]
    outcomes = map_in_threads(
        lambda side: _divide(anatomy, side, lobes, progress.silent()), sides, progress
    )
    sources, warnings = {}, list(anatomy.warnings)
    for side, outcome in zip(sides, outcomes, strict=True):
        if outcome.obstacle is None:
            sources[side] = anatomy.lobe_sources.get(side, "found")
            continue
        warnings.append(
            _FLAGS[side].notice(
                f"The {side.label.lower()} is scored in thirds, not lobes: {outcome.obstacle}. "
                "To score its lobes, supply them as a segmentation."
            )
        )
    return replace(
        anatomy,
        lobes=lobes if sources else None,
        lobe_sources=sources,
        fissures={name: seen for outcome in outcomes for name, seen in outcome.fissures.items()},
        warnings=tuple(warnings),
    )


def _divide(
    anatomy: Anatomy, side: Structure, lobes: NDArray[np.uint8], progress: Progress
) -> _Outcome:
    """Draw one lung's lobes into `lobes`, unless they are there, and measure its fissures."""
    supplied = side in anatomy.lobe_sources
    if obstacle := _obstacle(anatomy, side):
        return _Outcome(None if supplied else obstacle)
    lung = Lung.of(anatomy, side)
    if not supplied and (obstacle := _draw_lobes(anatomy, side, lung, lobes, progress)):
        return _Outcome(obstacle)
    coarse = anatomy.scan.coarse.sample(lobes)[lung.coarse_box].transpose(2, 0, 1)
    fissures = {}
    for name, (above, below) in FISSURES.items():
        if above[0].lung == side:
            progress.report(0.9)
            upper, lower = (np.isin(coarse, group, kind="table") for group in (above, below))
            if (seen := percent_seen(lung, upper, lower, COURSES[name].degrees)) is not None:
                fissures[name] = seen
    return _Outcome(None, fissures)


def _obstacle(anatomy: Anatomy, side: Structure) -> str | None:
    """Say why the scan cannot show a lung's fissures."""
    scan, coarse = anatomy.scan, anatomy.scan.coarse
    thickness_mm = max(*scan.spacing_mm, Header.of(scan.source).slice_thickness_mm or 0)
    if thickness_mm > MAX_SLICE_MM:
        return f"slices of {thickness_mm:.2g} mm are too thick to show fissures"
    areas = anatomy.counts[:, side]
    lung = coarse.sample(anatomy.labels) == side.value
    rim = dilate(np.pad(coarse.padded[::4], ((0, 0), (1, 1), (1, 1)), constant_values=True))
    cut = np.count_nonzero(rim[:, 1:-1, 1:-1] & lung[::4])
    if max(areas[0], areas[-1]) > _CUT_SHARE * areas.max() or (
        cut >= _CUT_SHARE * np.count_nonzero(lung[::4].any(axis=2))
    ):
        return "the scan holds only part of it"
    if any(warning.flag is AnatomyFlag.MIRRORED for warning in anatomy.warnings):
        return "its side is in doubt"
    return None


def _draw_lobes(
    anatomy: Anatomy, side: Structure, lung: Lung, lobes: NDArray[np.uint8], progress: Progress
) -> str | None:
    """Draw a lung's lobes, or leave it blank and say why."""
    is_right = side == Structure.RIGHT_LUNG
    oblique = trace(lung, COURSES["right_oblique" if is_right else "left_oblique"], progress)
    if oblique is None:
        return f"its oblique fissure was not found. {_HIDDEN_BY}"
    sheets = [oblique]
    if is_right:
        horizontal = trace(part_above(lung, oblique), COURSES["right_horizontal"], progress)
        if horizontal is None:
            return f"its horizontal fissure was not found. {_HIDDEN_BY}, and some people have none"
        sheets.append(horizontal)
    upwards = [lobe for lobe in reversed(Lobe) if lobe.lung == side]
    sizes = _paint(anatomy.labels, lung, sheets, upwards, lobes)
    for lobe in upwards:
        share = sizes[lobe] / sizes.sum()
        if not _SHARES_OF_LUNG[lobe][0] < share < _SHARES_OF_LUNG[lobe][1]:
            lobes[anatomy.labels == side.value] = 0
            return f"the fissures found would give {share:.0%} of it to the {lobe.label.lower()}"
    return None


def _paint(
    labels: NDArray[np.uint8],
    lung: Lung,
    sheets: list[FissureSurface],
    upwards: list[Lobe],
    lobes: NDArray[np.uint8],
) -> NDArray[np.intp]:
    """Put each sheet between a lobe and the next one up, and return the lobes' relative sizes."""
    dz, dy, dx = lung.scan_mm
    _, top, left = (part.start for part in lung.box)
    y_mm = (np.arange(labels.shape[1]) - top + 0.5) * dy
    x_mm = (np.arange(labels.shape[2]) - left + 0.5) * dx
    heights = [sheet.heights_on(lung, x_mm) for sheet in sheets]
    sizes = np.zeros(len(Lobe) + 1, np.intp)
    for z, plane in enumerate(labels):
        inside = plane == upwards[0].lung.value
        box = bounding_box(inside)
        if not inside[box].size:
            continue
        z_mm = (z - lung.box[0].start + 0.5) * dz
        over = inside[box]
        lobe = over * np.uint8(upwards[0])
        for sheet, columns, upper in zip(sheets, heights, upwards[1:], strict=True):
            over = over & (sheet.depth_under(z_mm, y_mm[box[0]], columns[:, box[1]]) > 0)
            lobe[over] = upper
        np.copyto(lobes[z][box], lobe, where=inside[box])
        sizes += np.bincount(lobe[::2, ::2].ravel(), minlength=len(sizes))
    sizes[0] = 0
    return sizes
