"""Air trapping in plain words, for the report, the command and Slicer."""

from __future__ import annotations

from steadyct.analysis.air_trapping import EXPIRATION_HU, INSPIRATION_HU, TrappingRecord
from steadyct.anatomy.regions import Region, main_regions
from steadyct.records import flattened
from steadyct.report.pairs.columns import Columns, cells

TRAPPING_COLUMNS: Columns = {
    "Normal, %": ("normal_percent", ".1f"),
    "Air trapping, %": ("air_trapping_percent", ".1f"),
    "Emphysema, %": ("emphysema_percent", ".1f"),
    "Unclassified, %": ("unclassified_percent", ".1f"),
    "LAA-856 out, %": ("expiratory_laa856_percent", ".1f"),
    "Density out / in": ("mean_density_ratio", ".2f"),
    "Volume change, %": ("volume_change_percent", "+z.0f"),
}

TRAPPING_METHOD = (
    "Both scans were harmonized, and the expiration was registered to the inspiration. Lung below "
    f"{EXPIRATION_HU} HU in expiration is air trapping or, if also below {INSPIRATION_HU} HU in "
    "inspiration, emphysema (parametric response mapping, after Galbán et al., 2012). The "
    "thresholds were not established for harmonized scans, and this step was tested on simulated "
    "expirations only. A weak breath out overstates air trapping."
)


def trapping_headline(record: TrappingRecord) -> str:
    """Sum up a map of air trapping."""
    lungs, regions = record.lungs, record.regions
    parts = [region for region in main_regions(regions) if not region.is_whole]
    worst = max(parts, key=lambda r: regions[r].air_trapping_percent, default=Region.WHOLE_LUNG)
    return (
        f"Air is trapped in {lungs.air_trapping_percent:.1f}% of the lungs, most in the "
        f"{worst.label.lower()} ({regions[worst].air_trapping_percent:.1f}%); "
        f"another {lungs.emphysema_percent:.1f}% is also below {INSPIRATION_HU} HU in inspiration, "
        "which this map calls emphysema. The lungs went from "
        f"{lungs.inspiratory_volume_ml / 1000:.2f} to {lungs.expiratory_volume_ml / 1000:.2f} L."
    )


def trapping_table(record: TrappingRecord) -> dict[Region, dict[str, str]]:
    """Return the main regions' scores as text, by their columns' headings."""
    return {
        region: cells(flattened(record.regions[region]), TRAPPING_COLUMNS)
        for region in main_regions(record.regions)
    }
