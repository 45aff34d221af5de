"""How much of the border between lobes shows as a line in the scan."""

from __future__ import annotations

import numpy as np

from steadyct.anatomy.lobes.evidence import FissureEvidence
from steadyct.anatomy.lobes.lung import STEP_MM, Lung
from steadyct.anatomy.lobes.search import FACET, STRIDE, best_facets, facet_sums
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.volume.morphology import ALL_AXES, Mask, dilate

_REACH_MM = 16
_SLACK_MM = 3
_SEEN_SIGMAS = 2.7
_PLIANCY = 0.3
"""Scales the evidence, so that the border settles on a line but does not chase noise."""
_MIN_AREA = 0.3
_MIN_FACETS = 10


def percent_seen(lung: Lung, above: Mask, below: Mask, degrees: float) -> float | None:
    """Return the share of a border that has a line on it; None if too little can be judged.

    The lobes on either side are given on the grid of `lung.clearance`. Measuring from them, and
    not from the traced fissure, treats found and supplied lobes alike.
    """
    border = (dilate(above, 1, ALL_AXES) & below) | (dilate(below, 1, ALL_AXES) & above)
    if not (border.any() and lung.has_interior):
        return None
    plane = FissureSurface.through(lung, degrees)
    x, z, y = np.nonzero(border)
    along, height = plane.place((z + 0.5) * lung.coarse_mm[1], (y + 0.5) * lung.coarse_mm[2])
    shape = tuple((length - 1) // STRIDE + 1 for length in plane.heights.shape)
    places = np.rint([x / STRIDE, along / STEP_MM / STRIDE]).astype(int)
    nodes = np.ravel_multi_index(tuple(places), shape, mode="clip")
    counts, sums = (
        np.bincount(nodes, values, np.prod(shape)).reshape(shape) for values in (None, height)
    )
    weights = counts / np.percentile(counts[counts > 0], 75)
    sheet = plane.fitted(sums / counts.clip(1), weights.clip(0, 1) ** 2)
    evidence = FissureEvidence.around(sheet, lung, _REACH_MM)
    if evidence is None:
        return None
    near = np.s_[..., _REACH_MM - _SLACK_MM : _REACH_MM + _SLACK_MM + 1]
    faint, bold = (facet_sums(samples, 1, 1)[near] for samples in (evidence.faint, evidence.bold))
    lines = np.maximum(faint, bold)
    across, along_slope, heights = best_facets(lines * np.float32(_PLIANCY))
    row, column = np.indices(shape)
    area = facet_sums(evidence.valid)[near][row, column, 0, 0, heights] / FACET
    judged = (area > _MIN_AREA) & (counts > 0)
    if np.count_nonzero(judged) < _MIN_FACETS:
        return None
    seen = lines[row, column, across, along_slope, heights] > _SEEN_SIGMAS * np.sqrt(area)
    return float(100 * np.average(seen[judged], weights=counts[judged]))
