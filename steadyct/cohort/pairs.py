"""Comparing two scans of a cohort, on whichever worker, and knowing afterwards that it is done."""

from __future__ import annotations

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import SimpleITK as sitk

import steadyct
from steadyct.cohort.case import Attempt, Job, segments_unnamed
from steadyct.io.folders.ledger import Ledger
from steadyct.io.folders.staging import check_folder, staged_folder
from steadyct.report.table import write_json

Masks = tuple[sitk.Image | None, sitk.Image | None]


@dataclass(frozen=True, eq=False)
class PairJob(ABC):
    """Two scans, each as the job that reads it. The results join those of the second's case.

    Both are analysed afresh, on the standard scale: a case may have kept its resolution, and
    need not have kept its volumes.
    """

    first: Job
    second: Job

    kind: ClassVar[str]
    files: ClassVar[tuple[str, ...]]
    results_file: ClassVar[str]

    @abstractmethod
    def compare(
        self, scans: list[sitk.Image], masks: Masks
    ) -> Mapping[str, Callable[[Path], None]]:
        """Return how to write each file of the result."""

    @property
    def settings(self) -> Any:
        """What the result depends on, beside the two jobs."""
        return None

    def finished_earlier(self) -> Attempt | None:
        """Return the attempt that already made all files from this content, options and version."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            folder = self.second.folder
            written = json.loads((folder / self._record_file).read_bytes())["written"]
            fingerprint = self._fingerprint(self.first.fingerprint(), self.second.fingerprint())
            if all((folder / name).is_file() for name in written) and self.results(fingerprint):
                return Attempt(fingerprint)
        return None

    def results(self, fingerprint: str) -> dict[str, Any] | None:
        """Return the folder's results, if they are those that were made with this fingerprint."""
        with suppress(OSError):
            content, entry = Ledger.of(self.second.folder).read(self.results_file)
            if entry and entry.result == fingerprint:
                return dict(json.loads(content))
        return None

    def run(self, threads: int) -> Attempt:
        """Compare the scans."""
        try:
            steadyct.set_threads(threads)
            return Attempt(self._run())
        except Exception as error:  # one pair must never stop the rest
            return Attempt(reason=self.second.without_names(error, also=self.first))

    @property
    def _record_file(self) -> str:
        return f"{self.kind}-case.json"

    def _run(self) -> str:
        job, inputs = self.second, self.first.case.inputs + self.second.case.inputs
        check_folder(job.folder, [*self.files, self._record_file], inputs)
        (first, first_mask, first_print), (second, mask, own_print) = self.first.read(), job.read()
        with segments_unnamed(first_mask), segments_unnamed(mask):
            writers = self.compare([first.image, second.image], (first_mask, mask))
        written = [name for name in writers if not (job.scores_only and name.endswith(".nrrd"))]
        fingerprint = self._fingerprint(first_print, own_print)
        with staged_folder(job.folder, kind=self.kind, result=fingerprint, inputs=inputs) as stage:
            for name in written:
                writers[name](stage / name)
            write_json(stage / self._record_file, {"written": written})
        return fingerprint

    def _fingerprint(self, *of_jobs: str) -> str:
        described = json.dumps([of_jobs, self.second.scores_only, self.settings])
        return hashlib.sha256(described.encode()).hexdigest()


PairAttempts = Mapping[PairJob, Attempt | None]
"""None for a pair that was not run."""


def outcome_of(pair: PairJob, attempts: PairAttempts) -> tuple[dict[str, Any] | None, str]:
    """Return a pair's results, or why there are none."""
    if (attempt := attempts[pair]) is None:
        return None, "It was not run."
    results = None if attempt.reason else pair.results(attempt.fingerprint)
    return results, "" if results else attempt.reason or "Its results were changed during the run."
