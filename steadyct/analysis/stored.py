"""Taking up a saved analysis again, to change its significance or write its report."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import SimpleITK as sitk

from steadyct.analysis.dictionary import FLAGS
from steadyct.analysis.findings import Findings
from steadyct.analysis.results import FORMAT_VERSION, MEASURED_KEYS
from steadyct.anatomy.segment import find_anatomy
from steadyct.densitometry.regions import count_regions
from steadyct.emphysema.result import EmphysemaMap
from steadyct.errors import InputError
from steadyct.progress import Progress
from steadyct.volume.scan import Scan, same_grid


def kept_images(findings: Findings) -> dict[str, sitk.Image]:
    """Return what `restore` needs beside the scan, its anatomy and the harmonized scan.

    Scores never include added detail, so with any, the harmonized scan without it is kept too.
    """
    scan, emphysema = findings.anatomy.scan, findings.emphysema
    kept: dict[str, Any] = {"steps": emphysema.steps, "subtypes": emphysema.candidate_subtypes}
    if findings.options["detail"]:
        kept["harmonized"] = findings.standard_hu
    return {name: scan.to_image(array) for name, array in kept.items()}


def restore(
    image: sitk.Image,
    *,
    segmentation: sitk.Image,
    harmonized: sitk.Image,
    steps: sitk.Image,
    subtypes: sitk.Image,
    results: Mapping[str, Any],
    progress: Progress | None = None,
) -> Findings:
    """Return the findings that `results` came from. The images must not have been edited since."""
    if results["format_version"] != FORMAT_VERSION:
        raise InputError(
            f"These results are from SteadyCT {results['product_version']}, whose scores are on "
            "another scale. Analyse the scan again."
        )
    progress, scan = progress or Progress(), Scan.from_image(image)
    if not all(same_grid(scan.source, saved) for saved in (harmonized, steps, subtypes)):
        raise _changed()
    anatomy = find_anatomy(scan, segmentation, progress.part(0, 0.8))
    options, standard = dict(results["options"]), scan.to_array(harmonized)
    emphysema = EmphysemaMap(
        anatomy,
        options["null_model"],
        options["significance"],
        scan.to_array(steps),
        scan.to_array(subtypes),
        None,
    )
    counts = count_regions(anatomy, standard, emphysema, progress.part(0.8, 1, "Scoring"))
    flags = {flag.code: flag for flag in FLAGS}
    warnings = zip(results["flags"], results["warnings"], strict=True)
    findings = Findings(
        anatomy,
        standard,
        emphysema,
        counts,
        options,
        {key: results[key] for key in MEASURED_KEYS},
        tuple(flags[code].notice(text) for code, text in warnings),
    )
    if not _same_scores(findings.regions, results["regions"]):
        raise _changed()
    return findings


def _same_scores(regions: Mapping[str, Any], saved: Mapping[str, Any]) -> bool:
    return regions.keys() == saved.keys() and all(
        regions[name][version]["mean_hu"] == saved[name][version]["mean_hu"]
        for name in regions
        for version in ("original", "harmonized")
    )


def _changed() -> InputError:
    return InputError("The scan or its results were edited since the analysis. Run it again.")
