"""Telling which pockets of air inside the body are lung."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.volume.morphology import Mask, Pieces, erode

_DARK_HU = -925
_SURELY_TISSUE_HU = -870
_LIKE_LUNG_HU = 30
_VESSEL_ABOVE_HU = 120
_VESSEL_SHARE = 0.01
_MIN_LUNG_MM2 = 700
_HEMITHORAX_MM2 = 4000
_MAX_LUNGS_MM2 = 65000
_MIN_ISLAND_MM2 = 120
_MEDIASTINUM_MM = 18
_GUTTER_MM = 35
_JOINED_SHARE = 0.15
_LOBE_SHARE = 0.03
_LOBE_MM2 = 2000
_FISSURE_MM = 15


@dataclass(frozen=True, eq=False)
class Chest:
    """The box around the air inside the body, in which lungs are looked for."""

    hu: NDArray[np.int16]
    air: Mask
    under_skin: Mask
    spacing_mm: tuple[float, ...]
    midline: float
    middle_row: float
    """Halfway from the body's front to its back."""


def lung_pockets(pockets: Pieces, chest: Chest) -> Mask:
    """Return whether each pocket is lung.

    Bowel gas, air in the chest wall and the oesophagus have no tissue in them. Nor has a bulla,
    so a pocket that is as dark as air is judged by where it lies.
    """
    facts = _Facts(pockets, chest)
    is_lung = np.zeros(pockets.count + 1, bool)
    candidates = facts.could_be_a_lung()
    if not candidates.any():
        return is_lung
    main = int(np.argmax(candidates * facts.sizes * np.where(facts.dark, 1, 3)))
    is_lung[main] = True
    is_lung = facts.with_joined(is_lung)
    is_lung = facts.with_joined(is_lung | facts.partners_of(is_lung, main))
    return facts.with_joined(is_lung | facts.islands_of(is_lung, main))


class _Facts:
    """What is known of each pocket, as arrays by label."""

    def __init__(self, pockets: Pieces, chest: Chest) -> None:
        self.pockets, self.chest = pockets, chest
        depth, height, width = chest.hu.shape
        _, dy, dx = chest.spacing_mm
        self.sizes = pockets.sizes()
        self.z, self.column = np.divmod(pockets.voxels, height * width)
        rows, x = np.divmod(self.column, width)
        self.across_mm = (pockets.mean(x) - chest.midline) * dx
        by_slice = self._table(self.z, depth)
        self.widest_mm2 = by_slice.max(axis=1) * dy * dx
        self.slice_count = np.count_nonzero(by_slice, axis=1)
        by_row = self._table(rows, height).cumsum(axis=1)
        self.front, self.back = (
            (by_row >= share * by_row[:, -1:]).argmax(axis=1) for share in (0.01, 0.99)
        )
        hu = pockets.at(chest.hu)
        # The wall blurs into a pocket, and would pass for tissue in it.
        interior = pockets.at(erode(erode(chest.air, 2), 1, (0,)))
        self.density = pockets.mean(hu, interior)
        self.dark = self.density < _DARK_HU
        vessels = pockets.mean(hu > self.density[pockets.owners] + _VESSEL_ABOVE_HU, interior)
        self.has_vessels = vessels > _VESSEL_SHARE
        self.is_deep = (pockets.mean(pockets.at(chest.under_skin)) < 0.5) & (self.density < 0)
        self.contacts, self.outline = _contacts(pockets)

    def _table(self, positions: NDArray[np.intp], length: int) -> NDArray[np.intp]:
        cells = self.pockets.owners * length + positions
        return np.bincount(cells, minlength=len(self.sizes) * length).reshape(-1, length)

    def could_be_a_lung(self) -> Mask:
        """Gas floats to the front, while a lung reaches back beside the spine."""
        reaches_back = self.back > self.chest.middle_row
        fills_a_side = (self.widest_mm2 > _HEMITHORAX_MM2) & (abs(self.across_mm) > _MEDIASTINUM_MM)
        destroyed = reaches_back & (self.has_vessels | fills_a_side)
        sized = (self.widest_mm2 > _MIN_LUNG_MM2) & (self.widest_mm2 < _MAX_LUNGS_MM2)
        return np.asarray(sized & self.is_deep & (~self.dark | destroyed))

    def partners_of(self, is_lung: Mask, main: int) -> Mask:
        """The other lung lies across the spine, as high and as far back."""
        heights = self.z[self.pockets.owners == main]
        level = self.pockets.mean(self.z) >= np.percentile(heights, 20)
        back = self.back[is_lung].max()
        as_far_back = np.abs(self.back - back) * self.chest.spacing_mm[1] < _GUTTER_MM
        opposite = self.across_mm * np.sign(self.across_mm[main]) < -_MEDIASTINUM_MM
        sized = (self.sizes > 0.2 * self.sizes[main]) & (self.widest_mm2 < _MAX_LUNGS_MM2)
        return np.asarray(opposite & level & as_far_back & sized & self.is_deep)

    def with_joined(self, is_lung: Mask) -> Mask:
        """Add what only a fissure or a bulla's wall parts from lung.

        Only contact within slices counts: between them, the diaphragm can blur away.
        """
        while True:
            grown = is_lung | (self._faces_shared(is_lung) > _JOINED_SHARE * self.outline)
            if (grown == is_lung).all():
                return is_lung
            is_lung = grown

    def _faces_shared(self, is_lung: Mask) -> NDArray[np.intp]:
        first, second = self.contacts
        return np.bincount(first[is_lung[second]], minlength=len(is_lung))

    def islands_of(self, is_lung: Mask, main: int) -> Mask:
        """Return lung that a tumour, a consolidation or the slice's plane cuts off."""
        pockets, dy = self.pockets, self.chest.spacing_mm[1]
        lungs = pockets.paint(is_lung)
        covered = lungs.any(axis=0).ravel()[self.column]
        lowest = lungs.argmax(axis=0).ravel()[self.column]
        beneath = pockets.mean(covered & (self.z < lowest)) > 0.3
        on_top = pockets.mean(covered & (self.z > lowest)) > 0.5
        levels = np.flatnonzero(lungs.any(axis=(1, 2)))
        beneath |= pockets.mean(self.z) < levels[0]
        # The table's foam is as dense as lung, but lies behind the patient.
        in_cage = self.is_deep & (self.front < self.back[is_lung].max() + 10 / dy)
        in_cage &= np.abs(self.across_mm) > _MEDIASTINUM_MM
        as_dense = self.has_vessels & (self.density > self.density[main] - _LIKE_LUNG_HU)
        as_dense |= self.density > _SURELY_TISSUE_HU
        large = self.sizes > _LOBE_SHARE * self.sizes[main]
        # Emphysema can leave one lobe far darker than the next, but it leaves vessels.
        contact_mm = self._faces_shared(is_lung) * dy / np.maximum(self.slice_count, 1)
        is_lobe = ~self.dark | (contact_mm > _FISSURE_MM) | (self.widest_mm2 > _LOBE_MM2)
        is_lobe &= self.has_vessels & large
        like_lung = np.where(beneath, ~self.dark & as_dense & large, as_dense | on_top | is_lobe)
        has_lung = np.isin(np.sign(self.across_mm), np.sign(self.across_mm[is_lung]))
        in_cage &= has_lung | large
        return np.asarray(in_cage & like_lung & (self.widest_mm2 > _MIN_ISLAND_MM2))


def _contacts(pockets: Pieces) -> tuple[NDArray[np.int32], NDArray[np.intp]]:
    """Return the two pockets at each face where they meet in a slice, and each one's outline."""
    labels = pockets.labels
    pairs = []
    for near, far in ((labels[:, 1:], labels[:, :-1]), (labels[:, :, 1:], labels[:, :, :-1])):
        differs = near != far
        pairs.append(np.array([near[differs], far[differs]]))
    faces = np.hstack([*pairs, *(pair[::-1] for pair in pairs)])
    faces = faces[:, faces[0] > 0]
    return faces[:, faces[1] > 0], np.bincount(faces[0], minlength=pockets.count + 1)
