"""A comparison's regions as the rows of a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from steadyct.anatomy.regions import Region
from steadyct.mrml.scene.tables import Column, fill_table
from steadyct.records import flattened, meanings
from steadyct.report.pairs.columns import Columns


def fill_regions(
    table: Any, regions: Mapping[Region, Any], kind: type, columns: Columns
) -> dict[str, tuple[str, str]]:
    """Write a record of this `kind` for each region. Return each key's column and format."""
    known = meanings(kind)
    rows = [
        {"Region": region.label, **{name: values[key] for name, (key, _style) in columns.items()}}
        for region, record in regions.items()
        for values in [flattened(record)]
    ]
    described = {
        name: Column(name.partition(", ")[0], *known[key]) for name, (key, _) in columns.items()
    }
    fill_table(table, rows, described)
    return {key: (name, style) for name, (key, style) in columns.items()}
