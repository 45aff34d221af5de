"""What the modules' self-tests share. They need no download, and work by clicking."""

from __future__ import annotations

from typing import Any

import slicer

import steadyct
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.images import Voxels, place_like
from steadyct.mrml.scene import ROLE, all_nodes

Node = Any


def add_volume(image: Any, name: str) -> Node:
    """Put a SimpleITK image into the scene as a scalar volume."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLScalarVolumeNode", name)
    place_like(node, image)
    node.SetAndObserveImageData(Voxels.of(image).data)
    node.CreateDefaultDisplayNodes()
    return node


def open_with_chest(module: str, noise: float = 40) -> tuple[Any, Any, Node]:
    """Clear the scene and choose a generated chest in a module. Return widget, chest and node."""
    ensure_libraries()
    widget = slicer.util.getModuleWidget(module)
    slicer.mrmlScene.Clear()
    chest = steadyct.generate_chest(noise=noise, slices=40)
    volume = add_volume(chest.image, "Chest")
    widget.ui.inputSelector.setCurrentNode(volume)
    return widget, chest, volume


def output(role: str) -> Node:
    """Return the newest output with this role."""
    return [node for node in all_nodes() if node.GetAttribute(ROLE) == role][-1]


def column(table: Node, heading: str) -> list[float]:
    """Return a table's column of numbers."""
    return list(slicer.util.arrayFromTableColumn(table, heading))
