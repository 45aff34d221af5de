"""Scans changed in a known way around their lobes, for tests and the lobes benchmark."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

import steadyct
from steadyct.volume.maps import VoxelMap
from steadyct.volume.morphology import bounding_box
from Testing.chests import array, like

NOISE_HU, THICK_MM, PAINTED_MM = 50, 3, 2.5


def noisier(image, noise_hu=NOISE_HU):
    hu, random = array(image), np.random.default_rng(0)
    for plane in hu:
        noise = noise_hu * random.standard_normal(plane.shape, np.float32)
        np.copyto(plane, np.maximum(plane + noise, -1024).round(), "unsafe", plane > -1500)
    return like(image, hu)


def cropped(image):
    return _with_origin(image[1:, 1:, :], image, (1, 1, 0))


def shifted_in_plane(image):
    """Move the grid by half a pixel along rows and columns, interpolating linearly."""
    hu = array(image)
    for plane in hu:
        corners = np.array([plane[1:, 1:], plane[1:, :-1], plane[:-1, 1:], plane[:-1, :-1]])
        lowest = corners.min(axis=0)
        plane[:-1, :-1] = np.where(lowest < -1500, lowest, corners.mean(0, np.float32).round())
    return _with_origin(like(image, hu)[:-1, :-1, :], image, (0.5, 0.5, 0))


def shifted_across_slices(image):
    """Move the grid by half a slice, interpolating with Keys' cubic kernel."""
    hu, weights = array(image), np.float32([-1, 9, 9, -1]) / 16
    for index in range(len(hu) - 3):
        between = np.maximum(np.tensordot(weights, hu[index : index + 4], 1), -1024).round()
        np.copyto(hu[index], between, "unsafe", hu[index] > -1500)
    return _with_origin(like(image, hu)[:, :, :-3], image, (0, 0, 1.5))


def _with_origin(changed, image, index):
    changed.SetOrigin(image.TransformContinuousIndexToPhysicalPoint(index))
    for key in image.GetMetaDataKeys():
        changed.SetMetaData(key, image.GetMetaData(key))
    return changed


def thicker(image):
    """Average the slices over contiguous slabs, sharing those that straddle two."""
    hu, ratio = array(image), THICK_MM / image.GetSpacing()[2]
    starts, index = np.arange(int(len(hu) / ratio))[:, None] * ratio, np.arange(len(hu))
    weights = (np.minimum(starts + ratio, index + 1) - np.maximum(starts, index)).clip(0) / ratio
    slabs = [np.tensordot(row[row > 0], hu[row > 0], 1).round().astype(np.int16) for row in weights]
    thick = sitk.GetImageFromArray(np.array(slabs))
    thick.SetSpacing((*image.GetSpacing()[:2], THICK_MM))
    return thick


def segmented(anatomy, hu):
    return steadyct.segment(VoxelMap(anatomy.scan, hu.__getitem__, hu.dtype, is_ct=True).image())


def painted_out(anatomy, fissure, share, patches=1, seed=0):
    """Return the scan's array with a share of a border's area made lung, and the true share.

    Voxels near the border get the values of the lung twice as far behind or under it, so the gap
    has the scan's own noise and vessels. Only parts that were seen as fissure count as painted.
    """
    border, spacing = anatomy.fissures[fissure], np.array(anatomy.scan.spacing_mm)
    held = border.integrity > 0
    points, areas, seen = border.points[held], border.area_mm2[held], border.integrity[held] == 1
    centres = points[seen][np.random.default_rng(seed).choice(seen.sum(), patches, replace=False)]
    order = np.argsort(KDTree(centres).query(points)[0])
    chosen = np.zeros(len(points), bool)
    chosen[order] = np.cumsum((areas * seen)[order]) <= share * areas.sum()

    near = np.zeros(anatomy.labels.shape, bool)
    near[*(points[chosen] / spacing).astype(int).T] = True
    box = bounding_box(near, 8)
    reach = 2 * np.ceil(PAINTED_MM / spacing).astype(int) + 3
    voxels = np.argwhere(ndimage.maximum_filter(near[box], reach)) + [part.start for part in box]
    away_mm, nearest = KDTree(points).query((voxels + 0.5) * spacing)
    voxels = voxels[(away_mm < PAINTED_MM + 0.3) & chosen[nearest]]
    normal = np.linalg.eigh(np.cov(points.T))[1][:, 0]
    source = voxels + np.rint(2.8 * PAINTED_MM * normal / spacing).astype(int)
    source = source.clip(0, np.array(near.shape) - 1)
    hu, lung = anatomy.scan.hu.copy(), anatomy.labels[*voxels.T] == fissure.lung
    values = np.where(anatomy.lungs(tuple(source.T)), hu[*source.T], np.median(hu[*voxels.T]))
    hu[*voxels[lung].T] = values[lung]
    return hu, 100 * areas[chosen & seen].sum() / areas.sum()


def without_lobe(anatomy, lobe):
    """Return the scan's array with soft tissue where a lobe and its fissures were."""
    hu, box = anatomy.scan.hu.copy(), bounding_box(anatomy.lobes == lobe, 4)
    size = 2 * np.ceil(2 / np.array(anatomy.scan.spacing_mm)).astype(int) + 1
    removed = ndimage.maximum_filter(anatomy.lobes[box] == lobe, size)
    hu[box][removed] = np.random.default_rng(0).normal(30, 15, removed.sum())
    return hu


def misdrawn(anatomy, fissure, mm=30):
    """Return the anatomy as if its lobes had been supplied, with one border too low."""
    lobes, slices = anatomy.lobes.copy(), round(mm / anatomy.scan.spacing_mm[0])
    for index in range(len(lobes)):
        over = anatomy.lobes[min(index + slices, len(lobes) - 1)]
        moved = (lobes[index] == fissure.below.value) & (fissure.sides[over] > 0)
        lobes[index][moved] = over[moved]
    return replace(
        anatomy, lobes=lobes, lobe_sources={**anatomy.lobe_sources, fissure.lung: "supplied"}
    )
