"""The anatomy of a scan: what the user supplied, and the rest found unaided."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.automatic import label_structures
from steadyct.anatomy.body import Body, find_body
from steadyct.anatomy.coarse import Coarse, Mask, dilate
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.anatomy.supplied import BOTH_LUNGS, supplied_labels
from steadyct.anatomy.trachea import deep_lumen
from steadyct.errors import InputError
from steadyct.filters import Floats
from steadyct.flags import Notice
from steadyct.io.metadata import Segment, name_segments
from steadyct.io.padding import PADDING
from steadyct.io.scan import Place, Scan
from steadyct.parallel import map_in_threads, spread_over
from steadyct.progress import Progress

_CUT_AREA_MM2 = 1000
_CUT_LENGTH_MM = 30


@dataclass(frozen=True, eq=False)
class Anatomy:
    """`labels` holds a `Structure` for each voxel of the scan, and `lobes` a `Lobe`."""

    scan: Scan
    labels: NDArray[np.uint8]
    lobes: NDArray[np.uint8] | None
    supplied: frozenset[Structure]
    counts: NDArray[np.intp]
    """The number of voxels in each slice (row) with each label (column)."""
    found_labels: NDArray[np.uint8]
    """What was found unaided: the same array as `labels`, if nothing was supplied."""
    coarse: Coarse
    body: Body
    pleural_air_ml: float = 0.0
    """Air between a lung and the chest wall. It is not part of the lungs that were found."""
    lobe_sources: dict[Structure, str] = field(default_factory=dict)
    """For each lung that has lobes, "found" or "supplied"."""
    fissures: dict[str, float] = field(default_factory=dict)
    """For each of `FISSURES` that was assessed, the percentage of it that the scan shows."""
    notices: tuple[Notice, ...] = ()

    @cached_property
    def image(self) -> sitk.Image:
        """The labels on the original grid, with the segment names that Slicer shows."""
        return name_segments(self.scan.to_image(self.labels), self.segments)

    @property
    def segments(self) -> list[Segment]:
        """The name and colour of each structure that is present."""
        return [Segment(s.label, s.value, s.colour) for s in Structure if self.has(s)]

    @cached_property
    def lobes_image(self) -> sitk.Image | None:
        """The lobes on the original grid, with their segment names; None if there are none."""
        if self.lobes is None:
            return None
        return name_segments(self.scan.to_image(self.lobes), self.lobe_segments)

    @cached_property
    def lobe_segments(self) -> list[Segment]:
        """The name and colour of each lobe that is present."""
        if self.lobes is None:
            return []
        present = [
            lobe for lobe in Lobe if any((plane == lobe.value).any() for plane in self.lobes)
        ]
        return [Segment(lobe.label, lobe.value, lobe.colour) for lobe in present]

    def has(self, structure: Structure) -> bool:
        """Whether a structure was found or supplied."""
        return bool(self.counts[:, structure].any())

    def slices_with(self, *structures: Structure) -> list[int]:
        """Return the indices of the slices that hold any of these structures."""
        return np.flatnonzero(self.counts[:, structures].any(axis=1)).tolist()

    def lungs(self, index: int | slice | Place) -> Mask:
        """Return both lungs in one slice, or in any part of the scan."""
        return _is_lung(self.labels[index])

    def parenchyma(self, index: int) -> Mask:
        """Return both lungs in one slice, without airways that a supplied lung includes."""
        if Structure.AIRWAYS in self.supplied or self.found_labels is self.labels:
            return self.lungs(index)
        return np.asarray(self.lungs(index) & (self.found_labels[index] != Structure.AIRWAYS))

    def external_air(self, index: int) -> Mask:
        """Return the air around the patient in one slice."""
        return self.coarse.enlarge(self.body.outer_air, index)

    def reference_values(self, structure: Structure, plane_at: Callable[[int], Floats]) -> Floats:
        """Return a volume's voxels within the aorta, or within the core of the trachea."""

        def values_in(index: int) -> Floats:
            inside = self.labels[index] == structure.value
            if structure == Structure.TRACHEA and structure in self.supplied:
                inside = deep_lumen(self.scan.hu[index], inside, self.scan.pixel_mm)
            return plane_at(index)[inside]

        return np.concatenate(
            [np.empty(0, np.float32), *map_in_threads(values_in, self.slices_with(structure))]
        )

    @cached_property
    def incomplete(self) -> tuple[str, ...]:
        """Where the scan cuts the lungs off: any of "top", "bottom" and "side"."""
        dy, dx = self.scan.pixel_mm
        area = self.counts[:, LUNGS].sum(axis=1) * dy * dx
        cuts = {"top": area[-1] > _CUT_AREA_MM2, "bottom": area[0] > _CUT_AREA_MM2, "side": False}
        for index in spread_over(len(self.labels), 12):
            rim = dilate(np.pad(self.scan.hu[index] == PADDING, 1, constant_values=True), 4, (0, 1))
            cuts["side"] |= (rim[1:-1, 1:-1] & self.lungs(index)).sum() * dx > 2 * _CUT_LENGTH_MM
        return tuple(place for place, cut in cuts.items() if cut)

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What is missing or unusual, and what to do about it."""
        notes = [
            AnatomyFlag[f"NO_{s.name}"].notice(
                f"The {s.label.lower()} was not found. If the scan shows it, supply it as label "
                f'{s.value}, or a segment named "{s.label}", of a segmentation.'
            )
            for s in Structure
            if s != Structure.AIRWAYS and not self.has(s)
        ]
        if self.incomplete:
            notes.append(
                AnatomyFlag.LUNGS_CUT_OFF.notice(
                    f"The scan cuts off the lungs at the {' and '.join(self.incomplete)}. "
                    "Scores describe only the part that it shows."
                )
            )
        return (*notes, *self.notices)


def segment(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    label_scheme: str = "auto",
    progress: Progress | None = None,
) -> Anatomy:
    """Find the lungs, their lobes, the airways and the descending aorta in a chest CT.

    Structures in `segmentation`, which may lie on any grid, replace those found. `label_scheme`
    says what its numbers mean, if its segments have no names.
    """
    progress = progress or Progress()
    scan = Scan.from_image(image)
    anatomy = find_anatomy(scan, segmentation, progress.part(0, 0.5), label_scheme=label_scheme)
    return with_lobes(anatomy, progress.part(0.5, 1))


def with_lobes(anatomy: Anatomy, progress: Progress) -> Anatomy:
    """Return the anatomy with the lobes that were supplied."""
    progress.part(0, 1, "Finding the lobes").report(1)
    return anatomy


def find_anatomy(
    scan: Scan, segmentation: sitk.Image | None, progress: Progress, *, label_scheme: str = "auto"
) -> Anatomy:
    """Do what `segment` does, short of finding lobes, for a scan that is already checked."""
    progress = progress.part(0, 1, "Finding the anatomy")
    supplied, lobes = None, None
    if segmentation is not None:
        supplied, lobes = supplied_labels(scan, segmentation, progress.part(0, 0.05))
    coarse = Coarse.of(scan, progress.part(0.05, 0.1))
    body = find_body(coarse, progress.part(0.1, 0.3))
    labels = found = label_structures(scan, coarse, body, progress.part(0.3, 0.95))
    given: frozenset[Structure] = frozenset()
    if supplied is not None:
        labels, given = _merge(supplied, found, (body.midline + 0.5) * coarse.factors[2])
    sources = {} if lobes is None else {Lobe(v).lung: "supplied" for v in np.unique(lobes)[1:]}
    anatomy = Anatomy(
        scan, labels, lobes, given, _count(labels), found, coarse, body, lobe_sources=sources
    )
    if not anatomy.slices_with(*LUNGS):
        raise InputError(
            "No lungs were found. If this is a chest CT, supply them as labels 1 (right) and "
            "2 (left) of a segmentation."
        )
    return anatomy


def _merge(
    supplied: NDArray[np.uint8], found: NDArray[np.uint8], midline: float
) -> tuple[NDArray[np.uint8], frozenset[Structure]]:
    held = _count(supplied).sum(axis=0)
    given = {structure for structure in Structure if held[structure]}
    if held[BOTH_LUNGS] or given & set(LUNGS):
        given |= set(LUNGS)
    still_wanted = np.array([0, *(0 if s in given else s for s in Structure)], np.uint8)
    sides = np.where(np.arange(found.shape[2]) < midline, *LUNGS)

    def merge(index: int) -> None:
        plane, own = supplied[index], found[index]
        if held[BOTH_LUNGS]:
            # A mask made by thresholding holds the central airways too.
            side = np.where((own > 0) & (own != Structure.AORTA), own, sides)
            np.copyto(plane, side, where=plane == BOTH_LUNGS, casting="unsafe")
        np.copyto(plane, still_wanted[own], where=plane == 0)

    map_in_threads(merge, range(len(found)))
    return supplied, frozenset(given)


def _count(labels: NDArray[np.uint8]) -> NDArray[np.intp]:
    def count(plane: NDArray[np.uint8]) -> list[int]:
        return [0, *(int(np.count_nonzero(plane == label)) for label in range(1, BOTH_LUNGS + 1))]

    return np.array(map_in_threads(count, list(labels)))


def _is_lung(labels: NDArray[np.uint8]) -> Mask:
    return np.asarray(
        (labels == Structure.RIGHT_LUNG.value) | (labels == Structure.LEFT_LUNG.value)
    )
