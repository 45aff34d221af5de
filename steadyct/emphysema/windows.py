"""Sliding either test's window over one slice of a scan."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from steadyct.anatomy.coarse import dilate
from steadyct.emphysema.features import CELL_MM, cell_sums, window_features
from steadyct.emphysema.legend import SUBTYPES
from steadyct.emphysema.model import MAX_STATISTIC, AdaptiveTest
from steadyct.emphysema.published import WINDOW_MM, PublishedTest
from steadyct.filters import Floats, enlarge, filter_plane
from steadyct.io.padding import bounding_box

_WALL_ABOVE_HU = -500
# A sliver of lung says nothing, whatever its density.
_MIN_LUNG_MM2 = 40
_PARASEPTAL = list(SUBTYPES).index("PS")
_DEEP_SHARE = 0.9
_DIFFUSE_STATISTIC = 2.3
_DIFFUSE_REACH_CELLS = 4


@dataclass(frozen=True, eq=False)
class LungSlice:
    """The box around the lungs in one slice."""

    box: tuple[slice, ...]
    lung: NDArray[np.bool_]
    pixel_mm: tuple[float, float]

    @classmethod
    def of(cls, lung: NDArray[np.bool_], pixel_mm: tuple[float, float]) -> LungSlice:
        """Leave room for the wall that the outermost windows hold."""
        box = bounding_box(lung, round(WINDOW_MM / 2 / min(pixel_mm)))
        return cls(box, lung[box], pixel_mm)

    def adaptive(
        self, plane: NDArray[np.int16], test: AdaptiveTest
    ) -> tuple[Floats, NDArray[np.uint8]]:
        """Return the statistic and the subtype at each pixel of the box."""
        hu = plane[self.box]
        # Air that is not lung, in airways or bowel, must not count as holes.
        hu = np.where(self.lung | (hu > _WALL_ABOVE_HU), hu, np.int16(0))
        cell = tuple(CELL_MM / step for step in self.pixel_mm)
        rows, columns = (
            ((np.arange(n) + 0.5) / size).astype(np.intp)
            for n, size in zip(hu.shape, cell, strict=True)
        )
        sums = cell_sums(hu, self.pixel_mm, rows, columns)
        lung_mm2 = np.ascontiguousarray(sums[..., 1]) * np.prod(self.pixel_mm)
        five = np.ones(5, np.float32)
        window_mm2 = filter_plane(lung_mm2, five, five)
        tested = (lung_mm2 > 0) & (window_mm2 > _MIN_LUNG_MM2)
        statistic, subtype = np.zeros(tested.shape, np.float32), np.zeros(tested.shape, np.uint8)
        statistic[tested], subtype[tested] = test.apply(window_features(sums, tested))
        full_mm2 = np.ascontiguousarray(sums[..., 0]) * np.prod(self.pixel_mm)
        deep = tested & (window_mm2 > _DEEP_SHARE * filter_plane(full_mm2, five, five))
        _spread_diffuse_disease(statistic, subtype, deep & (subtype != _PARASEPTAL))
        # Cells beside the lung take after their neighbours, or interpolation would fade the rim.
        three = np.ones(3, np.float32)
        nearby = filter_plane(statistic, three, three) / np.maximum(
            filter_plane(tested, three, three), 1
        )
        statistic = np.where(tested, statistic, nearby)
        subtype = np.where(tested, subtype, dilate(subtype, 3, (0, 1)))
        return enlarge(statistic, cell, hu.shape), subtype.take(columns, 1).take(rows, 0)

    def published(self, plane: NDArray[np.int16], test: PublishedTest) -> tuple[Floats, Floats]:
        """Return the truncated mean, and its p-value as a standard normal score."""
        hu = plane[self.box]
        dark = self.lung & (hu < test.threshold_hu)
        taps = [
            np.ones(2 * round((WINDOW_MM / step - 1) / 2) + 1, np.float32) for step in self.pixel_mm
        ]
        count = np.rint(filter_plane(dark, *taps)).astype(np.intp)
        depth = filter_plane(np.where(dark, hu - np.float32(test.threshold_hu), 0), *taps)
        mean = (test.threshold_hu + depth / np.maximum(count, 1)).astype(np.float32)
        score = np.zeros(hu.shape, np.float32)
        score[self.lung] = -special.ndtri(test.p_value(mean[self.lung], count[self.lung]))
        return mean, score.clip(-MAX_STATISTIC, MAX_STATISTIC)


def _spread_diffuse_disease(
    statistic: Floats, subtype: NDArray[np.uint8], deep: NDArray[np.bool_]
) -> None:
    """Emphysema at the pleura is not paraseptal if it goes on into the deep lung beside it.

    One window cannot tell, since the wall takes up the part of it that would.
    """
    if deep.any():
        distance, nearest = ndimage.distance_transform_edt(~deep, return_indices=True)
        goes_on = (distance <= _DIFFUSE_REACH_CELLS) & (statistic[*nearest] > _DIFFUSE_STATISTIC)
        np.copyto(subtype, subtype[*nearest], where=goes_on & (subtype == _PARASEPTAL))
