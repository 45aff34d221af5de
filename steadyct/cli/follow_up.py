"""The command that compares two visits."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import typer

import steadyct
from steadyct.cli.common import (
    OutputFolder,
    Segmentation,
    SeriesChoice,
    command,
    given,
    importing,
    print_table,
    print_warnings,
    read_inputs,
    showing_progress,
)
from steadyct.errors import InputError
from steadyct.options import LABEL_SCHEME, SIGNIFICANCE

Date = Annotated[
    str | None,
    typer.Option(help="For yearly rates; by default, the DICOM study's.", metavar="YYYY-MM-DD"),
]


@command(SIGNIFICANCE, LABEL_SCHEME)
def follow_up(
    earlier: Annotated[Path, typer.Argument(help="The first visit's scan.", metavar="EARLIER")],
    later: Annotated[Path, typer.Argument(help="The same patient's later one.", metavar="LATER")],
    output: OutputFolder,
    earlier_segmentation: Segmentation = None,
    later_segmentation: Segmentation = None,
    earlier_series: SeriesChoice = None,
    later_series: SeriesChoice = None,
    earlier_date: Date = None,
    later_date: Date = None,
    **options: Any,
) -> None:
    """Say whether the lungs have lost density between two visits."""
    from steadyct.io.folders.staging import check_folder
    from steadyct.io.lists.dates import read_dates
    from steadyct.report.files import FOLLOW_UP_FILES

    inputs = given(earlier, later, earlier_segmentation, later_segmentation)
    dates = read_dates([date for date in (earlier_date, later_date) if date])
    check_folder(output, FOLLOW_UP_FILES, inputs)
    with showing_progress() as progress:
        images, masks, visits = [], [], []
        for index, (name, scan, series, segmentation, date) in enumerate(
            [
                ("earlier", earlier, earlier_series, earlier_segmentation, earlier_date),
                ("later", later, later_series, later_segmentation, later_date),
            ]
        ):
            reading = progress.part(index * 0.05, (index + 1) * 0.05)
            try:
                source, labels = read_inputs(scan, series, segmentation, reading)
            except InputError as error:
                raise InputError(str(error).replace("--series", f"--{name}-series")) from error
            images.append(source.image)
            masks.append(labels)
            visits.append(replace(source.visit, date=dates[date]) if date else source.visit)
        with importing("steadyct.report.change_page"):
            result = steadyct.follow_up(
                *images,
                visits=(visits[0], visits[1]),
                segmentations=(masks[0], masks[1]),
                progress=progress.part(0.1, 0.9),
                **options,
            )
        steadyct.save_follow_up(result, output, inputs=inputs, progress=progress.part(0.9, 1))
    _summarize(result.change)
    for name, findings in (("Earlier", result.earlier), ("Later", result.later)):
        print_warnings(tuple(f"{name} scan: {warning}" for warning in findings.warnings))
    print_warnings(result.warnings)
    print(f"Results are in {output}.")


def _summarize(change: dict[str, Any]) -> None:
    from steadyct.anatomy.regions import main_regions
    from steadyct.report.change_wording import CHANGE_COLUMNS, change_headline

    regions = change["regions"]
    print_table(
        [
            {
                "Region": name.label,
                **{
                    heading.replace(" ", "\n", 1): format(regions[name][key], style)
                    for heading, (key, style) in CHANGE_COLUMNS.items()
                },
                "Verdict": regions[name]["verdict"],
            }
            for name in main_regions(regions)
        ]
    )
    print(change_headline(change))
