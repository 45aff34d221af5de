"""Analysing one case, on whichever worker, and knowing afterwards that it is done."""

from __future__ import annotations

import hashlib
import json
import shutil
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import steadyct
from steadyct.cohort.cases import Case
from steadyct.errors import InputError
from steadyct.io.read import files_under
from steadyct.io.write import STAGE_PREFIX, check_outputs, staged_folder
from steadyct.report.files import ANALYSIS_FILES
from steadyct.report.table import write_json

_RECORD = "case.json"
_DETACHED_HEADERS = (".mhd", ".nhdr", ".hdr")


@dataclass(frozen=True)
class Job:
    """A case, where its results go, and how to make them."""

    case: Case
    folder: Path
    options: Mapping[str, Any]
    scores_only: bool

    @property
    def files(self) -> list[str]:
        """What a finished case's folder holds."""
        files = [*ANALYSIS_FILES, "overview.png"]
        return [name for name in files if not (self.scores_only and name.endswith(".nrrd"))]

    def is_done(self) -> bool:
        """Whether the folder holds the results of this very input, options and version."""
        with suppress(OSError, ValueError, KeyError):
            record = json.loads((self.folder / _RECORD).read_bytes())
            complete = all((self.folder / name).is_file() for name in self.files)
            return bool(complete and record["fingerprint"] == self._fingerprint())
        return False

    def run(self, threads: int) -> str:
        """Analyse the case. Return why that failed, or an empty string."""
        try:
            steadyct.set_threads(threads)
            self._analyze()
        except Exception as error:  # one case must never stop the rest
            reason = (
                str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            )
            # A path often holds the patient's name.
            for name, path in (
                ("<segmentation>", self.case.segmentation),
                ("<scan>", self.case.scan),
            ):
                for file in sorted(
                    map(str, [path, *path.rglob("*")] if path else []), key=len, reverse=True
                ):
                    reason = reason.replace(file, name)
            return " ".join(reason.split())
        return ""

    def _analyze(self) -> None:
        case = self.case
        if case.scan is None:
            raise InputError("The list names no scan.")
        for leftover in self.folder.glob(f"{STAGE_PREFIX}*"):
            shutil.rmtree(leftover, ignore_errors=True)
        check_outputs([self.folder / name for name in ANALYSIS_FILES], case.scan, case.segmentation)
        fingerprint = self._fingerprint()
        labels = steadyct.read_segmentation(case.segmentation) if case.segmentation else None
        analysis = steadyct.analyze(
            steadyct.read_ct(case.scan, series=case.series), segmentation=labels, **self.options
        )
        # The record goes first and returns last, so what a killed run leaves never counts as done.
        (self.folder / _RECORD).unlink(missing_ok=True)
        steadyct.save_analysis(analysis, self.folder, files=self.files, title=f"Case {case.id}")
        for outdated in set(ANALYSIS_FILES) - set(self.files):
            (self.folder / outdated).unlink(missing_ok=True)
        with staged_folder(self.folder) as stage:
            write_json(stage / _RECORD, {"id": case.id, "fingerprint": fingerprint})

    def _fingerprint(self) -> str:
        inputs = [self._describe(path) for path in (self.case.scan, self.case.segmentation)]
        settings = [
            steadyct.__version__,
            sorted(self.options.items()),
            self.case.id,
            self.case.series,
        ]
        return hashlib.sha256(json.dumps([settings, inputs]).encode()).hexdigest()

    def _describe(self, path: Path | None) -> list[tuple[str, int, int]]:
        """Names are relative, so that moving the whole cohort redoes nothing."""
        if path is None:
            return []
        files = files_under(path)
        if path.suffix.lower() in _DETACHED_HEADERS:
            files = [
                file
                for file in sorted(path.parent.iterdir())
                if file.name.startswith(f"{path.stem}.")
            ]
        own = {*self.files, _RECORD}
        return [
            (file.relative_to(path.parent).as_posix(), file.stat().st_size, file.stat().st_mtime_ns)
            for file in files
            if file.exists() and not (file.parent == self.folder and file.name in own)
        ]
