"""The change since an earlier scan, as a table and as the panel words it."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from slicer.i18n import tr as _

from steadyct.analysis.change import CHANGE_VALUES, GAINED, LOST, NO_CHANGE, NOT_COMPARABLE
from steadyct.analysis.findings import Findings
from steadyct.analysis.follow_up import FollowUp
from steadyct.anatomy.regions import main_regions
from steadyct.mrml.analysis.scores import region_label
from steadyct.mrml.inputs.visit import visit_of
from steadyct.mrml.scene.nodes import RECORD
from steadyct.mrml.scene.panel_text import PanelText, limits_of
from steadyct.mrml.scene.tables import Column, fill_table
from steadyct.report.change_wording import CHANGE_COLUMNS, change_headline
from steadyct.report.wording import scan_line

Node = Any

_HEADINGS = {
    "adjusted_perc15_hu": "Perc15\nHU",
    "laa950_percent": "LAA-950\npoints",
    "affected_percent": "Extent\npoints",
}
_DENSITY_WORDS = {NO_CHANGE: "same", LOST: "lost", GAINED: "gained", NOT_COMPARABLE: "unknown"}


def follow_up_of(earlier: Findings, later: Findings, scans: tuple[Node, Node]) -> FollowUp:
    """Compare two scans' findings, both at the later one's significance."""
    earlier = earlier.at_significance(later.options["significance"])
    return FollowUp(earlier, later, (visit_of(scans[0]), visit_of(scans[1])))


def fill_changes(table: Node, follow_up: FollowUp, scores: Node) -> None:
    """Write the main regions' changes into a table; `scores` is the later scan's."""
    change, regions = follow_up.change, main_regions(follow_up.change["regions"])
    rows = [
        {
            "Region": name.label,
            **{
                column: follow_up.regions[name][key]
                for column, (key, _style) in CHANGE_COLUMNS.items()
            },
            "Density": _DENSITY_WORDS[follow_up.regions[name]["verdict"]],
        }
        for name in regions
    ]
    columns = {
        column: Column(column.rpartition(", ")[0], *CHANGE_VALUES[key])
        for column, (key, _style) in CHANGE_COLUMNS.items()
    }
    columns["Density"] = Column(
        "Density", "", _("Same: no measurable change. Unknown: not comparable.")
    )
    fill_table(table, rows, columns)
    table.SetAttribute(RECORD, json.dumps(change))
    names = {key: column for column, (key, _style) in CHANGE_COLUMNS.items()}
    shown = [(names[key], heading, "+z.1f") for key, heading in _HEADINGS.items()]
    places = dict(
        zip(main_regions(follow_up.later.record.regions), PanelText.of(scores).places, strict=True)
    )
    PanelText(
        figures=_figures(follow_up),
        finding=change_headline(change),
        limits=[*limits_of(follow_up.warnings), *_limits_of_each(follow_up)],
        columns=[("Region", "", ""), *shown, ("Density", _("Density"), "")],
        labels=list(map(region_label, regions)),
        places=[places.get(name) for name in regions],
        facts=_facts(follow_up),
    ).attach(table)


def _figures(follow_up: FollowUp) -> list[tuple[str, str, str]]:
    lungs = follow_up.regions["whole_lung"]
    # Numbers that cannot be compared are not shown as if they could.
    if lungs["verdict"] == NOT_COMPARABLE:
        return []
    before, after = (each.regions["whole_lung"] for each in (follow_up.earlier, follow_up.later))

    def share(name: str, key: str, *visits: Mapping[str, float]) -> tuple[str, str, str]:
        remark = _("points\nfrom {:.1f} to {:.1f}%").format(*(visit[key] for visit in visits))
        return name, f"{lungs[key]:+z.1f}", remark

    return [
        share(_("Emphysema"), "affected_percent", before, after),
        share(_("LAA-950"), "laa950_percent", before["harmonized"], after["harmonized"]),
        (_("Perc15"), f"{lungs['adjusted_perc15_hu']:+z.0f} HU", _("at the same\nlung volume")),
    ]


def _limits_of_each(follow_up: FollowUp) -> list[tuple[str, str]]:
    earlier, later = (limits_of(each.warnings) for each in (follow_up.earlier, follow_up.later))
    first, second = dict(earlier), dict(later)
    limits = []
    for brief in {**second, **first}:
        said = {_("Earlier"): first.get(brief), _("Later"): second.get(brief)}
        said = {visit: text for visit, text in said.items() if text}
        which = _("Both") if len(said) == 2 else min(said)
        full = " ".join(f"{visit}: {text}" for visit, text in said.items())
        limits.append((f"{which}: {brief[0].lower()}{brief[1:]}", full))
    return limits


def _facts(follow_up: FollowUp) -> dict[str, str]:
    change, lungs = follow_up.change, follow_up.regions["whole_lung"]
    facts = {_("Volume"): f"{lungs['volume_ml']:+.0f} mL ({change['volume_ratio'] - 1:+.0%})"}
    if change["years"] is not None:
        facts[_("Interval")] = _("{:.1f} years").format(change["years"])
    if (rate := lungs["per_year"]["adjusted_perc15_hu"]) is not None:
        facts[_("Rate")] = _("Perc15 {:+.1f} HU a year").format(rate)
    return facts | {
        _("Earlier"): scan_line(follow_up.earlier.record),
        _("Later"): scan_line(follow_up.later.record),
    }
