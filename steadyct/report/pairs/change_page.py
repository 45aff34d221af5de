"""The one page that compares two visits."""

from __future__ import annotations

from functools import partial
from pathlib import Path

from steadyct.analysis.change import Verdict
from steadyct.analysis.follow_up import FollowUp
from steadyct.anatomy.regions import Region, main_regions
from steadyct.report.pairs import page_parts
from steadyct.report.pairs.change_overlay import change_labels, change_segments, lost_cubes
from steadyct.report.pairs.change_wording import (
    CHANGE_COLUMNS,
    LIMITS_OF_A_CHANGE,
    change_headline,
    change_table,
    protocol_sentence,
)
from steadyct.report.pdf_page import BOTTOM, LEFT, MUTED, PdfPage
from steadyct.report.views import choose_views

_COLUMNS = {**CHANGE_COLUMNS, "Perc15 a year, HU": ("per_year_adjusted_perc15_hu", "+z.1f")}
_OWN_SCORES = {
    "Lung volume, mL": ("regions_whole_lung_volume_ml", ".0f"),
    "Perc15, harmonized, HU": ("regions_whole_lung_harmonized_perc15_hu", ".0f"),
    "LAA-950, harmonized, %": ("regions_whole_lung_harmonized_laa950_percent", ".1f"),
}


def write_change_page(follow_up: FollowUp, path: Path, title: str = "") -> None:
    """Write the page as a PDF. `title` says whose scans it is about."""
    page, change = PdfPage("Change between two visits", title), follow_up.record
    visits = {"Earlier": follow_up.earlier, "Later": follow_up.later}
    records = {name: findings.record for name, findings in visits.items()}
    page_parts.headline(page, change_headline(change), records)
    comparison = follow_up.comparison
    if comparison.local:
        overlay = None
        if change.lungs.verdict is not Verdict.NOT_COMPARABLE:
            labels_in, segments = partial(change_labels, follow_up), change_segments(follow_up)
            overlay = page_parts.Overlay("Change, at the same inflation", labels_in, segments)
        page_parts.matching_slices(
            page, comparison.tissue, list(visits), overlay, lost_cubes(follow_up)
        )
    else:
        columns = [(name, choose_views(f), f.standard_hu, None) for name, f in visits.items()]
        page_parts.picture_columns(page, columns)

    page.heading(0.52, "Later less earlier, on the same tissue")
    page_parts.region_table(page, change_table(change, _COLUMNS), last=0.195)
    page.heading(0.325, "Harmonized histograms", right=0.46)
    curves = {name: f.counts[Region.WHOLE_LUNG].harmonized for name, f in visits.items()}
    page.histograms((LEFT, 0.215, 0.39, 0.098), curves)
    page_parts.protocols(page, records, _OWN_SCORES)
    page.rule(0.18)
    page.paragraphs(0.178, BOTTOM, _notes(follow_up), 6.5, MUTED)
    page.save(path)


def _notes(follow_up: FollowUp) -> list[str]:
    change = follow_up.record
    said = " ".join([change.lungs.reason or "", *change.warnings])
    reasons = [
        f"{region.label}: {reason}"
        for region in main_regions(change.regions)
        if (reason := change.regions[region].reason) and reason not in said
    ]
    own = {"Earlier": follow_up.earlier.warnings, "Later": follow_up.later.warnings}
    return [
        *(f"Note: {text}" for text in (*change.warnings, *reasons) if text != change.lungs.reason),
        protocol_sentence(change),
        *(
            f"{name} scan: {'. '.join(notice.flag.value for notice in notices)}."
            for name, notices in own.items()
            if notices
        ),
        LIMITS_OF_A_CHANGE,
    ]
