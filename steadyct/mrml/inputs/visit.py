"""Whose scan a volume is, and from when."""

from __future__ import annotations

from typing import Any

import slicer

from steadyct.io.visit import Visit

Node = Any


def visit_of(scan: Node) -> Visit:
    """Return the date and the patient that the DICOM module filed a volume under."""
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    series = hierarchy.GetItemByDataNode(scan)
    study = series and hierarchy.GetItemAncestorAtLevel(series, "Study")
    patient = study and hierarchy.GetItemAncestorAtLevel(study, "Patient")
    if not patient:
        return Visit()
    # What the DICOM module puts in place of an empty ID and an empty name.
    made_up = {f"Patient-{hierarchy.GetItemUID(study, 'DICOM')}", "No name"}
    fields = (
        hierarchy.GetItemAttribute(patient, f"DICOM.Patient{field}")
        for field in ("ID", "Name", "BirthDate")
    )
    date = hierarchy.GetItemAttribute(study, "DICOM.StudyDate")
    return Visit.of(date, *("" if text in made_up else text for text in fields))
