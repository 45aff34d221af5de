"""Writing an analysis as DICOM."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.analysis.analyze import Analysis
from steadyct.errors import InputError
from steadyct.io.provenance import mark
from steadyct.io.read import Source, read_source
from steadyct.io.scan import same_grid
from steadyct.progress import Progress
from steadyct.report.save import save_report, saving_analysis

DICOM_FOLDER = "dicom"


def save_dicom(
    analysis: Analysis,
    source: Source | str | os.PathLike[str] | Iterable[str | os.PathLike[str]],
    folder: str | os.PathLike[str],
    *,
    series: str | None = None,
    progress: Progress | None = None,
) -> list[Path]:
    """Write a SEG, an SR, the PDF and the harmonized series under `folder`/dicom. Return the files.

    `source` is the DICOM folder, with its `series`, or the files that were analysed. The results
    join that study, so unlike any other output they carry the patient's identifiers.
    """
    source = source if isinstance(source, Source) else read_source(source, series=series)
    with saving_analysis(analysis, Path(folder), ()) as stage:
        write_dicom(analysis, source, stage, progress or Progress())
        return [folder / file.relative_to(stage) for file in sorted(stage.rglob("*.dcm"))]


def check_source(source: Source) -> None:
    """Refuse a scan that has no study to join."""
    if source.series is None:
        raise InputError(
            "DICOM results join the study of the scan, but this scan did not come from DICOM. "
            "Analyse its DICOM folder."
        )


def write_dicom(analysis: Analysis, source: Source, stage: Path, progress: Progress) -> None:
    """Write the files of `save_dicom` into a stage."""
    from steadyct.export.document import document_of, title_of
    from steadyct.export.measurements import report_of
    from steadyct.export.segmentation import parts_of, segmentation_of
    from steadyct.export.slices import source_slices, write_harmonized
    from steadyct.export.study import Study

    check_source(source)
    assert source.series is not None
    anatomy, scan, folder = analysis.anatomy, source.image, stage / DICOM_FOLDER
    analysed = _stored_like(scan, anatomy.scan.source)
    if not same_grid(analysed, scan, 0.25) or not _are_equal(analysed, scan):
        raise InputError("These DICOM files do not hold the scan that was analysed.")

    def voxels(image: sitk.Image) -> NDArray[np.uint8]:
        return sitk.GetArrayFromImage(_stored_like(scan, image))

    labels, emphysema = voxels(anatomy.image), voxels(analysis.emphysema.image)
    lobes = None if anatomy.lobes_image is None else voxels(anatomy.lobes_image)
    harmonized = mark(_stored_like(scan, analysis.harmonization.image), "harmonized")
    folder.mkdir()
    with warnings.catch_warnings(action="ignore"):  # the source's identifiers stay as they are
        study = Study.of(source.series)
        originals = source_slices(study, source.series, scan)
        writing = progress.part(0, 0.4, "Writing DICOM")
        derived = write_harmonized(
            study, harmonized, scan, originals, folder / "harmonized", writing
        )
        # Results lie on the harmonized series' grid, which is not always the scanner's.
        slices = originals or derived
        parts = list(parts_of(analysis.regions, labels, lobes, emphysema))
        seg = segmentation_of(study, slices, parts, supplied=bool(anatomy.supplied))
        seg.save_as(folder / "segmentation.dcm")
        progress.part(0, 1, "Writing DICOM").report(0.8)
        report_of(study, slices, seg, parts, analysis.results).save_as(folder / "measurements.dcm")
        page = folder / "report.dcm"
        save_report(analysis, page, title=title_of(study, source.series))
        document_of(study, page.read_bytes()).save_as(page)


def _stored_like(scan: sitk.Image, image: sitk.Image) -> sitk.Image:
    """Slicer may hold a series' slices in the opposite order."""
    order_of = sitk.DICOMOrientImageFilter.GetOrientationFromDirectionCosines
    wanted = order_of(scan.GetDirection())
    return image if order_of(image.GetDirection()) == wanted else sitk.DICOMOrient(image, wanted)


def _are_equal(first: sitk.Image, second: sitk.Image) -> bool:
    """Readers differ in how they round, and in what they make of padding."""
    ours, theirs = (sitk.GetArrayViewFromImage(image)[:, ::4, ::4] for image in (first, second))
    return bool(np.all((np.abs(ours - theirs.astype(np.float32)) <= 1) | (theirs < -1500)))
