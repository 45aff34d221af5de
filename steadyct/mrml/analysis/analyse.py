"""Analysing the scene's scans, one visit or two, and bringing the outputs up to date."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import steadyct
from steadyct.analysis.analyze import Analysis
from steadyct.analysis.follow_up import FollowUp
from steadyct.errors import InputError
from steadyct.mrml.analysis.changes import fill_changes, follow_up_of
from steadyct.mrml.analysis.maps import add_other_layers, add_overlay, redraw
from steadyct.mrml.analysis.run import Run
from steadyct.mrml.background import run_in_background
from steadyct.mrml.inputs.references import references_of
from steadyct.mrml.inputs.scan import read_scan
from steadyct.mrml.inputs.segments import anatomy_with_references
from steadyct.mrml.scene.fingerprints import depend_on
from steadyct.mrml.scene.nodes import (
    COMPARED,
    SEGMENTS,
    announce_results,
    newest_output,
    remove_node,
    root_of,
)
from steadyct.mrml.scene.outputs import Outputs, adding_outputs
from steadyct.progress import Progress

Node = Any

_ANALYSED = 0.9


def analyse(
    scan: Node,
    segmentation: Node,
    options: Mapping[str, Any],
    progress: Progress,
    on_overlay: Callable[[], object],
) -> Run:
    """Analyse a scan and add its outputs. `on_overlay` is called once the first are there."""
    analysis = _analysis_of(scan, segmentation, options, progress.part(0, _ANALYSED))
    drawing = progress.part(_ANALYSED, 1, "Drawing")
    with adding_outputs(scan, {"options": analysis.options}) as outputs:
        scores = _add_overlay(outputs, analysis, segmentation, drawing)
        announce_results()
        on_overlay()
        add_other_layers(outputs, analysis, drawing)
    return Run(scores, analysis)


def analyse_two_visits(
    scans: tuple[Node, Node],
    segmentation: Node,
    options: Mapping[str, Any],
    progress: Progress,
    on_overlay: Callable[[], object],
) -> Run:
    """Do the same for an earlier and a later scan, and return the later's run with the change."""
    if scans[0] is scans[1]:
        raise InputError("The earlier scan is the scan itself. Choose another, or none.")
    last_scores = newest_output(["scores"], scans[0])
    its_segments = last_scores and last_scores.GetNodeReference(SEGMENTS)
    try:
        earlier = _analysis_of(scans[0], its_segments, options, progress.part(0, _ANALYSED / 2))
    except InputError as error:
        raise InputError(f"The earlier scan: {error}") from error
    later = _analysis_of(scans[1], segmentation, options, progress.part(_ANALYSED / 2, _ANALYSED))
    drawing, record = progress.part(_ANALYSED, 1, "Drawing"), {"options": later.options}
    with adding_outputs(scans[0], record) as first, adding_outputs(scans[1], record) as second:
        earlier_scores = _add_overlay(first, earlier, its_segments, drawing)
        scores = _add_overlay(second, later, segmentation, drawing)
        change = second.table("change", [])
        change.SetNodeReferenceID(COMPARED, earlier_scores.GetID())
        fill_changes(change, follow_up_of(earlier, later, scans), scores)
        announce_results()
        on_overlay()
        add_other_layers(second, later, drawing)
        add_other_layers(first, earlier, drawing)
    return Run(scores, later, Run(earlier_scores, earlier))


def set_significance(run: Run, significance: float, progress: Progress | None) -> None:
    """Redraw a run. A change that cannot follow, for want of the earlier run, is removed."""
    findings, nodes = run.findings(progress).at_significance(significance), run.nodes
    earlier = run.earlier if run.earlier and not run.earlier.obstacle() else None
    follow_up = earlier and follow_up_of(
        earlier.findings(progress), findings, (earlier.scan, run.scan)
    )
    redraw(nodes, findings)
    if follow_up:
        fill_changes(nodes["change"], follow_up, run.scores)
    elif "change" in nodes:
        remove_node(nodes["change"])
    announce_results()


def follow_up_in(run: Run, progress: Progress | None) -> FollowUp:
    """Return the comparison that a run made."""
    if run.earlier is None:
        raise InputError("This run was not compared with an earlier scan.")
    findings = run.earlier.findings(progress), run.findings(progress)
    return follow_up_of(*findings, (run.earlier.scan, run.scan))


def _analysis_of(
    scan: Node, segmentation: Node, options: Mapping[str, Any], progress: Progress
) -> Analysis:
    image = read_scan(scan, progress)
    labels = anatomy_with_references(segmentation, scan, image)
    return run_in_background(
        lambda part: steadyct.analyze(image, segmentation=labels, progress=part, **options),
        progress,
    )


def _add_overlay(
    outputs: Outputs, analysis: Analysis, segmentation: Node, progress: Progress
) -> Node:
    add_overlay(outputs, analysis, progress)
    scores = outputs.nodes["scores"]
    scores.SetNodeReferenceID(SEGMENTS, segmentation and segmentation.GetID())
    depend_on(scores, references_of(root_of(scores))[0])
    return scores
