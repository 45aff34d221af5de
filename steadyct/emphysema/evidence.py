"""How strongly each voxel of the standard scan speaks for destroyed lung.

The evidence is in HU: how far the voxel lies below -900 HU, plus 1.5 times how far it lies below
the lung around it. Some is taken off where healthy lung is dark for other reasons: inside a tube,
in a streak, beside the moving heart and in noise. Some is added beside a sure hole, so that a
lesion is marked out to its edge and confluent holes join.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import Structure, is_lung
from steadyct.emphysema.cells import Cells
from steadyct.emphysema.tubes import enclosure
from steadyct.progress import Progress
from steadyct.volume.filters import Floats
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Place

_ZERO_HU = -900
_CONTRAST_WEIGHT = 1.5
# A voxel's density is partly its own, which draws a hole's edge, and partly its neighbours'.
_OWN_SHARE = 0.55
_NEIGHBOURS_MM = 1.1
_AIR_HU, _VESSEL_HU, _TISSUE_HU = -1010, -760, -400
# Thin along the body, so that a streak in one slice darkens its own surroundings too.
_SURROUNDINGS_MM = (3.5, 11, 11)
# Lighter surroundings are diseased themselves, and denser ones are not plain lung.
_SURROUNDINGS_HU = (-930, -850)
# Holes count for little in the surroundings, or a large one would hide itself.
_HOLE_HU = -940
_WALL_ABOVE_SURROUNDINGS_HU = 90
_ENCLOSURES, _TUBE_HU = (0.2, 0.6), 160
_SURE_HU, _CONFLUENCE_MM, _CONFLUENT_SHARE, _CONFLUENCE_HU = (115, 150), 3.5, 0.1, 65
# Noise moves the tail of healthy lung out in proportion to its variance.
_USUAL_NOISE_HU, _NOISE_VARIANCE_PER_HU = 5, 55
_STREAK_MM, _STREAK_THICKNESS_MM, _USUAL_STREAK_HU, _STREAK_WEIGHT = 5, 5, 22, 10
_MOTION_MM, _MOTION_HU = 9, 200


@dataclass(frozen=True, eq=False)
class Evidence:
    """The evidence at a voxel is `context`, interpolated, less a multiple of its own HU."""

    standard_hu: NDArray[np.int16]
    cells: Cells
    context: Floats
    in_cells: Floats
    """The evidence's mean in each cell."""

    @classmethod
    def of(
        cls,
        anatomy: Anatomy,
        standard_hu: NDArray[np.int16],
        lesion_noise_hu: float,
        progress: Progress,
    ) -> Evidence:
        """Measure the surroundings of every voxel in the lungs."""
        cells = Cells.around_lungs(anatomy)

        def density(place: Place) -> NDArray[np.int16]:
            hu = standard_hu[place]
            # Air that is known not to be lung must not darken the lung beside it.
            not_lung = (anatomy.chest_labels[place] >= Structure.TRACHEA.value) | (hu == PADDING)
            return np.where(not_lung, np.int16(_TISSUE_HU), hu.clip(_AIR_HU, _TISSUE_HU))

        hu = cells.means(density)
        progress.report(0.3)
        wide = cells.coarser()
        between = wide.means(
            lambda place: _between_lungs(anatomy, cells, place) & (hu[place] > -500)
        )
        noise = max(lesion_noise_hu**2 - _USUAL_NOISE_HU**2, 0) / _NOISE_VARIANCE_PER_HU
        doubt = _MOTION_HU * wide.smoothed(between, _MOTION_MM) + np.float32(noise)
        return cls.in_lung(standard_hu, cells, hu, doubt)

    @classmethod
    def in_lung(
        cls, standard_hu: NDArray[np.int16], cells: Cells, hu: Floats, doubt_hu: Floats
    ) -> Evidence:
        """Weigh the cells' mean `hu`, less what motion and noise explain in each coarser cell."""
        wide = cells.coarser()
        weight = wide.means(lambda place: hu[place] < _VESSEL_HU)
        total = wide.means(
            lambda place: hu[place].clip(_HOLE_HU, _SURROUNDINGS_HU[1]) - _SURROUNDINGS_HU[1]
        )
        mean = wide.smoothed(total, _SURROUNDINGS_MM) / (
            wide.smoothed(weight, _SURROUNDINGS_MM) + 1e-4
        )
        around = wide.enlarged((mean + _SURROUNDINGS_HU[1]).clip(*_SURROUNDINGS_HU))

        context = cells.smoothed(np.minimum(hu, _VESSEL_HU), _NEIGHBOURS_MM)
        context *= -(1 + _CONTRAST_WEIGHT) * (1 - _OWN_SHARE)
        context += _ZERO_HU + _CONTRAST_WEIGHT * around - wide.enlarged(doubt_hu)
        context -= _STREAK_WEIGHT * _streaks(cells, hu)
        own = -(1 + _CONTRAST_WEIGHT) * _OWN_SHARE * hu
        around += _WALL_ABOVE_SURROUNDINGS_HU
        closed = enclosure(hu, around, context + own > 0, cells.spacing_mm)
        closed -= _ENCLOSURES[0]
        context -= _TUBE_HU * (closed / (_ENCLOSURES[1] - _ENCLOSURES[0])).clip(0, 1)
        sure = ((context + own - _SURE_HU[0]) / (_SURE_HU[1] - _SURE_HU[0])).clip(0, 1)
        confluent = cells.smoothed(sure, _CONFLUENCE_MM) / _CONFLUENT_SHARE
        context += _CONFLUENCE_HU * np.minimum(confluent, 1)
        return cls(standard_hu, cells, context, context + own)

    def in_slice(self, index: int) -> Floats:
        """Return the evidence in the cells' part of one slice."""
        own = self.standard_hu[index][self.cells.box[1:]].clip(min=_AIR_HU)
        evidence = self.cells.plane_of(self.context, index)
        evidence -= np.float32((1 + _CONTRAST_WEIGHT) * _OWN_SHARE) * own
        return evidence


def _streaks(cells: Cells, hu: Floats) -> Floats:
    """Return how much darker a wide patch of each slice is than both slices near it.

    Streaks from contrast or bone lie flat in one slice. A hole that is so wide is also tall.
    """
    step = max(round(_STREAK_THICKNESS_MM / cells.spacing_mm[0]), 1)
    darker = np.zeros(hu.shape, np.float32)
    if len(hu) > 2 * step:
        patch = cells.smoothed(np.minimum(hu, _SURROUNDINGS_HU[1]), (0, _STREAK_MM, _STREAK_MM))
        darker[step:-step] = np.minimum(patch[: -2 * step], patch[2 * step :]) - patch[step:-step]
    return np.maximum(darker - np.float32(_USUAL_STREAK_HU), 0)


def _between_lungs(anatomy: Anatomy, cells: Cells, place: Place) -> NDArray[np.bool_]:
    """Return the cells of one slice that have lung on both their right and their left."""
    (fz, fy, fx), (levels, rows, columns) = cells.factors, cells.box
    index = min(levels.start + int(place[0]) * fz, levels.stop - 1)  # type: ignore[arg-type]
    lung = is_lung(anatomy.chest_labels[index, rows][::fy])
    first = np.where(lung.any(axis=1), lung.argmax(axis=1), lung.shape[1])
    last = lung.shape[1] - lung[:, ::-1].argmax(axis=1)
    x = np.arange(columns.start, columns.stop, fx)
    return np.asarray((x > first[:, None]) & (x < last[:, None]))
