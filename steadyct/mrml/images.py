"""Volume and segmentation nodes as SimpleITK images, and back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk
from numpy.typing import DTypeLike, NDArray
from vtk.util import numpy_support

from steadyct.errors import InputError
from steadyct.io.metadata import Segment, name_segments
from steadyct.mrml.scene import remove_node
from steadyct.parallel import map_in_threads

Node = Any

_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])


@dataclass(frozen=True)
class Voxels:
    """An image's voxels as VTK holds them. Any thread may make these."""

    data: Any

    @classmethod
    def empty(cls, grid: sitk.Image, kind: DTypeLike) -> Voxels:
        """Make room for as many voxels as `grid` has. Each one must still be written."""
        data = vtk.vtkImageData()
        data.SetDimensions(grid.GetSize())
        data.AllocateScalars(numpy_support.get_vtk_array_type(np.dtype(kind)), 1)
        return cls(data)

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

    @property
    def array(self) -> NDArray[Any]:
        """The voxels, to read or write."""
        flat = numpy_support.vtk_to_numpy(self.data.GetPointData().GetScalars())
        return np.reshape(flat, self.data.GetDimensions()[::-1])


def image_of(volume: Node, part: tuple[slice, ...] = (slice(0, None),) * 3) -> sitk.Image:
    """Copy a volume node, or a `part` of its array, as it lies before any transform."""
    if volume is None or not volume.IsA("vtkMRMLVolumeNode") or volume.GetImageData() is None:
        raise InputError("Choose a volume that holds a CT scan.")
    array = slicer.util.arrayFromVolume(volume)[part]
    image = sitk.GetImageFromArray(array, isVector=array.ndim > 3)
    matrix = vtk.vtkMatrix4x4()
    volume.GetIJKToRASMatrix(matrix)
    to_lps = _RAS_TO_LPS @ slicer.util.arrayFromVTKMatrix(matrix)[:3]
    first = np.add(volume.GetImageData().GetExtent()[::2], [axis.start for axis in part[::-1]])
    image.SetSpacing(volume.GetSpacing())
    image.SetDirection((to_lps[:, :3] / volume.GetSpacing()).ravel().tolist())
    image.SetOrigin((to_lps @ [*first, 1]).tolist())
    return image


def place_like(volume: Node, image: sitk.Image) -> None:
    """Give a volume node an image's geometry."""
    volume.SetSpacing(image.GetSpacing())
    volume.SetIJKToRASDirections((_RAS_TO_LPS @ np.reshape(image.GetDirection(), (3, 3))).tolist())
    volume.SetOrigin((_RAS_TO_LPS @ image.GetOrigin()).tolist())


def moved_to(image: sitk.Image, volume: Node, other: Node) -> sitk.Image:
    """Move a volume's image into another volume's coordinates, by their linear transforms."""
    matrix = vtk.vtkMatrix4x4()
    transforms = volume.GetParentTransformNode(), other.GetParentTransformNode()
    if not slicer.vtkMRMLTransformNode.GetMatrixTransformBetweenNodes(*transforms, matrix):
        raise InputError(
            f'"{volume.GetName()}" is under a non-linear transform. Harden that first.'
        )
    in_ras = slicer.util.arrayFromVTKMatrix(matrix)
    turn, shift = _RAS_TO_LPS @ in_ras[:3, :3] @ _RAS_TO_LPS, _RAS_TO_LPS @ in_ras[:3, 3]
    axes = turn @ np.reshape(image.GetDirection(), (3, 3)) * image.GetSpacing()
    image.SetOrigin((turn @ image.GetOrigin() + shift).tolist())
    image.SetSpacing(np.linalg.norm(axes, axis=0).tolist())
    image.SetDirection((axes / image.GetSpacing()).ravel().tolist())
    return image


def segments_image(segmentation: Node, roles: Mapping[str, str], volume: Node) -> sitk.Image:
    """Return segments, by ID and with what each stands for, on a volume's grid.

    Both nodes' transforms count. Where segments overlap, the later one wins.
    """
    names = {key: segmentation.GetSegmentation().GetSegment(key).GetName() for key in roles}
    keys = vtk.vtkStringArray()
    for key in roles:
        keys.InsertNextValue(key)
    labelmap = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLabelMapVolumeNode")
    try:
        exported = slicer.vtkSlicerSegmentationsModuleLogic.ExportSegmentsToLabelmapNode(
            segmentation, keys, labelmap, volume, slicer.vtkSegmentation.EXTENT_REFERENCE_GEOMETRY
        )
        for value, key in enumerate(roles, 1):
            if not (exported and (slicer.util.arrayFromVolume(labelmap) == value).any()):
                cause = (
                    "is empty"
                    if _is_empty(segmentation, key)
                    else "lies outside the scan, or within another segment"
                )
                raise InputError(f'The segment "{names[key]}" {cause}.')
        image = image_of(labelmap)
    finally:
        colours = labelmap.GetDisplayNode() and labelmap.GetDisplayNode().GetColorNode()
        if colours and not colours.GetSingletonTag():
            remove_node(colours)
        remove_node(labelmap)
    return name_segments(
        image, (Segment(names[key], n, role=roles[key]) for n, key in enumerate(roles, 1))
    )


def _is_empty(segmentation: Node, key: str) -> bool:
    labelmap = slicer.vtkOrientedImageData()
    segmentation.GetBinaryLabelmapRepresentation(key, labelmap)
    return not slicer.vtkOrientedImageDataResample.CalculateEffectiveExtent(labelmap, [0, -1] * 3)
