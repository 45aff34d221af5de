"""Keeping a cohort that version 0.1.0 saved, whole and apart from today's scores."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

from steadyct.io.folders.earlier import version_1_files
from steadyct.io.folders.ledger import Ledger

_HEADERS = {
    "cohort.csv": b"id,status,reason,folder,volume_ml,affected_percent,",
    "cohort-dictionary.csv": b"column,unit,description\r\nid,,The case's ID.",
}


def version_1_cohort(folder: Path, inputs: Collection[Path]) -> list[str]:
    """Return the paths, within a folder, of such a cohort's tables and of its cases' files."""
    ledger = Ledger.of(folder)
    tables = [
        name
        for name, header in _HEADERS.items()
        if not ledger.lists(name) and _starts_with(folder / name, header)
    ]
    if not tables:
        return []
    in_use = {path.resolve() for path in inputs}
    files = [
        f"{record.parent.name}/{name}"
        for record in sorted(folder.glob("*/case.json"))
        for name in version_1_files(Ledger.of(record.parent))
    ]
    return [name for name in files + tables if (folder / name).resolve() not in in_use]


def _starts_with(path: Path, start: bytes) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as file:
        return file.read(len(start)) == start
