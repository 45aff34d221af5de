"""The one-page report for a radiologist."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.findings import Findings
from steadyct.analysis.results import Results
from steadyct.anatomy.regions import Region
from steadyct.emphysema.legend import LUCENT, LUCENT_SEGMENT, subtype_segments
from steadyct.options import unusual_settings
from steadyct.report.lobe_wording import lobe_lines
from steadyct.report.pdf_page import ACCENT, BOTTOM, LEFT, MUTED, RIGHT, PdfPage
from steadyct.report.views import choose_views
from steadyct.report.wording import (
    SCORE_COLUMNS,
    WHAT_TO_QUOTE,
    finding_details,
    grade_sentence,
    key_figures,
    lucent_regions,
    methods_sentence,
    quality_lines,
    scan_line,
    score_table,
    supplied_structures,
    volume_figure,
)
from steadyct.volume.scan import Place

_COLUMNS = {**SCORE_COLUMNS, "LAA-910 harmonized, %": ("harmonized_laa910_percent", ".1f")}


def write_report(findings: Findings, path: Path, title: str = "") -> None:
    """Write the report as a PDF. `title` says whose scan it is about."""
    page, results = PdfPage("Lung density and emphysema", title), findings.record
    size = " × ".join(map(str, findings.anatomy.scan.source.GetSize()))
    page.line(LEFT, 0.924 if title else 0.937, f"{size} voxels. {scan_line(results)}", 7.5, MUTED)
    _headline(page, results)
    _overlays(page, findings)

    page.heading(0.535, "Scores by region")
    table = score_table(results, _COLUMNS)
    rows = {region.label: list(cells.values()) for region, cells in table.items()}
    edges = [RIGHT - 0.005 - column * 0.103 for column in range(len(_COLUMNS))][::-1]
    page.paragraphs(page.table(0.529, edges, list(_COLUMNS), rows), 0.335, lobe_lines(results), 6.5)

    page.heading(0.315, "Lung histogram", right=0.46)
    lungs = findings.counts[Region.WHOLE_LUNG]
    curves = {"As scanned": lungs.original, "Harmonized": lungs.harmonized}
    page.histograms((LEFT, 0.207, 0.39, 0.097), curves)
    page.heading(0.315, "Scan quality", 0.5)
    for row, (topic, description) in enumerate(quality_lines(results).items()):
        page.text(0.5, 0.293 - row * 0.018, topic, 7.5, weight="bold")
        page.line(0.58, 0.293 - row * 0.018, description, 7.5)
    page.rule(0.172)
    notes = [f"Note: {warning}" for warning in results.warnings]
    if supplied := supplied_structures(results):
        notes.insert(0, f"Anatomy supplied or corrected by the user: {supplied}.")
    page.paragraphs(0.17, BOTTOM, [*notes, f"Methods: {methods_sentence(results)}"], 6.5, MUTED)
    page.save(path)


def _headline(page: PdfPage, results: Results) -> None:
    page.paragraphs(0.921, 0.899, [grade_sentence(results)], 11.5, ACCENT)
    details = [" ".join(finding_details(results)), unusual_settings(results.options)]
    page.paragraphs(0.897, 0.857, details, 8)
    cards = [*key_figures(results), volume_figure(results)]
    step = (RIGHT - LEFT + 0.012) / len(cards)
    for column, (name, value, remarks, healthy) in enumerate(cards):
        notes = ["; ".join(remarks), f"healthy: {healthy}"] if healthy else remarks
        left = LEFT + column * step
        page.shade(left, 0.788, step - 0.012, 0.062)
        page.text(left + 0.01, 0.837, name, 8, MUTED)
        page.text(left + 0.01, 0.817, value, 15, ACCENT, weight="bold")
        for row, note in enumerate(notes):
            page.text(left + 0.01, 0.804 - row * 0.011, note, 6.5, MUTED)
    page.paragraphs(0.786, 0.763, [WHAT_TO_QUOTE], 6.5, MUTED)


def _overlays(page: PdfPage, findings: Findings) -> None:
    emphysema, segments, lobes = findings.emphysema, subtype_segments(), findings.anatomy.lobes
    if lucent_regions(findings.record):
        segments.append(LUCENT_SEGMENT)

    def labels_in(place: Place) -> NDArray[np.uint8]:
        marks = emphysema.subtypes_in(place)
        marks[(marks == 0) & (emphysema.candidate_subtypes[place] == LUCENT)] = LUCENT
        return marks

    for view, left in zip(choose_views(findings), (LEFT, 0.505), strict=True):
        axes = page.figure.add_axes((left, 0.577, 0.425, 0.18))
        view.draw(axes, findings.standard_hu, labels_in, segments, lobes, outlined=True)
        origin = "front" if view.plane == "coronal" else "feet"
        borders = "; fissures in green" if view.plane == "coronal" and lobes is not None else ""
        caption = f"{view.caption} from the {origin}, harmonized{borders}"
        page.text(left + 0.2125, 0.567, caption, 6, MUTED, ha="center")
    x = LEFT
    for segment in segments:
        page.text(x, 0.553, "■", 8, segment.colour)
        page.text(x + 0.016, 0.553, segment.name, 6.5)
        x += 0.036 + 0.0058 * len(segment.name)
