"""Noticing that the user has loaded another scan."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import slicer
import vtk
from slicer.util import VTKObservationMixin

from steadyct.mrml.scene.nodes import ROLE
from steadyct.mrml.views.layers import hide_other_scans, refresh_legends

Node = Any


class NewScans(VTKObservationMixin):
    """Calls `onShown` with a scan that was just loaded, once Slicer shows it."""

    def __init__(self, onShown: Callable[[Node], object]) -> None:
        VTKObservationMixin.__init__(self)
        self._onShown, self._newestID = onShown, ""
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.NodeAddedEvent, self._nodeAdded)
        self.addObserver(scene, scene.StartCloseEvent, self._forget)
        if layers := scene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode"):
            self.addObserver(layers, vtk.vtkCommand.ModifiedEvent, self._layersChanged)

    @vtk.calldata_type(vtk.VTK_OBJECT)  # type: ignore[untyped-decorator]
    def _nodeAdded(self, scene: Node, _event: str, node: Node) -> None:
        is_scan = node.GetClassName() == "vtkMRMLScalarVolumeNode" and not node.GetAttribute(ROLE)
        if is_scan and not scene.IsImporting():
            self._newestID = node.GetID()

    def _forget(self, *_event: object) -> None:
        self._newestID = ""

    def _layersChanged(self, layers: Node, _event: str) -> None:
        refresh_legends()
        if layers.GetBackgroundVolumeID() == self._newestID:
            scan = slicer.mrmlScene.GetNodeByID(self._newestID)
            self._forget()
            hide_other_scans(scan)
            self._onShown(scan)
