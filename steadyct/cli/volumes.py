"""The commands that write one volume."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import steadyct
from steadyct.cli.analysis import print_quality
from steadyct.cli.common import (
    OutputFile,
    ScanArgument,
    Segmentation,
    SeriesChoice,
    command,
    print_warnings,
    read_inputs,
    showing_progress,
)
from steadyct.options import HARMONIZE_OPTIONS, STABILIZE_OPTIONS


@command(*STABILIZE_OPTIONS)
def stabilize(
    scan: ScanArgument, output: OutputFile, series: SeriesChoice = None, **options: Any
) -> None:
    """Give a CT the same noise everywhere, at a chosen level."""
    result = write_volume(steadyct.stabilize, scan, output, series, None, options)
    print(f"Noise in soft tissue was {result.measured_noise_hu:.0f} HU. Wrote {output}.")


@command(*HARMONIZE_OPTIONS)
def harmonize(
    scan: ScanArgument,
    output: OutputFile,
    segmentation: Segmentation = None,
    series: SeriesChoice = None,
    **options: Any,
) -> None:
    """Make a chest CT read as it would with any other kernel or dose."""
    from steadyct.analysis.results import measurements_of

    result = write_volume(steadyct.harmonize, scan, output, series, segmentation, options)
    print_quality(measurements_of(result))
    print_warnings(result.warnings)
    print(
        f"Wrote {output}. On it, count LAA-950 below {result.calibration.threshold(-950):.0f} HU."
    )


@command()
def segment(
    scan: ScanArgument,
    output: OutputFile,
    segmentation: Segmentation = None,
    series: SeriesChoice = None,
) -> None:
    """Label the lungs (1 right, 2 left), trachea (3), aorta (4) and airways (5)."""
    print_warnings(write_volume(steadyct.segment, scan, output, series, segmentation, {}).warnings)
    print(f"Wrote {output}.")


def write_volume(
    step: Callable[..., Any],
    scan: Path | None,
    output: Path,
    series: str | None,
    segmentation: Path | None,
    options: dict[str, Any],
) -> Any:
    """Run a step of the package on a scan, write its `image` and return its result."""
    from steadyct.io.write import check_image_name, check_outputs

    check_image_name(output)
    check_outputs([output], scan, segmentation)
    with showing_progress() as progress:
        image, labels = (
            read_inputs(scan, series, segmentation, progress.part(0, 0.1)) if scan else (None, None)
        )
        supplied = {"segmentation": labels} if segmentation else {}
        result = step(image, progress=progress.part(0.1, 0.85), **supplied, **options)
        progress.part(0.85, 1, "Writing").report(0)
        steadyct.write_image(result.image, output)
    return result
