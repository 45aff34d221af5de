"""The record of an analysis, as plain values that JSON can hold."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import product
from typing import Any

import steadyct
from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import FISSURES, LUNGS, Structure
from steadyct.densitometry.regions import WHOLE_LUNG, Region, lobe_region
from steadyct.emphysema.legend import SUBTYPES
from steadyct.emphysema.result import EmphysemaMap
from steadyct.flags import Notice
from steadyct.harmonization.acquisition import pixel_size_mm
from steadyct.harmonization.harmonize import Harmonization
from steadyct.harmonization.resolution import STANDARD_EDGE_WIDTH_MM, STANDARD_SLICE_MM

FORMAT_VERSION = 2

MEASURED_KEYS = ("acquisition", "quality", "calibration", "anatomy", "pleural_air_ml", "lobes")
"""The parts of the results that no option changes."""

NEIGHBOURS = [pair for above, below in FISSURES.values() for pair in product(above, below)]
NEIGHBOUR_SCORES = ("laa950_percent", "laa910_percent", "perc15_hu")


def results_of(
    emphysema: EmphysemaMap,
    counts: Mapping[str, Region],
    options: dict[str, Any],
    measured: Mapping[str, Any],
    warnings: Sequence[Notice],
) -> dict[str, Any]:
    """Return the content of results.json; `measured` has the `MEASURED_KEYS`."""
    voxel_ml = emphysema.anatomy.scan.voxel_ml
    lungs_ml = counts[WHOLE_LUNG].original.voxels * voxel_ml
    volume_ratio = lungs_ml / options["reference_volume"] if options["reference_volume"] else None
    regions = {
        name: {
            "volume_ml": region.original.voxels * voxel_ml,
            **affected_shares(region.tested, emphysema.critical_steps[0]),
            "original": region.original.scores(voxel_ml, volume_ratio),
            "harmonized": region.harmonized.scores(voxel_ml, volume_ratio),
        }
        for name, region in counts.items()
    }
    return {
        "format_version": FORMAT_VERSION,
        "product_version": steadyct.__version__,
        "options": options,
        "regions": regions,
        "lobe_differences": _between_neighbours(regions),
        **measured,
        "flags": [notice.flag.code for notice in warnings],
        "warnings": list(map(str, warnings)),
    }


def affected_shares(tested: Any, critical_step: int) -> dict[str, Any]:
    """Return the share of a region with emphysema, and with each subtype; see `Region.tested`."""
    percent = 100 * tested[critical_step:].sum(axis=0) / tested.sum()
    return {
        "affected_percent": float(percent.sum()),
        "subtype_percent": dict(zip(list(SUBTYPES)[1:], percent[1:].tolist(), strict=True)),
    }


def measurements_of(harmonization: Harmonization) -> dict[str, Any]:
    """Return how the scan was made, its measured quality, and its calibration."""
    anatomy, header = harmonization.anatomy, harmonization.acquisition.header
    quality, calibration = harmonization.quality, harmonization.calibration
    return {
        "acquisition": {
            **{key: value for key, value in vars(header).items() if key != "notices"},
            "slice_thickness_mm": quality.slicing.thickness_mm,
            "thickness_source": quality.slicing.source,
            "plane": quality.slicing.plane,
        },
        "quality": {
            **{key: value for key, value in vars(quality).items() if key != "slicing"},
            "kernel": header.kernel,
            "sharpness": quality.sharpness,
            "slice_spacing_mm": quality.slicing.spacing_mm,
            "thick_slices": quality.thick_slices,
            "reference_edge_width_mm": STANDARD_EDGE_WIDTH_MM,
            "reference_slice_mm": STANDARD_SLICE_MM,
            "pixel_mm": pixel_size_mm(anatomy.scan),
            "lungs_cut_off": list(anatomy.incomplete),
        },
        "calibration": {
            **asdict(calibration),
            "contrast": calibration.contrast,
            "blood_used": calibration.blood_used,
        },
    }


def anatomy_record(anatomy: Anatomy) -> dict[str, Any]:
    """Return where each structure came from, and what is known of the lobes."""
    return {
        "anatomy": {
            structure.name.lower(): "supplied" if structure in anatomy.supplied else "found"
            if anatomy.has(structure) else "missing"
            for structure in Structure
        },
        "pleural_air_ml": anatomy.pleural_air_ml,
        "lobes": {
            **{lung.name.lower(): anatomy.lobe_sources.get(lung, "missing") for lung in LUNGS},
            "fissure_seen_percent": {name: anatomy.fissures.get(name) for name in FISSURES},
        },
    }  # fmt: skip


def _between_neighbours(regions: Mapping[str, Any]) -> dict[str, dict[str, float]]:
    """Return the harmonized scores of each lobe less those of the lobe below it."""
    return {
        f"{upper.name}_minus_{lower.name}".lower(): {
            key: first["harmonized"][key] - second["harmonized"][key] for key in NEIGHBOUR_SCORES
        }
        for upper, lower in NEIGHBOURS
        if (first := regions.get(lobe_region(upper)))
        and (second := regions.get(lobe_region(lower)))
    }
