"""Two-point calibration on the air in the trachea and the blood in the aorta (2019, Eq. 9)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

AIR_HU = -1000
BLOOD_HU = 50
EMPHYSEMA_HU = -950

_UNENHANCED_BLOOD_HU = (10, 75)


@dataclass(frozen=True)
class Scale:
    """The harmonized value is `gain` times the corrected signal plus `offset_hu`."""

    gain: float
    offset_hu: float
    threshold_hu: int
    """The harmonized value that matches -950 HU on the uncalibrated scan."""

    @classmethod
    def through(cls, air: float, blood: float | None, emphysema_shift: float) -> Scale:
        """Map air to -1000 HU, and blood to 50 HU or, without it, water to 0 HU.

        >>> Scale.through(air=-953, blood=30, emphysema_shift=0).threshold_hu
        -997
        """
        upper, target = (0.0, 0.0) if blood is None else (blood, BLOOD_HU)
        gain = (target - AIR_HU) / (upper - air)
        # Moving air by about half a HU at most makes the threshold a whole number, so that the
        # rounded image counts the same voxels as the rounded, uncalibrated one would.
        depth = upper - (EMPHYSEMA_HU - 0.5 + emphysema_shift)
        threshold = round(target - gain * depth + 0.5)
        gain = (target - (threshold - 0.5)) / depth
        return cls(gain, target - gain * upper, threshold)


@dataclass(frozen=True)
class Calibration:
    """What was measured in the reference structures, and the scale that follows from it."""

    air_hu: float | None
    """The trachea after the bias correction; None without one."""
    blood_hu: float | None
    """The aorta after the bias correction; None without one."""
    external_air_hu: float | None
    air_bias_hu: float
    """What the bias correction took off the air, on average."""
    scatter_share: float
    scale: Scale

    @property
    def contrast(self) -> bool:
        """Whether contrast fills the aorta."""
        return self.blood_hu is not None and self.blood_hu > _UNENHANCED_BLOOD_HU[1]

    @property
    def blood_used(self) -> bool:
        """Whether the aorta was mapped to 50 HU. If not, water stays at 0 HU."""
        return is_plain_blood(self.blood_hu)

    def threshold(self, hu: float) -> float:
        """Return the value in the harmonized lungs that matches `hu` on an uncalibrated scan."""
        slope = self.scale.gain * (1 + self.scatter_share)
        return self.scale.threshold_hu + slope * (hu - EMPHYSEMA_HU)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Which anchors could not be used."""
        notes = []
        if self.air_hu is None:
            notes.append(
                "Without a trachea, air inside the body was not calibrated. Harmonized densities "
                "keep the scatter that makes lungs read some 20 HU high."
            )
        elif self.external_air_hu is None:
            notes.append("The scan shows no external air, so that was taken to read -1000 HU.")
        if self.contrast:
            notes.append(
                f"The aorta reads {self.blood_hu:.0f} HU, so the scan has contrast. It was "
                "calibrated on air and water instead. Contrast makes the lungs denser."
            )
        elif self.blood_hu is not None and not self.blood_used:
            notes.append(
                f"The aorta reads {self.blood_hu:.0f} HU, too low for blood. The scan was "
                "calibrated on air and water instead."
            )
        return tuple(notes)


def is_plain_blood(hu: float | None) -> bool:
    """Whether an aorta reads as blood without contrast does."""
    return hu is not None and _UNENHANCED_BLOOD_HU[0] <= hu <= _UNENHANCED_BLOOD_HU[1]


def anchor_value(values: NDArray[np.floating]) -> float | None:
    """Return the mean of a reference structure, without the wall that a segment may include."""
    if not values.size:
        return None
    kept = values
    for _ in range(10):
        centre = np.median(kept)
        kept = values[np.abs(values - centre) <= 6 * np.median(np.abs(kept - centre)) + 1]
    return float(kept.mean(dtype=np.float64))
