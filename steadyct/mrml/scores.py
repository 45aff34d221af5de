"""An analysis's scores as a table, and as the Emphysema Test panel words them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from slicer.i18n import tr as _

from steadyct.analysis.dictionary import REGION_SCORES
from steadyct.analysis.findings import Findings
from steadyct.mrml.scene import RECORD
from steadyct.mrml.sheet import Sheet, limits_of
from steadyct.mrml.survey import Survey
from steadyct.mrml.tables import Column, fill_table
from steadyct.report.table import flattened
from steadyct.report.wording import (
    HEALTHY_RANGES,
    SCORE_COLUMNS,
    WHAT_TO_QUOTE,
    lobe_lines,
    main_regions,
    pattern_sentence,
    quality_lines,
    region_title,
    scan_line,
)

Node = Any

_SIDES = ("whole", "right", "left")
_HEADINGS = {
    "affected_percent": "Emphysema\n%",
    "harmonized_laa950_percent": "LAA-950\n%",
    "harmonized_perc15_hu": "Perc15\nHU",
    "volume_ml": "Volume\nmL",
}


def fill_scores(table: Node, analysis: Findings, survey: Survey) -> None:
    """Write the main regions' scores into a table, with the panel's sheet and the whole record."""
    names = regions_by_side(analysis.regions)
    regions = {name: flattened(analysis.regions[name]) for name in names}
    rows = [
        {
            "Region": region_title(name),
            **{column: scores[key] for column, (key, _style) in SCORE_COLUMNS.items()},
        }
        for name, scores in regions.items()
    ]
    columns = {
        column: Column(column.rpartition(", ")[0], *REGION_SCORES[key])
        for column, (key, _style) in SCORE_COLUMNS.items()
    }
    fill_table(table, rows, columns)
    table.SetAttribute(RECORD, json.dumps(analysis.results))
    by_key = {key: (column, style) for column, (key, style) in SCORE_COLUMNS.items()}
    shown = [(by_key[key][0], heading, by_key[key][1]) for key, heading in _HEADINGS.items()]
    Sheet(
        figures=_figures(regions["whole_lung"]),
        finding=pattern_sentence(analysis.regions),
        limits=limits_of(analysis.warnings),
        columns=[("Region", "", ""), *shown],
        labels=list(map(region_label, regions)),
        places=[survey.focus(name) for name in regions],
        facts=_facts(analysis.results),
    ).attach(table)


def _facts(results: Mapping[str, Any]) -> dict[str, str]:
    names = (_("Emphysema"), _("LAA-950"), _("Perc15"))
    healthy = [f"{name} {HEALTHY_RANGES[key]}" for name, key in zip(names, _HEADINGS, strict=False)]
    supplied = [
        region_title(name).lower() for name, how in results["anatomy"].items() if how == "supplied"
    ]
    facts = {
        _("Healthy"): ", ".join(healthy),
        _("Lobes"): "\n".join(lobe_lines(results)),
        _("Supplied"): ", ".join(supplied),
        _("Scan"): scan_line(results),
        **quality_lines(results),
        _("Quoting"): WHAT_TO_QUOTE,
    }
    return {topic: text for topic, text in facts.items() if text}


def regions_by_side(regions: Mapping[str, Any]) -> list[str]:
    """Return the whole lung, then each lung with its lobes or thirds."""
    return sorted(main_regions(regions), key=lambda name: _SIDES.index(name.split("_")[0]))


def region_label(region: str) -> str:
    """Name a lung in full, and its parts indented below it."""
    if region.endswith("lung"):
        return region_title(region)
    return "  " + region_title(region.partition("_")[2])


def _figures(lungs: Mapping[str, float]) -> list[tuple[str, str, str]]:
    def both(score: str, style: str) -> tuple[str, str]:
        harmonized, original = (
            style.format(lungs[f"{version}_{score}"]) for version in ("harmonized", "original")
        )
        return harmonized, _("harmonized\n{value} as scanned").format(value=original)

    return [
        (_("Emphysema"), f"{lungs['affected_percent']:.1f}%", _("of the lungs")),
        (_("LAA-950"), *both("laa950_percent", "{:.1f}%")),
        (_("Perc15"), *both("perc15_hu", "{:.0f} HU")),
    ]
