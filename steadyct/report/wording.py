"""Results in plain words, for the report, the command and Slicer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steadyct.emphysema.legend import SUBTYPES, level_p_values

SCORE_COLUMNS = {
    "Volume, mL": ("volume_ml", ".0f"),
    "Emphysema, %": ("affected_percent", ".1f"),
    "LAA-950 original, %": ("original_laa950_percent", ".1f"),
    "LAA-950 harmonized, %": ("harmonized_laa950_percent", ".1f"),
    "Perc15 original, HU": ("original_perc15_hu", ".0f"),
    "Perc15 harmonized, HU": ("harmonized_perc15_hu", ".0f"),
}
"""The scores that a reader sees first: heading, key in a flattened region, number format."""

CHANGE_COLUMNS = {
    "Volume, mL": ("volume_ml", "+z.0f"),
    "Perc15 adjusted, HU": ("adjusted_perc15_hu", "+z.1f"),
    "LAA-950, points": ("laa950_percent", "+z.1f"),
    "Emphysema, points": ("affected_percent", "+z.1f"),
}
"""The same for the change between two visits."""

HEALTHY_EXTENT_PERCENT = 1.0
HEALTHY_RANGES = {
    "affected_percent": "under 1%",
    "harmonized_laa950_percent": "under 1.5%",
    "harmonized_perc15_hu": "above -920 HU",
}
"""What the scans without emphysema gave; see docs/figures.md."""

WHAT_TO_QUOTE = (
    "To compare scans or patients, quote harmonized LAA-950 (the share of lung below -950 HU) and "
    "Perc15 (15% of the lung is lighter than this). Emphysema is the share that the map marks as "
    "destroyed: quote it to say how much, where and of which kind."
)

_NOISE_WORDS = ((25, "low"), (45, "moderate"), (float("inf"), "high"))


def region_title(name: str) -> str:
    """Turn "right_upper_third" into "Right upper third"."""
    return name.replace("_", " ").capitalize()


def literal(text: str) -> str:
    """Escape a user's text for a plot, where dollar signs would start a formula."""
    return text.replace("$", r"\$")


def main_regions(regions: Mapping[str, Any]) -> list[str]:
    """Return the lungs, then for each its lobes if those are known, and else its thirds."""
    names = [name for name in regions if name.endswith("lung")]
    for side in ("right_", "left_"):
        own = [name for name in regions if name.startswith(side)]
        names += [n for n in own if n.endswith("lobe")] or [n for n in own if n.endswith("third")]
    return names


def subtype_sentence(region: Mapping[str, Any]) -> str:
    """Name the subtypes that make up at least a tenth of a region's emphysema, largest first."""
    extent = region["affected_percent"]
    if extent < HEALTHY_EXTENT_PERCENT:
        return "The extent is within the range of healthy lungs."
    return f"Pattern: {_subtypes(region)}."


def pattern_sentence(regions: Mapping[str, Any]) -> str:
    """Say where emphysema is most extensive, and of which kind. Small foci are named too."""
    lungs = regions["whole_lung"]
    worst = {
        kind: max(names, key=lambda name: regions[name]["affected_percent"])
        for kind in ("third", "lobe")
        if (names := [n for n in regions if n.endswith(kind) and n.count("_") == 2])
    }
    zone = regions[worst["third"]]
    if zone["affected_percent"] < HEALTHY_EXTENT_PERCENT:
        return subtype_sentence(lungs)
    place = f"the {region_title(worst['third']).lower().replace('third', 'zone')}"
    place += f" ({zone['affected_percent']:.1f}%)"
    if lungs["affected_percent"] < HEALTHY_EXTENT_PERCENT:
        return f"The extent is low overall. Most marks are in {place}: {_subtypes(zone)}."
    if "lobe" in worst and regions[worst["lobe"]]["affected_percent"] > lungs["affected_percent"]:
        lobe = worst["lobe"]
        place += f" and the {region_title(lobe).lower()} ({regions[lobe]['affected_percent']:.1f}%)"
    return f"Most extensive in {place}. {subtype_sentence(lungs)}"


def _subtypes(region: Mapping[str, Any]) -> str:
    shares = sorted(region["subtype_percent"].items(), key=lambda item: -item[1])
    return "; ".join(
        f"{SUBTYPES[code].lower()} {share:.1f}%"
        for code, share in shares
        if share >= 0.1 * region["affected_percent"]
    )


def headline(lungs: Mapping[str, Any]) -> str:
    """Sum up the whole lung's scores."""
    original, harmonized = (
        lungs[version]["laa950_percent"] for version in ("original", "harmonized")
    )
    return (
        f"Emphysema in {lungs['affected_percent']:.1f}% of the lungs. LAA-950 is {harmonized:.1f}% "
        f"harmonized and {original:.1f}% as scanned. {subtype_sentence(lungs)}"
    )


def lobe_lines(results: Mapping[str, Any]) -> list[str]:
    """Give what valve planning uses beside each lobe's scores: fissures and differences."""
    seen = [
        f"{name.replace('_', ' ')} {percent:.0f}%"
        for name, percent in results["lobes"]["fissure_seen_percent"].items()
        if percent is not None
    ]
    differences = [
        f"{name.replace('_', ' ').replace('minus right', '−').replace('minus left', '−')} "
        f"{scores['laa950_percent']:+z.1f} and {scores['laa910_percent']:+z.1f}"
        for name, scores in results["lobe_differences"].items()
    ]
    lines = {"Fissures seen": seen, "LAA-950 and LAA-910 between lobes, points": differences}
    return [f"{topic}: {'; '.join(parts)}." for topic, parts in lines.items() if parts]


def scan_line(results: Mapping[str, Any]) -> str:
    """Say which scanner and series this is, in words that cannot name the patient."""
    made = results["acquisition"]
    parts = (
        " ".join(filter(None, (made["manufacturer"], made["model"]))),
        made["series_number"] is not None and f"series {made['series_number']}",
        made["kernel"] and f"kernel {made['kernel']}",
        made["kvp"] and f"{made['kvp']:.0f} kV",
        made["exposure_mas"] and f"{made['exposure_mas']:.0f} mAs",
        made["ctdi_vol_mgy"] and f"CTDIvol {made['ctdi_vol_mgy']:.1f} mGy",
    )
    return (
        ", ".join(part for part in parts if part)
        or "The header does not name the scanner or the series"
    )


def quality_lines(results: Mapping[str, Any]) -> dict[str, str]:
    """Describe the scan's measured quality and calibration, topic by topic."""
    made, quality, calibration = (results[key] for key in ("acquisition", "quality", "calibration"))
    noise = next(word for limit, word in _NOISE_WORDS if quality["noise_hu"] < limit)
    kernel = "sharpness could not be measured"
    if quality["edge_width_mm"] is not None:
        kernel = f"{quality['sharpness']}; edges {quality['edge_width_mm']:.1f} mm wide"
    air = [
        f"{calibration[key]:.0f} HU {place}"
        for key, place in (("external_air_hu", "outside"), ("air_hu", "in the trachea"))
        if calibration[key] is not None
    ]
    contrast = "unknown; no aorta found"
    if (blood := calibration["aorta_on_scale_hu"]) is not None:
        contrast = f"{'yes' if calibration['contrast'] else 'none'}; the aorta reads {blood:.0f} HU"
    cuts = " and ".join(quality["lungs_cut_off"])
    return {
        "Noise": f"{noise}; {quality['noise_hu']:.0f} HU in soft tissue",
        "Kernel": kernel,
        "Slices": f"{made['slice_thickness_mm']:.3g} mm thick, "
        f"{quality['slice_spacing_mm']:.3g} mm apart",
        "Air": ", ".join(air) or "none to calibrate on",
        "Contrast": contrast,
        "Lungs": f"incomplete; cut off at the {cuts}" if cuts else "completely in the scan",
    }


def methods_sentence(results: Mapping[str, Any]) -> str:
    """Return a sentence that a paper or a report can cite."""
    options = results["options"]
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
        f"With SteadyCT {results['product_version']}, the scan was {matched}corrected for noise "
        "and scatter, and calibrated on air (after Vegas-Sánchez-Ferrero et al., 2019). Emphysema "
        f"was {test}. Subtypes use the Chest Imaging Platform's grades, with limits fitted to its "
        "patches; they are not the Fleischner Society's."
    )


def change_headline(change: Mapping[str, Any]) -> str:
    """Sum up the change between two visits."""
    lungs = change["regions"]["whole_lung"]
    if lungs["verdict"] == "not comparable":
        return f"Not comparable. {lungs['reason']}"
    changed = [
        f"{region_title(name).lower()}: {region['verdict']}"
        for name in main_regions(change["regions"])[1:]
        if (region := change["regions"][name])["verdict"]
        not in (lungs["verdict"], "not comparable")
    ]
    return (
        f"{lungs['verdict'].capitalize()} overall: at the same lung volume, Perc15 changed by "
        f"{lungs['adjusted_perc15_hu']:+z.1f} HU, against a limit of {change['limit_hu']:.0f} HU."
        + (f" But in the {'; '.join(changed)}." if changed else "")
    )
