"""Building scenes, and reading panels."""

import numpy as np

MODULES = ("NoiseStabilization", "CTHarmonization", "EmphysemaTest")


def node_ids(slicer):
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def translate(slicer, node, offset):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


def add_segments(slicer, volume, masks):
    """Add a segmentation with a segment for each named mask. They may overlap."""
    node = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLSegmentationNode")
    node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for name, mask in masks.items():
        key = node.GetSegmentation().AddEmptySegment("", name)
        node.GetSegmentation().SeparateSegmentLabelmap(key)
        slicer.util.updateSegmentBinaryLabelmapFromArray(mask.astype(np.uint8), node, key, volume)
    node.GetSegmentation().CollapseBinaryLabelmaps(False)
    return node


def cells(widget):
    """Return the text in a panel's table, row by row."""
    table = widget.ui.table
    columns = range(table.columnCount)
    return [[table.item(row, n).text() for n in columns] for row in range(table.rowCount)]


def headings(widget):
    table = widget.ui.table
    return [table.horizontalHeaderItem(n).text() for n in range(table.columnCount)]
