"""The parts of a user's segmentation, and whether each can be what it is called."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.anatomy.supplied.schemes import Meaning, Unsided
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan

BOTH_LUNGS = 6
"""Marks lung whose side the segmentation does not give."""

_ABOVE_AIR_HU: dict[int, tuple[str, float, float]] = {
    Structure.TRACHEA: ("air", -100, 250),
    Structure.AORTA: ("blood", 970, 2000),
    Structure.AIRWAYS: ("air", -100, 800),
}
_AERATED_ABOVE_AIR_HU = 800
_CONSOLIDATED_ABOVE_AIR_HU = 1100
_SAMPLED_VOXELS = 50_000
_MAX_TRACHEA_MM2 = 1500
_MAX_AIRWAYS_MM2 = 3000
_MEDIASTINUM_MM = 18
_MAX_TRACHEA_OFFSET_MM = 55


@dataclass(frozen=True, eq=False)
class Ground:
    """The scan that a segmentation is checked against."""

    scan: Scan
    air_hu: int
    midline: float | None
    """A column of the scan; None where the field of view is too narrow to tell."""


@dataclass(frozen=True, eq=False)
class LabelledVoxels:
    """The voxels with one value in one layer of a segmentation."""

    ground: Ground
    layer: int
    value: int
    size: int
    sample: NDArray[np.intp]
    """Every n-th of its voxels, as a flat index."""

    @classmethod
    def of(cls, ground: Ground, layer: int, value: int, voxels: NDArray[np.intp]) -> LabelledVoxels:
        """Keep a sample of the voxels."""
        sample = voxels[:: 1 + len(voxels) // _SAMPLED_VOXELS].copy()
        return cls(ground, layer, value, len(voxels), sample)

    @cached_property
    def hu(self) -> NDArray[np.int16]:
        """What the sample reads, without padding."""
        hu = self.ground.scan.hu.ravel()[self.sample]
        return np.asarray(hu[hu != PADDING])

    @cached_property
    def above_air_hu(self) -> float:
        """How much denser than air its median is."""
        return float(np.median(self.hu)) - self.ground.air_hu if self.hu.size else np.inf

    @property
    def is_aerated(self) -> bool:
        """Whether it could be lung."""
        return self.above_air_hu < _AERATED_ABOVE_AIR_HU

    @property
    def slices(self) -> NDArray[np.intp]:
        """The slice of each sampled voxel."""
        return self.sample // self.ground.scan.hu[0].size

    @property
    def columns(self) -> NDArray[np.intp]:
        """The column of each sampled voxel."""
        return self.sample % self.ground.scan.hu.shape[2]

    @property
    def widest_mm2(self) -> float:
        """Its largest area in a slice."""
        pixels = np.bincount(self.slices).max() * self.size / len(self.sample)
        return float(pixels * np.prod(self.ground.scan.pixel_mm))


@dataclass(frozen=True, eq=False)
class Part:
    """A region, and what it is taken for."""

    name: str
    meaning: Meaning
    region: LabelledVoxels

    @property
    def label(self) -> int:
        """Its value among the anatomy's labels."""
        if isinstance(self.meaning, Lobe):
            return self.meaning.lung
        return BOTH_LUNGS if self.meaning is Unsided.LUNGS else int(self.meaning)

    @property
    def is_lung(self) -> bool:
        """Whether it is a lobe, a lung or both lungs."""
        return self.label not in _ABOVE_AIR_HU


def objection(parts: list[Part]) -> str | None:
    """Say why these parts cannot be what they are called."""
    for part in parts:
        if reason := _wrong_content(part):
            return f"{part.name} {reason}."
    lungs = [part.region for part in parts if part.is_lung]
    if 2 * sum(each.size for each in lungs if each.is_aerated) < sum(each.size for each in lungs):
        return "The segmentation's lungs do not lie on the scan's lungs."
    right, left, rest = (
        [part.region.columns for part in parts if part.label == label]
        for label in (*LUNGS, BOTH_LUNGS)
    )
    if right and not left and rest and max(map(np.mean, rest)) < min(map(np.mean, right)) - 20:
        return "The segmentation has lung on the patient's right of its right lung."
    if right and left and max(map(np.mean, right)) > min(map(np.mean, left)):
        return "The segmentation's right lung does not lie on the patient's right of its left lung."
    for side, columns in zip(LUNGS, (right, left), strict=True):
        if columns and _spans_both_sides(np.concatenate(columns)):
            return f"The segmentation's {side.label.lower()} covers both sides."
    for part in parts:
        if reason := _wrong_place(part):
            return f"{part.name} {reason}."
    return None


def _wrong_content(part: Part) -> str | None:
    region = part.region
    if not region.hu.size:
        return "lies outside the scan"
    # A lobe may be collapsed or consolidated, but not a whole lung.
    densest = (
        _CONSOLIDATED_ABOVE_AIR_HU if isinstance(part.meaning, Lobe) else _AERATED_ABOVE_AIR_HU
    )
    content, lowest, highest = _ABOVE_AIR_HU.get(part.label, ("lung", -100, densest))
    if not lowest <= region.above_air_hu <= highest:
        return f"does not hold {content}: its median is {np.median(region.hu):.0f} HU"
    if part.label == Structure.TRACHEA and region.widest_mm2 > _MAX_TRACHEA_MM2:
        return "is too wide to be a trachea"
    if part.label == Structure.AIRWAYS and region.widest_mm2 > _MAX_AIRWAYS_MM2:
        return "is too wide to be airways"
    return None


def _wrong_place(part: Part) -> str | None:
    ground = part.region.ground
    if ground.midline is None:
        return None
    leftward_mm = (part.region.columns - ground.midline) * ground.scan.pixel_mm[1]
    if part.label == Structure.TRACHEA and np.median(np.abs(leftward_mm)) > _MAX_TRACHEA_OFFSET_MM:
        return "lies too far from the midline to be a trachea"
    if part.label not in LUNGS:
        return None
    outward_mm = leftward_mm if part.label == Structure.LEFT_LUNG else -leftward_mm
    if np.median(outward_mm) < -_MEDIASTINUM_MM:
        return f"lies on the patient's {'left' if np.median(leftward_mm) > 0 else 'right'}"
    if np.percentile(outward_mm, 75) < _MEDIASTINUM_MM:
        return "lies between the lungs"
    return None


def _spans_both_sides(columns: NDArray[np.intp]) -> bool:
    """Two lungs are thinnest at their middle, one lung thickest."""
    counts, _ = np.histogram(columns, min(7, int(np.ptp(columns)) + 1))
    peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool(np.any((counts < 0.5 * peaks) & (peaks > 0.3 * counts.max())))
