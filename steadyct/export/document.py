"""The PDF report as a DICOM file."""

from __future__ import annotations

import pydicom
from pydicom.uid import EncapsulatedPDFStorage

from steadyct.export.references import files_of
from steadyct.export.study import MAKER, Study
from steadyct.io.visit import date_of


def title_of(study: Study) -> str:
    """Return whose report it is, since a viewer prints the page without its header."""
    (patient_id, name, _), number = study.series.origin.patient, study.series.origin.number
    # A name may come in up to three scripts, of which the first may be empty.
    names = (" ".join(script.replace("^", " ").split()) for script in name.split("=")[:2])
    parts = (*names, patient_id, date_of(study.shared.StudyDate), number and f"series {number}")
    return ", ".join(str(part) for part in parts if part)


def document_of(study: Study, pdf: bytes) -> pydicom.Dataset:
    """Return an Encapsulated PDF."""
    file = study.sign(study.new_file(EncapsulatedPDFStorage, "DOC"), 4, "report")
    file.ConversionType, file.BurnedInAnnotation, file.AcquisitionDateTime = "WSD", "YES", ""
    file.DocumentTitle, file.ConceptNameCodeSequence = f"{MAKER} lung density report", []
    if study.sources:
        file.SourceInstanceSequence = [source.item() for source in files_of(study.sources)]
    file.MIMETypeOfEncapsulatedDocument = "application/pdf"
    file.EncapsulatedDocument = pdf + bytes(len(pdf) % 2)
    file.EncapsulatedDocumentLength = len(pdf)
    return file
