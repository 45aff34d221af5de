"""One scale for every scanner: air at -1000 HU and blood at 50 HU (2019 paper, Eq. 9).

A scan reads `air + shares * (surroundings - air)` wherever there is air. The air around the
patient and in the trachea give those unknowns. Each counts as far as it can be trusted, and
what scanners typically do fills the gap.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from steadyct.flags import Notice
from steadyct.harmonization.anchors import Reading
from steadyct.harmonization.flags import AcquisitionFlag

AIR_HU = -1000
BLOOD_HU = 50
EMPHYSEMA_HU = -950

# Means and standard deviations over the real scans.
_TYPICAL_SHARE = (0.04, 0.015)
_TYPICAL_WIDE_PART, _WIDE_SHARE_SPREAD = 0.25, 0.02
_TYPICAL_AIR_HU = (-999.5, 3.5)
_TYPICAL_LUNG_SURROUNDINGS_HU = (270, 390)
_EXTERNAL_ERROR_HU, _TRACHEA_ERROR_HU, _BRONCHUS_ERROR_HU = 0.5, 1.5, 10.0
# What is cut off can be estimated from the rest, until little is left: longest in wide, even air.
_CLIPPING_ERROR_HU = 150
_MAX_SURPRISE_HU, _TRACHEA_SURROUNDINGS_HU = 60, 700
_PARTLY_CLIPPED, _MOSTLY_CLIPPED = 0.4, 0.55
_TISSUE_ERROR_HU = 12
# The aorta counts fully as plain blood between the inner two, and not at all beyond the outer two.
_PLAIN_BLOOD_HU = (10, 25, 70, 85)
_NOTABLE_OFFSET_HU = 15


@dataclass(frozen=True, eq=False)
class AirModel:
    """How air reads in a scan."""

    air_hu: float
    shares: NDArray[np.float64]
    """Of each of `HALOS_MM`."""
    uncertainty_hu: float
    """The standard error that this leaves in the lungs."""

    @classmethod
    def fit(
        cls, external: list[Reading], inner: Reading | None, in_trachea: bool, tissue_offset: float
    ) -> AirModel:
        """Weigh the readings by their errors. Without legible outer air, `tissue_offset` counts."""

        def error(reading: Reading, least: float, clipping_power: int) -> float:
            clipping = _CLIPPING_ERROR_HU * reading.clipped**clipping_power
            return math.hypot(least, reading.error_hu, clipping)

        wide, spread = _TYPICAL_WIDE_PART, _WIDE_SHARE_SPREAD
        rows: list[Sequence[float]] = [(0, 1, 1, *_TYPICAL_SHARE), (0, -wide, 1 - wide, 0, spread)]
        # The narrow halo does not reach the air beyond the clothes.
        rows += [
            (1, 0, air.around_hu[1] - air.hu, air.hu, error(air, _EXTERNAL_ERROR_HU, 8))
            for air in external
        ]
        if not legible(external):
            # An offset is rare, so the tissue is believed only as far as it plainly shows one.
            plain = tissue_offset**4 / (tissue_offset**4 + (2 * _TISSUE_ERROR_HU) ** 4)
            doubt = _TYPICAL_AIR_HU[1] + plain * _TISSUE_ERROR_HU
            rows.append((1, 0, 0, _TYPICAL_AIR_HU[0] + plain * tissue_offset, doubt))
        if inner:
            terms = (1, *(inner.around_hu - inner.hu))
            surprise = abs(inner.hu - float(_least_squares(rows)[0] @ terms))
            # A trachea is believed, and typical scatter doubted, as far as scatter can explain it.
            believed = min(surprise, _MAX_SURPRISE_HU) * in_trachea
            believed *= float(np.interp(inner.clipped, (_PARTLY_CLIPPED, _MOSTLY_CLIPPED), (1, 0)))
            least = math.hypot(
                _TRACHEA_ERROR_HU if in_trachea else _BRONCHUS_ERROR_HU, surprise - believed
            )
            rows.append((*terms, inner.hu, error(inner, least, 3)))
            doubt = math.hypot(_TYPICAL_SHARE[1], believed / (_TRACHEA_SURROUNDINGS_HU))
            rows[0] = (0, 1, 1, _TYPICAL_SHARE[0], doubt)
        (air, *shares), covariance = _least_squares(rows)
        if shares[1] < 0:
            # A sharp kernel can undo the narrow halo, but nothing takes light from far away.
            (air, *shares), _ = _least_squares([*rows, (0, 0, 1, 0, 1e-5)])
        in_lung = np.array([1, *_TYPICAL_LUNG_SURROUNDINGS_HU])
        return cls(float(air), np.array(shares), math.sqrt(in_lung @ covariance @ in_lung))

    def without_scatter(self, reading: Reading) -> float:
        """Return what a place would read without its halo."""
        return float(reading.hu + self.shares @ (reading.hu - reading.around_hu))


def legible(air: list[Reading]) -> bool:
    """Return whether some air shows its level. Mostly clipped air only sets an upper limit."""
    return any(reading.clipped <= _MOSTLY_CLIPPED for reading in air)


def _least_squares(rows: Sequence[Sequence[float]]) -> tuple[NDArray[np.float64], ...]:
    """Return the solution and its covariance. Each row holds terms, a value and its error."""
    table = np.array(rows)
    terms, values = table[:, :-2] / table[:, -1:], table[:, -2] / table[:, -1]
    covariance = np.linalg.inv(terms.T @ terms)
    return covariance @ terms.T @ values, covariance


@dataclass(frozen=True)
class Calibration:
    """The harmonized value is `gain` times the signal without scatter, plus `offset_hu`."""

    air_hu: Annotated[float | None, "HU", "Trachea before calibration"]
    blood_hu: Annotated[float | None, "HU", "Descending aorta before calibration"]
    external_air_hu: Annotated[float | None, "HU", "Air around the patient before calibration"]
    air_anchor: str
    """What showed the scatter: "trachea", "bronchi", or else "typical"."""
    air_clipped: bool
    air_bias_hu: float
    """What the correction for skewed noise took off the air, on average."""
    scatter_share: float
    scanner_offset_hu: float
    """How far above -1000 HU the scan's air reads, away from any tissue."""
    uncertainty_hu: Annotated[float, "HU", "Standard error that calibration leaves in the lungs"]
    aorta_on_scale_hu: float | None
    """The aorta on the scale of air, fat and muscle, by which contrast is judged."""
    gain: float
    offset_hu: float
    contrast: Annotated[bool, "", "Whether contrast fills the aorta"]
    blood_used: bool
    """Whether the aorta set the scale. If not, fat and muscle did."""

    @classmethod
    def of(
        cls,
        air: AirModel,
        external: list[Reading],
        inner: Reading | None,
        in_trachea: bool,
        aorta: Reading | None,
        water_hu: float | None,
        air_bias_hu: float,
    ) -> Calibration:
        """Map air to -1000 HU, and plain blood to 50 HU or else fat and muscle to their own."""
        gain = 1.0 if water_hu is None else -AIR_HU / (water_hu - air.air_hu)
        on_scale = None
        if aorta:
            height = air.without_scatter(aorta) - air.air_hu
            on_scale = AIR_HU + gain * height
            plain = np.interp(on_scale, _PLAIN_BLOOD_HU, (0, 1, 1, 0))
            gain += plain * ((BLOOD_HU - AIR_HU) / height - gain)
        clipped = [bool(r and r.clipped > _MOSTLY_CLIPPED) for r in (inner, *external)]
        contrast = bool((on_scale or 0) > sum(_PLAIN_BLOOD_HU[2:]) / 2)
        usable = None if clipped[0] else inner
        return cls(
            air_hu=float(usable.hu) if usable and in_trachea else None,
            blood_hu=float(aorta.hu) if aorta else None,
            external_air_hu=external[0].hu if external else None,
            air_anchor="typical" if not usable else "trachea" if in_trachea else "bronchi",
            air_clipped=any(clipped),
            air_bias_hu=air_bias_hu,
            scatter_share=float(air.shares.sum()),
            scanner_offset_hu=air.air_hu - AIR_HU,
            uncertainty_hu=air.uncertainty_hu,
            aorta_on_scale_hu=on_scale and float(on_scale),
            gain=float(gain),
            offset_hu=float(AIR_HU - gain * air.air_hu),
            contrast=contrast,
            blood_used=bool((on_scale or 0) > sum(_PLAIN_BLOOD_HU[:2]) / 2) and not contrast,
        )

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What was unusual, and which anchors could not be used."""
        sure = f"Lung density is sure to about {2 * self.uncertainty_hu:.0f} HU."
        aorta = f"The aorta reads {self.aorta_on_scale_hu or 0:.0f} HU"
        notes = {
            AcquisitionFlag.SCANNER_OFFSET: abs(self.scanner_offset_hu) > _NOTABLE_OFFSET_HU
            and f"The scan's air reads {AIR_HU + self.scanner_offset_hu:.0f} HU, not -1000. That "
            "offset is removed from the harmonized scores, but not from those as scanned.",
            AcquisitionFlag.CLIPPED_AIR: self.air_clipped
            and f"Most of the air is clipped at the scan's lowest value. {sure}",
            AcquisitionFlag.NO_INNER_AIR: self.air_anchor == "typical"
            and not self.air_clipped
            and f"Without a trachea or a wide bronchus, typical scatter was assumed. {sure}",
            AcquisitionFlag.NO_EXTERNAL_AIR: self.external_air_hu is None
            and f"The scan shows no air around the patient to calibrate on. {sure}",
            AcquisitionFlag.CONTRAST: self.contrast
            and f"{aorta}, so the scan has contrast. Contrast makes the lungs denser.",
            AcquisitionFlag.AORTA_NOT_BLOOD: self.blood_hu is not None
            and not (self.contrast or self.blood_used)
            and f"{aorta}, too low for blood. Fat and muscle set the scale instead.",
        }
        return tuple(flag.notice(text) for flag, text in notes.items() if text)
