"""The change between two visits in plain words, for the report, the command and Slicer."""

from __future__ import annotations

from steadyct.analysis.change import Change, Verdict
from steadyct.analysis.comparability import MAX_VOLUME_RATIO, REPEATABILITY_HU
from steadyct.anatomy.regions import Region, main_regions
from steadyct.records import flattened
from steadyct.report.pairs.columns import Columns, cells
from steadyct.report.wording import listed

CHANGE_COLUMNS: Columns = {
    "Volume, mL": ("volume_ml", "+z.0f"),
    "Perc15 adjusted, HU": ("adjusted_perc15_hu", "+z.1f"),
    "LAA-950, points": ("laa950_percent", "+z.1f"),
    "Emphysema, points": ("affected_percent", "+z.1f"),
}

SHORT_VERDICTS = dict(zip(Verdict, ("same", "lost", "gained", "unknown"), strict=True))
"""For a narrow column that is headed "Density"."""

LIMITS_OF_A_CHANGE = (
    "Only the lung that both scans hold is compared, in the earlier scan's regions. Perc15 is "
    f"adjusted to the earlier volume as in a sponge, for up to {MAX_VOLUME_RATIO - 1:.0%} of "
    f"difference; LAA-950 and emphysema are not. The limit starts from {REPEATABILITY_HU} HU, "
    "which a secondary source quotes from QIBA's profile; we have not seen the profile itself. It "
    "is widened for other protocols and doubtful calibration. It was set for whole lungs on one "
    "scanner, and not for lobes, harmonized scores or the map."
)

# Above what noise and thicker slices alone gave in a lung with moderate emphysema.
_NOTABLE_NEW_ML, _NOTABLE_GROWTH_ML = 0.5, 3.0
_PROTOCOL_WORDS = {
    "noise_hu": "noise", "edge_width_mm": "sharpness", "slice_thickness_mm": "slice thickness",
    "kvp": "voltage", "energy_kev": "energy",
}  # fmt: skip


def change_headline(change: Change) -> str:
    """Sum up the change between two visits."""
    lungs = change.lungs
    if lungs.verdict is Verdict.NOT_COMPARABLE:
        return f"Not comparable. {lungs.reason}"
    others = [
        f"{region.label.lower()}: {verdict}"
        for region in main_regions(change.regions)
        if (verdict := change.regions[region].verdict)
        not in (lungs.verdict, Verdict.NOT_COMPARABLE)
    ]
    left_out = " and the ".join(region.label.lower() for region in change.left_out)
    new_ml, grown_ml = lungs.new_holes_ml or 0, lungs.grown_holes_ml or 0
    sentences = (
        f"{lungs.verdict.capitalize()} overall: at the same lung volume, Perc15 changed by "
        f"{lungs.adjusted_perc15_hu:+z.1f} HU, against a limit of {change.limit_hu:.0f} HU.",
        others and f"But in the {'; '.join(others)}.",
        left_out and f"Left out, as missing or collapsed in one scan: the {left_out}.",
        (new_ml >= _NOTABLE_NEW_ML or grown_ml >= _NOTABLE_GROWTH_ML)
        and f"New holes fill {new_ml:.1f} mL, and older ones have grown by {grown_ml:.1f} mL.",
    )
    return " ".join(sentence for sentence in sentences if sentence)


def change_table(change: Change, columns: Columns = CHANGE_COLUMNS) -> dict[Region, dict[str, str]]:
    """Return the main regions' changes and verdicts as text, by their columns' headings."""
    return {
        region: {**cells(flattened(own), columns), "Verdict": own.verdict.value}
        for region in main_regions(change.regions)
        for own in [change.regions[region]]
    }


def protocol_sentence(change: Change) -> str:
    """Say in what the two acquisitions differ."""
    words = [_PROTOCOL_WORDS.get(key, key) for key in change.acquisition_differences]
    return (
        f"The acquisitions differ in {listed(words)}." if words else "The acquisitions are alike."
    )
