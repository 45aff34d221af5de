"""Knowing which files in a folder SteadyCT wrote, so that it never replaces another."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection, Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

import steadyct
from steadyct.errors import InputError

LEDGER_FILE = ".steadyct.json"


@dataclass(frozen=True)
class Entry:
    """A file as it was written. Files of one `kind` belong together if they share a `result`."""

    name: str
    sha256: str
    kind: str
    result: str
    version: str = "0.2.0"
    """Of SteadyCT. That release began the ledger, and did not note itself."""

    @property
    def is_of_another_release(self) -> bool:
        """Whether its scores may be on another scale. A patch release leaves that as it is."""
        return self.version.split(".")[:2] != steadyct.__version__.split(".")[:2]


@dataclass(frozen=True)
class Ledger:
    """What SteadyCT wrote into a folder. A file that has changed since then is the user's."""

    folder: Path
    entries: tuple[Entry, ...]

    @classmethod
    def of(cls, folder: Path) -> Ledger:
        """Read a folder's ledger. Without a sound one, no file there counts as ours."""
        try:
            files = json.loads((folder / LEDGER_FILE).read_bytes())["files"]
            entries = tuple(Entry(**{key: str(file[key]) for key in file}) for file in files)
        except (OSError, ValueError, TypeError, KeyError):
            entries = ()
        return cls(folder, tuple(entry for entry in entries if _stays_inside(entry.name)))

    def lists(self, name: str) -> bool:
        """Whether SteadyCT ever wrote this file."""
        return any(entry.name == name for entry in self.entries)

    def intact(self, name: str) -> Entry | None:
        """Return a file's entry if it is still as SteadyCT wrote it."""
        path = self.folder / name
        if not self.lists(name) or path.is_symlink() or not path.is_file():
            return None
        found = name, digest_of(path)
        return next((e for e in self.entries if (e.name, e.sha256) == found), None)

    def read(self, name: str) -> tuple[bytes, Entry | None]:
        """Return a small file's content, and its entry if that content is what SteadyCT wrote."""
        content = (self.folder / name).read_bytes()
        found = name, hashlib.sha256(content).hexdigest()
        return content, next((e for e in self.entries if (e.name, e.sha256) == found), None)

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Refuse to write these files if any would replace one that is not ours."""
        for name in names:
            path = self.folder / name
            if path.is_dir():
                raise InputError(f"Cannot write {path}: a folder has that name.")
            if os.path.lexists(path) and not self.intact(name):
                cause = (
                    "has changed since SteadyCT wrote it"
                    if self.lists(name)
                    else "exists, and SteadyCT has no record of writing it"
                )
                raise InputError(
                    f"{path} {cause}, so it is not replaced. Move it, or choose another output."
                )

    def outdated(self, kind: str, result: str) -> list[str]:
        """Return our files of this kind that belong to another result."""
        others = {e.name for e in self.entries if kind and e.kind == kind and e.result != result}
        return sorted(
            name for name in others if (entry := self.intact(name)) and entry.result != result
        )

    def save(self, entries: Collection[Entry], scratch: Path) -> None:
        """Replace the ledger in one step."""
        record = {"files": [asdict(entry) for entry in dict.fromkeys(entries)]}
        (scratch / LEDGER_FILE).write_text(json.dumps(record, indent=1), encoding="utf-8")
        (scratch / LEDGER_FILE).replace(self.folder / LEDGER_FILE)


def digest_of(path: Path) -> str:
    """Return the SHA-256 of a file's content."""
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _stays_inside(name: str) -> bool:
    return not Path(name).anchor and ".." not in Path(name).parts
