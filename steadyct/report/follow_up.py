"""Writing a comparison of two visits into a folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Collection
from pathlib import Path

from steadyct.analysis.follow_up import FollowUp
from steadyct.io.folders.staging import staged_file, staged_folder
from steadyct.progress import Progress
from steadyct.records import flattened
from steadyct.report.change_page import write_change_page
from steadyct.report.files import FOLLOW_UP_FILES
from steadyct.report.table import write_csv, write_json


def save_follow_up(
    follow_up: FollowUp,
    folder: str | os.PathLike[str],
    *,
    title: str = "",
    inputs: Collection[Path] = (),
    progress: Progress | None = None,
) -> None:
    """Write the page, the changes and each visit's results: all of them, or none."""
    (progress or Progress()).part(0, 1, "Writing the results").report(0)
    page, change_file, table, *visit_files = FOLLOW_UP_FILES
    change, visits = follow_up.change, (follow_up.earlier.results, follow_up.later.results)
    identity = hashlib.sha256(json.dumps([change, visits]).encode()).hexdigest()[:16]
    whole = {key: change[key] for key in ("years", "limit_hu", "flags", "warnings")}
    with staged_folder(folder, kind="follow-up", result=identity, inputs=inputs) as stage:
        write_change_page(follow_up, stage / page, title)
        write_json(stage / change_file, change)
        rows = ({"region": name, **region, **whole} for name, region in change["regions"].items())
        write_csv(stage / table, map(flattened, rows))
        for name, results in zip(visit_files, visits, strict=True):
            write_json(stage / name, results)


def save_change_page(follow_up: FollowUp, path: str | os.PathLike[str], *, title: str = "") -> None:
    """Write only the one-page PDF, completely or not at all."""
    with staged_file(path) as staged:
        write_change_page(follow_up, staged, title)
