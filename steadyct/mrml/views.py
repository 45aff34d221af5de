"""Showing results in Slicer's slice and 3D views."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from itertools import product
from typing import Any

import numpy as np
import slicer
import vtk
from slicer.i18n import tr as _

from steadyct.mrml.scene import ROLE, root_of

Node = Any

LUNG_WINDOW = (-1350, 150)

PAIR = ("SteadyCTBefore", "SteadyCTAfter")
"""Two slice views of SteadyCT's own, so that the user's three stay as they are."""

PAIR_LAYOUT = 7950
_PAIR_VIEW = """<item><view class="vtkMRMLSliceNode" singletontag="{name}">
<property name="orientation" action="default">Axial</property>
<property name="viewlabel" action="default">{label}</property>
<property name="viewcolor" action="default">#9fb8cc</property>
<property name="viewgroup" action="default">{group}</property>
</view></item>"""

_MARGIN = 1.12
_LEGEND_SHARE = 0.2


def offer_pair_layout() -> None:
    """Describe the side-by-side layout to Slicer, which a saved scene may ask for."""
    if (layouts := _layout_node()) and not layouts.IsLayoutDescription(PAIR_LAYOUT):
        views = "".join(
            _PAIR_VIEW.format(name=name, label=label, group=PAIR_LAYOUT)
            for name, label in zip(PAIR, (_("Before"), _("After")), strict=True)
        )
        layouts.AddLayoutDescription(PAIR_LAYOUT, f'<layout type="horizontal">{views}</layout>')
        # Slicer starts in the layout that it was left in.
        leave_pair()


def leave_pair() -> None:
    """Go back from the side-by-side layout to the usual four views."""
    if _shows_pair():
        _set_layout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)


def set_lung_window(volume: Node) -> None:
    """Show a volume in the lung window."""
    volume.CreateDefaultDisplayNodes()
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevelMinMax(*LUNG_WINDOW)


def show_scan(scan: Node, labelmap: Node = None, models: Collection[Node] = ()) -> None:
    """Show a scan, with any labelmap over it and `models` in 3D, and no other scan's results."""
    leave_pair()
    is_other = root_of(scan_on_view()) is not root_of(scan)
    slicer.util.setSliceViewerLayers(
        background=scan, foreground=None, label=labelmap, labelOpacity=0.5, fit=is_other
    )
    hide_other_scans(scan)
    for node in _our("vtkMRMLModelNode"):
        node.SetDisplayVisibility(node in models)
    refresh_legends()


def hide_other_scans(scan: Node) -> None:
    """Hide the surfaces and outlines made from other scans, which could pass for this one's."""
    for node in (*_our("vtkMRMLModelNode"), *_our("vtkMRMLSegmentationNode")):
        if root_of(node) is not root_of(scan):
            node.SetDisplayVisibility(False)


def refresh_legends() -> None:
    """Have each legend check whether its labelmap is on view; Slicer does not do so by itself."""
    if slicer.mrmlScene.IsBatchProcessing():
        return
    for legend in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
        legend.Modified()


def scan_on_view() -> Node:
    """Return the volume in the background of the leading slice view, or None."""
    layers = slicer.mrmlScene.GetSingletonNode(_leading_view(), "vtkMRMLSliceCompositeNode")
    return layers and slicer.mrmlScene.GetNodeByID(layers.GetBackgroundVolumeID() or "")


def show_side_by_side(before: Node, after: Node) -> None:
    """Show two volumes whole, in linked axial views, at the slice that was on view."""
    if _layout_node() is None:
        return
    is_new = not _shows_pair() or scan_on_view() is not before
    height, bounds = _slice_on_view(before)[2], _bounds(before)
    offer_pair_layout()
    _set_layout(PAIR_LAYOUT)
    for name, volume in zip(PAIR, (before, after), strict=True):
        layers = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceCompositeNode")
        layers.SetBackgroundVolumeID(volume.GetID())
        layers.SetForegroundVolumeID(None)
        layers.SetLabelVolumeID(None)
        layers.SetLinkedControl(True)
        layers.SetHotLinkedControl(True)
        if is_new:
            view = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
            view.SetOrientationToAxial()
            _frame(view, bounds, 0)
            view.JumpSliceByOffsetting(0, 0, height)
    _keep_outlines_off_the_pair()
    refresh_legends()


def frame_all(model: Node) -> None:
    """Fill each view with a model: the slices with room for a legend, and 3D from the front."""
    bounds = _bounds(model)
    for view in _usual_views():
        _frame(view, bounds, _LEGEND_SHARE)
    centre, size = bounds.mean(axis=1), np.ptp(bounds, axis=1)
    for camera in slicer.util.getNodesByClass("vtkMRMLCameraNode"):
        reach = _MARGIN * max(size[0], size[2]) / 2
        distance = size[1] / 4 + reach / np.tan(np.radians(camera.GetViewAngle() / 2))
        camera.SetFocalPoint(*centre)
        camera.SetPosition(*np.add(centre, (0, distance, 0)))
        camera.SetViewUp(0, 0, 1)
        camera.SetParallelScale(reach)
        camera.ResetClippingRange()
    for view in slicer.util.getNodesByClass("vtkMRMLViewNode"):
        # The box and its letters stay where Slicer last centred them, which is not on the model.
        view.SetBoxVisible(False)
        view.SetAxisLabelsVisible(False)
        view.SetOrientationMarkerType(view.OrientationMarkerTypeAxes)


def go_to(volume: Node, point: Sequence[float]) -> None:
    """Move each slice view through a point, given as it lies before the volume's transform."""
    world = [0.0] * 3
    volume.TransformPointToWorld(point, world)
    for view in _usual_views():
        view.JumpSliceByOffsetting(*world)


def edit_segments(segmentation: Node, scan: Node) -> None:
    """Open the Segment Editor on a segmentation."""
    show_scan(scan)
    segmentation.SetDisplayVisibility(True)
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(scan)


def current_slice(volume: Node) -> tuple[slice, ...]:
    """Return the part of a volume's array that is the axial slice on view."""
    to_ras, to_ijk, point = vtk.vtkMatrix4x4(), vtk.vtkMatrix4x4(), [0.0] * 3
    volume.GetIJKToRASDirectionMatrix(to_ras)
    volume.GetRASToIJKMatrix(to_ijk)
    volume.TransformPointFromWorld(_slice_on_view(volume), point)
    axis = max(range(3), key=lambda column: abs(to_ras.GetElement(2, column)))
    last = volume.GetImageData().GetDimensions()[axis] - 1
    index = min(max(round(to_ijk.MultiplyPoint([*point, 1])[axis]), 0), last)
    return tuple(slice(index, index + 1) if a == axis else slice(0, None) for a in (2, 1, 0))


def _keep_outlines_off_the_pair() -> None:
    others = [*_usual_views(), *slicer.util.getNodesByClass("vtkMRMLViewNode")]
    for node in _our("vtkMRMLSegmentationNode"):
        node.GetDisplayNode().SetViewNodeIDs([view.GetID() for view in others])


def _our(kind: str) -> list[Node]:
    nodes = slicer.util.getNodesByClass(kind)
    return [node for node in nodes if node.GetAttribute(ROLE) and node.GetDisplayNode()]


def _slice_on_view(volume: Node) -> list[float]:
    """Return the volume's middle, at the leading view's height if that is within the volume."""
    bounds = _bounds(volume)
    point = bounds.mean(axis=1).tolist()
    if view := slicer.mrmlScene.GetSingletonNode(_leading_view(), "vtkMRMLSliceNode"):
        height = view.GetSliceToRAS().GetElement(2, 3)
        point[2] = height if bounds[2, 0] <= height <= bounds[2, 1] else point[2]
    return list(point)


def _frame(view: Node, bounds: Any, spare_share: float) -> None:
    """Fit a box into a slice view, and leave a share of the view's width free on the right."""
    axes = slicer.util.arrayFromVTKMatrix(view.GetSliceToRAS())[:3, :2]
    box_width, box_height = _MARGIN * np.ptp(np.array(list(product(*bounds))) @ axes, axis=0)
    columns, rows, _layers = view.GetDimensions()
    width = max(box_width / (1 - spare_share), box_height * columns / rows)
    view.SetXYZOrigin(0, 0, 0)
    view.SetFieldOfView(width, width * rows / columns, view.GetFieldOfView()[2])
    view.JumpSliceByCentering(*(bounds.mean(axis=1) + axes[:, 0] * width * spare_share / 2))


def _bounds(node: Node) -> Any:
    bounds = [0.0] * 6
    node.GetRASBounds(bounds)
    return np.reshape(bounds, (3, 2))


def _usual_views() -> list[Node]:
    views = slicer.util.getNodesByClass("vtkMRMLSliceNode")
    return [view for view in views if view.GetLayoutName() not in PAIR]


def _leading_view() -> str:
    return PAIR[0] if _shows_pair() else "Red"


def _shows_pair() -> bool:
    layouts = _layout_node()
    return layouts is not None and layouts.GetViewArrangement() == PAIR_LAYOUT


def _layout_node() -> Node:
    manager = slicer.app.layoutManager()
    return manager and manager.layoutLogic().GetLayoutNode()


def _set_layout(layout: int) -> None:
    slicer.app.layoutManager().setLayout(layout)
    # The views learn their new sizes from Qt's events.
    slicer.app.processEvents()
