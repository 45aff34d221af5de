"""Segmentation nodes as the package's label images, and found anatomy as Slicer's labels."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import SimpleITK as sitk
import slicer
import vtk

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.anatomy.supplied.schemes import meaning_of_name
from steadyct.errors import InputError
from steadyct.mrml.anatomy import segment_names
from steadyct.mrml.images import Voxels
from steadyct.mrml.source import frame_of
from steadyct.parallel import map_in_threads
from steadyct.volume.metadata import Segment, name_segments

Node = Any

_WHOLE_EXTENT = slicer.vtkSegmentation.EXTENT_UNION_OF_EFFECTIVE_SEGMENTS_AND_REFERENCE_GEOMETRY

LOBE_OFFSET = max(Structure).value
"""In the anatomy's labelmap, the lobes' values follow those of the structures."""


def supplied_anatomy(
    segmentation: Node, scan: Node, roles: Mapping[str, str] | None = None
) -> sitk.Image | None:
    """Return the segments that the package can use, for it to interpret. `roles` is by ID."""
    if segmentation is None:
        return None
    names, roles = segment_names(segmentation), roles or {}
    useful = [key for key, name in names.items() if key in roles or meaning_of_name(name)]
    return segments_image(segmentation, useful or names, scan, roles)


def segments_image(
    segmentation: Node, keys: Collection[str], scan: Node, roles: Mapping[str, str] | None = None
) -> sitk.Image:
    """Return named segments on their own grid, in a scan's coordinates.

    The image has a component for each of Slicer's layers, so segments may overlap.
    """
    if not keys:
        raise InputError(f'"{segmentation.GetName()}" has no segments.')
    segmentation.CreateBinaryLabelmapRepresentation()
    content, names = segmentation.GetSegmentation(), segment_names(segmentation)
    layers: dict[int, list[str]] = {}
    for key in keys:
        layers.setdefault(content.GetLayerIndex(key), []).append(key)
    segments = [
        Segment(names[key], value, layer=layer, role=(roles or {}).get(key, ""))
        for layer, members in enumerate(layers.values())
        for value, key in enumerate(members, 1)
    ]
    grid, to_scan = slicer.vtkOrientedImageData(), vtk.vtkGeneralTransform()
    geometry = content.DetermineCommonLabelmapGeometry(_WHOLE_EXTENT, _strings(keys))
    slicer.vtkSegmentationConverter.DeserializeImageGeometry(geometry, grid, False)
    if grid.IsEmpty():
        raise InputError(f'The segments of "{segmentation.GetName()}" are empty.')
    slicer.vtkMRMLTransformNode.GetTransformBetweenNodes(
        segmentation.GetParentTransformNode(), frame_of(scan), to_scan
    )
    images = [_merged(segmentation, members, grid, to_scan) for members in layers.values()]
    return name_segments(sitk.Compose(images) if len(images) > 1 else images[0], segments)


def _merged(segmentation: Node, keys: list[str], grid: Any, transform: Any) -> sitk.Image:
    """Return an image that holds 1 for the first segment, 2 for the second, and so on."""
    labels, matrix = slicer.vtkOrientedImageData(), vtk.vtkMatrix4x4()
    segmentation.GenerateMergedLabelmapForAllSegments(labels, _WHOLE_EXTENT, grid, _strings(keys))
    slicer.vtkOrientedImageDataResample.TransformOrientedImage(labels, transform)
    labels.GetImageToWorldMatrix(matrix)
    return Voxels(labels, slicer.util.arrayFromVTKMatrix(matrix)).to_image()


def _strings(texts: Collection[str]) -> Any:
    array = vtk.vtkStringArray()
    for text in texts:
        array.InsertNextValue(text)
    return array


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
    # The airways' own colour is a lobe's too.
    structures = [
        replace(each, colour=Structure.TRACHEA.colour) if each.value == Structure.AIRWAYS else each
        for each in structures
    ]
    lobes = [replace(each, value=each.value + LOBE_OFFSET) for each in anatomy.lobe_segments]
    return voxels, [*structures, *lobes]


def structures_and_lobes(drawn: sitk.Image) -> tuple[sitk.Image, sitk.Image]:
    """Split what `draw_anatomy` drew into the anatomy's two label images."""
    values = sitk.GetArrayViewFromImage(drawn)

    def relabelled(table: list[int]) -> sitk.Image:
        image = sitk.GetImageFromArray(np.array([*table, 0], np.uint8).take(values, mode="clip"))
        image.CopyInformation(drawn)
        return image

    return (
        relabelled([0, *Structure, *(lobe.lung for lobe in Lobe)]),
        relabelled([0] * (LOBE_OFFSET + 1) + [*Lobe]),
    )


def lung_values(region: Region) -> list[int]:
    """Return the values of `draw_anatomy` that make up a region or, for a third, its lungs."""
    lobes = region.lobes or [lobe for lobe in Lobe if lobe.lung in region.lungs]
    return [
        *map(int, () if region.lobes else region.lungs),
        *(lobe + LOBE_OFFSET for lobe in lobes),
    ]
