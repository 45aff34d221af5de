"""Pairs of scans with points that are known to correspond, and a transform's error on them."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

MORE_SCANS = Path(os.environ.get("STEADYCT_MORE_SCANS", "more-scans"))


@dataclass
class Pair:
    fixed: sitk.Image
    moving: sitk.Image
    fixed_points: np.ndarray
    moving_points: np.ndarray

    def errors(self, transform):
        found = [transform.TransformPoint(point) for point in self.fixed_points.tolist()]
        return np.linalg.norm(found - self.moving_points, axis=1)


def two_visits():
    folder = MORE_SCANS / "two-visits"
    return Pair(
        *(sitk.ReadImage(folder / f"3DCT_lung_{visit}.mha") for visit in ("baseline", "followup")),
        *(
            np.loadtxt(folder / f"CT_3D_lung_{role}_point_set_corrected.txt", skiprows=2)
            for role in ("fixed", "moving")
        ),
    )


def dirlab(case):
    """The images have three grey levels, for tissue, air and padding, and start at the head."""
    folder = MORE_SCANS / "dirlab-copd"
    spacing = json.loads((folder / "dir_lab_copd_metadata.json").read_text("utf-8"))[case][
        "spacing"
    ]
    images, points = [], []
    for phase in "ie":
        grey = sitk.GetArrayFromImage(sitk.ReadImage(folder / case / f"{case}_{phase}BHCT.nii.gz"))
        hu = np.zeros(256, np.int16)
        hu[np.unique(grey[::4, ::4, ::4])] = (40, -900, -2000)
        images.append(sitk.GetImageFromArray(hu[grey[::-1]]))
        images[-1].SetSpacing(spacing)
        indices = np.loadtxt(folder / case / f"{case}_300_{phase}BH_xyz_r1.txt") - 1
        indices[:, 2] = len(grey) - 1 - indices[:, 2]
        points.append(indices * spacing)
    return Pair(*images, *points)


def volume_ratios(transform, lungs):
    """Return a transform's Jacobian determinant all over a mask, by SimpleITK's own filters."""
    lungs = sitk.Shrink(lungs, [max(round(2 / step), 1) for step in lungs.GetSpacing()])
    grid = lungs.GetSize(), lungs.GetOrigin(), lungs.GetSpacing(), lungs.GetDirection()
    field = sitk.TransformToDisplacementField(transform, sitk.sitkVectorFloat32, *grid)
    ratios = sitk.GetArrayFromImage(sitk.DisplacementFieldJacobianDeterminant(field))
    return ratios[sitk.GetArrayViewFromImage(lungs) > 0]
