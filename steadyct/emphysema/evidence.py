"""How strongly each voxel speaks for a hole, as log odds.

Whether there is a hole and where it ends are two questions. The network answers the first for each
candidate. The second is geometry: a blurred edge lies halfway between the two sides' densities.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import special

from steadyct.compiled import kernel
from steadyct.emphysema.candidates import DIP, MARGIN, Candidates
from steadyct.emphysema.fine import FINEST_BLUR_MM, FineScan
from steadyct.emphysema.network import HoleNetwork
from steadyct.emphysema.streaks import streak_hu
from steadyct.volume.filters import Floats, filter_plane, gaussian_taps
from steadyct.volume.morphology import Mask, bounding_box

# Evidence is kept in steps far finer than any two levels of significance, from that of a vessel
# to beyond that of any hole.
_LEAST, _MOST, _STEPS_PER_ODDS = -512, 64, 16
EVIDENCE = np.arange(_LEAST, _MOST, 1 / _STEPS_PER_ODDS, dtype=np.float32)
"""The values that evidence takes."""

# A little over half, since blur shrinks a round hole. Fitted to the extent in projected chests.
EDGE_SHARE = 0.55
# So steep that the significance decides which holes are marked, and hardly how wide they are.
_EDGE_HU_PER_ODDS = 2.0
# The median of the normal patches. Darker surroundings are diseased themselves.
_INFLATED_LUNG_HU = -905
# Above this, a pixel is a quarter tissue, as over a wall of 0.4 mm.
WALL_HU = np.float32(-760)
# Lung that is too dense to hold a candidate has less evidence than nearly any that does.
_NO_CANDIDATE = -16.0
# One hole counts in each part of a lobule, over the two or three lobules around it. With this
# weight, the faint holes of established disease are marked, and healthy lungs have no more marks.
_GROUP_CELL_MM, _GROUP_MM, _GROUP_WEIGHT, _CHANCE_HOLES = 8, 22, 1.5, 2.0
# Smooth lucency dips less than the first, and a 3 mm hole by about the second. It marks a fifth
# of the area that a candidate in such lucency does.
_SMALL_HOLE_DIPS_HU, _SMALL_HOLE_ODDS = (27, 50), np.log(5)
# With noise added to the diseased scans, this keeps them above the share of established disease.
_WEIGHT_FOR_BLUR = 2
# No group lifts a candidate from below these odds to a mark.
_UNLIKELY = -5
# A faint streak hides no hole. Beyond that, each 3 HU of it count as much as 3 HU of depth do.
_FAINT_STREAK_HU, _STREAK_HU_PER_ODDS = 4, 3


@dataclass(frozen=True, eq=False)
class Evidence:
    """The candidates of one slice, judged."""

    hu: Floats
    found: Candidates
    log_odds: Floats
    cyst_like: Mask
    corner_mm: tuple[int, int]
    """How far the first pixel lies from the scan's."""

    @classmethod
    def in_scan(cls, fine: FineScan, level: int, network: HoleNetwork) -> Evidence:
        """Judge one of a scan's slices."""
        box = bounding_box(fine.lung[level], MARGIN) if fine.lung[level].any() else np.s_[:2, :2]
        hu, lung = fine.plane(level, box), np.ascontiguousarray(fine.lung[level][box])
        found = Candidates.of(hu, lung, fine.sharpness.blur_mm)
        odds, cyst_like = network.judge(found.features)
        corner = (fine.first[1] + (box[0].start or 0), fine.first[2] + (box[1].start or 0))
        likely = np.flatnonzero(odds > _UNLIKELY)
        places = np.column_stack([found.rows[likely], found.columns[likely]]) + corner
        darkening = streak_hu(fine.coarse, fine.first[0] + level, places)
        odds[likely] -= np.maximum(darkening - _FAINT_STREAK_HU, 0) / _STREAK_HU_PER_ODDS
        added_mm = fine.sharpness.blur_mm - FINEST_BLUR_MM
        return cls(hu, found, with_company(found, odds, added_mm), cyst_like, corner)

    def drawn(
        self, rows_mm: Floats, columns_mm: Floats, wanted: Mask, values: NDArray[np.int16]
    ) -> tuple[NDArray[np.int16], Mask]:
        """Draw the wanted pixels of any grid, with one of `values` for each of `EVIDENCE`.

        Also return where the candidate looks like a cyst. Other pixels are 0.
        """
        found = self.found
        depth_hu = np.maximum(found.lung_hu, _INFLATED_LUNG_HU) - found.floor_hu
        edge_hu = found.floor_hu + EDGE_SHARE * depth_hu
        # The row that is added serves the pixels without a candidate, whose basin is -1.
        judged = np.column_stack([self.log_odds, edge_hu, self.cyst_like])
        judged = np.vstack([judged, (_NO_CANDIDATE, _INFLATED_LUNG_HU, 0)]).astype(np.float32)
        rows, columns = (
            np.clip(places - corner, 0, length - 1.001).astype(np.float32)
            for places, corner, length in zip(
                (rows_mm, columns_mm), self.corner_mm, self.hu.shape, strict=True
            )
        )
        drawn, cysts = np.zeros(wanted.shape, np.int16), np.zeros(wanted.shape, bool)
        wanted = np.ascontiguousarray(wanted)
        sharp = self.hu.copy()
        _sharpen_walls(self.hu, sharp)
        _draw(sharp, found.basins, judged, rows, columns, wanted, values, drawn, cysts)
        return drawn, cysts


def with_company(found: Candidates, odds: Floats, added_blur_mm: float = 0) -> Floats:
    """Add what the holes near each candidate say for it: emphysema comes in groups.

    Where noise hides some of a group, those that are seen stand for more. A small, deep spot needs
    no company: a wrong mark there covers little lung.
    """
    height, width = (length // _GROUP_CELL_MM + 1 for length in found.basins.shape)
    cells = found.rows // _GROUP_CELL_MM, found.columns // _GROUP_CELL_MM
    chance = special.expit(odds)
    holes = np.bincount(cells[0] * width + cells[1], chance, height * width).clip(max=1)
    taps = gaussian_taps(_GROUP_MM / _GROUP_CELL_MM)
    near = filter_plane(holes.reshape(height, width), taps, taps)[cells] / taps.max() ** 2
    others = np.maximum(near - chance, 0)
    weight = _GROUP_WEIGHT + _WEIGHT_FOR_BLUR * np.sqrt(max(added_blur_mm, 0))
    small = np.interp(found.features[:, DIP], _SMALL_HOLE_DIPS_HU, (0, _SMALL_HOLE_ODDS))
    return np.asarray(odds + np.maximum(weight * np.log1p(others / _CHANCE_HOLES), small))


@kernel
def _sharpen_walls(hu: Floats, sharp: Floats) -> None:
    """Give a pixel at the foot of a wall or vessel its darkest neighbour's value.

    Those are so dense that their blur would take a millimetre off every hole beside them.
    """
    for y in range(1, len(hu) - 1):
        above, own, below = hu[y - 1], hu[y], hu[y + 1]
        for x in range(len(own) - 2):
            left, middle, right = own[x], own[x + 1], own[x + 2]
            lowest = min(min(above[x + 1], below[x + 1]), min(min(left, right), middle))
            highest = max(max(above[x + 1], below[x + 1]), max(left, right))
            at_foot = (middle < WALL_HU) & (highest > WALL_HU)
            sharp[y, x + 1] = lowest if at_foot else middle


@kernel
def _draw(
    hu: Floats,
    basins: NDArray[np.int32],
    judged: Floats,
    rows: Floats,
    columns: Floats,
    wanted: Mask,
    values: NDArray[np.int16],
    drawn: NDArray[np.int16],
    cysts: Mask,
) -> None:
    line, lefts = np.empty(hu.shape[1], np.float32), np.empty(len(columns), np.uint32)
    for column in range(len(columns)):
        lefts[column] = int(columns[column])
    for row in range(len(rows)):
        y, down = int(rows[row]), rows[row] - np.floor(rows[row])
        for x in range(len(line)):
            line[x] = hu[y, x] + down * (hu[y + 1, x] - hu[y, x])
        owners = basins[int(rows[row] + 0.5)]
        for column in range(len(columns)):
            if wanted[row, column]:
                left = lefts[column]
                across = columns[column] - np.float32(left)
                own = line[left] + across * (line[left + np.uint32(1)] - line[left])
                owner = owners[left + np.uint32(across > 0.5)]
                depth = (judged[owner, 1] - own) * np.float32(1 / _EDGE_HU_PER_ODDS)
                step = (min(judged[owner, 0], depth) - np.float32(_LEAST)) * np.float32(
                    _STEPS_PER_ODDS
                )
                drawn[row, column] = values[np.uint32(min(max(int(step), 0), len(values) - 1))]
                cysts[row, column] = judged[owner, 2] > 0
