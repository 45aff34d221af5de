"""An analysis's scores as a table, and as the Emphysema Test panel words them."""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import Any

from slicer.i18n import tr as _

from steadyct.analysis.dictionary import REGION_SCORES
from steadyct.analysis.findings import Findings
from steadyct.analysis.results import Results
from steadyct.anatomy.regions import Region, main_regions
from steadyct.mrml.analysis.sketch import LungSketch
from steadyct.mrml.scene.nodes import RECORD
from steadyct.mrml.scene.panel_text import PanelText, limits_of
from steadyct.mrml.scene.tables import Column, fill_table
from steadyct.records import flattened
from steadyct.report.lobe_wording import lobe_lines
from steadyct.report.wording import (
    SCORE_COLUMNS,
    WHAT_TO_QUOTE,
    finding_details,
    grade_sentence,
    key_figures,
    quality_lines,
    scan_line,
    supplied_structures,
)

Node = Any

_HEADINGS = {
    "affected_percent": "Emph.\n%",
    "harmonized_laa950_percent": "LAA-950\n%",
    "harmonized_perc15_hu": "Perc15\nHU",
    "volume_ml": "Volume\nmL",
}
_ON_DEMAND = {
    "Mean harmonized, HU": ("harmonized_mean_hu", ".0f"),
    **{
        f"{kind}-{hu} harmonized, %": (f"harmonized_{kind.lower()}{hu}_percent", ".1f")
        for kind, thresholds in (("LAA", (925, 910, 856)), ("HAA", (700, 600, 500, 250)))
        for hu in thresholds
    },
}


def fill_scores(table: Node, analysis: Findings, sketch: LungSketch) -> None:
    """Write the main regions' scores into a table, with the panel's text and the whole record."""
    results = analysis.record
    regions = {name: flattened(results.regions[name]) for name in main_regions(results.regions)}
    scored = SCORE_COLUMNS | _ON_DEMAND
    rows = [
        {
            "Region": name.label,
            **{column: scores[key] for column, (key, _style) in scored.items()},
        }
        for name, scores in regions.items()
    ]
    columns = {
        column: Column(column.rpartition(", ")[0], *REGION_SCORES[key])
        for column, (key, _style) in scored.items()
    }
    fill_table(table, rows, columns)
    table.SetAttribute(RECORD, json.dumps(analysis.results))
    by_key = {key: (column, style) for column, (key, style) in scored.items()}
    shown = [(by_key[key][0], heading, by_key[key][1]) for key, heading in _HEADINGS.items()]
    # The finding's middle goes below the table, or it would fill a laptop's panel.
    where, *details, caution = finding_details(results)
    PanelText(
        figures=[(each.name, each.value, "\n".join(each.remarks)) for each in key_figures(results)],
        finding=f"{grade_sentence(results)} {where} {caution}",
        limits=limits_of(analysis.warnings),
        columns=[("Region", "", ""), *shown],
        labels=list(map(region_label, regions)),
        places=[sketch.focus(name) for name in regions],
        facts=_facts(results, details),
        more_columns=[
            (column, column.replace(" harmonized, ", "\n"), style)
            for column, (_key, style) in _ON_DEMAND.items()
        ],
    ).attach(table)


def _facts(results: Results, details: list[str]) -> dict[str, str]:
    healthy = [f"{each.name} {each.healthy}" for each in key_figures(results) if each.healthy]
    facts = {
        _("Details"): " ".join(details),
        _("Healthy"): ", ".join(healthy),
        _("Lobes"): "\n".join(lobe_lines(results)),
        _("Supplied"): supplied_structures(results),
        _("Scan"): scan_line(results),
        **quality_lines(results),
        _("Quoting"): WHAT_TO_QUOTE,
    }
    return {topic: text for topic, text in facts.items() if text}


def places_in(scores: Node, regions: Iterable[Region]) -> list[Sequence[float] | None]:
    """Return where these regions' rows lead in a table of scores."""
    labels = [scores.GetCellText(row, 0) for row in range(scores.GetNumberOfRows())]
    places = dict(zip(labels, PanelText.of(scores).places, strict=True))
    return [places.get(region.label) for region in regions]


def region_label(region: Region) -> str:
    """Name a lung in full, and its parts indented below it."""
    return ("" if region.is_whole else "  ") + region.label_within_lung
