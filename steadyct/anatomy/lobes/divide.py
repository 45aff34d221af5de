"""Drawing one lung's lobes into the lobe map."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.lobes.lung import Lung, Supply
from steadyct.anatomy.lobes.marks import Marks
from steadyct.anatomy.lobes.outline import Outline
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.anatomy.lobes.tracing import Search
from steadyct.anatomy.structures import Fissure, Lobe
from steadyct.progress import Progress

_BOTH = Lobe.RIGHT_UPPER_AND_MIDDLE


def trace_borders(
    lung: Lung, supply: Supply, marks: Marks, progress: Progress
) -> dict[Fissure, FissureSurface]:
    """Return the best surface for each of the lung's fissures."""
    surfaces: dict[Fissure, FissureSurface] = {}
    for fissure in lung.fissures:
        progress.report(0.4)
        oblique = surfaces.get(Fissure.RIGHT_OBLIQUE)
        surfaces[fissure] = Search(lung, supply, fissure, marks.on(fissure)).trace(above=oblique)
    return surfaces


def draw_lobes(
    lung: Lung, surfaces: Mapping[Fissure, FissureSurface], labels: NDArray[np.uint8],
    lobes: NDArray[np.uint8],
) -> None:  # fmt: skip
    """Divide all of the lung by these surfaces."""
    box, lower = lung.fine_box, np.uint8(lung.fissures[0].below)
    for own, plane in zip(labels[box], lobes[box], strict=True):
        np.putmask(plane, own == lung.side.value, lower)
    for fissure, surface in surfaces.items():
        _move_border(lung, fissure, surface, lobes)


def redraw_marked(
    lung: Lung, surfaces: Mapping[Fissure, FissureSurface], marks: Marks, lobes: NDArray[np.uint8]
) -> None:
    """Move the marked borders of supplied lobes, and leave the others as they were drawn."""
    horizontal = Fissure.RIGHT_HORIZONTAL
    drawn = horizontal in surfaces and Outline.of(lung, lung.sample(lobes), horizontal)
    for fissure, surface in surfaces.items():
        if fissure in marks.points:
            _move_border(lung, fissure, surface, lobes)
        elif fissure is horizontal and drawn:
            drawn.surface.paint(lobes, lung, {_BOTH: (Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE)})


def relabel(lung: Lung, lobes: NDArray[np.uint8], old: list[Lobe], new: int) -> None:
    """Give some of the lung's lobes another value."""
    values = np.arange(len(Lobe) + 1, dtype=np.uint8)
    values[old] = new
    for plane in lobes[lung.fine_box]:
        plane[...] = values.take(plane)


def _move_border(
    lung: Lung, fissure: Fissure, surface: FissureSurface, lobes: NDArray[np.uint8]
) -> None:
    if fissure is Fissure.RIGHT_HORIZONTAL:
        outcomes = dict.fromkeys(
            [*fissure.above, fissure.below, _BOTH], (*fissure.above, fissure.below)
        )
    else:
        outcomes = {lobe: (lobe, fissure.below) for lobe in fissure.above}
        outcomes[fissure.below] = outcomes[fissure.above[-1]]
    surface.paint(lobes, lung, outcomes)
