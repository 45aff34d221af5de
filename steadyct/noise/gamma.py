"""The Gamma density in the form that the mixture uses, as arithmetic that vectorizes.

Vegas-Sánchez-Ferrero, Ledesma-Carbayo, Washko and San José Estépar, "Statistical characterization
of noise for spatial standardization of CT scans: Enabling comparison with multiple kernels and
doses", 2017.
"""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy import float32 as f32

from steadyct.compiled import inlined

ORIGIN_HU = -1024
"""The paper's δ: the mixture describes Y = HU - δ."""

MAX_MEAN_DEVIANCE = 0.5
"""Keeps every shape above 1: below it, a density has a pole at the origin."""


@inlined
def shape_for(mean_deviance: Any) -> Any:
    """Solve log α - ψ(α) = `mean_deviance` for the shape α, to 0.1% where α > 1."""
    s = mean_deviance
    return f32(0.5) / s + f32(1 / 6) - s * f32(0.0585)


@inlined
def weighted_density(prior: Any, shape: Any, deviance: Any) -> Any:
    """Return π α^α exp(-α - α d) / Γ(α), up to a constant, by Stirling's series."""
    exponent = shape * deviance + f32(1) / (f32(12) * shape + f32(0.3))
    return prior * np.sqrt(shape) * _exp_of_minus(exponent)


@inlined
def _exp_of_minus(x: Any) -> Any:
    # A series for exp(-x/32), squared five times: a call to exp would not vectorize. The cap keeps
    # products clear of subnormal numbers, which are a hundred times slower.
    t = min(x, f32(48)) * f32(-1 / 32)
    power = f32(1 / 120) + t * f32(1 / 720)
    power = f32(1) + t * (
        f32(1) + t * (f32(1 / 2) + t * (f32(1 / 6) + t * (f32(1 / 24) + t * power)))
    )
    power *= power
    power *= power
    power *= power
    power *= power
    return power * power
