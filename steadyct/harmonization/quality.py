"""What a scan reveals about its own sharpness and noise."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class ScanQuality:
    """Measured on the scan as it was given, except where a field says "matched"."""

    noise_hu: float
    """Standard deviation of the noise in uniform soft tissue."""
    resolution_mm: float
    """In-plane distance over which an edge rises from 10% to 90%."""
    reference_resolution_mm: float
    slice_spacing_mm: float
    sharpness: Literal["softer", "reference", "sharper"]
    thick_slices: bool
    clipped_percent: float
    """Share of the lung voxels that sit on the scanner's lowest value."""
    matched_noise_hu: float
    """`noise_hu` after resolution matching."""
