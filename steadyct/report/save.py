"""Writing an analysis into a folder."""

from __future__ import annotations

import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from steadyct.analysis.analyze import Analysis
from steadyct.analysis.findings import Findings
from steadyct.io.folders.staging import staged_file, staged_folder
from steadyct.io.nrrd import write_map, zlib  # type: ignore[attr-defined]
from steadyct.io.write import write_staged
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.report import files as named
from steadyct.report.table import region_rows, write_csv, write_json
from steadyct.volume.maps import VoxelMap

if TYPE_CHECKING:
    from steadyct.airways.measure import Airways


def harmonized_map(analysis: Findings) -> VoxelMap:
    """Return the harmonized scan. Findings from a saved scene have it without added detail."""
    hu = analysis.harmonization.hu if isinstance(analysis, Analysis) else analysis.standard_hu
    return VoxelMap.of_ct(analysis.anatomy.scan, hu, "harmonized")


def _maps(analysis: Findings) -> dict[str, VoxelMap | None]:
    return {
        "harmonized.nrrd": harmonized_map(analysis),
        "anatomy.seg.nrrd": analysis.anatomy.map,
        named.LOBES_FILE: analysis.anatomy.lobe_map,
        named.FISSURES_FILE: analysis.anatomy.fissure_map,
        **{f"{name}.nrrd": volume for name, volume in analysis.emphysema.maps.items()},
    }


def save_analysis(
    analysis: Findings,
    folder: str | os.PathLike[str],
    *,
    files: Collection[str] = named.ANALYSIS_FILES,
    title: str = "",
    progress: Progress | None = None,
) -> None:
    """Write the volumes, tables and report: all of them, or none.

    `title` is printed on the report, and nothing else in the folder names the scan. The files
    of an earlier analysis go. A file that SteadyCT did not write is never replaced.
    """
    with saving_analysis(analysis, Path(folder), files, title=title, progress=progress):
        pass


@contextmanager
def saving_analysis(
    analysis: Findings,
    folder: Path,
    files: Collection[str],
    *,
    title: str = "",
    inputs: Collection[Path] = (),
    progress: Progress | None = None,
) -> Iterator[Path]:
    """Write these files into a stage, and yield it for more that belong to the same result."""
    progress = (progress or Progress()).part(0, 1, "Writing the results")
    with staged_folder(folder, kind="analysis", result=_identity(analysis), inputs=inputs) as stage:
        map_in_threads(lambda name: _write(analysis, name, stage / name, title), [*files], progress)
        yield stage


def save_airways(airways: Airways, folder: str | os.PathLike[str], *, title: str = "") -> None:
    """Write the airways' maps, record and page. They may stand beside their own analysis."""
    with saving_analysis(airways.findings, Path(folder), ()) as stage:
        write_airways(airways, stage, title=title)


def write_airways(
    airways: Airways, stage: Path, files: Collection[str] = named.AIRWAY_FILES, title: str = ""
) -> None:
    """Write the airways' record and page, and those of their maps that are among `files`."""
    from steadyct.report.airway_page import write_airway_page

    page, lumen, segments, record = named.AIRWAY_FILES
    write_airway_page(airways, stage / page, title)
    write_json(stage / record, airways.results)
    for name, volume in ((lumen, airways.lumen_map), (segments, airways.segment_map)):
        if volume and name in files:
            write_map(volume, stage / name)


def save_page(write: Callable[[Path], None], path: str | os.PathLike[str]) -> None:
    """Write only one page, of any kind, completely or not at all."""
    with staged_file(path) as staged:
        write(staged)


def save_report(analysis: Findings, path: str | os.PathLike[str], *, title: str = "") -> None:
    """Write only the one-page report."""
    save_page(lambda staged: _write(analysis, "report.pdf", staged, title), path)


def _identity(analysis: Findings) -> str:
    """The same for the same scan, grid, options and scores, whose files may stand together."""
    scan = analysis.anatomy.scan
    grid = scan.source.GetSize(), scan.source.GetOrigin(), scan.source.GetDirection()
    described = json.dumps([analysis.results, grid, zlib.crc32(scan.hu.data)])
    return hashlib.sha256(described.encode()).hexdigest()[:16]


def _write(analysis: Findings, name: str, path: Path, title: str) -> None:
    if name == "p_value.nrrd":
        write_staged(analysis.emphysema.p_value, path)
    elif name.endswith(".nrrd"):
        if volume := _maps(analysis)[name]:
            write_map(volume, path)
    elif name.endswith(".json"):
        write_json(path, analysis.results)
    elif name.endswith(".csv"):
        write_csv(path, region_rows(analysis.results))
    else:
        # Imported late, so that a run without pages does not wait for reportlab.
        from steadyct.report import lobe_page, overview, page

        if name.endswith(".png"):
            overview.write_overview(analysis, path)
        elif name != named.LOBE_PAGE_FILE:
            page.write_report(analysis, path, title)
        elif analysis.anatomy.lobes is not None:
            lobe_page.write_lobe_page(analysis, path, title)
