"""The one page that compares two visits."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.change import MAX_VOLUME_RATIO, REPEATABILITY_HU
from steadyct.analysis.findings import Findings
from steadyct.analysis.follow_up import FollowUp
from steadyct.anatomy.regions import Region, main_regions
from steadyct.anatomy.structures import LUNGS
from steadyct.emphysema.legend import subtype_segments
from steadyct.records import flattened
from steadyct.report.change_wording import CHANGE_COLUMNS, change_headline
from steadyct.report.pdf_page import ACCENT, BOTTOM, LEFT, MUTED, RIGHT, PdfPage
from steadyct.report.views import Views
from steadyct.report.wording import scan_line

_COMPARED = {
    "Noise, HU": ("quality_noise_hu", ".0f"),
    "Edge width, mm": ("quality_edge_width_mm", ".1f"),
    "Slice thickness, mm": ("acquisition_slice_thickness_mm", ".3g"),
    "Scanner's offset, HU": ("calibration_scanner_offset_hu", "+z.0f"),
    "Aorta, HU": ("calibration_aorta_on_scale_hu", ".0f"),
    "Lung volume, mL": ("regions_whole_lung_volume_ml", ".0f"),
    "Perc15, harmonized, HU": ("regions_whole_lung_harmonized_perc15_hu", ".0f"),
    "LAA-950, harmonized, %": ("regions_whole_lung_harmonized_laa950_percent", ".1f"),
}
_AXIAL_SHARES = (0.85, 0.4)


def write_change_page(follow_up: FollowUp, path: Path, title: str = "") -> None:
    """Write the page as a PDF. `title` says whose scans it is about."""
    page, change = PdfPage("Change between two visits", title), follow_up.change
    visits = {"Earlier": follow_up.earlier, "Later": follow_up.later}
    page.shade(LEFT, 0.88, RIGHT - LEFT, 0.047)
    page.paragraphs(0.924, 0.886, [change_headline(change)], 10, ACCENT, LEFT + 0.01, RIGHT - 0.01)
    for (name, findings), top in zip(visits.items(), (0.862, 0.7), strict=True):
        page.text(LEFT, top, name, 8, weight="bold")
        page.line(LEFT + 0.07, top, scan_line(findings.record), 7.5, MUTED)
        _matching_slices(page, findings, top - 0.137)

    page.heading(0.535, "Later less earlier, by region")
    columns = {**CHANGE_COLUMNS, "Perc15 a year, HU": ("per_year_adjusted_perc15_hu", "+z.1f")}
    rows = {
        name.label: [*_cells(flattened(region), columns), region["verdict"]]
        for name in main_regions(change["regions"])
        for region in [change["regions"][name]]
    }
    page.table(0.529, (0.31, 0.415, 0.52, 0.625, 0.73, RIGHT - 0.005), [*columns, "Verdict"], rows)

    page.heading(0.34, "Harmonized histograms", right=0.46)
    curves = {
        name: findings.counts[Region.WHOLE_LUNG].harmonized for name, findings in visits.items()
    }
    page.histograms((LEFT, 0.215, 0.39, 0.113), curves)
    page.heading(0.34, "The two scans", 0.5)
    for row, topic in enumerate(_COMPARED):
        page.text(0.5, 0.32 - row * 0.016, topic, 7.5)
    for (name, findings), edge in zip(visits.items(), (0.82, RIGHT), strict=True):
        page.text(edge, 0.34, name, 7.5, MUTED, ha="right")
        for row, cell in enumerate(_cells(flattened(findings.results), _COMPARED)):
            page.text(edge, 0.32 - row * 0.016, cell, 7.5, ha="right")
    page.rule(0.18)
    page.paragraphs(0.178, BOTTOM, _notes(follow_up), 6.5, MUTED)
    page.save(path)


def _matching_slices(page: PdfPage, findings: Findings, bottom: float) -> None:
    """Show the planes that have the same shares of the lungs' volume on either side."""
    anatomy, views = findings.anatomy, Views(findings.anatomy)

    def at(share: float, lung: NDArray[Any]) -> int:
        return int(np.searchsorted(lung.cumsum(), share * lung.sum()))

    by_level = anatomy.counts[:, LUNGS].sum(axis=1)
    planes = [views.coronal(at(0.55, views.lung_by_row))]
    planes += [views.axial(at(share, by_level)) for share in _AXIAL_SHARES]
    width = (RIGHT - LEFT) / len(planes)
    for column, view in enumerate(planes):
        axes = page.figure.add_axes((LEFT + column * width, bottom, width - 0.005, 0.131))
        marks = findings.emphysema.subtypes_in
        view.draw(axes, findings.standard_hu, marks, subtype_segments(), anatomy.lobes)
        page.text(
            LEFT + (column + 0.5) * width, bottom - 0.009, view.caption, 6, MUTED, ha="center"
        )


def _cells(values: dict[str, Any], columns: dict[str, tuple[str, str]]) -> list[str]:
    return [
        "–" if values[key] is None else format(values[key], style)
        for key, style in columns.values()
    ]


def _notes(follow_up: FollowUp) -> list[str]:
    change = follow_up.change
    differed = ", ".join(
        key.removesuffix("_hu").removesuffix("_mm").replace("_", " ").replace("kvp", "voltage")
        for key in change["acquisition_differences"]
    )
    reasons = {region["reason"] for region in change["regions"].values()} - {None}
    reasons -= {change["regions"][Region.WHOLE_LUNG]["reason"]}
    own = {"Earlier": follow_up.earlier.warnings, "Later": follow_up.later.warnings}
    return [
        *(f"Note: {text}" for text in (*change["warnings"], *sorted(reasons))),
        f"The acquisitions differ in {differed}." if differed else "The acquisitions are alike.",
        *(
            f"{name} scan: {'. '.join(notice.flag.value for notice in notices)}."
            for name, notices in own.items()
            if notices
        ),
        "Colour marks emphysema. Perc15 is adjusted to the earlier lung volume as in a sponge, for "
        f"up to {MAX_VOLUME_RATIO - 1:.0%} of difference; LAA-950 and emphysema are not. The "
        f"limit starts from the {REPEATABILITY_HU} HU that QIBA gives for whole lungs on one "
        "scanner, and is widened for other protocols and doubtful calibration. It has not been "
        "established for single lobes or for harmonized scores.",
    ]
