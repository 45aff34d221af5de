"""A small picture of one case, for checking many at a glance."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from steadyct.analysis.findings import Findings
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.emphysema.legend import level_segments
from steadyct.report.views import LabelsIn, View, Views, choose_views
from steadyct.volume.metadata import Segment

# Anatomy: shares of a lung's width from the chest wall. The first plane shows its fissures from
# end to end, and the second where they near the hilum.
_SAGITTAL_SHARES = (0.28, 0.5)
# By eye: a fissure's line still shows through a lobe's colour.
_LOBE_OPACITY = 0.25


def write_overview(analysis: Findings, path: Path) -> None:
    """Write a PNG with rows for the anatomy, the emphysema and the lobes, each with a legend."""
    anatomy, emphysema, views = analysis.anatomy, analysis.emphysema, Views(analysis.anatomy)
    # The third view shows both reference structures, where one slice holds them.
    both = anatomy.counts[:, [Structure.TRACHEA, Structure.AORTA]].astype(bool).sum(axis=1)
    levels = (both == both.max()).nonzero()[0]
    planes = [*choose_views(analysis), views.axial(int(levels[len(levels) // 2]))]
    figure, hu = Figure(figsize=(10, 9), facecolor="black"), anatomy.scan.hu

    def draw(
        row: int, shown: list[View], labels_in: LabelsIn, segments: Sequence[Segment], **style: Any
    ) -> None:
        bottom = (2 - row) / 3
        for column, view in enumerate(shown):
            axes = figure.add_axes((column / len(shown), bottom + 0.035, 0.99 / len(shown), 0.295))
            view.draw(axes, hu, labels_in, segments, anatomy.lobes if row < 2 else None, **style)
        figure.legend(
            handles=[Patch(color=each.colour, label=each.name) for each in segments],
            loc="lower center", bbox_to_anchor=(0.5, bottom), ncols=max(len(segments), 1),
            frameon=False, labelcolor="white", fontsize=9,
        )  # fmt: skip

    draw(0, planes, anatomy.labels.__getitem__, anatomy.segments)
    certainty = level_segments(emphysema.significance, emphysema.null_model)
    draw(1, planes, emphysema.levels_in, certainty)
    lobes = anatomy.labels if anatomy.lobes is None else anatomy.lobes
    sagittal = [views.sagittal(column) for column in _columns(anatomy)]
    draw(2, sagittal, lobes.__getitem__, anatomy.lobe_segments, opacity=_LOBE_OPACITY)
    figure.savefig(path, dpi=100)


def _columns(anatomy: Anatomy) -> list[int]:
    """Return two planes through each lung, from the patient's right to the left."""
    columns, some = [], anatomy.labels[::4, ::4]
    for side in LUNGS:
        if (held := np.flatnonzero((some == side.value).any(axis=(0, 1)))).size:
            inward = held if side == Structure.RIGHT_LUNG else held[::-1]
            columns += [int(inward[int(share * len(held))]) for share in _SAGITTAL_SHARES]
    return sorted(columns)
