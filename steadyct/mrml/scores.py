"""An analysis's scores as a table, and as the Emphysema Test panel words them."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from slicer.i18n import tr as _

from steadyct.analysis.analyze import Analysis
from steadyct.analysis.dictionary import REGION_SCORES
from steadyct.mrml.scene import RECORD
from steadyct.mrml.sheet import Sheet, limits_of
from steadyct.mrml.survey import Survey
from steadyct.mrml.tables import Column, fill_table
from steadyct.report.table import flattened
from steadyct.report.wording import (
    SCORE_COLUMNS,
    main_regions,
    quality_lines,
    region_title,
    subtype_sentence,
)

Node = Any

_SIDES = ("whole", "right", "left")
_HEADINGS = {
    "affected_percent": "Emphysema\n%",
    "harmonized_laa950_percent": "LAA-950\n%",
    "harmonized_perc15_hu": "Perc15\nHU",
    "volume_ml": "Volume\nmL",
}


def fill_scores(table: Node, analysis: Analysis, survey: Survey) -> None:
    """Write the main regions' scores into a table, with the panel's sheet and the whole record."""
    names = sorted(
        main_regions(analysis.regions), key=lambda name: _SIDES.index(name.split("_")[0])
    )
    regions = {name: flattened(analysis.regions[name]) for name in names}
    rows = [
        {
            "Region": region_title(name),
            **{column: round(scores[key], 2) for column, (key, _style) in SCORE_COLUMNS.items()},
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
    pattern = subtype_sentence(analysis.regions["whole_lung"]).removeprefix("Pattern: ")
    Sheet(
        figures=_figures(regions["whole_lung"]),
        limits=limits_of(analysis.warnings),
        columns=[("Region", "", ""), *shown],
        labels=list(map(_label, regions)),
        places=[survey.focus(name) for name in regions],
        facts={_("Pattern"): pattern.rstrip("."), **quality_lines(analysis.results)},
    ).attach(table)


def _label(region: str) -> str:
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
