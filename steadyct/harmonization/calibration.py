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
class Calibration:
    """The harmonized value is `gain` times the bias-corrected signal plus `offset_hu`."""

    air_hu: float | None
    """The trachea before calibration; None without one, when air is taken to be right."""
    blood_hu: float | None
    """The aorta before calibration; None without one."""
    contrast: bool
    blood_used: bool
    """If not, water is the upper anchor and stays at 0 HU."""
    air_bias_hu: float
    """What the bias correction took off the air, on average."""
    gain: float
    offset_hu: float

    @classmethod
    def from_anchors(
        cls, air: float | None, blood: float | None, air_bias_hu: float
    ) -> Calibration:
        """Map air to -1000 HU and blood to 50 HU, unless contrast fills the aorta."""
        contrast = blood is not None and blood > _UNENHANCED_BLOOD_HU[1]
        upper, target = 0.0, 0.0
        if blood is not None and _UNENHANCED_BLOOD_HU[0] <= blood <= _UNENHANCED_BLOOD_HU[1]:
            upper, target = blood, BLOOD_HU
        gain = (target - AIR_HU) / (upper - (AIR_HU if air is None else air))
        # Moving the offset by under half a HU makes the emphysema threshold a whole number, so
        # that the rounded image counts exactly the voxels that the uncalibrated scale does.
        boundary = gain * (EMPHYSEMA_HU - 0.5 - upper) + target
        offset = target - gain * upper + (round(boundary + 0.5) - 0.5 - boundary)
        return cls(air, blood, contrast, bool(target), air_bias_hu, gain, offset)

    def threshold(self, hu: float) -> float:
        """Return the harmonized value that matches `hu` on an uncalibrated scan.

        >>> Calibration.from_anchors(air=-953, blood=30, air_bias_hu=0).threshold(-950)
        -997.0
        """
        return round(self.gain * (hu - 0.5) + self.offset_hu + 0.5, 6)

    @property
    def warnings(self) -> tuple[str, ...]:
        """Which anchors could not be used."""
        notes = []
        if self.air_hu is None:
            notes.append(
                "Air was not calibrated, for lack of a trachea. Harmonized densities keep the "
                "scanner's own offset."
            )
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


def anchor_value(values: NDArray[np.floating]) -> float | None:
    """Return the mean of a reference structure, without the wall that a segment may include."""
    if not values.size:
        return None
    kept = values
    for _ in range(10):
        centre = np.median(kept)
        kept = values[np.abs(values - centre) <= 6 * np.median(np.abs(kept - centre)) + 1]
    return float(kept.mean(dtype=np.float64))
