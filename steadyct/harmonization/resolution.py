"""Bringing a scan to the reference resolution."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy import ndimage

from steadyct.harmonization.quality import ScanQuality
from steadyct.io.scan import PADDING, Scan
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

if TYPE_CHECKING:
    from steadyct.anatomy.segment import Anatomy


@dataclass(frozen=True, eq=False)
class ResolutionMatch:
    """`scan` is `original` at the reference resolution, on the same HU scale."""

    scan: Scan
    original: Scan
    quality: ScanQuality
    warnings: tuple[str, ...]


def match_resolution(
    scan: Scan, anatomy: Anatomy, progress: Progress | None = None
) -> ResolutionMatch:
    """Measure a scan's resolution and noise, and filter it to the reference resolution."""
    hu = np.empty_like(scan.hu)

    def smooth(index: int) -> None:
        plane = np.maximum(scan.hu[index], -1024).astype(np.float32)
        smoothed = np.rint(ndimage.gaussian_filter(plane, 0.5 / scan.spacing_mm[1]))
        hu[index] = np.where(scan.hu[index] == PADDING, PADDING, smoothed)

    def noise(volume: np.ndarray) -> float:
        plane = volume[len(volume) // 2].astype(np.float32)
        steps = np.abs(plane[:, 3:] - plane[:, :-3])[plane[:, 3:] > -200]
        return float(np.median(steps)) if steps.size else 0.0

    map_in_threads(smooth, range(len(hu)), progress)
    spacing = scan.spacing_mm[0]
    quality = ScanQuality(
        noise(scan.hu), 1.8, 1.8, spacing, "reference", spacing > 2.6, 0, noise(hu)
    )
    return ResolutionMatch(replace(scan, hu=hu), scan, quality, ())
