"""Results in plain words, for the report, the command and Slicer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

from steadyct.analysis.results import NEIGHBOURS, RegionScores, Results, difference_key
from steadyct.anatomy.regions import Region, main_regions
from steadyct.emphysema.legend import SUBTYPES, level_p_values
from steadyct.harmonization.records import Measurements
from steadyct.options import SIGNIFICANCE
from steadyct.records import flattened

SCORE_COLUMNS = {
    "Volume, mL": ("volume_ml", ".0f"),
    "Emphysema, %": ("affected_percent", ".1f"),
    "LAA-950 original, %": ("original_laa950_percent", ".1f"),
    "LAA-950 harmonized, %": ("harmonized_laa950_percent", ".1f"),
    "Perc15 original, HU": ("original_perc15_hu", ".0f"),
    "Perc15 harmonized, HU": ("harmonized_perc15_hu", ".0f"),
}
"""The scores that a reader sees first: heading, key in a flattened region, number format."""

HEALTHY_EXTENT_PERCENT = 1.0
_HEALTHY_LAA950, _HEALTHY_PERC15 = "under 1.5%", "above -920 HU"
"""What the scans without emphysema gave; see docs/figures.md."""

WHAT_TO_QUOTE = (
    "To compare scans or patients, quote harmonized LAA-950 (the share of lung below -950 HU) and "
    "Perc15 (15% of the lung is lighter than this). Emphysema is the share that the map marks as "
    "destroyed: quote it to say how much, where and of which kind."
)

_NOISE_WORDS = ((25, "low"), (45, "moderate"), (float("inf"), "high"))


def literal(text: str) -> str:
    """Escape a user's text for a plot, where dollar signs would start a formula."""
    return text.replace("$", r"\$")


class KeyFigure(NamedTuple):
    """One of the numbers that head a result."""

    name: str
    value: str
    remarks: tuple[str, ...]
    healthy: str = ""
    """Its range in healthy lungs, where that holds for these options."""


def key_figures(results: Results) -> list[KeyFigure]:
    """Return the extent of emphysema, LAA-950 and Perc15 of both lungs."""
    lungs, options = results.lungs, results.options
    original, harmonized = lungs.original, lungs.harmonized
    adaptive, standard = options["null_model"] == "adaptive", not options["keep_resolution"]
    usual_test = adaptive and standard and options["significance"] == SIGNIFICANCE.default
    return [
        KeyFigure(
            "Emphysema",
            f"{lungs.affected_percent:.1f}%",
            ("of the lungs" if adaptive else "by the published test",),
            f"under {HEALTHY_EXTENT_PERCENT:g}%" if usual_test else "",
        ),
        KeyFigure(
            "LAA-950",
            f"{harmonized.laa950_percent:.1f}%",
            ("harmonized", f"{original.laa950_percent:.1f}% as scanned"),
            _HEALTHY_LAA950 if standard else "",
        ),
        KeyFigure(
            "Perc15",
            f"{harmonized.perc15_hu:.0f} HU",
            ("harmonized", f"{original.perc15_hu:.0f} HU as scanned"),
            _HEALTHY_PERC15 if standard else "",
        ),
    ]


def volume_figure(results: Results) -> KeyFigure:
    """Return the lungs' volume, with Perc15 at the reference volume if one was given."""
    remarks = ["without airways"]
    if reference_ml := results.options["reference_volume"]:
        adjusted = results.lungs.harmonized.adjusted_perc15_hu
        remarks.append(f"Perc15 at {reference_ml / 1000:.2f} L: {adjusted:.0f} HU")
    return KeyFigure("Lung volume", f"{results.lungs.volume_ml / 1000:.2f} L", tuple(remarks))


def score_table(
    results: Results, columns: Mapping[str, tuple[str, str]] = SCORE_COLUMNS
) -> dict[Region, dict[str, str]]:
    """Return the main regions' scores as text, by their columns' headings."""
    return {
        region: {heading: format(scores[key], style) for heading, (key, style) in columns.items()}
        for region in main_regions(results.regions)
        for scores in [flattened(results.regions[region])]
    }


def finding(results: Results) -> str:
    """Say where emphysema is most extensive, and of which kind. Small foci are named too."""
    regions, lungs = results.regions, results.lungs

    def worst(among: list[Region]) -> Region | None:
        return max(among, key=lambda region: regions[region].affected_percent, default=None)

    def named(region: Region) -> str:
        name = region.label.lower().replace("third", "zone")
        return f"the {name} ({regions[region].affected_percent:.1f}%)"

    third = worst([each for each in regions if each.third is not None and len(each.lungs) == 1])
    if third is None or regions[third].affected_percent < HEALTHY_EXTENT_PERCENT:
        return "The extent is within the range of healthy lungs."
    place = named(third)
    if lungs.affected_percent < HEALTHY_EXTENT_PERCENT:
        return f"The extent is low overall. Most marks are in {place}: {_subtypes(regions[third])}."
    lobe = worst([region for region in regions if region.lobes])
    if lobe and regions[lobe].affected_percent > lungs.affected_percent:
        place += f" and {named(lobe)}"
    return f"Most extensive in {place}. Pattern: {_subtypes(lungs)}."


def _subtypes(scores: RegionScores) -> str:
    """Name the subtypes that make up at least a tenth of a region's emphysema, largest first."""
    shares = sorted(scores.subtype_percent.items(), key=lambda item: -item[1])
    return "; ".join(
        f"{SUBTYPES[code].lower()} {share:.1f}%"
        for code, share in shares
        if share >= 0.1 * scores.affected_percent
    )


def lobe_lines(results: Results) -> list[str]:
    """Give what valve planning uses beside each lobe's scores: fissures and differences."""
    seen = [
        f"{name.replace('_', ' ')} {percent:.0f}%"
        for name, percent in results.lobes.fissure_seen_percent.items()
        if percent is not None
    ]
    differences = [
        f"{upper.label.lower()} − {Region.of(lower).label_within_lung.lower()} "
        f"{scores.laa950_percent:+z.1f} and {scores.laa910_percent:+z.1f}".replace(" lobe", "")
        for upper, lower in NEIGHBOURS
        if (scores := results.lobe_differences.get(difference_key(upper, lower)))
    ]
    lines = {"Fissures seen": seen, "LAA-950 and LAA-910 between lobes, points": differences}
    return [f"{topic}: {'; '.join(parts)}." for topic, parts in lines.items() if parts]


def supplied_structures(results: Results) -> str:
    """Name what the user supplied or corrected, if anything."""
    supplied = [name for name, origin in results.anatomy.items() if origin == "supplied"]
    return ", ".join(name.replace("_", " ") for name in supplied)


def scan_line(results: Measurements) -> str:
    """Say which scanner and series this is, in words that cannot name the patient."""
    made = results.acquisition
    parts = (
        " ".join(filter(None, (made.manufacturer, made.model))),
        made.series_number is not None and f"series {made.series_number}",
        made.kernel and f"kernel {made.kernel}",
        made.kvp and f"{made.kvp:.0f} kV",
        made.exposure_mas and f"{made.exposure_mas:.0f} mAs",
        made.ctdi_vol_mgy and f"CTDIvol {made.ctdi_vol_mgy:.1f} mGy",
    )
    return (
        ", ".join(part for part in parts if part)
        or "The header does not name the scanner or the series"
    )


def quality_lines(results: Measurements) -> dict[str, str]:
    """Describe the scan's measured quality and calibration, topic by topic."""
    made, quality, calibration = results.acquisition, results.quality, results.calibration
    noise = next(word for limit, word in _NOISE_WORDS if quality.noise_hu < limit)
    kernel = "sharpness could not be measured"
    if quality.edge_width_mm is not None:
        kernel = f"{quality.sharpness}; edges {quality.edge_width_mm:.1f} mm wide"
    air = [
        f"{hu:.0f} HU {place}"
        for hu, place in (
            (calibration.external_air_hu, "outside"),
            (calibration.air_hu, "in the trachea"),
        )
        if hu is not None
    ]
    contrast = "unknown; no aorta found"
    if (blood := calibration.aorta_on_scale_hu) is not None:
        contrast = f"{'yes' if calibration.contrast else 'none'}; the aorta reads {blood:.0f} HU"
    cuts = " and ".join(quality.lungs_cut_off)
    return {
        "Noise": f"{noise}; {quality.noise_hu:.0f} HU in soft tissue",
        "Kernel": kernel,
        "Slices": f"{made.slice_thickness_mm:.3g} mm thick, "
        f"{quality.slice_spacing_mm:.3g} mm apart",
        "Air": ", ".join(air) or "none to calibrate on",
        "Contrast": contrast,
        "Lungs": f"incomplete; cut off at the {cuts}" if cuts else "completely in the scan",
    }


def methods_sentence(results: Results) -> str:
    """Return a sentence that a paper or a report can cite."""
    options = results.options
    matched = "" if options["keep_resolution"] else "matched to a standard resolution, "
    p_value = level_p_values(options["significance"], options["null_model"])[0]
    test = (
        "marked in 3D by its density and its contrast with the surrounding lung, at "
        f"p < {p_value:g} against a null distribution fitted to healthy lungs"
    )
    if options["null_model"] == "published":
        test = (
            f"detected in 24 mm windows by the truncated-mean test at p < {p_value:g} "
            "(Vegas-Sánchez-Ferrero et al., 2016)"
        )
    return (
        f"With SteadyCT {results.product_version}, the scan was {matched}corrected for noise "
        "and scatter, and calibrated on air (after Vegas-Sánchez-Ferrero et al., 2019). Emphysema "
        f"was {test}. Subtypes use the Chest Imaging Platform's grades, with limits fitted to its "
        "patches; they are not the Fleischner Society's."
    )
