"""Results in plain words, for the report, the command and Slicer."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steadyct.emphysema.legend import SUBTYPES

SCORE_COLUMNS = {
    "Volume, mL": ("volume_ml", ".0f"),
    "Emphysema, %": ("affected_percent", ".1f"),
    "LAA-950 original, %": ("original_laa950_percent", ".1f"),
    "LAA-950 harmonized, %": ("harmonized_laa950_percent", ".1f"),
    "Perc15 original, HU": ("original_perc15_hu", ".0f"),
    "Perc15 harmonized, HU": ("harmonized_perc15_hu", ".0f"),
}
"""The scores that a reader sees first: heading, key in a flattened region, number format."""

_NOISE_WORDS = ((25, "low"), (45, "moderate"), (float("inf"), "high"))


def region_title(name: str) -> str:
    """Turn "right_upper_third" into "Right upper third"."""
    return name.replace("_", " ").capitalize()


def literal(text: str) -> str:
    """Escape a user's text for a plot, where dollar signs would start a formula."""
    return text.replace("$", r"\$")


def main_regions(regions: Mapping[str, Any]) -> list[str]:
    """Return the lungs, then their lobes if those are known, and else their thirds."""
    lobes = [name for name in regions if name.endswith("lobe")]
    thirds = [name for name in regions if name.endswith("third") and name.count("_") == 2]
    return [name for name in regions if name.endswith("lung")] + (lobes or thirds)


def subtype_sentence(region: Mapping[str, Any]) -> str:
    """Name the subtypes that take up at least half a percent of a region, largest first."""
    shares = sorted(region["subtype_percent"].items(), key=lambda item: -item[1])
    found = [f"{SUBTYPES[code].lower()} {share:.0f}%" for code, share in shares if share > 0.5]
    return f"Pattern: {'; '.join(found)}." if found else "No pattern of emphysema stands out."


def headline(lungs: Mapping[str, Any]) -> str:
    """Sum up the whole lung's scores."""
    original, harmonized = (
        lungs[version]["laa950_percent"] for version in ("original", "harmonized")
    )
    return (
        f"Emphysema in {lungs['affected_percent']:.1f}% of the lungs. LAA-950 is {harmonized:.1f}% "
        f"harmonized and {original:.1f}% as scanned. {subtype_sentence(lungs)}"
    )


def quality_lines(results: Mapping[str, Any]) -> dict[str, str]:
    """Describe the scan's measured quality and calibration, topic by topic."""
    quality, calibration = results["quality"], results["calibration"]
    noise = next(word for limit, word in _NOISE_WORDS if quality["noise_hu"] < limit)
    kernel = "sharpness could not be measured"
    if quality["edge_width_mm"] is not None:
        kernel = (
            f"{quality['sharpness']}; edges {quality['edge_width_mm']:.1f} mm wide "
            f"(reference {quality['reference_edge_width_mm']:.1f} mm)"
        )
    air, blood = calibration["air_hu"], calibration["blood_hu"]
    contrast = "unknown; no aorta found"
    if blood is not None:
        contrast = f"{'yes' if calibration['contrast'] else 'none'}; the aorta reads {blood:.0f} HU"
    cuts = " and ".join(quality["lungs_cut_off"])
    return {
        "Noise": f"{noise}; {quality['noise_hu']:.0f} HU in soft tissue",
        "Kernel": kernel + (f"; named {quality['kernel'][:20]}" if quality["kernel"] else ""),
        "Slices": f"{'thick' if quality['thick_slices'] else 'thin'}; "
        f"{quality['slice_spacing_mm']:.3g} mm apart",
        "Air": "no trachea found" if air is None else f"the trachea reads {air:.0f} HU",
        "Contrast": contrast,
        "Lungs": f"incomplete; cut off at the {cuts}" if cuts else "completely in the scan",
    }


def methods_sentence(results: Mapping[str, Any]) -> str:
    """Return a sentence that a paper or a report can cite."""
    options = results["options"]
    matched = "" if options["keep_resolution"] else "matched to a reference resolution, "
    test = f"a noise-adaptive test at a false discovery rate of {options['significance']:g}"
    if options["null_model"] == "published":
        test = f"the truncated-mean test at a significance of {options['significance']:g}"
    return (
        f"With SteadyCT {results['product_version']}, the scan was {matched}denoised and "
        "calibrated (after Vegas-Sánchez-Ferrero et al., 2017 and 2019), and emphysema was "
        f"detected in 24 mm windows by {test} (after Vegas-Sánchez-Ferrero et al., 2016). "
        "Harmonized LAA-950 is "
        f"counted below {results['calibration']['threshold_hu']} HU on the harmonized scan, which "
        "matches -950 HU before calibration."
    )
