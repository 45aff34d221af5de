"""How a scan was made, as the results hold it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

from steadyct.anatomy.record import Anatomy
from steadyct.harmonization.acquisition import Acquisition, pixel_size_mm
from steadyct.harmonization.calibration import Calibration
from steadyct.harmonization.resolution import STANDARD_EDGE_WIDTH_MM, STANDARD_SLICE_MM


@dataclass(frozen=True)
class ProtocolRecord:
    """What the header says."""

    manufacturer: Annotated[str | None, "", "The scanner's maker, from the header"]
    model: Annotated[str | None, "", "The scanner's model, from the header"]
    kernel: Annotated[str | None, "", "The kernel's name, from the header"]
    kvp: Annotated[float | None, "kV", "Tube voltage"]
    energy_kev: Annotated[
        float | None, "keV", "Energy of a spectral scanner's monoenergetic series"
    ]
    exposure_mas: Annotated[float | None, "mAs", "Mean exposure"]
    ctdi_vol_mgy: Annotated[float | None, "mGy", "Mean CTDIvol"]
    series_number: int | None
    slice_thickness_mm: Annotated[float, "mm", "Slice thickness"]
    thickness_source: Annotated[str, "", "Where the thickness is from: header, spacing or measured"]
    plane: str


@dataclass(frozen=True)
class QualityRecord:
    """What the scan itself shows."""

    noise_hu: Annotated[float, "HU", "Standard deviation of the noise in uniform soft tissue"]
    edge_width_mm: Annotated[
        float | None, "mm", "Distance over which the pleura rises from 10% to 90%"
    ]
    sharpness: Annotated[str, "", "sharp, standard, softer than the reference, or unknown"]
    slice_spacing_mm: Annotated[float, "mm", "Distance between slices"]
    pixel_mm: Annotated[float, "mm", "Pixel size"]
    clipped_percent: Annotated[float, "%", "Share of the lungs on the scanner's lowest value"]
    kernel: Annotated[str | None, "", "The kernel that the sharpness belongs to"]
    lungs_cut_off: Annotated[
        tuple[str, ...], "", "Where the scan cuts off the lungs: top, bottom or side"
    ]
    denoising_blur_mm: float
    thick_slices: bool
    reference_edge_width_mm: float
    reference_slice_mm: float


@dataclass(frozen=True)
class Measurements:
    """The part of the results that describes the scan and not the patient."""

    acquisition: ProtocolRecord
    quality: QualityRecord
    calibration: Calibration


def measurements_of(anatomy: Anatomy, acquisition: Acquisition) -> Measurements:
    """Return how the scan was made, its measured quality, and its calibration."""
    header, quality = acquisition.header, acquisition.quality
    protocol = ProtocolRecord(
        manufacturer=header.manufacturer,
        model=header.model,
        kernel=header.kernel,
        kvp=header.kvp,
        energy_kev=header.energy_kev,
        exposure_mas=header.exposure_mas,
        ctdi_vol_mgy=header.ctdi_vol_mgy,
        series_number=header.series_number,
        slice_thickness_mm=quality.slicing.thickness_mm,
        thickness_source=quality.slicing.source,
        plane=quality.slicing.plane,
    )
    measured = QualityRecord(
        noise_hu=quality.noise_hu,
        edge_width_mm=quality.edge_width_mm,
        sharpness=quality.sharpness,
        slice_spacing_mm=quality.slicing.spacing_mm,
        pixel_mm=pixel_size_mm(anatomy.scan),
        clipped_percent=quality.clipped_percent,
        kernel=header.kernel,
        lungs_cut_off=anatomy.incomplete,
        denoising_blur_mm=quality.denoising_blur_mm,
        thick_slices=quality.thick_slices,
        reference_edge_width_mm=STANDARD_EDGE_WIDTH_MM,
        reference_slice_mm=STANDARD_SLICE_MM,
    )
    return Measurements(protocol, measured, acquisition.calibration)
