"""Two visits in order of time, with the lung that they share and its local change."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.findings import Findings
from steadyct.analysis.local_change import LocalChange
from steadyct.analysis.same_tissue import SameTissue
from steadyct.io.visit import Visit
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.registration.missing import MissingPart, find_missing
from steadyct.registration.tissue import SharedLung
from steadyct.volume.morphology import Mask


@dataclass(frozen=True, eq=False)
class Comparison:
    """Each list has an entry for each shared lung, and none if the chests do not match."""

    earlier: Findings
    later: Findings
    years: float | None
    is_reversed: bool
    """Whether the visits were given in the other order."""
    has_two_names: bool
    """Whether the headers name different patients."""
    same_patient: bool
    tissue: SameTissue
    missing: list[MissingPart]
    compared: list[Mask]
    local: list[LocalChange]

    @classmethod
    def of(
        cls,
        earlier: Findings,
        later: Findings,
        visits: tuple[Visit, Visit],
        same_patient: bool,
        progress: Progress,
    ) -> Comparison:
        """Order the visits, register them, and leave out what only one of them holds."""
        first, second = visits
        years = (second.date - first.date).days / 365.25 if first.date and second.date else None
        if is_reversed := (years or 0) < 0:
            earlier, later = later, earlier
        standard = earlier.standard_hu, later.standard_hu
        tissue = SameTissue.of((earlier.anatomy, later.anatomy), standard, progress.part(0, 0.7))
        missing: list[MissingPart] = []
        compared: list[Mask] = []
        local: list[LocalChange] = []
        if tissue.is_one_chest:
            progress = progress.part(0.7, 1, "Comparing")
            regions, missing, compared = find_missing(tissue.regions, progress)
            matches = {lung.side: lung.match for lung in regions.lungs}
            tissue = SameTissue(replace(tissue.registration, lungs=matches), regions, standard)
            lungs = list(zip(regions.lungs, compared, strict=True))
            local = map_in_threads(lambda each: LocalChange.of(*each), lungs, progress)
        two_names = first.is_of_another_patient_than(second)
        return cls(
            earlier, later, years and abs(years), is_reversed, two_names, same_patient, tissue,
            missing, compared, local,
        )  # fmt: skip

    @cached_property
    def marks(self) -> list[tuple[Mask, Mask]]:
        """The cubes that each visit's map marks as emphysema."""

        def marked(lung: SharedLung) -> tuple[Mask, Mask]:
            first = lung.fixed_values(self.earlier.emphysema.levels_in)
            return first > 0, lung.moving_values(self.later.emphysema.levels_in) > 0

        return map_in_threads(marked, self.tissue.regions.lungs if self.local else ())

    @cached_property
    def holes(self) -> list[NDArray[np.uint8]]:
        """A `Hole` or 0 for each cube."""
        return [each.holes(*marks) for each, marks in zip(self.local, self.marks, strict=True)]
