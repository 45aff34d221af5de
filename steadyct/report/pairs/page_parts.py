"""What the two pages share: a headline, matching slices of two scans, and their protocols."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.same_tissue import SameTissue
from steadyct.anatomy.regions import Region
from steadyct.harmonization.records import Measurements
from steadyct.records import flattened
from steadyct.report.pairs.columns import Columns, cells
from steadyct.report.pdf_page import ACCENT, LEFT, MUTED, RIGHT, PdfPage
from steadyct.report.views import LabelsIn, View, Views
from steadyct.report.wording import scan_line
from steadyct.volume.metadata import Segment

_PROTOCOL: Columns = {
    "Noise, HU": ("quality_noise_hu", ".0f"),
    "Edge width, mm": ("quality_edge_width_mm", ".1f"),
    "Slice thickness, mm": ("acquisition_slice_thickness_mm", ".3g"),
    "Scanner's offset, HU": ("calibration_scanner_offset_hu", "+z.0f"),
    "Aorta, HU": ("calibration_blood_hu", ".0f"),
}


class Overlay(NamedTuple):
    """A labelmap of the first scan, and its name."""

    name: str
    labels_in: LabelsIn
    segments: Sequence[Segment]


def headline(page: PdfPage, text: str, scans: Mapping[str, Measurements]) -> None:
    """Write the result in a box, and a line about each scan."""
    page.shade(LEFT, 0.876, RIGHT - LEFT, 0.052)
    page.paragraphs(0.926, 0.882, [text], 10, ACCENT, LEFT + 0.01, RIGHT - 0.01)
    for (name, measurements), top in zip(scans.items(), (0.862, 0.85), strict=True):
        page.text(LEFT, top, name, 7.5, weight="bold")
        page.line(LEFT + 0.09, top, scan_line(measurements), 7.5, MUTED)


def matching_slices(
    page: PdfPage,
    tissue: SameTissue,
    names: Sequence[str],
    overlay: Overlay | None,
    interest: Sequence[NDArray[np.bool_]],
) -> None:
    """Show both scans and a map, in the planes that have the most cubes of `interest`."""
    first, second = tissue.standard_hu
    regions = tissue.regions
    views = Views(regions.lungs[0].anatomies[0])
    planes = (
        views.coronal(regions.richest_plane(1, interest)),
        views.axial(regions.richest_plane(0, interest)),
    )
    moved = np.zeros(first.shape, np.int16)  # only the planes that are written take memory
    for view in planes:
        moved[view.cut] = tissue.registration.moved(second, view.cut)
    columns: list[tuple[str, NDArray[np.int16], Overlay | None]]
    columns = [(names[0], first, None), (f"{names[1]}, registered", moved, None)]
    columns += [(overlay.name, first, overlay)] if overlay else []
    picture_columns(page, [(name, planes, hu, own) for name, hu, own in columns])
    x = LEFT
    for segment in overlay.segments if overlay else ():
        page.text(x, 0.543, "■", 8, segment.colour)
        page.text(x + 0.016, 0.543, segment.name, 7)
        x += 0.05 + 0.007 * len(segment.name)


def picture_columns(
    page: PdfPage, columns: Sequence[tuple[str, Sequence[View], NDArray[np.int16], Overlay | None]]
) -> None:
    """Draw two planes, one above the other, under each name."""
    width = (RIGHT - LEFT) / len(columns)
    for column, (name, planes, hu, overlay) in enumerate(columns):
        left = LEFT + column * width
        page.text(left + width / 2, 0.832, name, 8, weight="bold", ha="center")
        _, labels_in, segments = overlay or Overlay(
            "", np.zeros(hu.shape, np.uint8).__getitem__, ()
        )
        for view, bottom, height in zip(planes, (0.69, 0.566), (0.137, 0.11), strict=True):
            axes = page.figure.add_axes((left, bottom, width - 0.005, height))
            view.draw(axes, hu, labels_in, segments)
            page.text(left + width / 2, bottom - 0.009, view.caption, 6, MUTED, ha="center")


def region_table(page: PdfPage, table: Mapping[Region, Mapping[str, str]], last: float) -> None:
    """Write the regions' cells. The last column is `last` wide, and the others share the rest."""
    headings = list(table[Region.WHOLE_LUNG])
    edges = [*np.linspace(0.31, RIGHT - 0.005 - last, len(headings) - 1), RIGHT - 0.005]
    rows = {region.label: list(own.values()) for region, own in table.items()}
    page.table(0.514, edges, headings, rows)


def protocols(page: PdfPage, scans: Mapping[str, Measurements], more: Columns) -> None:
    """Set the two scans' measured protocols, and `more` of their results, side by side."""
    page.heading(0.325, "The two scans", 0.5)
    columns = {**_PROTOCOL, **more}
    for row, topic in enumerate(columns):
        page.text(0.5, 0.306 - row * 0.015, topic, 7.5)
    for (name, measurements), edge in zip(scans.items(), (0.82, RIGHT), strict=True):
        page.text(edge, 0.325, name, 7.5, MUTED, ha="right")
        for row, cell in enumerate(cells(flattened(measurements), columns).values()):
            page.text(edge, 0.306 - row * 0.015, cell, 7.5, ha="right")
