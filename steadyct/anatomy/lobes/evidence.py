"""What the lung on either side of a sheet says about a fissure there."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from steadyct.anatomy.lobes.lung import STEP_MM, Lung
from steadyct.anatomy.lobes.search import FACET, facet_sums
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.compiled import kernel
from steadyct.volume.filters import Floats

_THINNEST_MM = 1.26
_SLICE_BLUR = 0.63
_QUIETEST_HU = 3.0
_FULL_VOTE = 0.7
_BOLD_VOTE = 1.5
_VESSEL_CONTRAST = 4.0
_FULL_FACET = 0.6


@dataclass(frozen=True, eq=False)
class FissureEvidence:
    """Samples indexed [row, column, height], with heights 1 mm apart and the sheet in the middle.

    All but `valid` are scaled so that their sums over a facet of ordinary lung have a mean of
    0 and a standard deviation of 1.
    """

    faint: Floats
    """How much a sample looks like a line that barely rises from the noise."""
    bold: Floats
    """How much it looks like a line as bright as a vessel."""
    clear: Floats
    """How far a sample is from vessels."""
    valid: Floats
    """1 well inside the lung, and 0 elsewhere."""

    @classmethod
    def around(cls, sheet: FissureSurface, lung: Lung, reach_mm: int) -> FissureEvidence | None:
        """Sample a lung; None if there is too little of it to judge by."""
        hu, clear, valid = np.zeros((3, *sheet.heights.shape, 2 * reach_mm + 1), np.float32)
        lowest = sheet.heights - np.float32(reach_mm)
        frame = np.array(
            [*sheet.origin, sheet.tilt, *lung.spacing_mm[1:], *lung.coarse_mm[1:], STEP_MM]
        )
        _sample(lung.hu, lung.clearance, lowest, frame, hu, clear, valid)
        full = facet_sums(valid)[:, :, 0, 0] > _FULL_FACET * FACET
        if np.count_nonzero(full) < 20:
            return None
        _, dz, dy = lung.spacing_mm
        voxel_mm = max(dz * np.cos(sheet.tilt), dy * np.sin(sheet.tilt))
        gap = round(np.hypot(_THINNEST_MM, _SLICE_BLUR * voxel_mm))
        some, counted = hu[::2, ::3], valid[::2, ::3, gap:-gap] > 0
        curvature = some[..., gap:-gap] - (some[..., : -2 * gap] + some[..., 2 * gap :]) / 2
        noise_hu = max(1.48 * float(np.median(np.abs(curvature[counted]))), _QUIETEST_HU)
        faint, bold = np.zeros((2, *hu.shape), np.float32)
        _vote(hu.ravel(), gap, np.float32(1 / noise_hu), faint.ravel(), bold.ravel())
        valid[..., :gap] = valid[..., -gap:] = 0
        for votes in (faint, bold, clear):
            votes -= votes[::2, ::3][valid[::2, ::3] > 0].mean()
            votes *= valid
            # The fissure itself would widen the upper half of the distribution.
            low, middle = np.percentile(facet_sums(votes)[:, :, 0, 0][full], (16, 50))
            votes /= np.float32(max(middle - low, 1))
        return cls(faint, bold, clear, valid)


@kernel
def _vote(hu: Floats, gap: int, per_hu: np.float32, faint: Floats, bold: Floats) -> None:
    """Vote for a line by its sign. A vessel's far larger contrast takes the vote away."""
    below, here, above = hu[: -2 * gap], hu[gap:-gap], hu[2 * gap :]
    faint, bold, loud = faint[gap:-gap], bold[gap:-gap], np.float32(1 / _BOLD_VOTE)
    full, vessel, one = np.float32(1 / _FULL_VOTE), np.float32(1 / _VESSEL_CONTRAST), np.float32(1)
    for i in range(len(here)):
        first, second = (here[i] - below[i]) * per_hu, (here[i] - above[i]) * per_hu
        contrast = (abs(first) + abs(second)) * vessel
        faint[i] = min(max((first + second) * full, -one), one) / (one + contrast * contrast)
        bold[i] = min(max(first * loud, -one), one) + min(max(second * loud, -one), one)


@kernel
def _sample(
    hu: Floats, clearance: Floats, lowest: Floats, frame: Floats, out: Floats, clear: Floats,
    valid: Floats,
) -> None:  # fmt: skip
    z0, y0, tilt, dz, dy, coarse_dz, coarse_dy, step_mm = frame
    sin, cos = np.sin(tilt), np.cos(tilt)
    per_z, per_y, per_coarse_z, per_coarse_y = 1 / dz, 1 / dy, 1 / coarse_dz, 1 / coarse_dy
    _, depth, height = hu.shape
    for x in range(len(hu)):
        plane = hu[x]
        for column in range(lowest.shape[1]):
            for h in range(out.shape[2]):
                along, up = column * step_mm, lowest[x, column] + h
                z_mm, y_mm = z0 + along * sin + up * cos, y0 + along * cos - up * sin
                z, y = z_mm * per_z - 0.5, y_mm * per_y - 0.5
                if not (0 <= z < depth - 1 and 0 <= y < height - 1):
                    continue
                i, j = int(z), int(y)
                lower = plane[i, j] + (y - j) * (plane[i, j + 1] - plane[i, j])
                upper = plane[i + 1, j] + (y - j) * (plane[i + 1, j + 1] - plane[i + 1, j])
                out[x, column, h] = lower + (z - i) * (upper - lower)
                mm = clearance[x, int(z_mm * per_coarse_z), int(y_mm * per_coarse_y)]
                if not np.isnan(mm):
                    clear[x, column, h], valid[x, column, h] = mm, 1
