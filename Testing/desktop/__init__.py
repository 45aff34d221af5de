"""Running the functions of `inside` in the desktop application that SLICER_EXECUTABLE names."""

import os
import subprocess
from pathlib import Path

MODULES = ("NoiseStabilization", "CTHarmonization", "EmphysemaTest")
SLICER = os.environ.get("SLICER_EXECUTABLE")

_REPOSITORY = Path(__file__).parents[2]


def run_in_slicer(function, *arguments):
    """Start Slicer with the checkout's modules, call one function, and fail with its output."""
    call = f"run({function!r}, *{list(map(str, arguments))!r})"
    command = [
        SLICER,
        "--testing",
        "--no-splash",
        "--additional-module-paths",
        *(_REPOSITORY / name for name in MODULES),
        "--python-code",
        f"from Testing.desktop.inside import run; {call}",
    ]
    # The test host asks Qt for no screen, which the application must not inherit.
    environment = {name: value for name, value in os.environ.items() if name != "QT_QPA_PLATFORM"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{function} finished" in done.stdout, done.stdout + done.stderr
