"""The main job: a chest CT in; a harmonized scan, an emphysema map and lung scores out."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import SimpleITK as sitk

from steadyct.analysis.results import results_of
from steadyct.anatomy.segment import Anatomy
from steadyct.densitometry.regions import Region, count_regions
from steadyct.emphysema.detect import EmphysemaMap, map_emphysema, original_anatomy
from steadyct.harmonization.harmonize import Harmonization, harmonize_matched
from steadyct.harmonization.resolution import match_resolution
from steadyct.options import (
    ANALYSIS_OPTIONS,
    DETAIL,
    KEEP_RESOLUTION,
    NULL_MODEL,
    REFERENCE_VOLUME,
    SIGNIFICANCE,
    checked,
)
from steadyct.progress import Progress


@dataclass(frozen=True, eq=False)
class Analysis:
    """Everything that was found in one scan."""

    anatomy: Anatomy
    harmonization: Harmonization
    emphysema: EmphysemaMap
    counts: dict[str, Region]
    options: dict[str, Any]

    @cached_property
    def results(self) -> dict[str, Any]:
        """What results.json holds."""
        return results_of(self.harmonization, self.emphysema, self.counts, self.options)

    @property
    def regions(self) -> dict[str, dict[str, Any]]:
        """The scores by region, as in `results`."""
        return dict(self.results["regions"])

    @property
    def warnings(self) -> tuple[str, ...]:
        """What limits the result."""
        return tuple(self.results["warnings"])

    def at_significance(self, significance: float) -> Analysis:
        """Return the same analysis at another significance, without running it again."""
        emphysema = self.emphysema.at_significance(significance)
        options = {**self.options, SIGNIFICANCE.name: emphysema.significance}
        return replace(self, emphysema=emphysema, options=options)


def analyze(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    significance: float = SIGNIFICANCE.default,
    null_model: str = NULL_MODEL.default,
    detail: float = DETAIL.default,
    keep_resolution: bool = KEEP_RESOLUTION.default,
    reference_volume: float = REFERENCE_VOLUME.default,
    progress: Progress | None = None,
) -> Analysis:
    """Find the anatomy, harmonize, test for emphysema and score the lungs.

    The options are those of `harmonize` and `detect_emphysema`. With `reference_volume`, in mL,
    Perc15 is also given as it would be at that lung volume. Scores never include `detail`.

    >>> from steadyct import generate_chest
    >>> lungs = analyze(generate_chest(slices=30).image).regions["whole_lung"]
    >>> round(lungs["harmonized"]["median_hu"], -1)
    -860.0
    """
    options = checked(ANALYSIS_OPTIONS, locals())
    progress = progress or Progress()
    anatomy = original_anatomy(image, segmentation, progress.part(0, 0.25))
    match = match_resolution(anatomy, progress.part(0.25, 0.42))
    harmonization = harmonize_matched(
        anatomy, match, detail, keep_resolution, progress.part(0.42, 0.8)
    )
    emphysema = map_emphysema(anatomy, match, significance, null_model, progress.part(0.8, 0.96))
    counts = count_regions(
        anatomy, harmonization.signal_hu, emphysema, progress.part(0.96, 1, "Scoring")
    )
    return Analysis(anatomy, harmonization, emphysema, counts, options)
