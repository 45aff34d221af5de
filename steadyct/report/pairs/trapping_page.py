"""The one page about air trapping."""

from __future__ import annotations

from pathlib import Path

from steadyct.analysis.air_trapping import (
    CLASS_SEGMENTS,
    EXPIRATION_HU,
    INSPIRATION_HU,
    AirTrapping,
    LungClass,
)
from steadyct.report.pairs import page_parts
from steadyct.report.pairs.trapping_wording import (
    TRAPPING_METHOD,
    trapping_headline,
    trapping_table,
)
from steadyct.report.pdf_page import BOTTOM, LEFT, MUTED, PdfPage


def write_trapping_page(trapping: AirTrapping, path: Path, title: str = "") -> None:
    """Write the page as a PDF. `title` says whose scans it is about."""
    page, record, tissue = PdfPage("Air trapping", title), trapping.record, trapping.tissue
    scans = {"Inspiration": record.inspiration, "Expiration": record.expiration}
    page_parts.headline(page, trapping_headline(record), scans)
    classes_in = trapping.classes.__getitem__
    trapped = [
        lung.fixed_values(classes_in) == LungClass.AIR_TRAPPING.value
        for lung in tissue.regions.lungs
    ]
    overlay = page_parts.Overlay("Map", classes_in, CLASS_SEGMENTS)
    page_parts.matching_slices(page, tissue, list(scans), overlay, trapped)

    page.heading(0.52, "By region of the inspiration")
    page_parts.region_table(page, trapping_table(record), last=0.1025)
    page.heading(0.325, "Harmonized histograms", right=0.46)
    histograms = tissue.histograms(tissue.regions.gathered(lambda lung: lung.found))
    curves = dict(zip(scans, histograms, strict=True))
    page.histograms((LEFT, 0.215, 0.39, 0.098), curves, (INSPIRATION_HU, EXPIRATION_HU))
    page_parts.protocols(page, scans, {})
    page.rule(0.18)
    notes = [f"Note: {warning}" for warning in (*record.warnings, *record.scan_warnings)]
    page.paragraphs(0.178, BOTTOM, [*notes, f"Methods: {TRAPPING_METHOD}"], 6.5, MUTED)
    page.save(path)
