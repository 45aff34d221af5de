"""Density scores from a histogram of whole HU, by the Chest Imaging Platform's conventions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

LOW_ATTENUATION_HU = (-950, -925, -910, -856)
HIGH_ATTENUATION_HU = (-700, -600, -500, -250)
PERCENTILES = (10, 15)

LOWEST_HU, HIGHEST_HU = -2048, 6143
"""Values beyond these, such as metal on an extended scale, count as these."""


@dataclass(frozen=True, eq=False)
class Histogram:
    """`counts[i]` voxels have the value `LOWEST_HU` + i."""

    counts: NDArray[np.intp]

    @property
    def hu(self) -> NDArray[np.intp]:
        """The value of each bin."""
        return np.arange(len(self.counts)) + LOWEST_HU

    @property
    def voxels(self) -> int:
        """How many voxels there are."""
        return int(self.counts.sum())

    def percent(self, selected: NDArray[np.bool_]) -> float:
        """Return the share of the voxels that lie in the selected bins."""
        return float(100 * self.counts[selected].sum() / self.counts.sum())

    def percentile(self, percent: float) -> float:
        """Interpolate linearly between the sorted voxels."""
        rank = percent / 100 * (self.counts.sum() - 1)
        below, above = self.hu[
            np.searchsorted(self.counts.cumsum(), [np.floor(rank), np.ceil(rank)], "right")
        ]
        return float(below + (above - below) * (rank % 1))

    def curve(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Return HU, and the percentage of voxels in a 5 HU bin there, over the lung's range."""
        counts, edges = np.histogram(self.hu, np.arange(-1052.5, -495, 5), weights=self.counts)
        return edges[:-1] + 2.5, 100 * counts / self.counts.sum()

    def scores(self, voxel_ml: float, volume_ratio: float | None) -> dict[str, float | None]:
        """Return every score.

        `volume_ratio` is the lungs' volume over the reference volume. As in a sponge, density
        above air is taken to fall in proportion as the lungs expand.
        """
        hu = self.hu
        mean = float(np.average(hu, weights=self.counts))
        perc15 = self.percentile(15)
        return {
            **{f"laa{-t}_percent": self.percent(hu < t) for t in LOW_ATTENUATION_HU},
            **{f"haa{-t}_percent": self.percent(hu > t) for t in HIGH_ATTENUATION_HU},
            **{f"perc{p}_hu": self.percentile(p) for p in PERCENTILES},
            "adjusted_perc15_hu": volume_ratio and (perc15 + 1000) * volume_ratio - 1000,
            "median_hu": self.percentile(50),
            "mean_hu": mean,
            "sd_hu": float(np.sqrt(np.average((hu - mean) ** 2, weights=self.counts))),
            "mass_g": float((density_g_per_ml(hu) * self.counts).sum() * voxel_ml),
        }


def density_g_per_ml(hu: NDArray[np.intp]) -> NDArray[np.float64]:
    """Convert HU to physical density, piece by piece. Nothing is lighter than air."""
    return np.select(
        [hu < -98, hu <= 18, hu <= 100],
        [
            np.interp(hu, (-1000, -98), (0.00121, 0.93)),
            1.018 + 0.893e-3 * hu,
            1.003 + 1.169e-3 * hu,
        ],
        1.017 + 0.592e-3 * hu,
    )
