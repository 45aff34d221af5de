"""A note in an image that says that SteadyCT has already processed it."""

from __future__ import annotations

from typing import Literal, get_args

import SimpleITK as sitk

Processing = Literal["stabilized", "harmonized"]

NOTE_KEY = "ITK_FileNotes"
"""The one free-text field that ITK keeps in NRRD, NIfTI and MetaImage alike."""

_NOTES = {f"{processing} by SteadyCT": processing for processing in get_args(Processing)}


def note_of(processing: Processing) -> dict[str, str]:
    """Return the metadata that says how an image was processed."""
    return {NOTE_KEY: f"{processing} by SteadyCT"}


def mark(image: sitk.Image, processing: Processing) -> sitk.Image:
    """Note in the image itself how it was processed, and return it."""
    image.SetMetaData(NOTE_KEY, note_of(processing)[NOTE_KEY])
    return image


def note_in(description: str) -> str:
    """Return the note that a DICOM file's DerivationDescription starts with, if it does."""
    return next((note for note in _NOTES if description.startswith(note)), "")


def processing_of(image: sitk.Image) -> str | None:
    """Return "stabilized" or "harmonized" if SteadyCT made this image, else None."""
    return _NOTES.get(image.GetMetaData(NOTE_KEY)) if image.HasMetaDataKey(NOTE_KEY) else None
