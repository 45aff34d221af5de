"""The PDF report as a DICOM file."""

from __future__ import annotations

import pydicom
from pydicom.uid import EncapsulatedPDFStorage

from steadyct.export.study import MAKER, Study
from steadyct.io.dicom.series import Series
from steadyct.io.visit import date_of


def title_of(study: Study, series: Series) -> str:
    """Return whose report it is, since a viewer prints the page without its header."""
    shared, number = study.shared, series.origin.number
    name = " ".join(str(shared.PatientName).split("=")[0].replace("^", " ").split())
    parts = (name, shared.PatientID, date_of(shared.StudyDate), number and f"series {number}")
    return ", ".join(str(part) for part in parts if part)


def document_of(study: Study, pdf: bytes) -> pydicom.Dataset:
    """Return an Encapsulated PDF."""
    file = study.sign(study.new_file(EncapsulatedPDFStorage, "DOC"), 4, "report")
    file.ConversionType, file.BurnedInAnnotation, file.AcquisitionDateTime = "WSD", "YES", ""
    file.DocumentTitle, file.ConceptNameCodeSequence = f"{MAKER} lung density report", []
    file.MIMETypeOfEncapsulatedDocument = "application/pdf"
    file.EncapsulatedDocument = pdf + bytes(len(pdf) % 2)
    file.EncapsulatedDocumentLength = len(pdf)
    return file
