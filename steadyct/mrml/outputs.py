"""Adding a run's results to the scene: all of them, or none."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import SimpleITK as sitk
import slicer

import steadyct
from steadyct.errors import InputError
from steadyct.io.metadata import Segment
from steadyct.mrml.images import Voxels, place_like
from steadyct.mrml.scene import GIVEN_NAME, OWNS, RECORD, ROLE, SOURCE, all_nodes, remove_node
from steadyct.mrml.tables import Series, fill_chart, fill_table

Node = Any

LUNG_WINDOW = (-1350, 150)


class Outputs:
    """Makes nodes that are named after, placed with and traceable to the scan they come from."""

    def __init__(self, source: Node, grid: sitk.Image, record: Mapping[str, Any]) -> None:
        self.nodes: dict[str, Node] = {}
        self._source, self._grid = source, grid
        self._record = json.dumps({"product_version": steadyct.__version__, **record})

    def volume(
        self,
        role: str,
        voxels: Voxels,
        window: tuple[float, float] | None = None,
        colours: str = "Grey",
    ) -> Node:
        """Add a scalar volume; without a `window` of values, it is shown as the scan is."""
        node = self._volume("vtkMRMLScalarVolumeNode", role, voxels)
        display, shown = node.GetDisplayNode(), self._source.GetDisplayNode()
        if window is None:
            window = (
                (shown.GetWindowLevelMin(), shown.GetWindowLevelMax()) if shown else LUNG_WINDOW
            )
        display.SetAutoWindowLevel(False)
        display.SetWindowLevelMinMax(*window)
        display.SetAndObserveColorNodeID(f"vtkMRMLColorTableNode{colours}")
        return node

    def labelmap(self, role: str, voxels: Voxels, segments: Sequence[Segment], title: str) -> Node:
        """Add a labelmap with named colours and a legend."""
        node = self._volume("vtkMRMLLabelMapVolumeNode", role, voxels)
        colours = slicer.mrmlScene.AddNewNodeByClass(
            "vtkMRMLColorTableNode", f"{node.GetName()} colours"
        )
        colours.SetTypeToUser()
        colours.SetHideFromEditors(False)
        node.AddNodeReferenceID(OWNS, colours.GetID())
        name_colours(colours, segments)
        node.GetDisplayNode().SetAndObserveColorNodeID(colours.GetID())
        legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(node)
        legend.SetTitleText(title)
        legend.SetUseColorNamesForLabels(True)
        legend.SetLabelFormat(legend.GetDefaultTextLabelFormat())
        legend.SetSize(0.15, 0.06 * (len(segments) + 2))
        for text, size in (
            (legend.GetTitleTextProperty(), 11),
            (legend.GetLabelTextProperty(), 10),
        ):
            text.SetFontFamilyToArial()
            text.SetFontSize(size)
        return node

    def segmentation(self, role: str, voxels: Voxels, segments: Sequence[Segment]) -> Node:
        """Add segments for the Segment Editor. Users edit them, so no later run replaces them."""
        labelmap = self.labelmap("temporary", voxels, segments, "")
        name = slicer.mrmlScene.GetUniqueNameByString(f"{self._source.GetName()} {role}")
        node = self._add("vtkMRMLSegmentationNode", role)
        node.SetName(name)
        node.RemoveAttribute(GIVEN_NAME)
        node.CreateDefaultDisplayNodes()
        node.SetReferenceImageGeometryParameterFromVolumeNode(self._source)
        slicer.vtkSlicerSegmentationsModuleLogic.ImportLabelmapToSegmentationNode(labelmap, node)
        remove_node(self.nodes.pop("temporary"))
        return node

    def table(
        self,
        role: str,
        rows: Sequence[Mapping[str, Any]],
        notes: Mapping[str, tuple[str, str]] | None = None,
    ) -> Node:
        """Add a table; `notes` gives columns their unit and description."""
        node = self._add("vtkMRMLTableNode", role)
        fill_table(node, rows, notes or {})
        return node

    def chart(self, role: str, axes: tuple[str, str], series: Sequence[Series]) -> Node:
        """Add a plot."""
        node = self._add("vtkMRMLPlotChartNode", role)
        fill_chart(node, role.capitalize(), axes, series)
        return node

    def _volume(self, kind: str, role: str, voxels: Voxels) -> Node:
        node = self._add(kind, role)
        place_like(node, self._grid)
        node.CreateDefaultDisplayNodes()
        if kind == "vtkMRMLScalarVolumeNode":
            # Before the voxels arrive, or Slicer would first go through all of them.
            node.GetDisplayNode().SetAutoWindowLevel(False)
        node.SetAndObserveImageData(voxels.data)
        return node

    def _add(self, kind: str, role: str) -> Node:
        name = f"{self._source.GetName()} {role}"
        self.nodes[role] = node = slicer.mrmlScene.AddNewNodeByClass(kind, name)
        for key, value in ((ROLE, role), (GIVEN_NAME, name), (RECORD, self._record)):
            node.SetAttribute(key, value)
        node.SetNodeReferenceID(SOURCE, self._source.GetID())
        if node.IsA("vtkMRMLTransformableNode"):
            node.SetAndObserveTransformNodeID(self._source.GetTransformNodeID())
        hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
        if source_item := hierarchy.GetItemByDataNode(self._source):
            study = hierarchy.GetItemParent(source_item)
            hierarchy.SetItemParent(
                hierarchy.GetItemByDataNode(node) or hierarchy.CreateItem(study, node), study
            )
        return node


@contextmanager
def adding_outputs(source: Node, grid: sitk.Image, record: Mapping[str, Any]) -> Iterator[Outputs]:
    """Undo everything if the block fails; otherwise replace the same scan's earlier outputs.

    An earlier output that the user has renamed is kept.
    """
    if not slicer.mrmlScene.IsNodePresent(source):
        raise InputError("The scan was removed from the scene during the run.")
    earlier, outputs = all_nodes(), Outputs(source, grid, record)
    try:
        yield outputs
    except BaseException:
        for node in set(all_nodes()) - set(earlier):
            if not node.GetSingletonTag():
                remove_node(node)
        raise
    for node in earlier:
        same_output = (
            node.GetAttribute(ROLE) in outputs.nodes and node.GetNodeReference(SOURCE) is source
        )
        if same_output and node.GetName() == node.GetAttribute(GIVEN_NAME):
            remove_node(node)


def name_colours(colours: Node, segments: Sequence[Segment]) -> None:
    """Set the names and colours of a labelmap's values."""
    colours.SetNumberOfColors(max(segment.value for segment in segments) + 1)
    colours.SetColor(0, "None", 0, 0, 0, 0)
    for segment in segments:
        colours.SetColor(segment.value, segment.name, *segment.colour, 1)
