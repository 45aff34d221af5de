"""The statistics of the noise in one segment (2017 paper, section 2)."""

from __future__ import annotations

import warnings
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from steadyct.noise.gamma import ORIGIN_HU

Doubles = NDArray[np.float64]

# SciPy's test of kurtosis needs this many, and a regression a few more than its two terms.
MIN_VOXELS = 20
_MIN_WINDOWS = 5


@dataclass(frozen=True, eq=False)
class SegmentNoise:
    """`row` is for a table; the arrays, a value for each window within the segment, for plots."""

    row: dict[str, float | str | None]
    values: Doubles
    means: Doubles
    variances: Doubles
    skewness: Doubles
    kurtosis: Doubles


def describe(name: str, voxels: int, values: Doubles, windows: Doubles) -> SegmentNoise:
    """Describe a sample of a segment's `voxels`, and its `windows`, which are a row each."""
    windows = windows[windows.var(axis=1) > 0]
    means, variances = windows.mean(axis=1), windows.var(axis=1, ddof=1)
    enough = len(windows) >= _MIN_WINDOWS
    row: dict[str, float | str | None] = {
        "segment": name,
        "voxels": voxels,
        "mean_hu": float(values.mean()),
        "sd_hu": float(values.std(ddof=1)),
        "noise_hu": float(np.sqrt(np.median(variances))) if enough else None,
    }
    shape_keys = (
        "skewness",
        "kurtosis",
        "skewness_p",
        "kurtosis_p",
        "gamma_shape",
        "gamma_scale_hu",
        "ks_gamma",
        "ks_gaussian",
    )
    shape = map(float, _shape(values)) if np.ptp(values) else [None] * len(shape_keys)
    row.update(zip(shape_keys, shape, strict=True))
    line = stats.linregress(means, variances) if enough and np.ptp(means) else None
    for key in ("slope", "intercept", "pvalue"):
        row[f"variance_mean_{key}"] = None if line is None else float(getattr(line, key))
    standardized = (windows - means[:, None]) / windows.std(axis=1, keepdims=True)
    return SegmentNoise(
        row, values, means, variances, *((standardized**k).mean(axis=1) for k in (3, 4))
    )


def _shape(values: Doubles) -> tuple[float, ...]:
    origin = min(ORIGIN_HU, values.min()) - 0.5
    shape, _, scale = stats.gamma.fit(values, floc=origin)
    with warnings.catch_warnings():
        # SciPy warns of lost precision when the values are nearly all the same.
        warnings.simplefilter("ignore", RuntimeWarning)
        return (
            stats.skew(values),
            stats.kurtosis(values, fisher=False),
            stats.skewtest(values).pvalue,
            stats.kurtosistest(values).pvalue,
            shape,
            scale,
            _distance(values, stats.gamma(shape, origin, scale)),
            _distance(values, stats.norm(values.mean(), values.std())),
        )


def _distance(values: Doubles, model: stats.rv_continuous) -> float:
    """The Kolmogorov-Smirnov distance, given that the values were rounded to whole HU."""
    levels, counts = np.unique(values, return_counts=True)
    above = counts.cumsum() / len(values)
    below = above - counts / len(values)
    return float(
        max(
            np.abs(above - model.cdf(levels + 0.5)).max(),
            np.abs(below - model.cdf(levels - 0.5)).max(),
        )
    )
