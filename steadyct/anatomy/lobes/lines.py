"""How much the scan beside a surface looks like the thin bright line of a fissure."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from steadyct.anatomy.lobes.search import FACET, facet_sums
from steadyct.compiled import kernel
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import Mask

FLANK = 2
"""Physics: a fissure's line has faded this many offsets from its middle, on either grid."""

# Physics: lung is never smoother than this, even in a phantom without noise.
_QUIETEST_HU = 3.0
# Fitted to the model-labelled fissure points, in standard deviations of the lung's texture: the
# contrast that gives a faint line and a bold one a full vote, and that of a vessel.
_FULL_VOTE, _BOLD_VOTE, _VESSEL_CONTRAST = 0.7, 1.5, 4.0
# Statistics: the median absolute value of a normal distribution, in standard deviations.
_MEDIAN_DEVIATION = 0.6745


@dataclass(frozen=True, eq=False)
class Lines:
    """Votes by [row, column, offset], which `standardized` has scaled."""

    faint: Floats
    """For a line that barely rises from the noise."""
    bold: Floats
    """For a line as bright as a vessel."""

    @classmethod
    def of(cls, hu: Floats, valid: Mask) -> Lines:
        """Compare each valid sample with those `FLANK` offsets under and over it."""
        noise_hu = texture_hu(line_contrast(hu[::2, ::3])[valid[::2, ::3]])
        faint, bold = np.zeros((2, *hu.shape), np.float32)
        _vote(hu.ravel(), FLANK, np.float32(1 / noise_hu), faint.ravel(), bold.ravel())
        return cls(standardized(faint, valid), standardized(bold, valid))


def line_contrast(hu: Floats) -> Floats:
    """Return how far each sample stands above the mean of its two flanks; 0 if it has but one."""
    contrast = np.zeros_like(hu)
    flanks = (hu[..., : -2 * FLANK] + hu[..., 2 * FLANK :]) / 2
    contrast[..., FLANK:-FLANK] = hu[..., FLANK:-FLANK] - flanks
    return contrast


def texture_hu(contrasts: Floats) -> float:
    """Return the standard deviation of `line_contrast` in lung between vessels."""
    if not contrasts.size:
        return _QUIETEST_HU
    return max(float(np.median(np.abs(contrasts))) / _MEDIAN_DEVIATION, _QUIETEST_HU)


def standardized(votes: Floats, valid: Mask) -> Floats:
    """Scale votes, in place, so that a facet of ordinary lung sums to 0 with a deviation of 1."""
    counted = valid[::2, ::3]
    votes -= votes[::2, ::3][counted].mean() if counted.any() else 0
    votes *= valid
    sums, areas = (
        facet_sums(np.ascontiguousarray(each[..., ::3], np.float32)) for each in (votes, valid)
    )
    # The fissure itself would widen the upper half of the distribution.
    full = sums[areas > FACET / 2]
    low, middle = np.percentile(full, (16, 50)) if full.size else (0, 0)
    votes /= np.float32(max(middle - low, 1))
    return votes


@kernel
def _vote(hu: Floats, flank: int, per_hu: np.float32, faint: Floats, bold: Floats) -> None:
    """Vote for a line by its sign. A vessel's far larger contrast takes the vote away."""
    below, here, above = hu[: -2 * flank], hu[flank:-flank], hu[2 * flank :]
    faint, bold, loud = faint[flank:-flank], bold[flank:-flank], np.float32(1 / _BOLD_VOTE)
    full, vessel, one = np.float32(1 / _FULL_VOTE), np.float32(1 / _VESSEL_CONTRAST), np.float32(1)
    for i in range(len(here)):
        first, second = (here[i] - below[i]) * per_hu, (here[i] - above[i]) * per_hu
        contrast = (abs(first) + abs(second)) * vessel
        faint[i] = min(max((first + second) * full, -one), one) / (one + contrast * contrast)
        bold[i] = min(max(first * loud, -one), one) + min(max(second * loud, -one), one)
