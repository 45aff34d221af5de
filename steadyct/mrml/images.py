"""Volume nodes as SimpleITK images, and back."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from numpy.typing import DTypeLike, NDArray
from vtk.util import numpy_support

from steadyct.parallel import map_in_threads

Node = Any

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Voxels:
    """An image's voxels as VTK holds them, and where they lie. Any thread may make these."""

    data: Any
    to_ras: NDArray[np.float64]
    """The 4 x 4 matrix from a voxel's column, row and slice to Slicer's coordinates."""

    @classmethod
    def empty(cls, grid: sitk.Image, kind: DTypeLike) -> Voxels:
        """Make room for as many voxels as `grid` has. Each one must still be written."""
        data = vtk.vtkImageData()
        data.SetDimensions(grid.GetSize())
        data.AllocateScalars(numpy_support.get_vtk_array_type(np.dtype(kind)), 1)
        return cls(data, ijk_to_ras(grid))

    @classmethod
    def blank(cls, grid: sitk.Image, kind: DTypeLike) -> Voxels:
        """Make zeros, as many as `grid` has voxels."""
        voxels = cls.empty(grid, kind)
        map_in_threads(lambda plane: plane.fill(0), list(voxels.array))
        return voxels

    @classmethod
    def of(cls, image: sitk.Image) -> Voxels:
        """Copy an image."""
        array = sitk.GetArrayViewFromImage(image)
        voxels = cls.empty(image, array.dtype)
        voxels.array[...] = array
        return voxels

    @classmethod
    def held_by(cls, volume: Node) -> Voxels:
        """Return a volume node's own voxels, without a copy."""
        matrix = vtk.vtkMatrix4x4()
        volume.GetIJKToRASMatrix(matrix)
        return cls(volume.GetImageData(), slicer.util.arrayFromVTKMatrix(matrix))

    def give_to(self, volume: Node) -> None:
        """Make these a volume node's voxels."""
        volume.SetIJKToRASMatrix(slicer.util.vtkMatrixFromArray(self.to_ras))
        volume.SetAndObserveImageData(self.data)

    @property
    def array(self) -> NDArray[Any]:
        """The voxels, to read or write."""
        flat = numpy_support.vtk_to_numpy(self.data.GetPointData().GetScalars())
        return np.reshape(flat, self.data.GetDimensions()[::-1])


def image_of(volume: Node, part: tuple[slice, ...] = (slice(0, None),) * 3) -> sitk.Image:
    """Copy a volume node, or a `part` of its array, as it lies before any transform."""
    array = slicer.util.arrayFromVolume(volume)[part]
    image = sitk.GetImageFromArray(array, isVector=array.ndim > 3)
    to_lps = _RAS_TO_LPS @ Voxels.held_by(volume).to_ras[:3]
    first = np.add(volume.GetImageData().GetExtent()[::2], [axis.start for axis in part[::-1]])
    # Slicer's matrices turn 3 mm into 2.9999999999999996, which a limit of 3 mm would notice.
    image.SetSpacing(np.round(volume.GetSpacing(), 12).tolist())
    image.SetDirection((to_lps[:, :3] / volume.GetSpacing()).ravel().tolist())
    image.SetOrigin((to_lps @ [*first, 1]).tolist())
    return image


def ijk_to_ras(image: sitk.Image) -> NDArray[np.float64]:
    """Return an image's geometry as Slicer's 4 x 4 matrix."""
    axes = np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    return np.vstack([_RAS_TO_LPS @ np.column_stack([axes, image.GetOrigin()]), [0, 0, 0, 1]])


def moved(image: sitk.Image, transform: Node, target: Node) -> sitk.Image:
    """Move an image from under one linear transform to under another; None is the world."""
    matrix = vtk.vtkMatrix4x4()
    slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(transform, target, matrix)
    to_lps = _RAS_TO_LPS @ (slicer.util.arrayFromVTKMatrix(matrix) @ ijk_to_ras(image))[:3]
    image.SetOrigin(to_lps[:, 3].tolist())
    image.SetSpacing(np.linalg.norm(to_lps[:, :3], axis=0).tolist())
    image.SetDirection((to_lps[:, :3] / image.GetSpacing()).ravel().tolist())
    return image


def add_volume(image: sitk.Image, name: str) -> Node:
    """Put an image into the scene as a scalar volume."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    Voxels.of(image).give_to(node)
    node.CreateDefaultDisplayNodes()
    return node
