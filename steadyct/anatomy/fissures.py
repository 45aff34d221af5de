"""The borders between lobes, and how much of each is a fissure."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.structures import Fissure, Lobe
from steadyct.volume.filters import Floats
from steadyct.volume.maps import VoxelMap
from steadyct.volume.metadata import Segment
from steadyct.volume.scan import Scan


class Integrity(IntEnum):
    """What the scan shows at one place on a border."""

    SEEN = 1
    GAP = 2
    UNKNOWN = 3

    @property
    def label(self) -> str:
        """Its name in a legend."""
        return ("Fissure", "Gap", "Cannot tell")[self - 1]

    @property
    def colour(self) -> tuple[float, float, float]:
        """Red, green and blue: Okabe and Ito's sky blue and vermilion, and grey."""
        return ((0.34, 0.71, 0.91), (0.84, 0.37, 0.0), (0.75, 0.75, 0.75))[self - 1]


@dataclass(frozen=True, eq=False)
class Border:
    """The surface on which lobes meet, as a grid indexed [towards left, towards back]."""

    points: Floats
    """In mm from the corner of `Scan.hu`, along its axes."""
    integrity: NDArray[np.uint8]
    """An `Integrity`, or 0 beyond the border."""
    upper: NDArray[np.uint8]
    """The `Lobe` above."""
    area_mm2: Floats
    confidence: float
    """The share of it that lies on a visible fissure, or at least cuts no vessel off its lobe."""
    marks: int = 0
    """How many of the user's points it was fitted to."""

    def areas(self, upper: Lobe | None = None) -> Floats:
        """Return the mm² with each `Integrity`: in all, or under one lobe."""
        counted = self.area_mm2 if upper is None else self.area_mm2 * (self.upper == upper)
        return np.array([counted[self.integrity == kind].sum() for kind in Integrity])


def shares(areas: Iterable[Floats]) -> dict[Integrity, float]:
    """Return the percentage with each `Integrity` of these areas together; none if they are 0."""
    total = sum(areas, np.zeros(len(Integrity)))
    if not total.any():
        return {}
    return dict(zip(Integrity, (100 * total / total.sum()).tolist(), strict=True))


def boundary_shares(borders: Mapping[Fissure, Border], lobe: Lobe) -> dict[Integrity, float]:
    """Return the `shares` of all that parts one lobe from its neighbours."""
    return shares(
        border.areas(None if lobe is fissure.below else lobe) for fissure, border in borders.items()
    )


def fissure_map(scan: Scan, borders: Mapping[Fissure, Border]) -> VoxelMap:
    """Return the voxels that the borders pass through, named by fissure and `Integrity`."""
    voxels, segments = np.zeros(scan.hu.shape, np.uint8), []
    for fissure, border in borders.items():
        first = list(Fissure).index(fissure) * len(Integrity)
        steps = [np.linalg.norm(np.diff(border.points, axis=axis), axis=2) for axis in (0, 1)]
        fine = 1.5 * max(np.percentile(each, 95) for each in steps) / min(scan.spacing_mm)
        held = ndimage.zoom(border.integrity, fine, order=0)
        points = [
            ndimage.zoom(border.points[..., axis], fine, order=1)[held > 0] for axis in range(3)
        ]
        index = (np.transpose(points) / scan.spacing_mm).astype(int)
        voxels.put(
            np.ravel_multi_index(tuple(index.T), voxels.shape, "clip"), first + held[held > 0]
        )
        segments += [
            Segment(f"{fissure.label}: {kind.label.lower()}", first + kind, kind.colour)
            for kind in Integrity
            if (held == kind).any()
        ]
    return VoxelMap.of_labels(scan, voxels.__getitem__, segments)


def patient_affine(scan: Scan) -> Floats:
    """Return the 4 × 4 matrix that takes `Border.points` to the patient's LPS millimetres."""
    shape = scan.source.GetSize()[::-1]
    indices = [
        scan.view_of(np.broadcast_to(axis, shape)) for axis in np.indices(shape, sparse=True)
    ]
    voxels = np.vstack([np.zeros(3, int), np.eye(3, dtype=int)])
    first, *others = (
        np.array(scan.source.TransformIndexToPhysicalPoint([int(i[*at]) for i in indices[::-1]]))
        for at in voxels
    )
    steps, affine = (np.array(others) - first).T, np.eye(4)
    affine[:3] = np.c_[steps / scan.spacing_mm, first - steps.sum(axis=1) / 2]
    return affine
