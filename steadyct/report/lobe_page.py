"""The page for choosing a lobe: its scores, its neighbour's, and the fissures between them."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.findings import Findings
from steadyct.analysis.results import Results
from steadyct.anatomy.fissures import Border, Integrity
from steadyct.anatomy.lobes.verdict import lobe_flags
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import LUNGS, Fissure, Lobe, Structure
from steadyct.report.lobe_wording import (
    HOW_TO_READ,
    border_lines,
    boundary_table,
    heterogeneity_table,
    lobe_card,
)
from steadyct.report.pdf_page import BOTTOM, LEFT, MUTED, RIGHT, PdfPage
from steadyct.report.wording import scan_line
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import bounding_box

_WIDTH = RIGHT - LEFT
# ISO 216: a page is this many times as high as it is wide.
_ASPECT = np.sqrt(2)


def write_lobe_page(findings: Findings, path: Path, title: str = "") -> None:
    """Write the page as a PDF. `title` says whose scan it is about."""
    page, results, anatomy = PdfPage("Lobes and fissures", title), findings.record, findings.anatomy
    page.line(LEFT, 0.924 if title else 0.937, scan_line(results), 7.5, MUTED)
    page.heading(0.9, "Lobes, seen from each side")
    for side, left in zip(LUNGS, (LEFT, LEFT + _WIDTH / 2), strict=True):
        _lung(page, anatomy, results, side, left)

    page.heading(0.695, "Heterogeneity: one lobe less its neighbour, in points")
    bottom = _table(page, 0.689, heterogeneity_table(results))
    page.heading(bottom - 0.02, "Each lobe's boundary with other lobes")
    _table(page, bottom - 0.026, boundary_table(results))

    page.heading(0.43, "Fissures, face on from above and in front")
    x = RIGHT - 0.33
    for kind in Integrity:
        page.text(x, 0.43, "■", 9, kind.colour)
        page.text(x + 0.018, 0.43, kind.label, 7.5)
        x += 0.045 + 0.0075 * len(kind.label)
    for column, fissure in enumerate(Fissure):
        _fissure(page, anatomy, results, fissure, LEFT + column * _WIDTH / 3)

    page.rule(0.15)
    flags = [flag for side in LUNGS for flag in lobe_flags(side)]
    notes = [f"Note: {warning}" for warning in findings.warnings if warning.flag in flags]
    page.paragraphs(0.148, BOTTOM, [*notes, *HOW_TO_READ], 6.5, MUTED)
    page.save(path)


def _lung(page: PdfPage, anatomy: Anatomy, results: Results, side: Structure, left: float) -> None:
    lobes = [lobe for lobe in Lobe if lobe.lung == side and Region.of(lobe) in results.regions]
    if not lobes:
        page.text(left + 0.01, 0.8, f"The {side.label.lower()} has no lobes.", 8, MUTED)
        return
    colours = np.array([(1, 1, 1), *(lobe.colour for lobe in Lobe)])
    mm = anatomy.scan.coarse.spacing_mm
    _picture(page, colours[_from_outside(anatomy, side)], mm[:2], (left, 0.73, 0.145, 0.155))
    page.text(left + 0.0725, 0.719, "← front      back →", 6, MUTED, ha="center")
    # Both lobes together come last among the lobes, but lie on top.
    for row, lobe in enumerate(sorted(lobes, key=lambda lobe: lobe.name.endswith("LOWER"))):
        y, (name, *lines) = 0.875 - row * 0.056, lobe_card(results, lobe)
        page.text(left + 0.152, y, "■", 9, lobe.colour)
        page.text(left + 0.168, y, name, 7.5, weight="bold")
        for number, line in enumerate(lines, 1):
            page.text(left + 0.168, y - number * 0.0125, line, 6.5)


def _from_outside(anatomy: Anatomy, side: Structure) -> NDArray[np.uint8]:
    """Return the first lobe that each ray from the patient's side meets, the head on top."""
    assert anatomy.lobes is not None
    fz, fy, fx = anatomy.scan.coarse.factors
    rays = np.s_[::-fz, ::fy, :: fx if side == Structure.RIGHT_LUNG else -fx]
    in_lung = anatomy.labels[rays] == side.value
    first = np.take_along_axis(anatomy.lobes[rays], in_lung.argmax(axis=2)[..., None], 2)[..., 0]
    first *= in_lung.any(axis=2)
    return np.asarray(first[bounding_box(first > 0)])


def _table(page: PdfPage, top: float, rows: dict[str, dict[str, str]]) -> float:
    if not rows:
        page.text(LEFT + 0.005, top - 0.015, "Not measured.", 7.5, MUTED)
        return top - 0.02
    headings = list(next(iter(rows.values())))
    edges = [RIGHT - 0.005 - column * 0.115 for column in range(len(headings))][::-1]
    cells = {name: list(row.values()) for name, row in rows.items()}
    return page.table(top, edges, headings, cells, first_in_bold=False)


def _fissure(
    page: PdfPage, anatomy: Anatomy, results: Results, fissure: Fissure, left: float
) -> None:
    middle = left + _WIDTH / 6
    page.text(middle, 0.408, fissure.label, 8, ha="center", weight="bold")
    for row, line in enumerate(border_lines(results, fissure)):
        page.text(middle, 0.184 - row * 0.0125, line, 6.5, ha="center")
    if border := anatomy.fissures.get(fissure):
        longest = max(max(_face_on(each).shape) for each in anatomy.fissures.values())
        picture = np.array([(1, 1, 1), *(kind.colour for kind in Integrity)])[_face_on(border)]
        # All three are drawn to one scale.
        width, height = np.divide(picture.shape[1::-1], longest) * 0.18 * (_ASPECT, 1)
        _picture(page, picture, (1, 1), (middle - width / 2, 0.3 - height / 2, width, height))
        page.text(middle, 0.394, "back", 6, MUTED, ha="center")
        page.text(middle, 0.2, "front", 6, MUTED, ha="center")
        sides = (
            ("chest wall", "hilum")
            if fissure.lung == Structure.RIGHT_LUNG
            else ("hilum", "chest wall")
        )
        for sign, word in zip((-1, 1), sides, strict=True):
            x = middle + sign * (width / 2 + 0.012)
            page.text(x, 0.3, word, 6, MUTED, ha="center", va="center", rotation=90)


def _face_on(border: Border) -> NDArray[np.uint8]:
    return border.integrity[bounding_box(border.integrity > 0)].T[::-1]


def _picture(
    page: PdfPage, colours: Floats, mm: tuple[float, ...], box: tuple[float, float, float, float]
) -> None:
    axes = page.figure.add_axes(box)
    axes.imshow(colours, aspect=mm[0] / mm[1], interpolation="none")
    axes.set_axis_off()
