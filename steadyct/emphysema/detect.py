"""The emphysema test over a whole scan."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import DTypeLike, NDArray
from scipy import special

from steadyct.anatomy.segment import Anatomy, find_anatomy
from steadyct.anatomy.structures import LUNGS
from steadyct.emphysema.legend import LEVEL_DIVISORS, level_segments, subtype_segments
from steadyct.emphysema.model import MAX_STATISTIC, shipped_test
from steadyct.emphysema.processed import refuse_marked, refuse_processed
from steadyct.emphysema.published import PublishedTest
from steadyct.emphysema.windows import LungSlice
from steadyct.filters import Floats
from steadyct.harmonization.calibration import EMPHYSEMA_HU
from steadyct.harmonization.resolution import ResolutionMatch, match_resolution
from steadyct.io.metadata import name_segments
from steadyct.io.padding import bounding_box
from steadyct.io.scan import Place, Scan
from steadyct.options import NULL_MODEL, SIGNIFICANCE
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

STEPS = 128
"""Scores are stored in whole steps of 1 / `STEPS`, so that a histogram of them is exact."""

MAX_STEP = round(MAX_STATISTIC * STEPS)
_P_BY_STEP = special.ndtr(-np.arange(-MAX_STEP, MAX_STEP + 1) / STEPS)


@dataclass(frozen=True, eq=False)
class EmphysemaMap:
    """The test's result at each lung voxel. Images are on the original grid, and 0 elsewhere."""

    anatomy: Anatomy
    null_model: str
    significance: float
    steps: NDArray[np.int16]
    """The p-value as a standard normal score, times `STEPS`."""
    step_counts: NDArray[np.intp]
    """How many tested voxels have each step, from -`MAX_STEP` up."""
    candidate_subtypes: NDArray[np.uint8]
    truncated_mean: Floats | None
    boxes: list[Place]
    """The index of the box around the lungs in each slice."""

    def at_significance(self, significance: float) -> EmphysemaMap:
        """Return the same test at another significance, without running it again."""
        return replace(self, significance=SIGNIFICANCE.check(significance))

    @cached_property
    def critical_steps(self) -> list[int]:
        """The step from which each level of significance starts."""
        fdr = self.null_model == "adaptive"
        return [critical_step(self.step_counts, self.significance / d, fdr) for d in LEVEL_DIVISORS]

    @property
    def affected_percent(self) -> float:
        """The share of the lungs where the test finds emphysema."""
        affected = self.step_counts[self.critical_steps[0] + MAX_STEP :].sum()
        return float(100 * affected / self.anatomy.counts[:, LUNGS].sum())

    def levels_in(self, place: Place) -> NDArray[np.uint8]:
        """Return 0 where the test finds nothing, and 1 to 3 by rising significance."""
        first, *others = ((self.steps[place] >= s).view(np.uint8) for s in self.critical_steps)
        return sum(others, first)

    def subtypes_in(self, place: Place) -> NDArray[np.uint8]:
        """Return a part of `subtypes`."""
        return self.candidate_subtypes[place] * (self.steps[place] >= self.critical_steps[0])

    def statistic_in(self, place: Place) -> Floats:
        """Return a part of `statistic`."""
        if self.truncated_mean is not None:
            return self.truncated_mean[place]
        return self.steps[place] * np.float32(1 / STEPS)

    def density_mask_in(self, place: Place) -> NDArray[np.bool_]:
        """Return a part of `density_mask`."""
        return (self.anatomy.scan.hu[place] < EMPHYSEMA_HU) & self.anatomy.lungs(place)

    def paint(self, values_in: Callable[[Place], NDArray[Any]], voxels: NDArray[Any]) -> None:
        """Draw one of the maps above around the lungs, into voxels stored as the source's are."""
        target = self.anatomy.scan.view_of(voxels)
        map_in_threads(lambda place: np.copyto(target[place], values_in(place)), self.boxes)

    @cached_property
    def image(self) -> sitk.Image:
        """The levels of significance, with a named segment for each."""
        segments = level_segments(self.significance, self.null_model)
        return name_segments(self._image_of(self.levels_in, np.uint8), segments)

    @cached_property
    def statistic(self) -> sitk.Image:
        """A standard normal score; with the published model, the truncated mean in HU."""
        return self._image_of(self.statistic_in, np.float32)

    @cached_property
    def p_value(self) -> sitk.Image:
        """Each window's own p-value, before false discoveries are controlled; 1 elsewhere."""
        p_values = np.ones(self.steps.shape, np.float32)
        for index in self.anatomy.slices_with(*LUNGS):
            lung = self.anatomy.parenchyma(index)
            p_values[index][lung] = _P_BY_STEP[self.steps[index][lung] + MAX_STEP]
        return self.anatomy.scan.to_image(p_values, fill=1)

    @cached_property
    def subtypes(self) -> sitk.Image:
        """The subtype wherever the test finds emphysema, with a named segment for each."""
        return name_segments(self._image_of(self.subtypes_in, np.uint8), subtype_segments())

    @cached_property
    def density_mask(self) -> sitk.Image:
        """1 where the original lung is below -950 HU."""
        return self._image_of(self.density_mask_in, np.uint8)

    def _image_of(self, values_in: Callable[[Place], NDArray[Any]], kind: DTypeLike) -> sitk.Image:
        image, voxels = self.anatomy.scan.blank(kind)
        self.paint(values_in, voxels)
        return image


def detect_emphysema(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    significance: float = SIGNIFICANCE.default,
    null_model: str = NULL_MODEL.default,
    progress: Progress | None = None,
) -> EmphysemaMap:
    """Test each 24 mm window of the lungs for emphysema. `image` is the scan as it was made.

    With the adaptive model, `significance` is the false discovery rate over the lungs. The
    published model judges each window on its own, as the 2016 paper does.
    """
    significance, null_model = SIGNIFICANCE.check(significance), NULL_MODEL.check(null_model)
    progress = progress or Progress()
    anatomy = original_anatomy(image, segmentation, progress.part(0, 0.4))
    match = match_resolution(anatomy, progress.part(0.4, 0.7))
    return map_emphysema(anatomy, match, significance, null_model, progress.part(0.7, 1))


def original_anatomy(
    image: sitk.Image, segmentation: sitk.Image | None, progress: Progress
) -> Anatomy:
    """Find the anatomy of a scan, and refuse the scan unless it is as the scanner made it."""
    scan = Scan.from_image(image)
    refuse_marked(scan.source)
    anatomy = find_anatomy(scan, segmentation, progress)
    refuse_processed(anatomy)
    return anatomy


def map_emphysema(
    anatomy: Anatomy,
    match: ResolutionMatch,
    significance: float,
    null_model: str,
    progress: Progress,
) -> EmphysemaMap:
    """Do what `detect_emphysema` does, for a scan whose anatomy and resolution are known."""
    scan, adaptive, published = anatomy.scan, shipped_test(), PublishedTest()
    steps, subtypes = np.zeros(scan.hu.shape, np.int16), np.zeros(scan.hu.shape, np.uint8)
    means = np.zeros(scan.hu.shape, np.float32) if null_model == "published" else None

    def test(index: int) -> tuple[NDArray[np.intp], Place]:
        part = LungSlice.of(anatomy.parenchyma(index), scan.pixel_mm)
        if part.lung.size:
            score, subtype = part.adaptive(match.hu[index], adaptive)
            if means is not None:
                mean, score = part.published(scan.hu[index], published)
                means[index][part.box] = mean * part.lung
            steps[index][part.box] = np.rint(score * STEPS) * part.lung
            subtypes[index][part.box] = subtype * part.lung
        place: Place = (index, *bounding_box(anatomy.lungs(index)))
        tested = steps[index][part.box][part.lung]
        return np.bincount(tested + MAX_STEP, minlength=len(_P_BY_STEP)), place

    progress = progress.part(0, 1, "Testing for emphysema")
    counts, boxes = zip(*map_in_threads(test, anatomy.slices_with(*LUNGS), progress), strict=True)
    return EmphysemaMap(
        anatomy,
        null_model,
        significance,
        steps,
        np.sum(counts, axis=0),
        subtypes,
        means,
        list(boxes),
    )


def critical_step(step_counts: NDArray[np.intp], significance: float, control_fdr: bool) -> int:
    """Return the lowest step that rejects, by Benjamini and Hochberg's rule or on its own."""
    at_or_above = step_counts[::-1].cumsum()[::-1]
    share = at_or_above / max(at_or_above[0], 1) if control_fdr else 1
    passing = np.flatnonzero(significance * share >= _P_BY_STEP)
    return int(passing[0]) - MAX_STEP if passing.size else MAX_STEP + 1
