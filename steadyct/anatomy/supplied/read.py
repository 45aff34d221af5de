"""Taking anatomy from the user's segmentation, on any grid, after checking it against the scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.anatomy.supplied.numbered import numbered_parts
from steadyct.anatomy.supplied.parts import BOTH_LUNGS, Ground, LabelledVoxels, Part, objection
from steadyct.anatomy.supplied.schemes import Meaning, Unsided, meaning_of_name
from steadyct.errors import InputError
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.checks import as_volume
from steadyct.volume.metadata import Segment, segments_of
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan, same_grid

_NEARLY_WHOLE = 0.05
_LEAST_SPECIFIC_FIRST = (BOTH_LUNGS, *LUNGS, Structure.AIRWAYS, Structure.TRACHEA, Structure.AORTA)


@dataclass(frozen=True, eq=False)
class Supplied:
    """A user's structures and lobes, laid out like the scan."""

    labels: NDArray[np.uint8]
    lobes: NDArray[np.uint8] | None
    parts: list[Part]

    @property
    def lungs_with_lobes(self) -> set[Structure]:
        """The lungs in which any lobe is supplied."""
        return {part.meaning.lung for part in self.parts if isinstance(part.meaning, Lobe)}

    @property
    def structures(self) -> frozenset[Structure]:
        """What is not to be found. One lung stands for both, but one lung's lobes do not."""
        given = {Structure(part.label) for part in self.parts if part.label != BOTH_LUNGS}
        if any(part.is_lung and not isinstance(part.meaning, Lobe) for part in self.parts):
            given |= set(LUNGS)
        return frozenset(given)

    def completed(self, found: NDArray[np.uint8], midline: float) -> NDArray[np.uint8]:
        """Add to `labels` what was found and not supplied, and return them."""
        given = self.structures
        still_wanted = np.array([0, *(0 if s in given else s for s in Structure)], np.uint8)
        sides = np.where(np.arange(found.shape[2]) < midline, *LUNGS)

        def complete(index: int) -> None:
            plane, own = self.labels[index], found[index]
            if (unsided := plane == BOTH_LUNGS).any():
                # A mask made by thresholding holds the central airways too.
                side = np.where((own > 0) & (own != Structure.AORTA.value), own, sides)
                np.copyto(plane, side, where=unsided, casting="unsafe")
            np.copyto(plane, still_wanted[own], where=plane == 0)
            if Structure.TRACHEA not in given:
                # Other programs' airways include the trachea, which is the reference for air.
                plane[own == Structure.TRACHEA.value] = Structure.TRACHEA
            if self.lobes is not None:
                self.lobes[index][plane > Structure.LEFT_LUNG.value] = 0

        map_in_threads(complete, range(len(found)))
        return self.labels


def read_supplied(
    ground: Ground, segmentation: sitk.Image, label_scheme: str, progress: Progress
) -> Supplied:
    """Lay a segmentation over the scan. Where segments overlap, the more specific one wins."""
    scan, segmentation = ground.scan, as_volume(segmentation)
    segments = segments_of(segmentation)
    named = _useful(segments)
    if named or (segments and label_scheme == "auto"):
        layers, parts = _named_parts(ground, segmentation, named, progress)
    else:
        layers = {0: on_scan_grid(scan, segmentation, 0)}
        if not layers[0].any():
            raise InputError(f"The segmentation {_why_absent(segmentation, 0)}.")
        parts = numbered_parts(ground, layers[0], label_scheme)
    parts.sort(key=lambda p: isinstance(p.meaning, Lobe) / 2 + _rank(p.label))
    labels = np.zeros(scan.hu.shape, np.uint8)
    lobes = np.zeros_like(labels) if any(isinstance(p.meaning, Lobe) for p in parts) else None

    def draw(index: int) -> None:
        scanned = scan.hu[index] != PADDING
        for part in parts:
            voxels = (layers[part.region.layer][index] == part.region.value) & scanned
            labels[index][voxels] = part.label
            if lobes is not None and isinstance(part.meaning, Lobe):
                lobes[index][voxels] = part.meaning

    map_in_threads(draw, range(len(labels)), progress.part(0.5, 1))
    return Supplied(labels, lobes, parts)


def _rank(label: int) -> int:
    """Both lungs rank alike, so that a lobe of either outranks them."""
    return _LEAST_SPECIFIC_FIRST.index(Structure.RIGHT_LUNG if label in LUNGS else label)


def _useful(segments: list[Segment]) -> list[tuple[Segment, Meaning]]:
    """Return the segments that mean something, short of those that others stand in for."""
    meant = [(s, meaning) for s in segments if (meaning := meaning_of_name(s.role or s.name))]
    chosen = {meaning.label for segment, meaning in meant if segment.role}
    sided = {(m.lung if isinstance(m, Lobe) else m).label for _, m in meant}
    if all(side.label in sided for side in LUNGS):
        chosen.add(Unsided.LUNGS.label)
    return [(s, meaning) for s, meaning in meant if s.role or meaning.label not in chosen]


def _named_parts(
    ground: Ground,
    segmentation: sitk.Image,
    named: list[tuple[Segment, Meaning]],
    progress: Progress,
) -> tuple[dict[int, NDArray[Any]], list[Part]]:
    if not named:
        names = ", ".join(f'"{segment.name}"' for segment in segments_of(segmentation)[:8])
        raise InputError(
            f"No segment is named as a lung, a lobe, the trachea or the aorta: found {names}. "
            'Use names such as "Right lung", "Left upper lobe", "Trachea" and "Descending aorta".'
        )
    layers: dict[int, NDArray[Any]] = {}
    parts, absent = [], []
    for segment, meaning in named:
        progress.report(0.2)
        if segment.layer not in layers:
            layers[segment.layer] = on_scan_grid(ground.scan, segmentation, segment.layer)
        voxels = np.flatnonzero(layers[segment.layer] == segment.value)
        if voxels.size:
            region = LabelledVoxels.of(ground, segment.layer, segment.value, voxels)
            parts.append(Part(f'The segment "{segment.name}"', meaning, region))
        else:
            absent.append((segment, meaning))
    for segment, meaning in absent:
        # A lobe may be resected or out of view, and programs make airway segments unasked.
        if not parts or not (isinstance(meaning, Lobe) or meaning is Structure.AIRWAYS):
            why = _why_absent(segmentation, segment.layer, segment.value)
            raise InputError(f'The segment "{segment.name}" {why}.')
    if reason := objection(parts):
        raise InputError(reason)
    return layers, parts


def _why_absent(segmentation: sitk.Image, layer: int, value: int | None = None) -> str:
    image = _layer(segmentation, layer)
    stored = sitk.GetArrayViewFromImage(image)
    drawn = stored.any() if value is None else (stored == value).any()
    return "lies outside the scan" if drawn else "is empty"


def _layer(segmentation: sitk.Image, layer: int) -> sitk.Image:
    if "vector" not in segmentation.GetPixelIDTypeAsString():
        return segmentation
    selected: sitk.Image = sitk.VectorIndexSelectionCast(segmentation, layer)
    return selected


def on_scan_grid(scan: Scan, segmentation: sitk.Image, layer: int) -> NDArray[Any]:
    """Resample one layer of a segmentation, and lay it out like the scan.

    Values that are all nearly whole, as a file's scale factor leaves them, become integers.
    """
    labels = _layer(segmentation, layer)
    if not same_grid(labels, scan.source):
        labels = sitk.Resample(labels, scan.source, sitk.Transform(), sitk.sitkNearestNeighbor)
    values = scan.to_array(labels)
    if values.dtype.kind == "f" and all(
        np.abs(plane).max() < 2**31 and np.abs(plane - np.rint(plane)).max() < _NEARLY_WHOLE
        for plane in values
    ):
        return np.rint(values, out=values).astype(np.int32)
    return values
