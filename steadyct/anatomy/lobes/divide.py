"""Drawing one lung's lobes. Lobe maps here cover the lung's `fine_box`, and hold no other lung."""

from dataclasses import dataclass, field, replace

import numpy as np

from steadyct.anatomy.fissures import Border, Mending
from steadyct.anatomy.lobes.lung import Lung
from steadyct.anatomy.lobes.marks import Mark, all_named, positions_on, stray_points
from steadyct.anatomy.lobes.measure import measure_borders, outline_of
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.anatomy.lobes.tracing import ending_on, trace_border
from steadyct.anatomy.lobes.verdict import lobe_notices, standing_borders
from steadyct.anatomy.lobes.vessels import Supply
from steadyct.anatomy.record import lobe_volumes
from steadyct.anatomy.structures import Fissure, Lobe
from steadyct.arrays import Bytes
from steadyct.flags import Notice
from steadyct.progress import Progress

_BOTH = Lobe.RIGHT_UPPER_AND_MIDDLE


@dataclass(frozen=True, eq=False)
class Division:
    """One lung's lobes, if it has any; their borders; and what to say of them."""

    lobes: Bytes | None = None
    source: str = "found"
    borders: dict[Fissure, Border] = field(default_factory=dict)
    surfaces: dict[Fissure, FissureSurface] = field(default_factory=dict)
    """Those that were tried, whether they stand or not."""
    notices: tuple[Notice, ...] = ()
    mending: Mending | None = None


@dataclass(frozen=True, eq=False)
class Divider:
    """What is known when a lung is divided."""

    lung: Lung
    supply: Supply
    labels: Bytes
    """The whole scan's."""
    progress: Progress

    def divide(self, marks: list[Mark], supplied: Bytes | None) -> Division:
        """Draw the lobes, unless they were supplied, and fit their borders to any marks."""
        division, voxel_ml = self._drawn([], supplied), self.lung.scan.voxel_ml
        volumes = lobe_volumes(division.lobes, voxel_ml)
        if marks:
            found = division if supplied is None else self._drawn([], None)
            before_ml, marks = volumes, all_named(marks, found.surfaces)
            division = self._drawn(marks, supplied)
            volumes = lobe_volumes(division.lobes, voxel_ml)
            strays = stray_points(self.lung, marks, found.surfaces, found.borders, division.borders)
            mending = Mending(before_ml, volumes, list(strays))
            division = replace(division, mending=mending)
        notices = lobe_notices(self.lung, self.supply, division.borders, volumes)
        return replace(division, notices=tuple(notices))

    def _drawn(self, marks: list[Mark], supplied: Bytes | None) -> Division:
        """Trace every border of a lung without lobes, and the marked ones of supplied lobes."""
        lung, surfaces = self.lung, dict[Fissure, FissureSurface]()
        if supplied is None:
            lobes = np.equal(self.labels[lung.fine_box], lung.side.value).view(np.uint8)
            lobes *= np.uint8(lung.fissures[0].below)
        else:
            lobes = supplied.copy()
        for fissure in lung.fissures:
            self.progress.report(0.4)
            positions, outcomes = positions_on(marks, fissure), _outcomes(fissure)
            if supplied is None or len(positions):
                part = lung.divided_by(fissure, lobes)
                surface = trace_border(lung, part, self.supply, fissure, positions)
                oblique = surfaces.get(Fissure.RIGHT_OBLIQUE)
                surfaces[fissure] = ending_on(oblique, surface, lung) if oblique else surface
                surfaces[fissure].paint(lobes, lung, outcomes)
            elif marks and (outline := outline_of(lung, lung.sample(supplied), fissure)):
                surfaces[fissure] = outline[0]
                if fissure is Fissure.RIGHT_HORIZONTAL:
                    # Only lung that the oblique border has moved up is still undivided.
                    surfaces[fissure].paint(lobes, lung, {_BOTH: outcomes[_BOTH]})
        borders = measure_borders(lung, self.supply, lobes)
        if supplied is None:
            kept = standing_borders(lung, self.supply, borders, {mark.fissure for mark in marks})
            if not kept:
                return Division(surfaces=surfaces)
            if kept != lung.fissures:
                surface.paint(lobes, lung, dict.fromkeys(_BOTH.parts, (_BOTH, _BOTH)))
                borders = measure_borders(lung, self.supply, lobes)
        borders = {f: replace(own, marks=len(positions_on(marks, f))) for f, own in borders.items()}
        return Division(lobes, "found" if supplied is None else "supplied", borders, surfaces)


def _outcomes(fissure: Fissure) -> dict[Lobe, tuple[Lobe, ...]]:
    """Return what each lobe that a border runs through becomes above it, and below it."""
    above, below = fissure.above, fissure.below
    if fissure is Fissure.RIGHT_HORIZONTAL:
        return dict.fromkeys(_BOTH.parts, (*above, below))
    return {lobe: (lobe, below) for lobe in above} | {below: (above[-1], below)}
