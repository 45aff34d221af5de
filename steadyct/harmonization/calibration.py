"""Two-point calibration on air and blood."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Calibration:
    """The harmonized value is `gain` times the bias-corrected signal plus `offset_hu`."""

    air_hu: float | None
    blood_hu: float | None
    air_source: str
    contrast: bool
    blood_used: bool
    bias_slope: float
    gain: float
    offset_hu: float

    def threshold(self, hu: float) -> float:
        """Return the harmonized value that matches `hu` on an uncalibrated scan."""
        return self.gain * hu + self.offset_hu
