"""Taking anatomy from the user's segmentation, on any grid, after checking it against the scan."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.schemes import (
    CIP,
    SCHEMES,
    Meaning,
    Unsided,
    meaning_of_name,
    meaning_of_value,
)
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.errors import InputError
from steadyct.io.checks import as_volume
from steadyct.io.metadata import segments_of
from steadyct.io.padding import PADDING
from steadyct.io.scan import Scan, same_grid
from steadyct.progress import Progress

BOTH_LUNGS = 6
"""Marks lung whose side the segmentation does not give."""

_EXPECTED_HU: dict[int, tuple[str, float, float]] = {
    Structure.TRACHEA: ("air", -1100, -750),
    Structure.AORTA: ("blood", -30, 1000),
    Structure.AIRWAYS: ("air", -1100, -200),
}
_SAMPLED_VOXELS = 2_000_000


@dataclass(frozen=True, eq=False)
class _Part:
    """A segment or label value, and every n-th of its voxels as a flat index."""

    name: str
    meaning: Meaning
    layer: int
    value: int
    sample: NDArray[np.intp]

    @property
    def label(self) -> int:
        if isinstance(self.meaning, Lobe):
            return self.meaning.lung
        return BOTH_LUNGS if self.meaning is Unsided.LUNGS else int(self.meaning)


def supplied_labels(
    scan: Scan, segmentation: sitk.Image, progress: Progress
) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """Return the supplied structures, and the lobes if there are any, laid out like the scan."""
    segmentation = as_volume(segmentation)
    if segments_of(segmentation):
        layers, parts = _named_parts(scan, segmentation, progress)
    else:
        layers = {0: on_scan_grid(scan, segmentation, 0)}
        parts = _numbered_parts(scan, segmentation, layers[0])
    labels = np.zeros(scan.hu.shape, np.uint8)
    lobes = np.zeros_like(labels) if any(isinstance(p.meaning, Lobe) for p in parts) else None
    # Where segments overlap, the more specific one wins.
    order = [BOTH_LUNGS, *LUNGS, Structure.AIRWAYS, Structure.TRACHEA, Structure.AORTA]
    for part in sorted(parts, key=lambda part: order.index(part.label)):
        progress.report(0.5)
        voxels = layers[part.layer] == part.value
        np.copyto(labels, np.uint8(part.label), where=voxels)
        if lobes is not None and isinstance(part.meaning, Lobe):
            np.copyto(lobes, np.uint8(part.meaning), where=voxels)
    labels[scan.hu == PADDING] = 0
    return labels, lobes


def _named_parts(
    scan: Scan, segmentation: sitk.Image, progress: Progress
) -> tuple[dict[int, NDArray[Any]], list[_Part]]:
    segments = segments_of(segmentation)
    layers: dict[int, NDArray[Any]] = {}
    parts = []
    for segment in segments:
        if (meaning := meaning_of_name(segment.role or segment.name)) is None:
            continue
        progress.report(0.2)
        if segment.layer not in layers:
            layers[segment.layer] = on_scan_grid(scan, segmentation, segment.layer)
        voxels = np.flatnonzero(layers[segment.layer] == segment.value)
        name = f'The segment "{segment.name}"'
        if not voxels.size:
            stored = _layer(segmentation, segment.layer)
            drawn = (sitk.GetArrayViewFromImage(stored) == segment.value).any()
            raise InputError(f"{name} {'lies outside the scan' if drawn else 'is empty'}.")
        sample = voxels[:: 1 + len(voxels) // 100_000].copy()
        parts.append(_Part(name, meaning, segment.layer, segment.value, sample))
    if not parts:
        names = ", ".join(f'"{segment.name}"' for segment in segments[:8])
        raise InputError(
            f"No segment is named as a lung, a lobe, the trachea or the aorta: found {names}. "
            'Use names such as "Right lung", "Left upper lobe", "Trachea" and "Descending aorta".'
        )
    if objection := _objection(scan, parts):
        raise InputError(objection)
    return layers, parts


def _numbered_parts(scan: Scan, segmentation: sitk.Image, layer: NDArray[Any]) -> list[_Part]:
    """Several schemes use the same numbers, so take the first that fits what the scan shows."""
    voxels = np.flatnonzero(layer)
    if not voxels.size:
        drawn = sitk.GetArrayViewFromImage(segmentation).any()
        raise InputError(f"The segmentation {'lies outside the scan' if drawn else 'is empty'}.")
    voxels = voxels[:: 1 + len(voxels) // _SAMPLED_VOXELS]
    held = layer.ravel()[voxels]
    values = np.unique(held)
    if values[0] < 0 or len(values) > 1000 or (values % 1).any():
        raise InputError(
            "The segmentation is not a label image: its values are not a few whole numbers."
        )
    objections = []
    for scheme in SCHEMES:
        meanings = {int(value): meaning_of_value(int(value), scheme) for value in values}
        parts = [
            _Part(
                f"Label {value} ({meaning.label.lower()})", meaning, 0, value, voxels[held == value]
            )
            for value, meaning in meanings.items()
            if meaning is not None
        ]
        # TotalSegmentator labels a hundred structures; the others label nothing unknown.
        complete = len(parts) == len(values) or scheme == "TotalSegmentator"
        # Its lobes are 10 to 14; the Chest Imaging Platform's thirds are 9 to 14.
        if parts and complete and not (scheme == CIP and 10 in values and 9 not in values):
            if not (objection := _objection(scan, parts)):
                return parts
            objections.append(f" Read in the scheme of {scheme}: {objection}")
    listed = ", ".join(f"{value:g}" for value in values[:12])
    raise InputError(
        f"The segmentation's labels ({listed}) fit none of the known schemes. Use 1 right lung, "
        f"2 left lung, 3 trachea, 4 descending aorta, or name the segments."
        + "".join(objections[:1])
    )


def _objection(scan: Scan, parts: list[_Part]) -> str | None:
    """Say why these parts cannot be what they are called."""
    width = scan.hu.shape[2]
    across: dict[int, list[NDArray[np.intp]]] = {side: [] for side in LUNGS}
    for part in parts:
        hu = scan.hu.ravel()[part.sample]
        if (hu == PADDING).all():
            return f"{part.name} lies outside the scan."
        median = float(np.median(hu[hu != PADDING]))
        # A lobe may be collapsed or consolidated, but not a whole lung.
        content, lowest, highest = _EXPECTED_HU.get(
            part.label, ("lung", -1100, 100 if isinstance(part.meaning, Lobe) else -200)
        )
        if not lowest <= median <= highest:
            return f"{part.name} does not hold {content}: its median is {median:.0f} HU."
        if part.label == Structure.TRACHEA and median > -900 and _width_mm(scan, part) > 70:
            return f"{part.name} is too wide to be a trachea."
        if part.label in across:
            across[part.label].append(part.sample % width)
    lungs = [part.sample for part in parts if part.label not in _EXPECTED_HU]
    if lungs and np.median(scan.hu.ravel()[np.concatenate(lungs)]) > -200:
        return "The segmentation's lungs do not lie on the scan's lungs."
    right, left = ([each.mean() for each in across[side]] for side in LUNGS)
    if right and left and max(right) > min(left):
        return "The segmentation's right lung does not lie on the patient's right of its left lung."
    for side in LUNGS:
        if across[side] and _spans_both_sides(np.concatenate(across[side])):
            return f"The segmentation's {side.label.lower()} covers both sides."
    return None


def _width_mm(scan: Scan, part: _Part) -> float:
    return float(np.ptp(part.sample // scan.hu.shape[2] % scan.hu.shape[1])) * scan.spacing_mm[1]


def _spans_both_sides(columns: NDArray[np.intp]) -> bool:
    """Two lungs are thinnest at their middle, one lung thickest."""
    counts, _ = np.histogram(columns, 5)
    return bool(counts[2] < 0.7 * min(counts[1], counts[3]))


def _layer(segmentation: sitk.Image, layer: int) -> sitk.Image:
    if "vector" not in segmentation.GetPixelIDTypeAsString():
        return segmentation
    selected: sitk.Image = sitk.VectorIndexSelectionCast(segmentation, layer)
    return selected


def on_scan_grid(scan: Scan, segmentation: sitk.Image, layer: int) -> NDArray[Any]:
    """Resample one layer of a segmentation, and lay it out like the scan."""
    labels = _layer(segmentation, layer)
    if not same_grid(labels, scan.source):
        labels = sitk.Resample(labels, scan.source, sitk.Transform(), sitk.sitkNearestNeighbor)
    return scan.to_array(labels)
