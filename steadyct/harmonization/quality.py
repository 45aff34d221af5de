"""What a scan reveals about its own sharpness and noise, beside the reference."""

from __future__ import annotations

from dataclasses import dataclass

from steadyct.harmonization.edges import edge_width_mm, gaussian_transfer

REFERENCE_TRANSFER = gaussian_transfer(0.75) * (0.95 + 0.05 * gaussian_transfer(2.0))
"""A blur that standard soft kernels just reach: a Gaussian core, with the faint skirt that every
real scan has. Without the skirt, a sharp scan would end up sharper than a soft one can."""

REFERENCE_EDGE_WIDTH_MM = edge_width_mm(REFERENCE_TRANSFER)
REFERENCE_SLICE_MM = 1.25

_SOFT_KERNEL_EDGES_MM = (1.15, 1.15 * REFERENCE_EDGE_WIDTH_MM)
_THICK_SLICE_MM = 2.0


@dataclass(frozen=True)
class ScanQuality:
    """Measured on the scan as it was given."""

    noise_hu: float
    """Standard deviation of the noise in uniform soft tissue."""
    edge_width_mm: float | None
    """In-plane distance over which the pleura rises from 10% to 90%; None if not measurable."""
    slice_spacing_mm: float
    clipped_percent: float
    """Share of the lung voxels that sit on the scanner's lowest value."""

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
        """Whether the slices are clearly thicker than the reference's."""
        return self.slice_spacing_mm >= _THICK_SLICE_MM

    @property
    def warnings(self) -> tuple[str, ...]:
        """The differences from the reference that no filter can remove."""
        notes = []
        if self.edge_width_mm is None:
            notes.append(
                "The scan shows too little clean pleura to measure its resolution, so a standard "
                "soft kernel was assumed."
            )
        elif self.edge_width_mm > _SOFT_KERNEL_EDGES_MM[1]:
            notes.append(
                f"The scan is softer than the reference: its edges are {self.edge_width_mm:.1f} mm "
                f"wide, against {REFERENCE_EDGE_WIDTH_MM:.1f} mm. Small lesions may be missed."
            )
        if self.thick_slices:
            notes.append(
                f"The slices are thicker than the reference: {self.slice_spacing_mm:.3g} mm apart, "
                f"against {REFERENCE_SLICE_MM} mm. Compare scores only with scans as thick."
            )
        return tuple(notes)
