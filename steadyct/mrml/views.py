"""Showing volumes in the slice views."""

from __future__ import annotations

from typing import Any

import slicer
import vtk

Node = Any

_PAIR = ("Red", "Yellow")


def show_overlay(scan: Node, labelmap: Node | None, opacity: float = 0.5) -> None:
    """Show a scan with a labelmap over it in all views."""
    slicer.util.setSliceViewerLayers(
        background=scan, foreground=None, label=labelmap, labelOpacity=opacity
    )


def show_side_by_side(before: Node, after: Node) -> None:
    """Show two volumes in linked axial views, at the red view's position."""
    layouts = slicer.app.layoutManager()
    if layouts is None:
        return
    layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutSideBySideView)
    left, right = (slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode") for name in _PAIR)
    right.GetSliceToRAS().DeepCopy(left.GetSliceToRAS())
    right.SetXYZOrigin(*left.GetXYZOrigin())
    width, height, depth = right.GetFieldOfView()
    right.SetFieldOfView(left.GetFieldOfView()[0], left.GetFieldOfView()[0] * height / width, depth)
    right.UpdateMatrices()
    for name, volume in zip(_PAIR, (before, after), strict=True):
        layers = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")
        layers.SetBackgroundVolumeID(volume.GetID())
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)


def current_slice(volume: Node) -> tuple[slice, ...]:
    """Return the part of a volume's array that is its axial slice at the red view's centre."""
    to_ras = vtk.vtkMatrix4x4()
    volume.GetIJKToRASDirectionMatrix(to_ras)
    axis = max(range(3), key=lambda column: abs(to_ras.GetElement(2, column)))
    length = volume.GetImageData().GetDimensions()[axis]
    index = length // 2
    if view := slicer.mrmlScene.GetSingletonNode(_PAIR[0], "vtkMRMLSliceNode"):
        from_world, to_ijk = vtk.vtkGeneralTransform(), vtk.vtkMatrix4x4()
        slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
            None, volume.GetParentTransformNode(), from_world
        )
        volume.GetRASToIJKMatrix(to_ijk)
        centre = from_world.TransformPoint(
            [view.GetSliceToRAS().GetElement(row, 3) for row in range(3)]
        )
        index = min(max(round(to_ijk.MultiplyPoint([*centre, 1])[axis]), 0), length - 1)
    return tuple(slice(index, index + 1) if a == axis else slice(0, None) for a in (2, 1, 0))
