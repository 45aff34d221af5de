"""Segmentation nodes as the package's label images, and found anatomy as Slicer's labels."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from steadyct.anatomy.schemes import meaning_of_name
from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.errors import InputError
from steadyct.io.metadata import Segment, name_segments
from steadyct.mrml.anatomy import segment_names
from steadyct.mrml.images import Voxels, ijk_to_ras
from steadyct.parallel import map_in_threads

Node = Any

LOBE_OFFSET = max(Structure).value
"""In the anatomy's labelmap, the lobes' values follow those of the structures."""


def supplied_anatomy(
    segmentation: Node, grid: sitk.Image, frame: Node, roles: Mapping[str, str] | None = None
) -> sitk.Image | None:
    """Return the segments that the package can use, for it to interpret. `roles` is by ID."""
    if segmentation is None:
        return None
    names, roles = segment_names(segmentation), roles or {}
    useful = [key for key, name in names.items() if key in roles or meaning_of_name(name)]
    return segments_image(segmentation, useful or names, grid, frame, roles)


def segments_image(
    segmentation: Node,
    keys: Collection[str],
    grid: sitk.Image,
    frame: Node,
    roles: Mapping[str, str] | None = None,
) -> sitk.Image:
    """Return named segments on a grid that lies under the transform `frame`.

    The image has a component for each of Slicer's layers, so segments may overlap.
    """
    if not keys:
        raise InputError(f'"{segmentation.GetName()}" has no segments.')
    segmentation.CreateBinaryLabelmapRepresentation()
    names, by_layer = segment_names(segmentation), dict[int, list[str]]()
    for key in keys:
        by_layer.setdefault(segmentation.GetSegmentation().GetLayerIndex(key), []).append(key)
    layers, segments = [], []
    for layer, members in enumerate(by_layer.values()):
        labels = _merged(segmentation, members, grid, frame)
        for value, key in enumerate(members, 1):
            if not any((plane == value).any() for plane in labels) and _is_drawn(segmentation, key):
                raise InputError(f'The segment "{names[key]}" lies outside the scan.')
            segments.append(
                Segment(names[key], value, layer=layer, role=(roles or {}).get(key, ""))
            )
        layers.append(sitk.GetImageFromArray(labels.astype(np.uint8)))
        layers[-1].CopyInformation(grid)
    return name_segments(sitk.Compose(layers) if len(layers) > 1 else layers[0], segments)


def _merged(segmentation: Node, keys: list[str], grid: sitk.Image, frame: Node) -> Any:
    """Return an array on the grid that holds 1 for the first segment, 2 for the second, ..."""
    wanted, merged = vtk.vtkStringArray(), slicer.vtkOrientedImageData()
    for key in keys:
        wanted.InsertNextValue(key)
    extent = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS
    segmentation.GenerateMergedLabelmapForAllSegments(merged, extent, None, wanted)
    if merged.IsEmpty():
        return np.zeros(grid.GetSize()[::-1], np.uint8)
    target, to_frame = slicer.vtkOrientedImageData(), vtk.vtkGeneralTransform()
    target.SetDimensions(grid.GetSize())
    target.SetImageToWorldMatrix(slicer.util.vtkMatrixFromArray(ijk_to_ras(grid)))
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        segmentation.GetParentTransformNode(), frame, to_frame
    )
    placed = slicer.vtkOrientedImageData()
    slicer.vtkOrientedImageDataResample.ResampleOrientedImageToReferenceOrientedImage(
        merged, target, placed, False, False, to_frame
    )
    return Voxels(placed, ijk_to_ras(grid)).array


def _is_drawn(segmentation: Node, key: str) -> bool:
    labelmap = slicer.vtkOrientedImageData()
    segmentation.GetBinaryLabelmapRepresentation(key, labelmap)
    return bool(slicer.vtkOrientedImageDataResample.CalculateEffectiveExtent(labelmap, [0, -1] * 3))


def draw_anatomy(anatomy: Anatomy) -> tuple[Voxels, list[Segment]]:
    """Return the structures in one labelmap, with each lung's lobes in its place."""
    voxels = Voxels.blank(anatomy.scan.source, np.uint8)
    target = anatomy.scan.view_of(voxels.array)

    def draw(index: int) -> set[int]:
        plane = anatomy.labels[index]
        if anatomy.lobes is not None:
            lobes = anatomy.lobes[index]
            plane = np.where(anatomy.lungs(index) & (lobes > 0), lobes + LOBE_OFFSET, plane)
        target[index] = plane
        return {lung.value for lung in LUNGS if (plane == lung.value).any()}

    whole = set[int]().union(*map_in_threads(draw, range(len(target))))
    structures = [
        each for each in anatomy.segments if each.value in whole or each.value not in LUNGS
    ]
    lobes = [replace(each, value=each.value + LOBE_OFFSET) for each in anatomy.lobe_segments]
    return voxels, [*structures, *lobes]


def lung_values(region: str = "") -> list[int]:
    """Return the values of `draw_anatomy` that make up a lobe, a side or both lungs.

    `region` is a name as in the results, such as "right_upper_lobe" or "left_lower_third".
    """
    if region.endswith("_lobe"):
        return [Lobe[region.removesuffix("_lobe").upper()] + LOBE_OFFSET]
    side = region.partition("_")[0].upper()
    lungs = [lung for lung in LUNGS if lung.name == f"{side}_LUNG"] or LUNGS
    return [*map(int, lungs), *(lobe + LOBE_OFFSET for lobe in Lobe if lobe.lung in lungs)]
