"""The cases of a cohort, from a list or a folder."""

from __future__ import annotations

import datetime
import hashlib
import re
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from steadyct.errors import InputError, printable
from steadyct.io.files import files_under, opening, volume_name
from steadyct.io.lists.dates import read_dates
from steadyct.io.lists.spreadsheet import listed_path, read_list
from steadyct.progress import Progress

# Windows' device names, and the cohort's own files.
_RESERVED = re.compile(
    r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?|(cohort|follow-up).*\.(csv|pdf)|earlier-results.*",
    re.IGNORECASE,
)
_PLAIN = re.compile(r"\w([\w .-]{0,58}\w)?")
_SEGMENTATION = ".seg"
_REQUIRED, _OPTIONAL = ("id", "scan"), ("segmentation", "series")


@dataclass(frozen=True)
class Case:
    """One scan to analyse. `scan` is None if its row names none."""

    id: str
    scan: Path | None
    segmentation: Path | None = None
    series: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict, compare=False)
    """The other cells of its row, by heading."""
    subject: str = ""
    date: datetime.date | None = None

    @property
    def inputs(self) -> list[Path]:
        """The paths that the case is read from."""
        return [path for path in (self.scan, self.segmentation) if path]

    @property
    def folder_name(self) -> str:
        """The ID if that is safe as a name on any system, and else a safe name made from it.

        >>> Case("007", None).folder_name, Case("../up", None).folder_name[:3]
        ('007', 'up~')
        """
        if _PLAIN.fullmatch(self.id) and not _RESERVED.fullmatch(self.id):
            return self.id
        readable = re.sub(r"\W+", "_", self.id).strip("_")[:40]
        digest = hashlib.sha256(self.id.encode(errors="replace")).hexdigest()
        return f"{readable or 'case'}~{digest[:12]}"


def read_cases(source: Path, output: Path) -> list[Case]:
    """Read a list, or take each volume file and each subfolder of a folder as a case."""
    with opening(source):
        cases = _from_folder(source, output) if source.is_dir() else _from_list(source)
    first_seen: dict[str, str] = {}
    for where, case in cases.items():
        # On some systems, names that differ only in case or in an accent's code are one folder.
        key = unicodedata.normalize("NFC", case.id).casefold()
        if first_seen.setdefault(key, where) != where:
            raise InputError(
                f'The ID "{case.id}" is a duplicate: see {first_seen[key]} and {where} of {source}.'
            )
    return list(cases.values())


def _from_list(path: Path) -> dict[str, Case]:
    cases = {}
    rows = read_list(path, _REQUIRED, _OPTIONAL, others=True)
    # Without a subject, a date is just another column.
    dates = read_dates(
        [d for row in rows.values() if _cell(row, "subject") and (d := _cell(row, "date"))]
    )
    for line, row in rows.items():
        if not row["id"]:
            raise InputError(f"Line {line} of {path} has no ID.")
        scan, labels = (
            listed_path(row[key], path) if row[key] else None for key in ("scan", "segmentation")
        )
        # A column of numbers with gaps is often saved as decimals.
        series = re.sub(r"^(\d+)[.,]0$", r"\1", row["series"])
        columns = {key: text for key, text in row.items() if key not in _REQUIRED + _OPTIONAL}
        cases[f"line {line}"] = Case(
            row["id"],
            scan,
            labels,
            series or None,
            columns,
            _cell(row, "subject"),
            dates.get(_cell(row, "date")),
        )
    return cases


def _cell(row: Mapping[str, str], name: str) -> str:
    return next((text for heading, text in row.items() if heading.casefold() == name), "")


def _from_folder(folder: Path, output: Path) -> dict[str, Case]:
    if folder.resolve() == output.resolve():
        raise InputError(f"The output {output} is also the folder of cases. Choose another output.")
    cases = _volume_cases(folder)
    for entry in sorted(folder.absolute().iterdir()):
        if (
            entry.is_dir()
            and not entry.name.startswith((".", "__MACOSX"))
            and not output.resolve().is_relative_to(entry.resolve())
        ):
            volumes = list(_volume_cases(entry).values())
            is_volume = len(volumes) == 1 and not _holds_dicom_ct(entry)
            only = volumes[0] if is_volume else Case("", entry)
            cases[f"{entry.name}/"] = Case(printable(entry.name), only.scan, only.segmentation)
    if not cases:
        raise InputError(f"{folder} holds no volume files and no subfolders.")
    return cases


def _holds_dicom_ct(folder: Path) -> bool:
    """Then that is the scan, as it is for `analyze`, and a volume file beside it is a stray."""
    from steadyct.io.dicom.series import read_files

    try:
        return any(file.modality == "CT" for file in read_files(files_under(folder), Progress()))
    except OSError:  # which fails this case when it is read, and no other
        return True


def _volume_cases(folder: Path) -> dict[str, Case]:
    """A file such as a.seg.nrrd is the segmentation of a.nrrd, not a case."""
    names = {
        file: name
        for file in sorted(folder.absolute().glob("[!.]*"))
        if (name := volume_name(file))
    }
    files = {name: file for file, name in names.items()}
    return {
        file.name: Case(printable(name), file, files.get(name + _SEGMENTATION))
        for file, name in names.items()
        if not name.endswith(_SEGMENTATION)
    }
