"""Analysing a scan with its expiration: a labelmap, a table, and what the panel says."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from typing import Any

from slicer.i18n import tr as _

from steadyct.analysis.air_trapping import (
    CLASS_SEGMENTS,
    AirTrapping,
    RegionTrapping,
    map_air_trapping,
)
from steadyct.analysis.findings import Findings
from steadyct.anatomy.regions import main_regions
from steadyct.errors import InputError, about
from steadyct.mrml.analysis.analyse import add_first_outputs, analysis_of
from steadyct.mrml.analysis.maps import add_other_layers
from steadyct.mrml.analysis.run import Run
from steadyct.mrml.analysis.scores import places_in, region_label
from steadyct.mrml.background import run_in_background
from steadyct.mrml.inputs.scan import read_scan
from steadyct.mrml.pairs.tables import fill_regions
from steadyct.mrml.scene.images import Voxels
from steadyct.mrml.scene.nodes import COMPARED, RECORD, announce_results
from steadyct.mrml.scene.outputs import adding_outputs
from steadyct.mrml.scene.panel_text import PanelText, limits_of
from steadyct.options import KEEP_RESOLUTION
from steadyct.progress import Progress
from steadyct.report.pairs.trapping_wording import (
    TRAPPING_COLUMNS,
    TRAPPING_METHOD,
    trapping_headline,
)
from steadyct.report.wording import scan_line

Node = Any

_HEADINGS = {
    "air_trapping_percent": "Trapped\n%",
    "emphysema_percent": "Emphysema\n%",
    "expiratory_laa856_percent": "LAA-856\n%",
    "volume_change_percent": "Volume\n%",
}


def analyse_with_expiration(
    scans: tuple[Node, Node],
    segmentation: Node,
    options: Mapping[str, Any],
    progress: Progress,
    on_overlay: Callable[[], object],
) -> Run:
    """Analyse an inspiration at the standard resolution, and map its air trapping."""
    if scans[0] is scans[1]:
        raise InputError("The expiration is the scan itself. Choose another, or none.")
    options = {**options, KEEP_RESOLUTION.name: False}
    analysis = analysis_of(scans[0], segmentation, options, progress.part(0, 0.45))
    trapping = _mapped(analysis, scans[1], progress.part(0.45, 0.9))
    drawing = progress.part(0.9, 1, "Drawing")
    with adding_outputs(scans[0], {"options": analysis.options}) as outputs:
        scores = add_first_outputs(outputs, analysis, segmentation, drawing)
        classes = Voxels.blank(analysis.anatomy.scan.source, "uint8")
        trapping.map.paint(classes.array)
        labelmap = outputs.labelmap("air trapping map", classes, CLASS_SEGMENTS, _("Class"))
        table = outputs.table("air trapping", [])
        for node in (labelmap, table):
            node.SetNodeReferenceID(COMPARED, scans[1].GetID())
        _fill(table, trapping, scores)
        announce_results()
        on_overlay()
        add_other_layers(outputs, analysis, drawing)
    return Run(scores, analysis, comparison=trapping)


def air_trapping_in(run: Run, progress: Progress | None) -> AirTrapping:
    """Return the map that a run made. A reopened scene's scans are registered again."""
    table = run.nodes.get("air trapping")
    if not (expiration := table and table.GetNodeReference(COMPARED)):
        raise InputError("This run had no expiration.")
    if run.comparison is None:
        run.comparison = _mapped(run.findings(progress), expiration, progress or Progress())
    trapping: AirTrapping = run.comparison
    return trapping


def _mapped(inspiration: Findings, expiration: Node, progress: Progress) -> AirTrapping:
    with about("The expiration"):
        image = read_scan(expiration, progress.part(0, 0.1))
    return run_in_background(
        lambda part: map_air_trapping(inspiration, image, None, part), progress.part(0.1, 1)
    )


def _fill(table: Node, trapping: AirTrapping, scores: Node) -> None:
    record, lungs = trapping.record, trapping.record.lungs
    regions = {region: record.regions[region] for region in main_regions(record.regions)}
    shown = fill_regions(table, regions, RegionTrapping, TRAPPING_COLUMNS)
    table.SetAttribute(RECORD, json.dumps(trapping.results))
    PanelText(
        figures=[
            (_("Air trapping"), f"{lungs.air_trapping_percent:.1f}%", _("of the lungs")),
            (_("LAA-856"), f"{lungs.expiratory_laa856_percent:.1f}%", _("in expiration")),
            (_("Density"), f"{lungs.mean_density_ratio:.2f}", _("mean HU,\nout over in")),
        ],
        finding=trapping_headline(record),
        limits=limits_of([*trapping.warnings, *record.scan_warnings]),
        columns=[
            ("Region", "", ""),
            *((shown[k][0], h, shown[k][1]) for k, h in _HEADINGS.items()),
        ],
        labels=list(map(region_label, regions)),
        places=places_in(scores, regions),
        facts={
            _("In"): scan_line(record.inspiration),
            _("Out"): scan_line(record.expiration),
            _("Method"): TRAPPING_METHOD,
        },
        more_columns=[
            (name, name.replace(", ", "\n"), style)
            for key, (name, style) in shown.items()
            if key not in _HEADINGS
        ],
    ).attach(table)
