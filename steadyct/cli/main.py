"""The entry point of the steadyct command."""

import errno
import gc
import io
import os
import sys
from typing import Annotated, Any, TextIO

import typer

import steadyct
from steadyct.cli import analysis, cohort, measuring, pairs, volumes  # noqa: F401 - importing registers the commands
from steadyct.cli.common import app


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steadyct {steadyct.__version__}")
        raise typer.Exit


@app.callback()
def _describe(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Lung density and emphysema scores that do not depend on a CT scan's kernel or dose.

    For research, not for diagnosis.
    """


class _Pipe(io.FileIO):
    """Its reader may leave early, as `head` does. The work and its exit status stay the same."""

    def write(self, content: Any) -> int:
        try:
            return super().write(content)
        except OSError as error:
            if error.errno not in (errno.EPIPE, errno.EINVAL):  # the latter on Windows
                raise
            return len(content)


def _tolerant(stream: TextIO) -> TextIO:
    """A path may hold letters that the terminal's encoding lacks."""
    raw = _Pipe(stream.fileno(), "w", closefd=False)
    buffer = stream.buffer if stream.isatty() else io.BufferedWriter(raw)
    return io.TextIOWrapper(buffer, stream.encoding, "backslashreplace", line_buffering=True)


def main() -> None:
    """Run the command that the arguments name."""
    # Imports make so many objects that the default would spend half a second collecting none.
    gc.set_threshold(100_000)
    # While one thread imports or draws, the others would wait 5 ms for the GIL after each kernel.
    sys.setswitchinterval(2e-4)
    # Our threads fill the cores already. Those of NumPy and SciPy would spin beside them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.stdout, sys.stderr = _tolerant(sys.stdout), _tolerant(sys.stderr)
    try:
        app(prog_name="steadyct")
    finally:
        gc.freeze()  # nor is there any point in collecting on the way out
