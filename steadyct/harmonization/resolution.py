"""Bringing a scan to the reference resolution, by the filter that its own edges call for."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.filters import Floats
from steadyct.harmonization.clipping import measure_clipping, unclip
from steadyct.harmonization.edges import (
    FREQUENCIES,
    edge_width_mm,
    gaussian_transfer,
    measure_transfer,
)
from steadyct.harmonization.quality import REFERENCE_SLICE_MM, REFERENCE_TRANSFER, ScanQuality
from steadyct.io.padding import PADDING, to_whole_hu
from steadyct.io.scan import Scan
from steadyct.noise.texture import measure_noise
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

SliceFilter = Callable[[Floats, NDArray[np.bool_]], Floats]
"""Filters a slice, given which of its pixels are valid."""

_STANDARD_KERNEL_SIGMA_MM = 0.55
# Below this, edges measure only their own scatter, and the scan holds only noise.
_LOWEST_TRANSFER = 0.05
_MARGIN_MM = 10


@dataclass(frozen=True, eq=False)
class ResolutionMatch:
    """`hu` is the scan at the reference resolution, on its own grid and HU scale."""

    hu: NDArray[np.int16]
    quality: ScanQuality
    smooth: SliceFilter
    """The in-plane filter that made `hu`."""


def match_resolution(anatomy: Anatomy, progress: Progress) -> ResolutionMatch:
    """Measure a scan's resolution and noise, and filter it to the reference. Never amplify."""
    progress = progress.part(0, 1, "Matching the resolution")
    scan = anatomy.scan
    noise, clipping = measure_noise(scan.hu), measure_clipping(anatomy)
    hu = scan.hu
    if clipping.matters:
        hu = np.empty_like(scan.hu)

        def restore(index: int) -> None:
            hu[index] = unclip(scan.hu[index], clipping.floor_hu, noise.sd_hu)

        map_in_threads(restore, range(len(hu)), progress.part(0, 0.2))

    measured = measure_transfer(
        hu, scan.pixel_mm, anatomy.slices_with(*LUNGS), anatomy.lungs, progress.part(0.2, 0.3)
    )
    transfer = gaussian_transfer(_STANDARD_KERNEL_SIGMA_MM) if measured is None else measured
    gain = REFERENCE_TRANSFER / np.maximum(transfer, _LOWEST_TRANSFER)
    smooth = _radial_filter(scan, np.minimum.accumulate(gain.clip(0, 1)))
    matched = np.empty_like(scan.hu)

    def match(index: int) -> None:
        plane = smooth(_thickened(hu, index, scan.spacing_mm[0]), scan.hu[index] != PADDING)
        matched[index] = to_whole_hu(plane, scan.hu[index])

    map_in_threads(match, range(len(hu)), progress.part(0.3, 1))
    quality = ScanQuality(
        noise_hu=noise.sd_hu,
        edge_width_mm=None if measured is None else edge_width_mm(measured),
        slice_spacing_mm=scan.spacing_mm[0],
        clipped_percent=clipping.percent,
    )
    return ResolutionMatch(matched, quality, smooth)


def _thickened(hu: NDArray[np.int16], index: int, spacing_mm: float) -> Floats:
    """Return a slice with enough of its neighbours mixed in to have the reference's thickness."""
    plane = hu[index].astype(np.float32)
    share = min(((REFERENCE_SLICE_MM / spacing_mm) ** 2 - 1) / 24, 1 / 3)
    if share > 0.01:
        own = plane.copy()
        for other in (hu[max(index - 1, 0)], hu[min(index + 1, len(hu) - 1)]):
            plane += (other - own) * (other != PADDING) * np.float32(share)
    return plane


def _radial_filter(scan: Scan, gain: NDArray[np.float64]) -> SliceFilter:
    """Return the filter that has `gain` at `FREQUENCIES`."""
    height, width = scan.hu.shape[1:]
    shape = [
        fft.next_fast_len(length + round(_MARGIN_MM / step), real=True)
        for length, step in zip((height, width), scan.pixel_mm, strict=True)
    ]
    frequency = np.hypot(
        fft.fftfreq(shape[0], scan.pixel_mm[0])[:, None], fft.rfftfreq(shape[1], scan.pixel_mm[1])
    )
    response = np.interp(frequency, FREQUENCIES, gain).astype(np.float32)

    def convolve(plane: Floats) -> Floats:
        spectrum = fft.rfft2(plane, shape)
        spectrum *= response
        return np.asarray(fft.irfft2(spectrum, shape, overwrite_x=True)[:height, :width])

    # All slices of a scan usually have the same padding.
    @functools.lru_cache(maxsize=4)
    def scale(valid: bytes) -> Floats:
        mask = np.frombuffer(valid, bool).reshape(height, width)
        return 1 / np.maximum(convolve(mask.astype(np.float32)), np.float32(0.01))

    return lambda plane, valid: convolve(plane * valid) * scale(valid.tobytes())
