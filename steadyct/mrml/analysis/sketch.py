"""A coarse look at the lungs and their emphysema: where to point the views, and what 3D shows."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import slicer
import vtk
from numpy.typing import NDArray
from scipy import ndimage
from vtk.util import numpy_support

from steadyct.anatomy.regions import Region
from steadyct.mrml.analysis.anatomy_map import lung_values
from steadyct.mrml.scene.images import Voxels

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
        steps = np.maximum(np.rint(spacing_mm / _spacing(anatomy.to_ras)), 1).astype(int)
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
        sigma = _FOCUS_SIGMA_MM / _spacing(self.to_ras)
        density = ndimage.gaussian_filter(candidates, sigma, output=np.float32, mode="constant")
        # Within confluent disease the density is level, so take the middle of its top.
        plateau = np.argwhere(candidates & (density >= 0.98 * density[candidates].max()))
        best = plateau[np.linalg.norm(plateau - plateau.mean(axis=0), axis=1).argmin()]
        return list((self.to_ras @ [*best[::-1], 1])[:3].tolist())

    def lung_surface(self) -> Any:
        """Return the lungs' outside, as vtkPolyData."""
        return self._surface(self._region(Region.WHOLE_LUNG), 1.0)

    def emphysema_surface(self) -> Any:
        """Return the emphysema's outside, as vtkPolyData."""
        return self._surface(self.marked, 0.8)

    def _region(self, region: Region) -> NDArray[np.bool_]:
        inside = np.isin(self.labels, lung_values(region), kind="table")
        if (third := region.third) is not None and inside.any():
            heights = np.argwhere(inside)[:, ::-1] @ self.to_ras[2, :3]
            low, high = np.quantile(heights, [third / 3, (third + 1) / 3])
            inside[inside] = (low <= heights) & (heights <= high)
        return inside

    def _surface(self, mask: NDArray[np.bool_], sigma: float) -> Any:
        """Smooth a mask, and cut it at the level that keeps its volume, so that holes count."""
        if not mask.any():
            return vtk.vtkPolyData()
        margin = 2
        smooth = ndimage.gaussian_filter(np.pad(mask, margin), sigma, output=np.float32, radius=2)
        rank = -int(np.count_nonzero(mask))
        level = np.partition(smooth[smooth > 0], rank)[rank]
        image = vtk.vtkImageData()
        image.SetDimensions(smooth.shape[::-1])
        image.SetOrigin(-margin, -margin, -margin)
        image.GetPointData().SetScalars(numpy_support.numpy_to_vtk(smooth.ravel()))
        contour = vtk.vtkFlyingEdges3D()
        contour.SetInputData(image)
        contour.SetValue(0, 0.999 * float(level))
        contour.ComputeScalarsOff()
        transform, placed = vtk.vtkTransform(), vtk.vtkTransformPolyDataFilter()
        transform.SetMatrix(slicer.util.vtkMatrixFromArray(self.to_ras))
        placed.SetTransform(transform)
        placed.SetInputConnection(contour.GetOutputPort())
        # A mirrored grid turns the triangles inside out.
        outward = vtk.vtkReverseSense()
        outward.SetReverseCells(bool(np.linalg.det(self.to_ras) < 0))
        outward.SetInputConnection(placed.GetOutputPort())
        outward.Update()
        return outward.GetOutput()


def _spacing(to_ras: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return the spacing along each axis of the array."""
    return np.asarray(np.linalg.norm(to_ras[:3, :3], axis=0)[::-1])
