"""The change between two visits in plain words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steadyct.anatomy.regions import main_regions

CHANGE_COLUMNS = {
    "Volume, mL": ("volume_ml", "+z.0f"),
    "Perc15 adjusted, HU": ("adjusted_perc15_hu", "+z.1f"),
    "LAA-950, points": ("laa950_percent", "+z.1f"),
    "Emphysema, points": ("affected_percent", "+z.1f"),
}
"""Heading, key in a region's change, and number format."""


def change_headline(change: Mapping[str, Any]) -> str:
    """Sum up the change between two visits."""
    lungs = change["regions"]["whole_lung"]
    if lungs["verdict"] == "not comparable":
        return f"Not comparable. {lungs['reason']}"
    changed = [
        f"{name.label.lower()}: {region['verdict']}"
        for name in main_regions(change["regions"].keys())[1:]
        if (region := change["regions"][name])["verdict"]
        not in (lungs["verdict"], "not comparable")
    ]
    return (
        f"{lungs['verdict'].capitalize()} overall: at the same lung volume, Perc15 changed by "
        f"{lungs['adjusted_perc15_hu']:+z.1f} HU, against a limit of {change['limit_hu']:.0f} HU."
        + (f" But in the {'; '.join(changed)}." if changed else "")
    )
