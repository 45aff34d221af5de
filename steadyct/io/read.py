"""Reading a CT or a segmentation from disk."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path

import SimpleITK as sitk

from steadyct.errors import InputError
from steadyct.io.checks import as_volume, check_header
from steadyct.io.files import files_under, is_dicom, opening, volume_name
from steadyct.io.metadata import Segment, erase_private, name_segments
from steadyct.io.scan import same_grid
from steadyct.io.volume_file import read_volume_file
from steadyct.progress import Progress


def read_ct(
    path: str | os.PathLike[str], *, series: str | None = None, progress: Progress | None = None
) -> sitk.Image:
    """Read a DICOM folder, or any volume file that SimpleITK reads, in Hounsfield units.

    `series` picks one of several DICOM series by number, description, kernel or UID. The image
    keeps no header field that could name the patient.
    """
    progress = progress or Progress()
    with opening(path) as place:
        if volume_name(place) and place.is_file():
            image = read_volume_file(place)
        else:
            image = _read_dicom(place, None if series is None else str(series), progress)
    image = as_volume(image)
    check_header(image)
    return erase_private(image)


def read_dicom_files(
    paths: Iterable[str | os.PathLike[str]],
    *,
    series: str | None = None,
    progress: Progress | None = None,
) -> sitk.Image:
    """Read a CT series from a list of DICOM files, as `read_ct` does from a folder."""
    from steadyct.io.dicom_series import choose_series, find_series
    from steadyct.io.dicom_volume import read_series

    progress = progress or Progress()
    files = list(map(Path, paths))
    with opening(files[0].parent) as place:
        found = find_series(files, progress.part(0, 0.3))
        image = read_series(choose_series(found, series, place), progress.part(0.3, 1))
    check_header(image)
    return image


def acquisition_fields(paths: Iterable[str | os.PathLike[str]]) -> dict[str, str]:
    """Return the metadata that `read_dicom_files` would give its image, from the headers alone."""
    from steadyct.io.dicom_series import choose_series, find_series

    files = list(map(Path, paths))
    with opening(files[0].parent) as place:
        return choose_series(find_series(files, Progress()), None, place).fields


def read_segmentation(path: str | os.PathLike[str]) -> sitk.Image:
    """Read a label image, a Slicer .seg.nrrd file, or a folder with one mask a structure."""
    with opening(path) as place:
        if place.is_dir():
            return _merge_masks(place)
        return erase_private(as_volume(read_volume_file(place)))


def _read_dicom(place: Path, series: str | None, progress: Progress) -> sitk.Image:
    # pydicom takes a third of a second to import, which volume files need not pay.
    from steadyct.io.dicom_series import choose_series, find_series
    from steadyct.io.dicom_volume import read_series

    if place.is_file() and not is_dicom(place):
        return read_volume_file(place)
    found = find_series(files_under(place) if place.is_dir() else [place], progress.part(0, 0.3))
    return read_series(choose_series(found, series, place), progress.part(0.3, 1))


def _names_chest_structure(name: str) -> bool:
    return any(word in name.lower() for word in ("lung", "lobe", "trachea", "aorta", "airway"))


def _merge_masks(folder: Path) -> sitk.Image:
    masks = {name: file for file in sorted(folder.iterdir()) if (name := volume_name(file))}
    named = {
        name: as_volume(read_volume_file(masks[name])) != 0
        for name in filter(_names_chest_structure, masks)
    }
    # TotalSegmentator writes a mask even for a structure that the scan does not reach.
    layers = {
        name: layer for name, layer in named.items() if sitk.GetArrayViewFromImage(layer).any()
    }
    if not layers:
        raise InputError(f"{folder} holds no mask of a lung, a lobe, the trachea or the aorta.")
    first = next(iter(layers))
    for name, layer in layers.items():
        if not same_grid(layer, layers[first]):
            raise InputError(f"{masks[name]} is not on the same grid as {masks[first]}.")
        layer.CopyInformation(layers[first])
    segments = [Segment(name, 1, layer=layer) for layer, name in enumerate(layers)]
    return name_segments(sitk.Compose(list(layers.values())), segments)
