"""Finding and removing SteadyCT's own nodes in the scene."""

from __future__ import annotations

from typing import Any

import slicer

from steadyct.errors import InputError

Node = Any

SOURCE = "SteadyCT.Source"
OWNS = "SteadyCT.Owns"
ROLE = "SteadyCT.Role"
GIVEN_NAME = "SteadyCT.Name"
RECORD = "SteadyCT.Record"


def all_nodes() -> list[Node]:
    """Return every node of the scene."""
    return list(slicer.mrmlScene.GetNodes())


def referenced(node: Node, role: str) -> list[Node]:
    """Return the nodes that a node refers to in one role."""
    found = (node.GetNthNodeReference(role, n) for n in range(node.GetNumberOfNodeReferences(role)))
    return [other for other in found if other is not None]


def remove_node(node: Node) -> None:
    """Remove a node with its display, storage and other helpers."""
    helpers = [other for role in ("display", "storage", OWNS) for other in referenced(node, role)]
    for each in (node, *helpers):
        if slicer.mrmlScene.IsNodePresent(each):
            slicer.mrmlScene.RemoveNode(each)


def original_of(volume: Node) -> Node:
    """Return the scan that a stabilized or harmonized volume was made from, or the scan itself."""
    while volume is not None and volume.GetAttribute(ROLE):
        source = volume.GetNodeReference(SOURCE)
        if source is None:
            raise InputError(
                f'"{volume.GetName()}" was made by SteadyCT, and its original scan is no longer in '
                "the scene. Load the original and choose that."
            )
        volume = source
    return volume
