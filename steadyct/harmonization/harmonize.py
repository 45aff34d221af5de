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
from steadyct.harmonization.air import PEAK_REACH_HU, AirBlocks, lightest_peak, sample_air
from steadyct.harmonization.bias import BiasModel, fit_bias
from steadyct.harmonization.calibration import (
    AIR_HU,
    Calibration,
    Scale,
    anchor_value,
    is_plain_blood,
)
from steadyct.harmonization.quality import ScanQuality
from steadyct.harmonization.resolution import ResolutionMatch, match_resolution
from steadyct.harmonization.scatter import Scatter
from steadyct.io.padding import PADDING, to_whole_hu
from steadyct.io.provenance import mark
from steadyct.io.scan import Scan
from steadyct.noise.local_fit import LocalMixture
from steadyct.noise.texture import measure_noise
from steadyct.options import DETAIL, ITERATIONS, KEEP_RESOLUTION, WINDOW
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

# Matching leaves little noise, and a wider window would fill in the small holes of emphysema.
_MATCHED_WINDOW_MM = 2.5
_MATCHED_ITERATIONS = 1
_MIN_EXTERNAL_BLOCKS = 100


@dataclass(frozen=True, eq=False)
class Harmonization:
    """A harmonized scan, and what was measured to make it."""

    anatomy: Anatomy
    hu: NDArray[np.int16]
    signal_hu: NDArray[np.int16]
    """`hu` without any added detail: what scores are counted on."""
    calibration: Calibration
    quality: ScanQuality
    air: AirBlocks
    harmonized_air_hu: Floats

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
        is_air = self.harmonized_air_hu < AIR_HU + 1.5 * PEAK_REACH_HU  # not clothes or foam
        known = np.flatnonzero(is_air & np.isfinite(self.air.neighbours_fine_variance))
        order = known[np.argsort(self.air.neighbours_fine_variance[known])]
        classes = [group for group in np.array_split(order, points) if group.size]
        variance, before, after = (
            np.array([values[group].mean() for group in classes], np.float32)
            for values in (self.air.variance, self.air.mean_hu, self.harmonized_air_hu)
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
    bias_in = bias.map_of(scan) if bias.strength else None
    corrected = np.empty(source.shape, np.float32)

    def correct(index: int) -> None:
        corrected[index] = model.signal(source[index])
        if bias_in:
            lift, valid = bias_in(index), scan.hu[index] != PADDING
            corrected[index] -= lift if keep_resolution else match.smooth(lift, valid)

    map_in_threads(correct, range(len(source)), progress.part(0.05, 0.9))
    calibration, scatter = _calibrate(corrected, anatomy, air, bias)
    signal = np.empty_like(source)
    hu = np.empty_like(source) if detail else signal

    def calibrate(index: int) -> None:
        plane = scatter.removed(corrected, index) * calibration.scale.gain
        plane += calibration.scale.offset_hu
        signal[index] = to_whole_hu(plane, source[index])
        if wide and detail:
            plane += detail * wide.moments(source[index]).detail
            hu[index] = to_whole_hu(plane, source[index])

    map_in_threads(calibrate, range(len(hu)), progress.part(0.9, 1))
    return Harmonization(anatomy, hu, signal, calibration, match.quality, air, air.means_of(signal))


def _calibrate(
    signal: Floats, anatomy: Anatomy, air: AirBlocks, bias: BiasModel
) -> tuple[Calibration, Scatter]:
    trachea, aorta = (
        anchor_value(anatomy.reference_values(structure, signal.__getitem__))
        for structure in (Structure.TRACHEA, Structure.AORTA)
    )
    around = air.where(~air.in_trachea)
    # Unless the noise is itself skewed, the median is safest: clipping does not move it.
    outside = around.means_of(signal) if bias.strength else around.mean_hu - around.asymmetry
    external = lightest_peak(outside) if len(outside) >= _MIN_EXTERNAL_BLOCKS else None
    if external and trachea and external > trachea + PEAK_REACH_HU:
        external = None  # only the table's foam is in view
    scatter = Scatter.fit(anatomy, trachea, AIR_HU if external is None else external)
    scale = Scale.through(
        air=scatter.anchor(signal, Structure.TRACHEA) or AIR_HU,
        blood=scatter.anchor(signal, Structure.AORTA) if is_plain_blood(aorta) else None,
        emphysema_shift=scatter.shift_in_lungs(signal),
    )
    air_bias = bias.bias(air.mean_hu, air.fine_variance).mean() if bias.strength else 0
    return Calibration(trachea, aorta, external, float(air_bias), scatter.share, scale), scatter
