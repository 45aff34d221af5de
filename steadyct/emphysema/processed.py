"""Recognising a scan that SteadyCT has already processed, even after its header was lost.

The test needs the scanner's own HU scale and texture, which cannot be recovered from such a copy.
"""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import Structure
from steadyct.errors import InputError
from steadyct.filters import box_taps, filter_plane
from steadyct.harmonization.calibration import AIR_HU, anchor_value
from steadyct.io.provenance import processing_of
from steadyct.noise.texture import measure_noise
from steadyct.parallel import spread_over

_CELL, _CELLS = 4, 3
_FLAT_HU = 80
_MIN_BLOCKS = 40
_MAX_STABILIZED_RATIO = 0.55
_CALIBRATED_WITHIN_HU = 1.5
_HARMONIZED_GRAIN_MM = 0.75


def refuse_marked(image: sitk.Image) -> None:
    """Refuse an image whose header says that it was processed."""
    if processing := processing_of(image):
        raise _refusal(f"was {processing} by SteadyCT")


def refuse_processed(anatomy: Anatomy) -> None:
    """Refuse a scan whose content shows that it was processed."""
    if _noise_is_levelled(anatomy.scan.hu):
        raise _refusal("has noise more even than a scanner's, so it was stabilized or harmonized")
    noise = measure_noise(anatomy.scan.hu)
    if noise.sd_hu < 1 or len(noise.correlation) < 2:
        return
    # The width of a Gaussian blur that would make neighbours this alike.
    grain_mm = min(anatomy.scan.pixel_mm) / np.sqrt(
        -4 * np.log(np.clip(noise.correlation[1], 0.01, 0.999))
    )
    trachea = anchor_value(
        anatomy.reference_values(Structure.TRACHEA, lambda z: anatomy.scan.hu[z].astype(np.float32))
    )
    calibrated = trachea is not None and abs(trachea - AIR_HU) < _CALIBRATED_WITHIN_HU
    if calibrated and grain_mm > _HARMONIZED_GRAIN_MM:
        raise _refusal("has had its noise removed and its air calibrated, so it was harmonized")


def _refusal(reason: str) -> InputError:
    return InputError(
        f"This scan {reason}. The emphysema test and the original scores need the scan as the "
        "scanner made it: use the original."
    )


def _noise_is_levelled(hu: NDArray[np.int16]) -> bool:
    ratios = np.concatenate([_unevenness(hu[index]) for index in spread_over(len(hu), 6)])
    return len(ratios) >= _MIN_BLOCKS and np.median(ratios) < _MAX_STABILIZED_RATIO


def _unevenness(plane: NDArray[np.int16]) -> NDArray[np.float32]:
    """Return, for flat blocks, how much their quarters' noise differs relative to chance."""
    side = 2 * _CELLS * _CELL
    rows, columns = np.floor_divide(plane.shape, side)
    mean = filter_plane(plane, box_taps(3), box_taps(3))

    def blocks(array: NDArray[np.float32]) -> NDArray[np.float32]:
        parts = array[: rows * side, : columns * side].reshape(
            rows, 2, _CELLS, _CELL, columns, 2, _CELLS, _CELL
        )
        return parts.transpose(0, 4, 1, 5, 2, 6, 3, 7).reshape(-1, 4, _CELLS**2, _CELL**2)

    level = blocks(mean)
    # Air is left out: clipping at -1024 HU evens its noise too.
    flat = (np.ptp(level, axis=(1, 2, 3)) < _FLAT_HU) & (level.min(axis=(1, 2, 3)) > -900)
    energy = blocks(np.square(plane - mean))[flat].mean(axis=3)
    energy = energy[energy.mean(axis=(1, 2)) > 2]
    by_chance = energy.var(axis=2, ddof=1).mean(axis=1) / _CELLS**2
    return np.asarray(energy.mean(axis=2).var(axis=1, ddof=1) / np.maximum(by_chance, 1e-6))
