"""The record of an analysis, as plain values that JSON can hold."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

import steadyct
from steadyct.anatomy.structures import Structure
from steadyct.densitometry.histogram import HIGH_ATTENUATION_HU, LOW_ATTENUATION_HU
from steadyct.densitometry.regions import WHOLE_LUNG, Region
from steadyct.emphysema.detect import EmphysemaMap
from steadyct.emphysema.legend import SUBTYPES
from steadyct.harmonization.harmonize import Harmonization
from steadyct.harmonization.quality import REFERENCE_EDGE_WIDTH_MM, REFERENCE_SLICE_MM
from steadyct.io.metadata import KERNEL_KEY, text_of

FORMAT_VERSION = 1


def results_of(
    harmonization: Harmonization,
    emphysema: EmphysemaMap,
    counts: dict[str, Region],
    options: dict[str, Any],
) -> dict[str, Any]:
    """Return the content of results.json."""
    anatomy, calibration = harmonization.anatomy, harmonization.calibration
    voxel_ml = anatomy.scan.voxel_ml
    lungs_ml = int(counts[WHOLE_LUNG].original.counts.sum()) * voxel_ml
    volume_ratio = lungs_ml / options["reference_volume"] if options["reference_volume"] else None
    warnings = list(harmonization.warnings)
    if volume_ratio and not 0.7 < volume_ratio < 1.3:
        warnings.append(
            f"The lungs' volume is {volume_ratio:.0%} of the reference volume, too far from it for "
            "the adjusted Perc15 to be reliable."
        )
    regions = {
        name: {
            "volume_ml": int(region.original.counts.sum()) * voxel_ml,
            **affected_shares(region.tested, emphysema.critical_steps[0]),
            "original": region.original.scores(voxel_ml, volume_ratio),
            "harmonized": region.harmonized.scores(voxel_ml, volume_ratio, calibration.threshold),
        }
        for name, region in counts.items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "product_version": steadyct.__version__,
        "options": options,
        "regions": regions,
        **measurements_of(harmonization),
        "anatomy": {
            structure.name.lower(): "supplied" if structure in anatomy.supplied else "found"
            if anatomy.has(structure) else "missing"
            for structure in Structure
        },
        "warnings": warnings,
    }  # fmt: skip


def affected_shares(tested: Any, critical_step: int) -> dict[str, Any]:
    """Return the share of a region with emphysema, and with each subtype; see `Region.tested`."""
    percent = 100 * tested[critical_step:].sum(axis=0) / tested.sum()
    return {
        "affected_percent": float(percent.sum()),
        "subtype_percent": dict(zip(list(SUBTYPES)[1:], percent[1:].tolist(), strict=True)),
    }


def measurements_of(harmonization: Harmonization) -> dict[str, Any]:
    """Return the scan's measured quality, and its calibration."""
    anatomy, quality, calibration = (
        harmonization.anatomy,
        harmonization.quality,
        harmonization.calibration,
    )
    measured = asdict(calibration)
    return {
        "quality": {
            **asdict(quality),
            "sharpness": quality.sharpness,
            "thick_slices": quality.thick_slices,
            "reference_edge_width_mm": REFERENCE_EDGE_WIDTH_MM,
            "reference_slice_mm": REFERENCE_SLICE_MM,
            "pixel_mm": max(anatomy.scan.pixel_mm),
            "kernel": text_of(anatomy.scan.source, KERNEL_KEY),
            "lungs_cut_off": list(anatomy.incomplete),
        },
        "calibration": {
            **measured.pop("scale"),
            **measured,
            "contrast": calibration.contrast,
            "blood_used": calibration.blood_used,
            "thresholds_hu": {
                str(hu): calibration.threshold(hu)
                for hu in (*LOW_ATTENUATION_HU, *HIGH_ATTENUATION_HU)
            },
        },
    }
