"""Writing an analysis into a folder."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Collection
from pathlib import Path

import SimpleITK as sitk

from steadyct.analysis.analyze import Analysis
from steadyct.io.write import staged_folder, write_staged
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.report.files import ANALYSIS_FILES
from steadyct.report.table import region_rows, write_csv, write_json

_VOLUMES: dict[str, Callable[[Analysis], sitk.Image]] = {
    "harmonized.nrrd": lambda analysis: analysis.harmonization.image,
    "anatomy.seg.nrrd": lambda analysis: analysis.anatomy.image,
    "statistic.nrrd": lambda analysis: analysis.emphysema.statistic,
    "p_value.nrrd": lambda analysis: analysis.emphysema.p_value,
    "emphysema.nrrd": lambda analysis: analysis.emphysema.image,
    "subtypes.nrrd": lambda analysis: analysis.emphysema.subtypes,
    "density_mask.nrrd": lambda analysis: analysis.emphysema.density_mask,
}


def save_analysis(
    analysis: Analysis,
    folder: str | os.PathLike[str],
    *,
    files: Collection[str] = ANALYSIS_FILES,
    title: str = "",
    progress: Progress | None = None,
) -> None:
    """Write the volumes, tables and report: all of them, or none.

    `title` is printed on the report, and nothing else in the folder names the scan.
    """
    progress = (progress or Progress()).part(0, 1, "Writing the results")
    with staged_folder(folder) as stage:
        map_in_threads(
            lambda name: _write_file(analysis, stage / name, title), list(files), progress
        )


def save_report(analysis: Analysis, path: str | os.PathLike[str], *, title: str = "") -> None:
    """Write only the one-page PDF, completely or not at all."""
    path = Path(path)
    with staged_folder(path.parent) as stage:
        _write_file(analysis, stage / "report.pdf", title)
        (stage / "report.pdf").rename(stage / path.name)


def _write_file(analysis: Analysis, path: Path, title: str) -> None:
    if path.name in _VOLUMES:
        write_staged(_VOLUMES[path.name](analysis), path)
    elif path.suffix == ".json":
        write_json(path, analysis.results)
    elif path.suffix == ".csv":
        write_csv(path, region_rows(analysis.results))
    elif path.suffix == ".png":
        # matplotlib takes half a second to import, which this way overlaps with the volumes.
        from steadyct.report.overview import write_overview

        write_overview(analysis, path)
    else:
        from steadyct.report.page import write_report

        # A title may use letters that the font lacks; they are drawn as boxes.
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing")
            write_report(analysis, path, title)
