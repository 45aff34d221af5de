"""What two analyses of one chest hold of the same lung, and its scores in each."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.record import Anatomy
from steadyct.densitometry.histogram import HIGHEST_HU, LOWEST_HU, Histogram
from steadyct.progress import Progress
from steadyct.registration.register import Registration, ScanLungs, register_lungs
from steadyct.registration.tissue import SAME_CHEST_LIKENESS, SharedLung, SharedRegions
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import Mask

DIFFERENT_CHESTS = (
    "The chests do not match: once registered, the vessels of the two scans lie in different "
    "places. Check that both are of one person."
)


@dataclass(frozen=True, eq=False)
class SameTissue:
    """Two standard scans, registered. Its rows of values are those that `regions` gathers."""

    registration: Registration
    regions: SharedRegions
    standard_hu: tuple[NDArray[np.int16], NDArray[np.int16]]

    @classmethod
    def of(
        cls,
        anatomies: tuple[Anatomy, Anatomy],
        standard_hu: tuple[NDArray[np.int16], NDArray[np.int16]],
        progress: Progress,
    ) -> SameTissue:
        """Register the second scan to the first."""
        first, second = (
            ScanLungs(a.scan, hu, a.labels) for a, hu in zip(anatomies, standard_hu, strict=True)
        )
        registration = register_lungs(first, second, progress)
        lungs = (SharedLung(side, match, anatomies) for side, match in registration.lungs.items())
        return cls(registration, SharedRegions(tuple(lungs)), standard_hu)

    @cached_property
    def likeness(self) -> float:
        """The correlation of the vessels, in the lung that matches better."""
        return max((lung.match.likeness() for lung in self.regions.lungs), default=0.0)

    @property
    def is_one_chest(self) -> bool:
        """Whether the scans are of one person, and overlap."""
        return self.likeness >= SAME_CHEST_LIKENESS

    @cached_property
    def volumes_ml(self) -> tuple[Floats, Floats]:
        """The volume of each sample, in each scan."""
        gathered = self.regions.gathered
        first = gathered(lambda lung: np.broadcast_to(lung.cube_ml, lung.lattice.shape))
        return first, first * gathered(lambda lung: lung.volume_ratio)

    def histograms(self, chosen: Mask) -> tuple[Histogram, Histogram]:
        """Return the chosen samples' densities in each scan, counted in microlitres there."""
        first, second = (
            Histogram(np.bincount(bins[chosen], ml[chosen] * 1000).round().astype(np.intp))
            for bins, ml in zip(self._bins, self.volumes_ml, strict=True)
        )
        return first, second

    @cached_property
    def _bins(self) -> list[NDArray[np.intp]]:
        first, second = self.standard_hu
        rows = (
            self.regions.gathered(lambda lung: lung.fixed_values(first.__getitem__)),
            self.regions.gathered(lambda lung: lung.moving_values(second.__getitem__)),
        )
        return [row.clip(LOWEST_HU, HIGHEST_HU).astype(np.intp) - LOWEST_HU for row in rows]
