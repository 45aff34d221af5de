"""Harmonization of a chest CT."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.segment import Anatomy, find_anatomy
from steadyct.anatomy.structures import Structure
from steadyct.harmonization.calibration import Calibration
from steadyct.harmonization.quality import ScanQuality
from steadyct.harmonization.resolution import ResolutionMatch, match_resolution
from steadyct.io.scan import PADDING, Scan
from steadyct.options import DETAIL, KEEP_RESOLUTION
from steadyct.progress import Progress


@dataclass(frozen=True, eq=False)
class AirSamples:
    """Air against the local variance of the noise (HU squared), for a plot."""

    variance: NDArray[np.float32]
    before_hu: NDArray[np.float32]
    after_hu: NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Harmonization:
    """A harmonized scan, and what was measured to make it."""

    scan: Scan
    anatomy: Anatomy
    hu: NDArray[np.int16]
    calibration: Calibration
    quality: ScanQuality
    air_samples: AirSamples
    warnings: tuple[str, ...]

    @cached_property
    def image(self) -> sitk.Image:
        """The harmonized scan on the original grid."""
        return self.scan.to_image(self.hu, restore_padding=True)


def harmonize(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    detail: float = DETAIL.default,
    keep_resolution: bool = KEEP_RESOLUTION.default,
    progress: Progress | None = None,
) -> Harmonization:
    """Make a chest CT read as it would with any other kernel or dose."""
    scan = Scan.from_image(image)
    anatomy = find_anatomy(scan, segmentation)
    match = match_resolution(scan, anatomy)
    return harmonize_scan(
        match, anatomy, detail=detail, keep_resolution=keep_resolution, progress=progress
    )


def harmonize_scan(
    match: ResolutionMatch,
    anatomy: Anatomy,
    *,
    detail: float = DETAIL.default,
    keep_resolution: bool = KEEP_RESOLUTION.default,
    progress: Progress | None = None,
) -> Harmonization:
    """Harmonize a scan whose anatomy and resolution are known."""
    source = match.original if keep_resolution else match.scan
    trachea = source.hu[anatomy.labels == Structure.TRACHEA].astype(np.float32)
    air = float(trachea.mean()) if trachea.size else None
    offset = 0 if air is None else round(-1000 - air)
    hu = np.where(source.hu == PADDING, source.hu, source.hu + np.int16(offset))
    calibration = Calibration(air, None, "trachea", False, False, 0.0, 1.0, offset)
    before = trachea[:2000]
    samples = AirSamples((before - (air or 0)) ** 2, before, before + offset)
    return Harmonization(
        match.original, anatomy, hu, calibration, match.quality, samples, match.warnings
    )
