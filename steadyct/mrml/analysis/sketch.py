"""A coarse look at the lungs and their emphysema: where to point the views, and what 3D shows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.regions import Region
from steadyct.mrml.analysis.anatomy_map import lung_values
from steadyct.mrml.scene.images import Voxels
from steadyct.mrml.scene.surfaces import sampling_steps, spacing_of, surface_of

# About one secondary lobule, so that the views meet in a cluster of holes and not in a stray one.
_FOCUS_SIGMA_MM = 12.0


@dataclass(frozen=True, eq=False)
class LungSketch:
    """Every n-th voxel of the anatomy's labelmap and of the overlay, in a box around the lungs."""

    labels: NDArray[np.uint8]
    marked: NDArray[np.bool_]
    to_ras: NDArray[np.float64]

    @classmethod
    def of(cls, anatomy: Voxels, overlay: Voxels, spacing_mm: float) -> LungSketch:
        """Sample two labelmaps on one grid, about `spacing_mm` apart."""
        steps = sampling_steps(anatomy.to_ras, spacing_mm)
        every = tuple(slice(None, None, step) for step in steps)
        labels = anatomy.array[every]
        (box,) = ndimage.find_objects((labels > 0).view(np.uint8))
        to_voxels = np.diag([*steps[::-1], 1.0])
        to_voxels[:3, 3] = (steps * [axis.start for axis in box])[::-1]
        return cls(labels[box], overlay.array[every][box] > 0, anatomy.to_ras @ to_voxels)

    def focus(self, region: Region) -> list[float] | None:
        """Return the point where a region's emphysema is thickest; without any, its middle."""
        inside = self._region(region)
        candidates = inside & self.marked if (inside & self.marked).any() else inside
        if not candidates.any():
            return None
        sigma = _FOCUS_SIGMA_MM / spacing_of(self.to_ras)
        density = ndimage.gaussian_filter(candidates, sigma, output=np.float32, mode="constant")
        # Within confluent disease the density is level, so take the middle of its top.
        plateau = np.argwhere(candidates & (density >= 0.98 * density[candidates].max()))
        best = plateau[np.linalg.norm(plateau - plateau.mean(axis=0), axis=1).argmin()]
        return list((self.to_ras @ [*best[::-1], 1])[:3].tolist())

    def lung_surface(self) -> Any:
        """Return the lungs' outside, as vtkPolyData."""
        return surface_of(self._region(Region.WHOLE_LUNG), self.to_ras)

    def emphysema_surface(self) -> Any:
        """Return the emphysema's outside, as vtkPolyData."""
        return surface_of(self.marked, self.to_ras)

    def _region(self, region: Region) -> NDArray[np.bool_]:
        inside = np.isin(self.labels, lung_values(region), kind="table")
        if (third := region.third) is not None and inside.any():
            heights = np.argwhere(inside)[:, ::-1] @ self.to_ras[2, :3]
            low, high = np.quantile(heights, [third / 3, (third + 1) / 3])
            inside[inside] = (low <= heights) & (heights <= high)
        return inside
