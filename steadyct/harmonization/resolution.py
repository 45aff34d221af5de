"""Bringing slices to the standard resolution, by the filter that the scan's own edges call for."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import fft

from steadyct.compiled import kernel
from steadyct.harmonization.edges import FREQUENCIES, edge_width_mm, gaussian_transfer
from steadyct.volume.filters import Floats, discrete_gaussian
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan
from steadyct.volume.slicing import Slicing

STANDARD_BLUR_MM = 0.7
"""The standard deviation of the standard scan's in-plane blur: that of a soft kernel."""

STANDARD_SLICE_MM = 3.0
STANDARD_EDGE_WIDTH_MM = edge_width_mm(gaussian_transfer(STANDARD_BLUR_MM))

# Below this, edges measure only their own scatter, and the scan holds only noise.
_LOWEST_TRANSFER = 0.05
_WEAK_TRANSFER = 0.25
_MAX_GAIN = 2.0
_SOFT_KERNEL_MM = 0.6
_MARGIN_MM = 10
# Slices this much further apart than they are thick show other tissue, and are not mixed.
_GAP_RATIO = 1.5

Box = tuple[slice, slice]
WHOLE: Box = (slice(None), slice(None))


@dataclass(frozen=True, eq=False)
class Resolution:
    """The linear filter that brings one scan as near to the standard resolution as it can come."""

    slice_taps: Floats
    gain: NDArray[np.float64]
    """Of a round in-plane filter, at `FREQUENCIES`."""
    pixel_mm: tuple[float, float]
    blur_mm: tuple[float, float]
    """The in-plane blur that this reaches, along each axis."""
    thickness_mm: float
    """The slice thickness that this reaches."""

    @classmethod
    def of(cls, scan: Scan, transfer: NDArray[np.float64] | None, slicing: Slicing) -> Resolution:
        """Choose the filter for a scan with this transfer function; None is a soft kernel's."""
        spacing = scan.spacing_mm[0]
        thickness = slicing.thickness_mm if slicing.plane == "axial" else spacing
        missing_mm2 = max(STANDARD_SLICE_MM**2 - thickness**2, 0) / 12
        taps = discrete_gaussian(np.sqrt(missing_mm2) / spacing)
        if len(scan.hu) < len(taps) or spacing > _GAP_RATIO * thickness:
            taps = np.ones(1, np.float32)
        else:
            thickness = max(thickness, STANDARD_SLICE_MM)
        # A thin slice with no neighbours makes up for part of its volume within its plane.
        wanted = gaussian_transfer(STANDARD_BLUR_MM * max(STANDARD_SLICE_MM / thickness, 1) ** 0.25)
        if transfer is None:
            transfer = gaussian_transfer(max(_SOFT_KERNEL_MM, min(scan.pixel_mm) / 2))
        gain = np.minimum(wanted / np.maximum(transfer, _LOWEST_TRANSFER), _MAX_GAIN)
        # Where the scan holds little but noise, the gain may only fall.
        weak = np.argmax(np.r_[transfer < _WEAK_TRANSFER, True]) - 1
        gain[weak:] = np.minimum.accumulate(gain[weak:])
        blur = STANDARD_BLUR_MM * edge_width_mm(gain * transfer) / STANDARD_EDGE_WIDTH_MM
        blur_y, blur_x = (
            max(blur, slicing.thickness_mm / np.sqrt(12)) if slicing.plane == plane else blur
            for plane in ("coronal", "sagittal")
        )
        return cls(taps, gain, scan.pixel_mm, (blur_y, blur_x), thickness)

    def matched(self, hu: NDArray[np.int16], index: int, box: Box = WHOLE) -> Floats:
        """Return part of a slice at the standard resolution. Padding is left out, and kept."""
        own = hu[index][box]
        response, shape = _response(self, own.shape)
        framed, valid = np.zeros(shape, np.float32), own != PADDING
        for place, weight in enumerate(self.slice_taps, index - len(self.slice_taps) // 2):
            # Mirrored at the ends, where the slices are then no thinner than they must be.
            other = hu[min(abs(place), 2 * len(hu) - 2 - abs(place))][box]
            _mix(framed, np.ascontiguousarray(own), np.ascontiguousarray(other), weight)
        plane = _convolve(framed, response)[: own.shape[0], : own.shape[1]]
        plane = plane * _scale(self, own.shape, valid.tobytes())
        np.copyto(plane, own, where=~valid)
        return plane


@kernel
def _mix(framed: Floats, own: NDArray[np.int16], other: NDArray[np.int16], weight: float) -> None:
    """Add a share of another slice or, where that is padding, of the slice itself."""
    for y in range(own.shape[0]):
        for x in range(own.shape[1]):
            value = own[y, x] if other[y, x] == PADDING else other[y, x]
            framed[y, x] += weight * np.float32(0 if own[y, x] == PADDING else value)


def _convolve(framed: Floats, response: Floats) -> Floats:
    spectrum = fft.rfft2(framed)
    spectrum *= response
    return np.asarray(fft.irfft2(spectrum, framed.shape, overwrite_x=True))


@functools.lru_cache(maxsize=4)
def _response(own: Resolution, plane_shape: tuple[int, ...]) -> tuple[Floats, list[int]]:
    shape = [
        fft.next_fast_len(length + round(_MARGIN_MM / step), real=True)
        for length, step in zip(plane_shape, own.pixel_mm, strict=True)
    ]
    frequency = np.hypot(
        fft.fftfreq(shape[0], own.pixel_mm[0])[:, None], fft.rfftfreq(shape[1], own.pixel_mm[1])
    )
    return np.interp(frequency, FREQUENCIES, own.gain).astype(np.float32), shape


# All slices of a scan usually have the same padding.
@functools.lru_cache(maxsize=4)
def _scale(own: Resolution, shape: tuple[int, ...], valid: bytes) -> Floats:
    response, framed_shape = _response(own, shape)
    framed, inside = np.zeros(framed_shape, np.float32), np.s_[: shape[0], : shape[1]]
    framed[inside] = np.frombuffer(valid, bool).reshape(shape)
    return 1 / np.maximum(_convolve(framed, response)[inside], np.float32(0.01))
