"""What a scan reveals about its own sharpness and noise, beside the standard."""

from __future__ import annotations

from dataclasses import dataclass

from steadyct.flags import Notice
from steadyct.harmonization.flags import AcquisitionFlag
from steadyct.harmonization.resolution import STANDARD_EDGE_WIDTH_MM, STANDARD_SLICE_MM
from steadyct.volume.slicing import Slicing

# The soft kernels of the public scans have edges this wide, with a margin.
_SOFT_KERNEL_EDGES_MM = (1.15, 2.6)
# Halfway between the standard slices and the common thick ones, of 5 mm.
_THICK_SLICE_MM = 4.0
# About what a mild Wiener filter gives the public scans. Unfiltered, they have none.
_DENOISED_BLUR_MM = 0.45


@dataclass(frozen=True)
class ScanQuality:
    """Measured on the scan as it was given."""

    noise_hu: float
    """Standard deviation of the noise in uniform soft tissue."""
    edge_width_mm: float | None
    """In-plane distance over which the pleura rises from 10% to 90%; None if not measurable."""
    denoising_blur_mm: float
    """How much more the lung's faint texture is blurred than its pleura, as a Gaussian's σ."""
    clipped_percent: float
    """Share of the lung voxels that sit on the scanner's lowest value."""
    slicing: Slicing

    @property
    def sharpness(self) -> str:
        """One of "sharp", "standard", "softer than the reference" and "unknown"."""
        if self.edge_width_mm is None:
            return "unknown"
        if self.edge_width_mm > _SOFT_KERNEL_EDGES_MM[1]:
            return "softer than the reference"
        return "sharp" if self.edge_width_mm < _SOFT_KERNEL_EDGES_MM[0] else "standard"

    @property
    def thick_slices(self) -> bool:
        """Whether the slices are clearly thicker than the standard's."""
        return self.slicing.thickness_mm >= _THICK_SLICE_MM

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """The differences from the standard that no filter can fully remove."""
        notes, slicing = [], self.slicing
        if self.edge_width_mm is None:
            notes.append(
                AcquisitionFlag.RESOLUTION_UNKNOWN.notice(
                    "The scan shows too little clean pleura to measure its resolution, so a "
                    "standard soft kernel was assumed."
                )
            )
        elif self.edge_width_mm > _SOFT_KERNEL_EDGES_MM[1]:
            notes.append(
                AcquisitionFlag.LOW_RESOLUTION.notice(
                    f"The scan is softer than the standard: its edges are {self.edge_width_mm:.1f} "
                    f"mm wide, against {STANDARD_EDGE_WIDTH_MM:.1f} mm. Small holes may be missed."
                )
            )
        if self.thick_slices:
            notes.append(
                AcquisitionFlag.THICK_SLICES.notice(
                    f"The slices are {slicing.thickness_mm:.2g} mm thick. Their neighbours restore "
                    f"part of the detail of {STANDARD_SLICE_MM:g} mm slices. "
                    "Holes smaller than "
                    "a slice are lost, so mild emphysema scores too low."
                )
            )
        if slicing.plane != "axial":
            notes.append(
                AcquisitionFlag.REFORMATTED.notice(
                    f"The scan is a {slicing.plane} reformat, with slices {slicing.spacing_mm:.2g} "
                    "mm apart. Use the axial series if there is one."
                )
            )
        if self.denoising_blur_mm > _DENOISED_BLUR_MM:
            notes.append(
                AcquisitionFlag.DENOISED.notice(
                    "A denoising filter has smoothed the lung's fine texture. The smallest holes "
                    "may be lost, so mild emphysema may score too low."
                )
            )
        return tuple(notes)
