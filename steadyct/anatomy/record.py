"""What is known of a scan's anatomy."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import SimpleITK as sitk

from steadyct.anatomy.bronchial.tracer import Lumen, Voxels
from steadyct.anatomy.finding.trachea import deep_lumen
from steadyct.anatomy.fissures import Border, Mending, fissure_map
from steadyct.anatomy.norms import LUNG_SECTION_MM2
from steadyct.anatomy.structures import LUNGS, Fissure, Lobe, Structure, is_lung
from steadyct.arrays import Bytes, Doubles, Indices, Mask
from steadyct.flags import Notice
from steadyct.parallel import map_in_threads, slabs, spread_over
from steadyct.volume.components import ConnectedComponents
from steadyct.volume.maps import VoxelMap
from steadyct.volume.metadata import EXCLUDED, Segment
from steadyct.volume.morphology import dilate
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Place, Scan

_CUT_LENGTH_MM = 30
"""A lung that only grazes the rim of the view lies along it for less."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`labels` holds a `Structure` for each voxel of the scan, and `lobes` a `Lobe`."""

    scan: Scan
    labels: Bytes
    lobes: Bytes | None
    supplied: frozenset[Structure]
    counts: Indices
    """The number of voxels in each slice (row) with each label (column)."""
    chest_labels: Bytes
    """The whole chest's lungs and airways, whichever part of them `labels` has scored."""
    outer_air: Mask
    """The air around the patient, on the scan's coarse grid."""
    pleural_air_ml: float = 0.0
    """Air between a lung and the chest wall. It is not part of the lungs that were found."""
    dense_lung_ml: float = 0.0
    """Consolidation, collapse, masses and fluid where lung should be, in the mask or not."""
    roll_degrees: float = 0.0
    """How far the patient lies rolled onto the left side. A roll of under 15 degrees reads 0."""
    lobe_sources: dict[Structure, str] = field(default_factory=dict)
    """For each lung that has lobes, "found" or "supplied"."""
    fissures: dict[Fissure, Border] = field(default_factory=dict)
    """Each border between lobes that could be measured."""
    bronchus_diameters_mm: dict[Lobe, float] = field(default_factory=dict)
    """Of the lumen of each lobar bronchus that was named."""
    excluded: Mask | None = None
    """Lung that the user left out of `labels` and `lobes`, and so of all scores."""
    mendings: tuple[Mending, ...] = ()
    """One for each lung that was fitted to the user's points."""
    warnings: tuple[Notice, ...] = ()
    """What is missing or unusual, and what to do about it."""
    central_lumen: Lumen | None = None
    """The airways as the search traced them. A saved scene does not hold this."""

    @cached_property
    def image(self) -> sitk.Image:
        """The labels on the original grid, with the segment names that Slicer shows."""
        return self.map.image()

    @property
    def map(self) -> VoxelMap:
        """`image`, to be drawn when it is needed."""
        return VoxelMap.of_labels(self.scan, self.drawn, self.segments)

    def drawn(self, place: Place) -> Bytes:
        """Return any part of `labels`, with the excluded lung as a segment of its own."""
        if self.excluded is None:
            return self.labels[place]
        return np.where(self.excluded[place], np.uint8(EXCLUDED.value), self.labels[place])

    @cached_property
    def excluded_ml(self) -> float:
        """The volume of the excluded lung."""
        return 0.0 if self.excluded is None else float(self.excluded.sum() * self.scan.voxel_ml)

    @property
    def segments(self) -> list[Segment]:
        """The name and colour of each structure that is present."""
        present = [Segment(s.label, s.value, s.colour) for s in Structure if self.has(s)]
        return [*present, EXCLUDED] if self.excluded_ml else present

    @cached_property
    def lobes_image(self) -> sitk.Image | None:
        """The lobes on the original grid, with their segment names; None if there are none."""
        return None if self.lobe_map is None else self.lobe_map.image()

    @property
    def lobe_map(self) -> VoxelMap | None:
        """`lobes_image`, to be drawn when it is needed."""
        if self.lobes is None:
            return None
        return VoxelMap.of_labels(self.scan, self.lobes.__getitem__, self.lobe_segments)

    @property
    def fissure_map(self) -> VoxelMap | None:
        """Where each border is fissure, a gap, or too noisy or thick to tell; None without any."""
        return fissure_map(self.scan, self.fissures) if self.fissures else None

    @cached_property
    def lobes_ml(self) -> dict[Lobe, float]:
        """The volume of each lobe that is present."""
        return lobe_volumes(self.lobes, self.scan.voxel_ml)

    @property
    def lobe_segments(self) -> list[Segment]:
        """The name and colour of each lobe that is present."""
        return [Segment(lobe.label, lobe.value, lobe.colour) for lobe in self.lobes_ml]

    def has(self, structure: Structure) -> bool:
        """Whether a structure was found or supplied."""
        return bool(self.counts[:, structure].any())

    def slices_with(self, *structures: Structure) -> list[int]:
        """Return the indices of the slices that hold any of these structures."""
        return np.flatnonzero(self.counts[:, structures].any(axis=1)).tolist()

    def voxels_of(self, *structures: Structure) -> Voxels:
        """Return the indices of these structures' voxels."""
        voxels = [np.zeros((0, 3), np.intp)]
        for z in self.slices_with(*structures):
            in_plane = np.argwhere(np.isin(self.labels[z], structures, kind="sort"))
            voxels.append(np.insert(in_plane, 0, z, axis=1))
        return np.vstack(voxels)

    def lungs(self, index: int | slice | Place) -> Mask:
        """Return both lungs in one slice, or in any part of the scan."""
        return is_lung(self.labels[index])

    def parenchyma(self, index: int) -> Mask:
        """Return both lungs in one slice, without airways that a supplied lung includes."""
        if Structure.AIRWAYS in self.supplied or self.chest_labels is self.labels:
            return self.lungs(index)
        return self.lungs(index) & (self.chest_labels[index] != Structure.AIRWAYS)

    def reference_mask(self, structure: Structure, index: int) -> Mask:
        """Return the aorta, or the core of the trachea, in one slice."""
        inside: Mask = self.labels[index] == structure.value
        if structure == Structure.TRACHEA and structure in self.supplied:
            return deep_lumen(self.scan, self.scan.hu[index], inside)
        return inside

    @cached_property
    def incomplete(self) -> tuple[str, ...]:
        """Where the scan cuts the lungs off: any of "top", "bottom" and "side"."""
        dy, dx = self.scan.pixel_mm
        is_wide = self.counts[:, LUNGS].sum(axis=1) * dy * dx > LUNG_SECTION_MM2
        cuts = {"top": is_wide[-1], "bottom": is_wide[0], "side": False}
        levels = self.slices_with(*LUNGS)
        for index in np.take(levels, spread_over(len(levels), 12)):
            rim = dilate(np.pad(self.scan.hu[index] == PADDING, 1, constant_values=True), 4, (0, 1))
            cuts["side"] |= (rim[1:-1, 1:-1] & self.lungs(index)).sum() * dx > 2 * _CUT_LENGTH_MM
        return tuple(place for place, cut in cuts.items() if cut)


def count_labels(labels: Bytes, count: int = len(Structure)) -> Indices:
    """Return the number of voxels in each slice (row) with each label from 1 (column)."""

    def counted(slab: slice) -> Doubles:
        return ConnectedComponents.labelled(labels[slab], count).areas().T

    return np.vstack(map_in_threads(counted, slabs(len(labels)))).astype(np.intp)


def lobe_volumes(lobes: Bytes | None, voxel_ml: float) -> dict[Lobe, float]:
    """Return the mL of each lobe that a map holds."""
    sizes = [] if lobes is None else count_labels(lobes, len(Lobe)).sum(axis=0).tolist()
    return {Lobe(value): size * voxel_ml for value, size in enumerate(sizes) if size}
