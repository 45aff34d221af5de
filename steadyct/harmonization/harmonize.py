"""Harmonization of a chest CT: resolution, noise, bias and calibration.

Vegas-Sánchez-Ferrero, Ledesma-Carbayo, Washko and San José Estépar, "Harmonization of chest CT
scans for different doses and reconstruction methods", 2019.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.record import Anatomy
from steadyct.flags import Notice
from steadyct.harmonization.acquisition import Acquisition, measure_acquisition
from steadyct.harmonization.air import PEAK_REACH_HU
from steadyct.harmonization.calibration import AIR_HU, Calibration
from steadyct.harmonization.quality import ScanQuality
from steadyct.harmonization.records import Measurements, measurements_of
from steadyct.harmonization.resolution import WHOLE, Box
from steadyct.harmonization.smoothing import scale_faint_detail
from steadyct.noise.local_fit import LocalMixture
from steadyct.noise.texture import measure_noise
from steadyct.options import ITERATIONS, WINDOW
from steadyct.parallel import map_in_threads, spread_over
from steadyct.progress import Progress
from steadyct.volume.filters import Floats
from steadyct.volume.padding import PADDING, to_whole_hu
from steadyct.volume.provenance import mark

_RANGE_OVER_NOISE = 2


@dataclass(frozen=True, eq=False)
class Harmonization:
    """A harmonized scan, and what was measured to make it."""

    anatomy: Anatomy
    acquisition: Acquisition
    signal_hu: NDArray[np.int16]
    """The standard scan, which every harmonized score and the default test read."""
    hu: NDArray[np.int16]
    """The same, with any detail that was asked for."""
    restored: NDArray[np.int16]

    def calibrated(self, index: int, box: Box = WHOLE) -> Floats:
        """Return part of a slice on the standard scale, with the scan's own sharpness and noise.

        The floor's lift, scatter, offset and gain are removed. Padding stays `PADDING`.
        """
        scale, own = self.calibration, self.restored[index][box]
        shares = -scale.gain * self.acquisition.halo_shares
        plane = self.acquisition.surroundings.mixed(index, shares)[box] + scale.offset_hu
        plane += own * np.float32((1 + scale.scatter_share) * scale.gain)
        np.copyto(plane, own, where=own == PADDING)
        return plane

    @cached_property
    def image(self) -> sitk.Image:
        """The harmonized scan on the original grid, in whole HU."""
        return mark(self.anatomy.scan.to_image(self.hu, restore_padding=True), "harmonized")

    @property
    def quality(self) -> ScanQuality:
        """The original's noise, sharpness and slices."""
        return self.acquisition.quality

    @property
    def calibration(self) -> Calibration:
        """What the original's air and blood read, and the scale that follows."""
        return self.acquisition.calibration

    @property
    def measurements(self) -> Measurements:
        """How the scan was made, as the results hold it."""
        return measurements_of(self.anatomy, self.acquisition)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What limits the result."""
        return self.anatomy.warnings + self.acquisition.warnings

    def air_against_noise(self, points: int = 40) -> tuple[Floats, Floats, Floats]:
        """Return, for air in classes of rising noise: its variance, and its HU before and after."""
        air = self.acquisition.air
        harmonized = air.means_of(self.signal_hu)
        is_air = harmonized < AIR_HU + 1.5 * PEAK_REACH_HU  # not clothes or foam
        known = np.flatnonzero(is_air & np.isfinite(air.neighbours_fine_variance))
        order = known[np.argsort(air.neighbours_fine_variance[known])]
        classes = [group for group in np.array_split(order, points) if group.size]
        variance, before, after = (
            np.array([values[group].mean() for group in classes], np.float32)
            for values in (air.variance, air.mean_hu, harmonized)
        )
        return variance, before, after


def standardize(
    anatomy: Anatomy, progress: Progress, *, detail: float = 0, keep_resolution: bool = False
) -> Harmonization:
    """Measure the acquisition, and make the standard scan in one pass over the slices."""
    acquisition, restored = measure_acquisition(anatomy, progress.part(0, 0.35))
    calibration, pixel_mm = acquisition.calibration, anatomy.scan.pixel_mm
    standard = np.empty_like(restored)
    hu = np.empty_like(restored) if detail else standard
    range_hu = acquisition.grain.range_hu
    if keep_resolution:
        range_hu = _RANGE_OVER_NOISE * acquisition.quality.noise_hu

    def matched(index: int) -> Floats:
        if keep_resolution:
            return restored[index].astype(np.float32)
        return acquisition.resolution.matched(restored, index)

    mixture = _mixture_of(restored, matched, pixel_mm) if detail else None

    def standardize_slice(index: int) -> None:
        plane = matched(index)
        smooth = scale_faint_detail(plane, range_hu, pixel_mm)
        smooth *= (1 + calibration.scatter_share) * calibration.gain
        signal = acquisition.surroundings.mixed(index, -calibration.gain * acquisition.halo_shares)
        signal += calibration.offset_hu
        signal += smooth
        standard[index] = to_whole_hu(signal, restored[index])
        if mixture:
            signal += detail * mixture.moments(to_whole_hu(plane, restored[index])).detail  # Eq. 10
            hu[index] = to_whole_hu(signal, restored[index])

    map_in_threads(standardize_slice, range(len(standard)), progress.part(0.35, 1, "Harmonizing"))
    return Harmonization(anatomy, acquisition, standard, hu, restored)


def _mixture_of(
    restored: NDArray[np.int16], matched: Callable[[int], Floats], pixel_mm: tuple[float, float]
) -> LocalMixture:
    """Return the noise model of the matched scan, which gives its texture unit variance."""
    sample = np.array([to_whole_hu(matched(z), restored[z]) for z in spread_over(len(restored), 8)])
    return LocalMixture.of(
        sample,
        pixel_mm,
        measure_noise(sample),
        window=WINDOW.default,
        iterations=ITERATIONS.default,
    )
