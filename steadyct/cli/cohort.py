"""The command for many scans."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

import steadyct
from steadyct.cli.common import OutputFolder, command, showing_progress
from steadyct.options import ANALYSIS_OPTIONS, SCORES_ONLY, THREADS, WORKERS

SOME_FAILED = 1

_FAILURES_SHOWN = 10


@command(WORKERS, THREADS, SCORES_ONLY, *ANALYSIS_OPTIONS)
def cohort(
    cases: Annotated[
        Path,
        typer.Argument(
            help="A CSV list with columns id, scan and optionally segmentation and series; "
            "or a folder of cases.",
            metavar="LIST.csv",
        ),
    ],
    output: OutputFolder,
    scheduler: Annotated[
        str | None, typer.Option(help="A running Dask scheduler to use.", metavar="ADDRESS")
    ] = None,
    tls_ca_file: Annotated[
        Path | None,
        typer.Option(help="The authority that signed the scheduler's certificate.", metavar="FILE"),
    ] = None,
    tls_cert: Annotated[
        Path | None, typer.Option(help="Your certificate for the scheduler.", metavar="FILE")
    ] = None,
    tls_key: Annotated[
        Path | None,
        typer.Option(help="Your certificate's key, if that is a file of its own.", metavar="FILE"),
    ] = None,
    **options: Any,
) -> None:
    """Analyse many scans. A rerun skips the cases that are done."""
    with showing_progress(orderly=True) as progress:
        result = steadyct.run_cohort(
            cases,
            output,
            scheduler=scheduler,
            tls_ca_file=tls_ca_file,
            tls_cert=tls_cert,
            tls_key=tls_key,
            progress=progress,
            **options,
        )
    for case in result.failed[:_FAILURES_SHOWN]:
        print(f"Case {case.id!r} failed: {case.reason}", file=sys.stderr)
    analysed = len(result.cases) - len(result.failed) - result.skipped
    print(
        f"{analysed} analysed, {result.skipped} already done, {len(result.failed)} failed. "
        f"See {result.table}."
    )
    if result.failed:
        raise typer.Exit(SOME_FAILED)
