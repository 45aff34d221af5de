"""Numbers of a record as the cells of a table."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

Columns = Mapping[str, tuple[str, str]]
"""By heading: the key in a flattened record, and the number format."""


def cells(values: Mapping[str, Any], columns: Columns) -> dict[str, str]:
    """Return each column's text, with a dash for what was not measured."""
    return {
        heading: "–" if values[key] is None else format(values[key], style)
        for heading, (key, style) in columns.items()
    }
