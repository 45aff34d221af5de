"""How a scan was made: measured once, on a few slices, for every later step to use."""

from __future__ import annotations

import functools
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.errors import InputError
from steadyct.flags import Notice
from steadyct.harmonization.air import AirBlocks, block_means, sample_air
from steadyct.harmonization.anchors import (
    ExternalAir,
    read_airway,
    read_aorta,
    read_water,
)
from steadyct.harmonization.bias import BiasModel, fit_bias
from steadyct.harmonization.calibration import AIR_HU, AirModel, Calibration, legible
from steadyct.harmonization.clipping import Clipping, measure_clipping, unclip
from steadyct.harmonization.edges import edge_width_mm, gaussian_transfer, measure_transfer
from steadyct.harmonization.grain import Grain, fit_grain
from steadyct.harmonization.ladder import BLURS_MM, Ladder, Slice
from steadyct.harmonization.quality import ScanQuality
from steadyct.harmonization.resolution import Resolution
from steadyct.harmonization.scatter import Surroundings
from steadyct.noise.texture import NoiseTexture, measure_noise
from steadyct.parallel import map_in_threads, spread_over
from steadyct.progress import Progress
from steadyct.volume.header import Header
from steadyct.volume.padding import to_whole_hu
from steadyct.volume.scan import Scan
from steadyct.volume.slicing import measure_slicing

MAX_PIXEL_MM = 2.0
"""Coarser pixels are wider than the standard scan's edges, and cannot be scored on its scale."""

_GRAIN_SLICES = 10
_TISSUE_BLOCK_MM = 4
# Air in the trachea is never this much lighter than the air around the patient.
_FOAM_ABOVE_TRACHEA_HU = 35


@dataclass(frozen=True, eq=False)
class Acquisition:
    """What the header says and what was measured, with the corrections that follow from it."""

    header: Header
    quality: ScanQuality
    calibration: Calibration
    resolution: Resolution
    grain: Grain
    surroundings: Surroundings
    halo_shares: NDArray[np.float64]
    air: AirBlocks
    transfer: NDArray[np.float64]
    """The scan's in-plane transfer function at `FREQUENCIES`; if unknown, a soft kernel's."""
    own_noise_hu: NDArray[np.float64]

    @property
    def thickness_mm(self) -> float:
        """The thickness of the scan's axial slices."""
        slicing = self.quality.slicing
        return slicing.thickness_mm if slicing.plane == "axial" else min(self.resolution.pixel_mm)

    def lung_noise_hu(self, blur_mm: float = 0) -> float:
        """Return the noise in the lungs of a calibrated slice, after a Gaussian blur in plane."""
        return float(np.exp(np.interp(blur_mm, BLURS_MM, np.log(self.own_noise_hu + 1e-3))))

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What limits any result from this scan."""
        return self.header.notices + self.calibration.warnings + self.quality.warnings


def pixel_size_mm(scan: Scan) -> float:
    """Return the pixel size in the plane of the scan's own slices."""
    return sorted(scan.spacing_mm)[1] if len(scan.hu) > 1 else max(scan.pixel_mm)


def check_pixels(scan: Scan) -> None:
    """Refuse a scan whose pixels are too coarse to score."""
    if (pixel_mm := pixel_size_mm(scan)) > MAX_PIXEL_MM + 1e-3:
        raise InputError(
            f"The pixels are {pixel_mm:.3g} mm wide, too coarse to score: the limit is "
            f"{MAX_PIXEL_MM:g} mm. Use the scan as it was reconstructed."
        )


def measure_acquisition(
    anatomy: Anatomy, progress: Progress
) -> tuple[Acquisition, NDArray[np.int16]]:
    """Return the acquisition, and the scan with what clipping and skewed noise did undone."""
    progress = progress.part(0, 1, "Measuring the acquisition")
    scan, header = anatomy.scan, Header.of(anatomy.scan.source)
    noise, clipping = measure_noise(scan.hu), measure_clipping(anatomy)
    air = sample_air(anatomy, progress.part(0, 0.1))
    external = ExternalAir(anatomy, scan.hu, clipping.floor_hu)
    bias = fit_bias(air, external.hu or float(np.median(np.r_[air.mean_hu, AIR_HU])))
    hu = _restored(scan, noise, clipping, bias, progress.part(0.1, 0.4))
    if hu is not scan.hu:
        external = ExternalAir(anatomy, hu, clipping.floor_hu)

    offset = (external.hu or AIR_HU) - AIR_HU
    slicing, levels = measure_slicing(scan), anatomy.slices_with(*LUNGS)
    transfer = measure_transfer(
        hu, scan.pixel_mm, levels, anatomy.lungs, progress.part(0.4, 0.6), offset
    )
    resolution = Resolution.of(scan, transfer, slicing)
    chosen = [levels[index] for index in spread_over(len(levels), _GRAIN_SLICES)]
    sample = map_in_threads(
        lambda z: Slice(resolution.matched(hu, z) - np.float32(offset), hu[z], anatomy.lungs(z)),
        chosen,
        progress.part(0.6, 0.7),
    )
    grain = fit_grain(sample, resolution, noise.sd_hu)
    progress.report(0.9)

    signal_in = functools.partial(resolution.matched, hu)
    surroundings = Surroundings.of(anatomy, AIR_HU + offset)
    inner = read_airway(anatomy, Structure.TRACHEA, signal_in, surroundings, clipping.floor_hu)
    in_trachea = inner is not None
    inner = inner or read_airway(
        anatomy, Structure.AIRWAYS, signal_in, surroundings, clipping.floor_hu
    )
    outer = external.readings(surroundings)
    if outer and inner and outer[0].hu > inner.hu + _FOAM_ABOVE_TRACHEA_HU:
        outer = []  # only the table's foam is in view
    side = max(round(_TISSUE_BLOCK_MM / max(scan.pixel_mm)), 1)
    tissue = np.array([block_means(own.matched, side) + offset for own in sample])

    def water_under(model: AirModel) -> float | None:
        halo = [block_means(surroundings.mixed(z, model.shares), side) for z in chosen]
        return read_water(tissue * (1 + model.shares.sum()) - halo, model.air_hu)

    model = AirModel.fit(outer, inner, in_trachea, 0)
    if not legible(outer):
        model = AirModel.fit(outer, inner, in_trachea, water_under(model) or 0)
    clipping.check(model.air_hu)
    air_bias = float(bias.bias(air.mean_hu, air.fine_variance).mean()) if bias.strength else 0.0
    aorta = read_aorta(anatomy, hu, surroundings)
    calibration = Calibration.of(
        model, outer, inner, in_trachea, aorta, water_under(model), air_bias
    )
    width = None if transfer is None else edge_width_mm(transfer)
    quality = ScanQuality(noise.sd_hu, width, grain.denoising_blur_mm, clipping.percent, slicing)
    own = [Slice(each.original - np.float32(offset), each.original, each.lung) for each in sample]
    return Acquisition(
        header,
        quality,
        calibration,
        resolution,
        grain,
        surroundings,
        model.shares,
        air,
        gaussian_transfer(0.6) if transfer is None else transfer,
        Ladder.of(own, scan.pixel_mm, noise.sd_hu).noise_hu,
    ), hu


def _restored(
    scan: Scan, noise: NoiseTexture, clipping: Clipping, bias: BiasModel, progress: Progress
) -> NDArray[np.int16]:
    if not (clipping.matters or bias.strength):
        return scan.hu
    hu = np.empty_like(scan.hu)
    bias_in = bias.map_of(scan, noise) if bias.strength else None

    def restore(index: int) -> None:
        plane = scan.hu[index]
        if clipping.matters:
            plane = unclip(plane, clipping.floor_hu, noise.sd_hu)
        hu[index] = to_whole_hu(plane - bias_in(index), plane) if bias_in else plane

    map_in_threads(restore, range(len(hu)), progress)
    return hu
