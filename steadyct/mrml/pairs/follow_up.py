"""Analysing two visits in the scene, and keeping their change up to date."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from steadyct.analysis.findings import Findings
from steadyct.analysis.follow_up import FollowUp, compare_visits
from steadyct.errors import InputError, about
from steadyct.mrml.analysis.analyse import add_first_outputs, analysis_of
from steadyct.mrml.analysis.maps import add_other_layers, redraw
from steadyct.mrml.analysis.run import Run
from steadyct.mrml.background import run_in_background
from steadyct.mrml.inputs.visit import visit_of
from steadyct.mrml.pairs.change_maps import add_change_maps, redraw_change_map
from steadyct.mrml.pairs.change_table import fill_changes
from steadyct.mrml.scene.nodes import (
    COMPARED,
    SEGMENTS,
    announce_results,
    newest_output,
    remove_node,
)
from steadyct.mrml.scene.outputs import adding_outputs
from steadyct.options import KEEP_RESOLUTION
from steadyct.progress import Progress

Node = Any

_SAME_PATIENT = "SteadyCT.SamePatient"


def analyse_two_visits(
    scans: tuple[Node, Node],
    segmentation: Node,
    options: Mapping[str, Any],
    same_patient: bool,
    progress: Progress,
    on_overlay: Callable[[], object],
) -> Run:
    """Analyse an earlier and a later scan, and return the later's run with the change.

    Both are brought to the standard resolution, whatever the options say.
    """
    if scans[0] is scans[1]:
        raise InputError("The earlier scan is the scan itself. Choose another, or none.")
    options = {**options, KEEP_RESOLUTION.name: False}
    last_scores = newest_output(["scores"], scans[0])
    its_segments = last_scores and last_scores.GetNodeReference(SEGMENTS)
    with about("The earlier scan"):
        earlier = analysis_of(scans[0], its_segments, options, progress.part(0, 0.35))
    later = analysis_of(scans[1], segmentation, options, progress.part(0.35, 0.7))
    follow_up = _compared((earlier, later), scans, same_patient, progress.part(0.7, 0.85))
    drawing, record = progress.part(0.85, 1, "Drawing"), {"options": later.options}
    with adding_outputs(scans[0], record) as first, adding_outputs(scans[1], record) as second:
        earlier_scores = add_first_outputs(first, earlier, its_segments, drawing)
        scores = add_first_outputs(second, later, segmentation, drawing)
        add_change_maps(second, follow_up, earlier_scores, drawing)
        change = second.table("change", [])
        change.SetNodeReferenceID(COMPARED, earlier_scores.GetID())
        change.SetAttribute(_SAME_PATIENT, "yes" if same_patient else None)
        fill_changes(change, follow_up, scores)
        announce_results()
        on_overlay()
        add_other_layers(second, later, drawing)
        add_other_layers(first, earlier, drawing)
    return Run(scores, later, Run(earlier_scores, earlier), follow_up)


def follow_up_in(run: Run, progress: Progress | None) -> FollowUp:
    """Return the comparison that a run made. A reopened scene's scans are registered again."""
    if run.earlier is None:
        raise InputError("This run was not compared with an earlier scan.")
    findings = run.earlier.findings(progress), run.findings(progress)
    if run.comparison is None:
        same_patient = bool(run.nodes["change"].GetAttribute(_SAME_PATIENT))
        run.comparison = _compared(findings, (run.earlier.scan, run.scan), same_patient, progress)
    follow_up: FollowUp = run.comparison
    return follow_up


def set_significance(run: Run, significance: float, progress: Progress | None) -> None:
    """Redraw a run. A change that cannot follow, for want of the earlier run, is removed."""
    findings, nodes, follow_up = (
        run.findings(progress).at_significance(significance),
        run.nodes,
        None,
    )
    if run.earlier and not run.earlier.obstacle():
        follow_up = run.comparison = follow_up_in(run, progress).at_significance(significance)
    redraw(nodes, findings)
    if follow_up:
        fill_changes(nodes["change"], follow_up, run.scores)
        redraw_change_map(nodes, follow_up)
    elif "change" in nodes:
        remove_node(nodes["change"])
    announce_results()


def _compared(
    findings: tuple[Findings, Findings],
    scans: tuple[Node, Node],
    same_patient: bool,
    progress: Progress | None,
) -> FollowUp:
    visits = visit_of(scans[0]), visit_of(scans[1])
    return run_in_background(
        lambda part: compare_visits(*findings, visits, same_patient=same_patient, progress=part),
        progress,
    )
