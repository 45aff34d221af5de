"""Reading a CT from disk."""

from __future__ import annotations

import os

import SimpleITK as sitk


def read_ct(path: str | os.PathLike[str], *, series: str | None = None) -> sitk.Image:
    """Read a volume file."""
    return sitk.ReadImage(os.fspath(path))


def read_segmentation(path: str | os.PathLike[str]) -> sitk.Image:
    """Read a label image."""
    return sitk.ReadImage(os.fspath(path))
