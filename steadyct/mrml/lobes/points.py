"""The points that the user sets on a scan's fissures. They outlast any run."""

from __future__ import annotations

from typing import Any

import slicer
import vtk

from steadyct.anatomy.structures import Fissure
from steadyct.mrml.scene.nodes import newest_output
from steadyct.mrml.scene.placement import frame_of

Node = Any

_ROLE = "fissure points"


def point_list(scan: Node, fissure: Fissure) -> Node:
    """Return the scan's one list of points, set to name its next points after this fissure."""
    from steadyct.mrml.scene.outputs import adding_outputs

    if (points := newest_output([_ROLE], scan)) is None:
        with adding_outputs(scan, {}) as outputs:
            points = outputs.points(_ROLE)
    points.SetControlPointLabelFormat(f"{fissure.label}-%d")
    points.SetDisplayVisibility(True)
    return points


def place_points(points: Node) -> None:
    """Have each click in a view add a point, until `stop_placing` or a right-click."""
    logic = slicer.app.applicationLogic()
    logic.GetSelectionNode().SetReferenceActivePlaceNodeClassName(points.GetClassName())
    logic.GetSelectionNode().SetActivePlaceNodeID(points.GetID())
    interaction = logic.GetInteractionNode()
    interaction.SetPlaceModePersistence(True)
    interaction.SetCurrentInteractionMode(interaction.Place)


def stop_placing() -> None:
    """Give the mouse back to the views."""
    slicer.app.applicationLogic().GetInteractionNode().SwitchToViewTransformMode()


def fissure_points(scan: Node) -> dict[str, list[list[float]]]:
    """Return the scan's points by their labels, as LPS positions before any transform."""
    by_label: dict[str, list[list[float]]] = {}
    if (points := newest_output([_ROLE], scan)) is None:
        return by_label
    to_scan = vtk.vtkGeneralTransform()
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        points.GetParentTransformNode(), frame_of(scan), to_scan
    )
    for index in range(points.GetNumberOfControlPoints()):
        if points.GetNthControlPointPositionStatus(index) == points.PositionDefined:
            r, a, s = to_scan.TransformPoint(points.GetNthControlPointPositionVector(index))
            by_label.setdefault(points.GetNthControlPointLabel(index), []).append([-r, -a, s])
    return by_label
