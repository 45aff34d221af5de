"""Writing a follow-up, or a map of air trapping, into a folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from steadyct.analysis.air_trapping import AirTrapping
from steadyct.analysis.follow_up import FollowUp
from steadyct.io.folders.staging import staged_file, staged_folder
from steadyct.io.nrrd import write_map
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.records import flattened
from steadyct.report.files import FOLLOW_UP_FILES, TRAPPING_FILES
from steadyct.report.pairs.change_page import write_change_page
from steadyct.report.pairs.trapping_page import write_trapping_page
from steadyct.report.table import region_rows, write_csv, write_json

Writers = Mapping[str, Callable[[Path], None]]
"""How to write each file, by its name."""


def save_follow_up(
    follow_up: FollowUp,
    folder: str | os.PathLike[str],
    *,
    title: str = "",
    inputs: Collection[Path] = (),
    progress: Progress | None = None,
) -> None:
    """Write the page, the maps, the changes and each visit's results: all of them, or none."""
    records = [follow_up.change, follow_up.earlier.results, follow_up.later.results]
    _save(folder, "follow-up", records, follow_up_writers(follow_up, title), inputs, progress)


def save_air_trapping(
    trapping: AirTrapping,
    folder: str | os.PathLike[str],
    *,
    title: str = "",
    inputs: Collection[Path] = (),
    progress: Progress | None = None,
) -> None:
    """Write the page, the map and the scores: all of them, or none."""
    _save(
        folder,
        "air-trapping",
        trapping.results,
        trapping_writers(trapping, title),
        inputs,
        progress,
    )


def save_page(
    result: FollowUp | AirTrapping, path: str | os.PathLike[str], *, title: str = ""
) -> None:
    """Write only the one-page PDF, completely or not at all."""
    with staged_file(path) as staged:
        if isinstance(result, FollowUp):
            write_change_page(result, staged, title)
        else:
            write_trapping_page(result, staged, title)


def follow_up_writers(follow_up: FollowUp, title: str) -> Writers:
    """Return the files of a follow-up. Chests that do not match have no maps."""
    page, _, _, change_file, table, earlier, later = FOLLOW_UP_FILES
    change = follow_up.change
    whole = {key: change[key] for key in ("years", "limit_hu", "flags", "warnings")}
    rows = [flattened({"region": name, **own, **whole}) for name, own in change["regions"].items()]
    return {
        page: lambda path: write_change_page(follow_up, path, title),
        **{f"{name}.nrrd": partial(write_map, volume) for name, volume in follow_up.maps.items()},
        change_file: lambda path: write_json(path, change),
        table: lambda path: write_csv(path, rows),
        earlier: lambda path: write_json(path, follow_up.earlier.results),
        later: lambda path: write_json(path, follow_up.later.results),
    }


def trapping_writers(trapping: AirTrapping, title: str) -> Writers:
    """Return the files of a map of air trapping."""
    page, volume, scores, table = TRAPPING_FILES
    return {
        page: lambda path: write_trapping_page(trapping, path, title),
        volume: partial(write_map, trapping.map),
        scores: lambda path: write_json(path, trapping.results),
        table: lambda path: write_csv(path, region_rows(trapping.results)),
    }


def _save(
    folder: str | os.PathLike[str],
    kind: str,
    records: Any,
    writers: Writers,
    inputs: Collection[Path],
    progress: Progress | None,
) -> None:
    progress = (progress or Progress()).part(0, 1, "Writing the results")
    identity = hashlib.sha256(json.dumps(records).encode()).hexdigest()[:16]
    with staged_folder(folder, kind=kind, result=identity, inputs=inputs) as stage:
        map_in_threads(lambda name: writers[name](stage / name), list(writers), progress)
