"""Smoothing faint detail while edges and vessels stay as they are.

Each pixel is averaged with the neighbours that are near it in value, at three widening distances:
Dammertz, Sewtz, Hanika and Lensch, "Edge-avoiding à-trous wavelet transform for fast global
illumination filtering", 2010. No value is special, so a ramp stays a ramp.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import float32 as f32

from steadyct.compiled import inlined, kernel
from steadyct.volume.filters import Floats

_DISTANCES_MM = (0.7, 1.4, 2.8)
_LEAST_RANGE_HU = 0.5


def scale_faint_detail(plane: Floats, range_hu: float, pixel_mm: tuple[float, float]) -> Floats:
    """Smooth away differences of up to about `range_hu`; if that is negative, double them."""
    steps = [[round(distance / step) for step in pixel_mm] for distance in _DISTANCES_MM]
    margin_y, margin_x = steps[-1]
    # The slice is filtered as one long row, inside a frame too unlike it to count.
    source = np.full((len(plane) + 2 * margin_y + 2, plane.shape[1] + margin_x), -3e4, np.float32)
    inside = np.s_[margin_y + 1 : -margin_y - 1, : plane.shape[1]]
    source[inside] = plane
    target, stride = source.copy(), source.shape[1]
    start, stop = (margin_y + 1) * stride, (margin_y + 1 + len(plane)) * stride
    variance = max(abs(range_hu), _LEAST_RANGE_HU) ** 2
    for down, across in steps:
        _average(source.ravel(), target.ravel(), down * stride, across, start, stop, 1 / variance)
        source, target, variance = target, source, variance / 2
    return source[inside] if range_hu >= 0 else 2 * plane - source[inside]


@kernel
def _average(
    source: Floats, target: Floats, down: int, across: int, start: int, stop: int, scale: float
) -> None:
    own, out, sharpness = source[start:stop], target[start:stop], f32(scale)
    a, b = source[start - across :], source[start + across :]
    c, d = source[start - down :], source[start + down :]
    e, f = source[start - down - across :], source[start - down + across :]
    g, h = source[start + down - across :], source[start + down + across :]
    for i in range(len(out)):
        pull_ab, weight_ab = _pair(a[i] - own[i], b[i] - own[i], sharpness)
        pull_cd, weight_cd = _pair(c[i] - own[i], d[i] - own[i], sharpness)
        pull_eh, weight_eh = _pair(e[i] - own[i], h[i] - own[i], sharpness)
        pull_fg, weight_fg = _pair(f[i] - own[i], g[i] - own[i], sharpness)
        pull = f32(2) * (pull_ab + pull_cd) + pull_eh + pull_fg
        out[i] = own[i] + pull / (f32(4) + f32(2) * (weight_ab + weight_cd) + weight_eh + weight_fg)


@inlined
def _pair(first: Any, second: Any, sharpness: Any) -> tuple[Any, Any]:
    """Weigh two differences by 1 / (1 + (d / range)⁴) each, with one division."""
    p, q = min(first * first * sharpness, f32(1e6)), min(second * second * sharpness, f32(1e6))
    p, q = f32(1) + p * p, f32(1) + q * q
    common = f32(1) / (p * q)
    return (first * q + second * p) * common, (p + q) * common
