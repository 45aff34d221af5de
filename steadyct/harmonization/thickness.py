"""How thick a scan's slices really are, which their spacing does not say."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.harmonization.air import fine_detail
from steadyct.parallel import map_in_threads, spread_over
from steadyct.volume.filters import Floats, box_taps, filter_plane
from steadyct.volume.header import Header
from steadyct.volume.scan import Scan

_PLACES = 4
_REACH_MM = 8
_SOFT_TISSUE_HU = (-200, 300)
_FLAT_HU = 40
_MIN_PIXELS = 2000
_UNCORRELATED = 0.03
# Slices that only touch share some noise too, since a helical scanner's profile is no box.
_TOUCHING_WIDTH, _TOUCHING_SPREAD = 1.75, 0.6
# A header is overruled only where the scan was plainly resampled or averaged since.
_HEADER_DOUBT = 1.6
_REFORMAT_RATIO = 1.25


@dataclass(frozen=True)
class Slicing:
    """The slices as they were reconstructed or reformatted."""

    plane: str
    """One of "axial", "coronal" and "sagittal"."""
    spacing_mm: float
    thickness_mm: float
    source: str
    """Of the thickness: "header", "spacing", or "measured" from noise that slices share."""


def measure_slicing(scan: Scan, header: Header) -> Slicing:
    """Take the header's thickness or the spacing, unless the noise shows thicker slices."""
    spacings = scan.spacing_mm
    axis = int(np.argmax(spacings))
    if spacings[axis] < _REFORMAT_RATIO * sorted(spacings)[1]:
        axis = 0
    thickness, source, doubt = header.slice_thickness_mm, "header", _HEADER_DOUBT
    if thickness is None:
        thickness, source, doubt = spacings[axis], "spacing", 1.0
    if axis == 0:
        overlap = _slices_sharing_noise(scan) - _TOUCHING_WIDTH
        overlap *= float(np.clip(overlap / _TOUCHING_SPREAD, 0, 1))
        if overlap > 0.1 and spacings[0] * (1 + overlap) > doubt * thickness:
            thickness, source = round(spacings[0] * (1 + overlap), 2), "measured"
    return Slicing(("axial", "coronal", "sagittal")[axis], spacings[axis], thickness, source)


def _slices_sharing_noise(scan: Scan) -> float:
    """Return the noise's correlation summed over all lags: a box's width, in slices."""
    hu = scan.hu[:, scan.hu.shape[1] // 4 : -scan.hu.shape[1] // 4 or None]
    lags = min(round(_REACH_MM / scan.spacing_mm[0]), len(hu) - 1)

    def agreement(first: int) -> tuple[list[float], int]:
        mean = filter_plane(hu[first], box_taps(3), box_taps(3))
        flat = (mean > _SOFT_TISSUE_HU[0]) & (mean < _SOFT_TISSUE_HU[1])
        for axis in (0, 1):
            flat &= np.abs(np.roll(mean, 4, axis) - np.roll(mean, -4, axis)) < _FLAT_HU
        # Signs ignore the rare strong edge, and their agreement gives the noise's correlation.
        own = _noise_signs(hu[first])[flat]
        totals = [0.0] * lags
        for lag in range(lags):
            totals[lag] = float(np.sum(own * _noise_signs(hu[first + lag + 1])[flat]))
            if totals[lag] <= _UNCORRELATED * own.size:
                break
        return totals, own.size

    totals, sizes = zip(
        *map_in_threads(agreement, spread_over(len(hu) - lags, _PLACES)), strict=True
    )
    correlation = np.sin(np.pi / 2 * np.sum(totals, axis=0) / max(sum(sizes), _MIN_PIXELS))
    return 1 + 2 * float(np.maximum(correlation, 0).sum())


def _noise_signs(plane: NDArray[np.int16]) -> Floats:
    # Where there is no noise, the filter's rounding error would agree from slice to slice.
    return np.sign(fine_detail(plane).round(2))
