"""The scores as a DICOM measurement report (PS3.16, TID 1500)."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import pydicom
from highdicom import sr
from highdicom.coding_schemes import CodingSchemeIdentificationItem
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

import steadyct
from steadyct.anatomy.regions import Region
from steadyct.export.segmentation import Part
from steadyct.export.study import MAKER, Study, new_uid
from steadyct.records import flattened

# DICOM has no codes for the usual scores of lung density, so those are our own.
_SCHEME = "99STEADYCT"
_ML, _HU, _PERCENT = Code("ml", "UCUM", "milliliter"), codes.UCUM.HounsfieldUnit, codes.UCUM.Percent
_SCORES = {
    "volume_ml": (codes.SCT.Volume, _ML),
    "affected_percent": (Code("EXTENT", _SCHEME, "Emphysema extent"), _PERCENT),
    **{
        f"{version}_{key}": (
            Code(f"{version[0].upper()}-{code}", _SCHEME, f"{name}, {version}"),
            unit,
        )
        for version in ("harmonized", "original")
        for key, code, name, unit in (
            ("laa950_percent", "LAA950", "LAA-950", _PERCENT),
            ("laa910_percent", "LAA910", "LAA-910", _PERCENT),
            ("perc15_hu", "PERC15", "Perc15", _HU),
            ("mean_hu", "MEAN", "Mean lung density", _HU),
        )
    },
}
_WARNING = Code("WARNING", _SCHEME, "Warning")
_CT_OF_CHEST = Code("24627-2", "LN", "CT Chest")
_SOFTWARE_UID = "2.25.190471339127413871365291370466412738125"


def report_of(
    study: Study,
    slices: list[pydicom.Dataset],
    seg: pydicom.Dataset,
    parts: list[Part],
    results: Mapping[str, Any],
) -> pydicom.Dataset:
    """Return a group for both lungs, and one for each segment of the SEG."""
    regions = results["regions"]
    whole = regions[Region.WHOLE_LUNG]
    both = sr.MeasurementsAndQualitativeEvaluations(
        sr.TrackingIdentifier(new_uid(), "Both lungs"),
        finding_type=codes.SCT.Lung,
        finding_sites=[sr.FindingSite(codes.SCT.Lung, codes.SCT.Bilateral)],
        measurements=_measurements(whole),
    )
    for warning in results["warnings"]:
        both[0].ContentSequence.append(sr.TextContentItem(_WARNING, str(warning), "CONTAINS"))
    affected = {"volume_ml": whole["volume_ml"] * whole["affected_percent"] / 100}
    series = sr.SourceSeriesForSegmentation(slices[0].SeriesInstanceUID)
    groups = [
        sr.VolumetricROIMeasurementsAndQualitativeEvaluations(
            sr.TrackingIdentifier(part.tracking_uid, part.name),
            referenced_segment=sr.ReferencedSegment(
                seg.SOPClassUID, seg.SOPInstanceUID, number, source_series=series
            ),
            finding_type=part.kind[1],
            finding_sites=[
                sr.FindingSite(part.kind[1] if part.region else codes.SCT.Lung, part.kind[2])
            ],
            measurements=_measurements(regions[part.region] if part.region else affected),
        )
        for number, part in enumerate(parts, 1)
    ]
    device = sr.DeviceObserverIdentifyingAttributes(_SOFTWARE_UID, name=MAKER)
    content = sr.MeasurementReport(
        sr.ObservationContext(observer_device_context=sr.ObserverContext(codes.DCM.Device, device)),
        _CT_OF_CHEST,
        [both, *groups],
    )
    report = sr.EnhancedSR(
        [*slices, seg], content[0], new_uid(), 1, new_uid(), 1, MAKER, is_complete=True
    )
    report.CodingSchemeIdentificationSequence = [
        CodingSchemeIdentificationItem(_SCHEME, name=MAKER, responsible_organization=MAKER)
    ]
    return study.sign(report, 3, "measurements")


def _measurements(region: Mapping[str, Any]) -> list[sr.Measurement]:
    scores = flattened(region)
    algorithm = sr.AlgorithmIdentification(MAKER, steadyct.__version__)
    return [
        sr.Measurement(name, round(float(scores[key]), 6), unit, algorithm_id=algorithm)
        for key, (name, unit) in _SCORES.items()
        if scores.get(key) is not None
    ]
