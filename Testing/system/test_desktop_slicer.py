"""The modules' self-tests in the desktop application, where SLICER_EXECUTABLE names one."""

import os
import subprocess

import pytest

from Testing.real_data import REPOSITORY

MODULES = ("NoiseStabilization", "CTHarmonization", "EmphysemaTest")
SLICER = os.environ.get("SLICER_EXECUTABLE")

SCRIPT = """
import traceback
try:
    slicer.selfTests["{module}"]()
    print("SELF-TEST PASSED")
    slicer.util.exit(0)
except Exception:
    traceback.print_exc()
    slicer.util.exit(1)
"""


@pytest.mark.skipif(not SLICER, reason="set SLICER_EXECUTABLE to run the self-tests in 3D Slicer")
@pytest.mark.parametrize("module", MODULES)
def test_self_test(module, tmp_path):
    (tmp_path / "run.py").write_text(SCRIPT.format(module=module))
    folders = [REPOSITORY / name for name in MODULES]
    command = [
        SLICER,
        "--testing",
        "--no-splash",
        "--additional-module-paths",
        *folders,
        "--python-script",
        tmp_path / "run.py",
    ]
    # The test host asks Qt for no screen, which the application must not inherit.
    environment = {name: value for name, value in os.environ.items() if name != "QT_QPA_PLATFORM"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=1200)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SELF-TEST PASSED" in done.stdout
