"""The two tests for emphysema in a scan, behind one interface."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray
from scipy import special

from steadyct.emphysema.evidence import EVIDENCE, Evidence
from steadyct.emphysema.fine import FineScan
from steadyct.emphysema.legend import MAX_STATISTIC
from steadyct.emphysema.network import HoleNetwork
from steadyct.emphysema.null import HealthyLung
from steadyct.emphysema.published import WINDOW_MM, PublishedTest
from steadyct.volume.filters import Floats, filter_plane
from steadyct.volume.scan import Scan

STEPS = 128
"""Scores are stored in whole steps of 1 / `STEPS`, so that a histogram of them is exact."""


class VoxelTest(Protocol):
    """Judges the lung in a box of one slice."""

    def __call__(
        self, index: int, box: tuple[slice, ...], lung: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int16], NDArray[Any]]:
        """Return each voxel's normal score in `STEPS`, and a result of the test's own; or 0."""


class AdaptiveScanTest:
    """The evidence for a hole, against that of healthy lungs."""

    def __init__(
        self, fine: FineScan, pixel_mm: tuple[float, float], network: HoleNetwork, null: HealthyLung
    ) -> None:
        self._fine, self._pixel_mm, self._network = fine, pixel_mm, network
        self._steps = np.rint(null.score(EVIDENCE) * STEPS).astype(np.int16)

    def __call__(
        self, index: int, box: tuple[slice, ...], lung: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int16], NDArray[np.bool_]]:
        """Judge a slice, and say where a hole would be like a cyst."""
        evidence = Evidence.in_scan(self._fine, index - self._fine.first[0], self._network)
        rows, columns = (
            np.arange(part.start, part.stop) * step
            for part, step in zip(box, self._pixel_mm, strict=True)
        )
        return evidence.drawn(rows, columns, lung, self._steps)


@dataclass(frozen=True, eq=False)
class PublishedScanTest:
    """The 2016 paper's window, slid over the scan as it was made."""

    scan: Scan
    model: PublishedTest

    def __call__(
        self, index: int, box: tuple[slice, ...], lung: NDArray[np.bool_]
    ) -> tuple[NDArray[np.int16], Floats]:
        """Judge a slice. The statistic is the truncated mean."""
        hu, threshold = self.scan.hu[index][box], self.model.threshold_hu
        dark = lung & (hu < threshold)
        taps = [
            np.ones(2 * round((WINDOW_MM / step - 1) / 2) + 1, np.float32)
            for step in self.scan.pixel_mm
        ]
        count = np.rint(filter_plane(dark, *taps)).astype(np.intp)
        depth = filter_plane(np.where(dark, hu - np.float32(threshold), 0), *taps)
        mean = (threshold + depth / np.maximum(count, 1)).astype(np.float32)
        score = np.zeros(hu.shape, np.float32)
        score[lung] = -special.ndtri(self.model.p_value(mean[lung], count[lung]))
        return np.rint(score.clip(-MAX_STATISTIC, MAX_STATISTIC) * STEPS).astype(
            np.int16
        ), mean * lung
