"""The modules in the desktop application, where SLICER_EXECUTABLE names one."""

import json
import subprocess
import sys

import numpy as np
import pytest
import SimpleITK as sitk

from steadyct.report.table import flattened
from Testing.chests import array
from Testing.desktop import MODULES, SLICER, run_in_slicer
from Testing.dicom_files import write_series

pytestmark = pytest.mark.skipif(not SLICER, reason="set SLICER_EXECUTABLE to test in 3D Slicer")


def assert_slicer_equals_the_command(scan, folder):
    run_in_slicer("apply_each_module", scan, folder)
    for command, target in (("analyze", "command"), ("stabilize", "command/stabilized.nrrd")):
        arguments = [sys.executable, "-m", "steadyct", command, scan, "-o", folder / target]
        subprocess.run(arguments, check=True, capture_output=True)
    ours, commands = (
        json.loads((each / "results.json").read_text()) for each in (folder, folder / "command")
    )
    assert flattened(ours) == pytest.approx(flattened(commands), rel=1e-9)
    for name in ("stabilized", "harmonized", "emphysema"):
        expected = array(sitk.ReadImage(folder / "command" / f"{name}.nrrd"))
        assert np.array_equal(np.load(folder / f"{name}.npy"), expected), name


@pytest.mark.parametrize("module", MODULES)
def test_self_test(module):
    run_in_slicer("self_test", module)


def test_a_self_test_fails_on_an_exception_in_a_slot():
    with pytest.raises(AssertionError, match="The panel raised TypeError"):
        run_in_slicer("self_test_with_a_broken_slot")


@pytest.mark.parametrize("scan", ["scans/emphysema-siemens-contrast.nrrd", "series/moderate-ge"])
def test_each_module_gives_the_commands_numbers(real_data, scan, tmp_path):
    assert_slicer_equals_the_command(real_data / scan, tmp_path)


def test_a_tilted_series_gives_the_commands_numbers(a_chest, tmp_path):
    tilt = np.radians(12)
    write_series(
        tmp_path / "tilted",
        array(a_chest.image),
        a_chest.image.GetSpacing(),
        ImageOrientationPatient=[1, 0, 0, 0, round(np.cos(tilt), 6), round(np.sin(tilt), 6)],
        ConvolutionKernel="B31f",
    )
    assert_slicer_equals_the_command(tmp_path / "tilted", tmp_path)


def test_the_numbers_and_their_limits_are_in_sight_on_a_laptop(real_data):
    run_in_slicer("check_the_laptop_layout", real_data / "scans/emphysema-siemens-contrast.nrrd")
