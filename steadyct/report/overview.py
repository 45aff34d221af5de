"""A small picture of one case, for checking many at a glance."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from steadyct.analysis.findings import Findings
from steadyct.anatomy.structures import Structure
from steadyct.emphysema.legend import level_segments
from steadyct.report.views import LabelsIn, Views, choose_views
from steadyct.volume.metadata import Segment


def write_overview(analysis: Findings, path: Path) -> None:
    """Write a PNG with the anatomy above and the emphysema below, and lobar borders."""
    anatomy, emphysema = analysis.anatomy, analysis.emphysema
    coronal, axial = choose_views(analysis)
    # The third view shows both reference structures, where one slice holds them.
    both = anatomy.counts[:, [Structure.TRACHEA, Structure.AORTA]].astype(bool).sum(axis=1)
    levels = (both == both.max()).nonzero()[0]
    references = Views(anatomy).axial(int(levels[len(levels) // 2]))
    figure = Figure(figsize=(10, 5.6), facecolor="black")
    grid = figure.subplots(
        2,
        3,
        gridspec_kw={"left": 0, "right": 1, "bottom": 0, "top": 1, "wspace": 0.02, "hspace": 0.02},
    )
    overlays: tuple[tuple[LabelsIn, Sequence[Segment]], ...] = (
        (anatomy.labels.__getitem__, anatomy.segments),
        (emphysema.levels_in, level_segments(emphysema.significance, emphysema.null_model)),
    )
    for row, (labels_in, segments) in zip(grid, overlays, strict=True):
        for axes, view in zip(row, (coronal, axial, references), strict=True):
            view.draw(axes, anatomy.scan.hu, labels_in, segments, anatomy.lobes)
    figure.savefig(path, dpi=100)
