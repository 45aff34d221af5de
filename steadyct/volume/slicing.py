"""How thick a scan's slices really are, which their spacing does not say."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.parallel import map_in_threads, spread_over
from steadyct.volume.filters import Floats, box_taps, filter_plane, fine_detail
from steadyct.volume.header import Header
from steadyct.volume.scan import Scan

REFORMAT_RATIO = 1.25
"""Scanners make square pixels. A spacing this much wider is that between reformatted slices."""

SOFT_TISSUE_HU = (-200, 300)
"""From fat to enhanced blood, with room for noise and a scanner's offset."""

# Slices that only touch share some noise too, since a helical scanner's profile is no box. Such
# scans among the public ones measure up to this many slices, give or take the second figure.
_TOUCHING_WIDTH, _TOUCHING_SPREAD = 1.75, 0.6
# So a header is overruled only as the measured thickness passes from one to the other multiple.
_HEADER_DOUBT = (1.3, 1.9)


@dataclass(frozen=True)
class Slicing:
    """The slices as they were reconstructed or reformatted."""

    plane: str
    """One of "axial", "coronal" and "sagittal"."""
    spacing_mm: float
    thickness_mm: float
    source: str
    """Of the thickness: "header", "spacing", or "measured" from noise that slices share."""


def measure_slicing(scan: Scan) -> Slicing:
    """Take the header's thickness or the spacing, unless the noise shows thicker slices."""
    spacings = scan.spacing_mm
    axis = int(np.argmax(spacings))
    if spacings[axis] < REFORMAT_RATIO * sorted(spacings)[1]:
        axis = 0
    stated = Header.of(scan.source).slice_thickness_mm
    thickness, source = (stated, "header") if stated else (spacings[axis], "spacing")
    if axis == 0:
        overlap = _slices_sharing_noise(scan) - _TOUCHING_WIDTH
        overlap *= float(np.clip(overlap / _TOUCHING_SPREAD, 0, 1))
        measured = spacings[0] * (1 + overlap)
        trust = float(np.interp(measured / thickness, _HEADER_DOUBT, (0, 1)))
        # Without an overlap, slices may be any thinner than their spacing.
        trust = trust * min(overlap / _TOUCHING_SPREAD, 1) if stated else 1
        if added := round(trust * (measured - thickness), 2):
            thickness, source = thickness + added, "measured"
    return Slicing(("axial", "coronal", "sagittal")[axis], spacings[axis], thickness, source)


def _slices_sharing_noise(scan: Scan) -> float:
    """Return the noise's correlation summed over lags of up to 8 mm: a box's width, in slices."""
    hu = scan.hu[:, scan.hu.shape[1] // 4 : -scan.hu.shape[1] // 4 or None]
    lags = min(round(8 / scan.spacing_mm[0]), len(hu) - 1)

    def agreement(first: int) -> tuple[list[float], int]:
        mean = filter_plane(hu[first], box_taps(3), box_taps(3))
        flat = (mean > SOFT_TISSUE_HU[0]) & (mean < SOFT_TISSUE_HU[1])
        for axis in (0, 1):  # less than the step from fat to muscle, by far
            flat &= np.abs(np.roll(mean, 4, axis) - np.roll(mean, -4, axis)) < 40
        # Signs ignore the rare strong edge, and their agreement gives the noise's correlation.
        own = _noise_signs(hu[first])[flat]
        totals = [0.0] * lags
        for lag in range(lags):
            totals[lag] = float(np.sum(own * _noise_signs(hu[first + lag + 1])[flat]))
            if totals[lag] <= 3 * np.sqrt(own.size):  # no more than chance
                return [*totals[:lag], *[0.0] * (lags - lag)], own.size
        return totals, own.size

    totals, sizes = zip(*map_in_threads(agreement, spread_over(len(hu) - lags, 4)), strict=True)
    correlation = np.sin(np.pi / 2 * np.sum(totals, axis=0) / max(sum(sizes), 1))
    return 1 + 2 * float(correlation.sum())


def _noise_signs(plane: NDArray[np.int16]) -> Floats:
    # Where there is no noise, the filter's rounding error would agree from slice to slice.
    return np.sign(fine_detail(plane).round(2))
