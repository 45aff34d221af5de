"""Harmonization of a chest CT: resolution, noise, bias and calibration.

Vegas-Sánchez-Ferrero, Ledesma-Carbayo, Washko and San José Estépar, "Harmonization of chest CT
scans for different doses and reconstruction methods", 2019.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.segment import Anatomy, find_anatomy
from steadyct.anatomy.structures import Structure
from steadyct.filters import Floats
from steadyct.harmonization.air import AirBlocks, sample_air
from steadyct.harmonization.bias import BiasModel, fit_bias
from steadyct.harmonization.calibration import Calibration, anchor_value
from steadyct.harmonization.quality import ScanQuality
from steadyct.harmonization.resolution import ResolutionMatch, match_resolution
from steadyct.io.provenance import mark
from steadyct.io.scan import Scan
from steadyct.noise.local_fit import LocalMixture
from steadyct.noise.stabilize import to_whole_hu
from steadyct.noise.texture import measure_noise
from steadyct.options import DETAIL, ITERATIONS, KEEP_RESOLUTION, WINDOW
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

# Matching leaves little noise, and a wider window would fill in the small holes of emphysema.
_MATCHED_WINDOW_MM = 2.5
_MATCHED_ITERATIONS = 1


@dataclass(frozen=True, eq=False)
class Harmonization:
    """A harmonized scan, and what was measured to make it."""

    anatomy: Anatomy
    hu: NDArray[np.int16]
    calibration: Calibration
    quality: ScanQuality
    air: AirBlocks
    bias: BiasModel

    @cached_property
    def image(self) -> sitk.Image:
        """The harmonized scan on the original grid, in whole HU."""
        return mark(self.anatomy.scan.to_image(self.hu, restore_padding=True), "harmonized")

    @property
    def warnings(self) -> tuple[str, ...]:
        """What limits the result."""
        return self.anatomy.warnings + self.quality.warnings + self.calibration.warnings

    def air_against_noise(self, points: int = 40) -> tuple[Floats, Floats, Floats]:
        """Return, for air in classes of rising noise: its variance, and its HU before and after."""
        air = self.air.where(np.isfinite(self.air.neighbours_fine_variance))
        corrected = air.mean_hu - self.bias.bias(air.mean_hu, air.neighbours_fine_variance)
        after = self.calibration.gain * corrected + self.calibration.offset_hu
        order = np.argsort(air.neighbours_fine_variance)
        classes = [group for group in np.array_split(order, points) if group.size]
        variance, before, after = (
            np.array([np.median(values[group]) for group in classes], np.float32)
            for values in (air.variance, air.mean_hu, after)
        )
        return variance, before, after


def harmonize(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    detail: float = DETAIL.default,
    keep_resolution: bool = KEEP_RESOLUTION.default,
    progress: Progress | None = None,
) -> Harmonization:
    """Make a chest CT read as it would with any other kernel or dose.

    The trachea and the aorta are found unaided unless `segmentation` holds them. `detail` adds
    fine texture back, with that standard deviation in HU.
    """
    detail, keep_resolution = DETAIL.check(detail), KEEP_RESOLUTION.check(keep_resolution)
    progress = progress or Progress()
    anatomy = find_anatomy(Scan.from_image(image), segmentation, progress.part(0, 0.3))
    match = match_resolution(anatomy, progress.part(0.3, 0.5))
    return harmonize_matched(anatomy, match, detail, keep_resolution, progress.part(0.5, 1))


def harmonize_matched(
    anatomy: Anatomy,
    match: ResolutionMatch,
    detail: float,
    keep_resolution: bool,
    progress: Progress,
) -> Harmonization:
    """Do the 2019 paper's steps on a scan whose anatomy and resolution are known."""
    progress = progress.part(0, 1, "Harmonizing")
    scan = anatomy.scan
    source = scan.hu if keep_resolution else match.hu
    noise = measure_noise(source)

    def mixture(window: float, iterations: int) -> LocalMixture:
        return LocalMixture.of(source, scan.pixel_mm, noise, window=window, iterations=iterations)

    wide = mixture(WINDOW.default, ITERATIONS.default) if keep_resolution or detail else None
    model = wide if wide and keep_resolution else mixture(_MATCHED_WINDOW_MM, _MATCHED_ITERATIONS)
    air = sample_air(anatomy, progress.part(0, 0.05))
    bias = fit_bias(air)
    corrected = np.empty(source.shape, np.float32)

    def correct(index: int) -> None:
        corrected[index] = bias.corrected(model.signal(source[index]), scan.hu[index])

    map_in_threads(correct, range(len(source)), progress.part(0.05, 0.9))
    air_bias = bias.bias(air.mean_hu, air.fine_variance)
    calibration = Calibration.from_anchors(
        anchor_value(anatomy.reference_values(Structure.TRACHEA, corrected)),
        anchor_value(anatomy.reference_values(Structure.AORTA, corrected)),
        float(air_bias.mean()) if air_bias.size else 0.0,
    )
    hu = np.empty_like(source)

    def calibrate(index: int) -> None:
        plane = corrected[index] * calibration.gain + calibration.offset_hu
        if wide and detail:
            plane += detail * wide.moments(source[index]).detail
        hu[index] = to_whole_hu(plane, source[index])

    map_in_threads(calibrate, range(len(hu)), progress.part(0.9, 1))
    return Harmonization(anatomy, hu, calibration, match.quality, air, bias)
