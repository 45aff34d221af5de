"""Analysing one of the scene's scans, and adding its outputs."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import steadyct
from steadyct.analysis.analyze import Analysis
from steadyct.mrml.analysis.maps import add_other_layers, add_overlay
from steadyct.mrml.analysis.run import Run
from steadyct.mrml.background import run_in_background
from steadyct.mrml.inputs.references import references_of
from steadyct.mrml.inputs.scan import read_scan
from steadyct.mrml.inputs.segments import anatomy_with_references
from steadyct.mrml.lobes.points import fissure_points
from steadyct.mrml.scene.fingerprints import depend_on
from steadyct.mrml.scene.nodes import (
    SEGMENTS,
    announce_results,
    root_of,
)
from steadyct.mrml.scene.outputs import Outputs, adding_outputs
from steadyct.progress import Progress

Node = Any

# The share of the progress bar before drawing starts.
_ANALYSED = 0.9


def analyse(
    scan: Node,
    segmentation: Node,
    options: Mapping[str, Any],
    progress: Progress,
    on_overlay: Callable[[], object],
) -> Run:
    """Analyse a scan and add its outputs. `on_overlay` is called once the first are there."""
    analysis = analysis_of(scan, segmentation, options, progress.part(0, _ANALYSED))
    drawing = progress.part(_ANALYSED, 1, "Drawing")
    with adding_outputs(scan, {"options": analysis.options}) as outputs:
        scores = add_first_outputs(outputs, analysis, segmentation, drawing)
        announce_results()
        on_overlay()
        add_other_layers(outputs, analysis, drawing)
    return Run(scores, analysis)


def analysis_of(
    scan: Node, segmentation: Node, options: Mapping[str, Any], progress: Progress
) -> Analysis:
    """Analyse a scan of the scene, with its segments, references and fissure points."""
    image = read_scan(scan, progress)
    labels = anatomy_with_references(segmentation, scan, image)
    options = {"fissure_points": fissure_points(scan) or None, **options}
    return run_in_background(
        lambda part: steadyct.analyze(image, segmentation=labels, progress=part, **options),
        progress,
    )


def add_first_outputs(
    outputs: Outputs, analysis: Analysis, segmentation: Node, progress: Progress
) -> Node:
    """Add what the user waits for, and return the table of scores."""
    add_overlay(outputs, analysis, progress)
    scores = outputs.nodes["scores"]
    scores.SetNodeReferenceID(SEGMENTS, segmentation and segmentation.GetID())
    depend_on(scores, references_of(root_of(scores))[0])
    return scores
