"""Reading a list as people save it from a spreadsheet."""

from __future__ import annotations

import csv
import io
from collections.abc import Sequence
from pathlib import Path

from steadyct.errors import InputError

MAX_LIST_BYTES = 100_000_000

_SEPARATORS = ",;\t|"


def read_list(
    path: Path, required: Sequence[str], optional: Sequence[str] = ()
) -> dict[int, dict[str, str]]:
    """Return each row's cells as text, by line number.

    The header is the first row that has the required columns, in any case and order. Rows above
    it, blank rows, repeats of the header and other columns are left out.
    """
    try:
        if path.stat().st_size > MAX_LIST_BYTES:
            raise InputError(
                f"{path} is over the size limit of {MAX_LIST_BYTES:,} bytes for a list."
            )
        text = path.read_text(encoding="utf-8-sig")
        separator, header_line, header = _find_header(path, text, required)
        reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True)
        rows = [(reader.line_num, [cell.strip() for cell in row]) for row in reader]
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (UnicodeDecodeError, csv.Error) as error:
        raise InputError(f'{path} is not CSV text in UTF-8. Save it as "CSV UTF-8".') from error

    wanted = [name for name in (*required, *optional) if name in header]
    for name in wanted:
        if header.count(name) > 1:
            raise InputError(f'{path} has {header.count(name)} columns named "{name}".')
    records = {}
    for line, row in rows:
        if line <= header_line or _names(row) == header:
            continue
        if any(row[len(header) :]):
            raise InputError(
                f"Line {line} of {path} has more cells than the header. "
                f"Put quotes around a cell that holds {separator!r}."
            )
        cells = dict(zip(header, row, strict=False))
        record = {name: cells.get(name, "") for name in (*required, *optional)}
        if any(record.values()):
            records[line] = record
    if not records:
        raise InputError(f"{path} has no rows under its header.")
    return records


def listed_path(cell: str, listing: Path) -> Path:
    """Return a path from a list, relative to the list, whichever system's slashes it has."""
    return (listing.parent / Path(cell.replace("\\", "/")).expanduser()).absolute()


def _find_header(path: Path, text: str, required: Sequence[str]) -> tuple[str, int, list[str]]:
    for line, content in enumerate(text.split("\n", 100)[:100], 1):
        for separator in _SEPARATORS:
            names = _names(next(csv.reader([content], delimiter=separator, skipinitialspace=True)))
            if set(required) <= set(names):
                return separator, line, names
    raise InputError(f"{path} has no header row with the columns {' and '.join(required)}.")


def _names(row: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in row]
