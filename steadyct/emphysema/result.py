"""The result of an emphysema test, and the maps that are drawn from it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import SimpleITK as sitk
from scipy import special

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.arrays import Bytes, Floats, Mask, Shorts
from steadyct.emphysema import legend
from steadyct.emphysema.fine import enclosing
from steadyct.emphysema.grade import Grade, GradeRange, Holes
from steadyct.flags import Notice
from steadyct.harmonization.calibration import EMPHYSEMA_HU
from steadyct.options import SIGNIFICANCE
from steadyct.volume.maps import VoxelMap
from steadyct.volume.morphology import bounding_box
from steadyct.volume.scan import Place

MAX_Z_SCORE = round(legend.MAX_STATISTIC * legend.Z_SCALE)


def critical_z_scores(significance: float, null_model: str) -> list[int]:
    """Return the stored z-score from which each level of significance starts."""
    levels = legend.level_p_values(significance, null_model)
    return [math.ceil(-special.ndtri(p_value) * legend.Z_SCALE) for p_value in levels]


@dataclass(frozen=True, eq=False)
class EmphysemaMap:
    """The test's result at each lung voxel. Images are on the original grid, and 0 elsewhere."""

    anatomy: Anatomy
    null_model: str
    significance: float
    z_score: Shorts
    """The p-value as a standard normal score, times `Z_SCALE`."""
    candidate_subtypes: Bytes
    """The subtype that a mark has or would have, or `LUCENT`."""
    grade: Grade
    grade_range: GradeRange
    holes: Holes
    truncated_mean: Floats | None
    notices: tuple[Notice, ...] = ()

    def at_significance(self, significance: float) -> Self:
        """Return the same test at another significance, without running it again."""
        return replace(self, significance=SIGNIFICANCE.check(significance))

    @cached_property
    def critical_z_scores(self) -> list[int]:
        """The stored z-score from which each level of significance starts."""
        return critical_z_scores(self.significance, self.null_model)

    @cached_property
    def affected_percent(self) -> float:
        """The share of the lungs where the test finds emphysema."""
        affected = sum(np.count_nonzero(self.levels_in(place)) for place in self.boxes)
        return float(100 * affected / self.anatomy.counts[:, LUNGS].sum())

    @cached_property
    def boxes(self) -> list[tuple[Any, ...]]:
        """The index of the box around the lungs in each slice."""
        lungs = self.anatomy.lungs
        return [(z, *bounding_box(lungs(z))) for z in self.anatomy.slices_with(*LUNGS)]

    def levels_in(self, place: Place) -> Bytes:
        """Return 0 where the test finds nothing, and 1 to 3 by rising significance."""
        first, *others = ((self.z_score[place] >= s).view(np.uint8) for s in self.critical_z_scores)
        return sum(others, first)

    def subtypes_in(self, place: Place) -> Bytes:
        """Return a part of `subtypes`."""
        marks = self.candidate_subtypes[place] * (self.z_score[place] >= self.critical_z_scores[0])
        marks[marks == legend.LUCENT] = list(legend.SUBTYPES).index("PL")
        return marks

    def statistic_in(self, place: Place) -> Floats:
        """Return a part of `statistic`."""
        if self.truncated_mean is not None:
            return self.truncated_mean[place]
        return self.z_score[place] * np.float32(1 / legend.Z_SCALE)

    def density_mask_in(self, place: Place) -> Mask:
        """Return a part of `density_mask`."""
        return (self.anatomy.scan.hu[place] < EMPHYSEMA_HU) & self.anatomy.lungs(place)

    @property
    def maps(self) -> dict[str, VoxelMap]:
        """The images below by file name, not yet drawn. Kept, they would keep this map alive."""
        scan, levels = self.anatomy.scan, legend.level_segments(self.significance, self.null_model)
        box = enclosing((slice(z, z + 1), *plane) for z, *plane in self.boxes)
        return {
            "emphysema": VoxelMap.of_labels(scan, self.levels_in, levels, box),
            "subtypes": VoxelMap.of_labels(scan, self.subtypes_in, legend.subtype_segments(), box),
            "statistic": VoxelMap(scan, self.statistic_in, np.float32, box=box),
            "density_mask": VoxelMap(scan, self.density_mask_in, np.uint8, box=box),
        }

    @cached_property
    def image(self) -> sitk.Image:
        """The levels of significance, with a named segment for each."""
        return self.maps["emphysema"].image()

    @cached_property
    def statistic(self) -> sitk.Image:
        """A standard normal score; with the published model, the truncated mean in HU."""
        return self.maps["statistic"].image()

    @cached_property
    def p_value(self) -> sitk.Image:
        """The share of healthy lung that has as much evidence as each voxel; 1 elsewhere."""
        p_values = np.ones(self.z_score.shape, np.float32)
        for index in self.anatomy.slices_with(*LUNGS):
            lung = self.anatomy.parenchyma(index)
            p_values[index][lung] = special.ndtr(self.z_score[index][lung] / -legend.Z_SCALE)
        return self.anatomy.scan.to_image(p_values, fill=1)

    @cached_property
    def subtypes(self) -> sitk.Image:
        """The subtype wherever the test finds emphysema, with a named segment for each."""
        return self.maps["subtypes"].image()

    @cached_property
    def density_mask(self) -> sitk.Image:
        """1 where the original lung is below -950 HU."""
        return self.maps["density_mask"].image()
