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
from steadyct.io.padding import PADDING, PADDING_BELOW_HU
from steadyct.io.provenance import processing_of
from steadyct.noise.texture import measure_noise
from steadyct.parallel import map_in_threads, spread_over

_CELL, _CELLS = 4, 3
_FLAT_HU = 50
_MIN_BLOCKS = 100
# A scanner's noise is at least this uneven, and more so the coarser its grain in pixels.
_GRAINS, _LEAST_UNEVENNESS = (0.55, 0.9), (0.6, 1.0)
_CALIBRATED_WITHIN_HU = 1.2
_HARMONIZED_GRAIN, _HARMONIZED_GRAIN_MM = 1.05, 0.8


def refuse_marked(image: sitk.Image) -> None:
    """Refuse an image whose header says that it was processed."""
    if processing := processing_of(image):
        raise _refusal(f"was {processing} by SteadyCT")


def refuse_processed(anatomy: Anatomy) -> None:
    """Refuse a scan whose content shows that it was processed."""
    hu, noise = anatomy.scan.hu, measure_noise(anatomy.scan.hu)
    if noise.sd_hu < 1:
        return
    # The width of a Gaussian blur that would make neighbours this alike.
    grain = 1 / np.sqrt(-4 * np.log(np.clip(noise.correlation[1], 0.01, 0.999)))
    ratios = np.concatenate(map_in_threads(_unevenness, [hu[z] for z in spread_over(len(hu), 12)]))
    if len(ratios) >= _MIN_BLOCKS:
        least = np.interp(grain, _GRAINS, _LEAST_UNEVENNESS) * (1 - 1.5 / np.sqrt(len(ratios)))
        if np.median(ratios) < least:
            raise _refusal(
                "has noise more even than a scanner's, so it was stabilized or harmonized"
            )
    trachea = anchor_value(
        anatomy.reference_values(Structure.TRACHEA, lambda z: anatomy.scan.hu[z].astype(np.float32))
    )
    calibrated = trachea is not None and abs(trachea - AIR_HU) < _CALIBRATED_WITHIN_HU
    if calibrated and grain > max(
        _HARMONIZED_GRAIN, _HARMONIZED_GRAIN_MM / min(anatomy.scan.pixel_mm)
    ):
        raise _refusal("has had its noise removed and its air calibrated, so it was harmonized")


def _refusal(reason: str) -> InputError:
    return InputError(
        f"This scan {reason}. The emphysema test and the original scores need the scan as the "
        "scanner made it: use the original."
    )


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
    # Clipping evens the noise too, so clipped blocks are left out.
    unclipped = blocks(plane == plane[plane != PADDING].min(initial=0)).mean(axis=(1, 2, 3)) < 0.02
    flat = (
        unclipped
        & (np.ptp(level, axis=(1, 2, 3)) < _FLAT_HU)
        & (level[:, 0, 0, 0] > PADDING_BELOW_HU)
    )
    energy = blocks(np.square(plane - mean))[flat].mean(axis=3)
    energy = energy[energy.mean(axis=(1, 2)) > 2]
    by_chance = energy.var(axis=2, ddof=1).mean(axis=1) / _CELLS**2
    return np.asarray(energy.mean(axis=2).var(axis=1, ddof=1) / np.maximum(by_chance, 1e-6))
