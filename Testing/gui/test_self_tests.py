"""The modules' own tests pass, and fail when the module is broken."""

import functools
import re
from dataclasses import replace
from pathlib import Path

import pytest

import steadyct
from steadyct import options
from Testing.gui.scenes import MODULES


@pytest.fixture(autouse=True)
def _one_chest_for_all(monkeypatch):
    monkeypatch.setattr(steadyct, "generate_chest", a_generated_chest)


a_generated_chest = functools.cache(steadyct.generate_chest)


@pytest.mark.parametrize("module", MODULES)
def test_the_self_test_passes(host, module):
    assert host.modules[module].icon.is_file()
    # Slicer's generic tests of a built extension ask for this.
    assert host.modules[module].acknowledgementText
    assert re.search("201[679]", host.modules[module].helpText)
    getattr(host.modules[module].source, f"{module}Test")().runTest()


def test_a_self_test_fails_on_an_exception_in_a_slot(host, monkeypatch):
    monkeypatch.setattr("NoiseStabilization.show_side_by_side", None)
    test = host.modules["NoiseStabilization"].source.NoiseStabilizationTest()
    with pytest.raises(AssertionError, match="The panel raised TypeError"):
        test.test_noise_becomes_the_chosen_level_in_every_tissue()


def test_a_self_test_fails_on_a_wrong_default_or_a_failed_setup(host, panel, monkeypatch):
    widget, test = (
        panel("EmphysemaTest", None),
        host.modules["EmphysemaTest"].source.EmphysemaTestTest(),
    )
    wrong = replace(widget.controls["significance"], default=0.0001)
    monkeypatch.setitem(widget.controls, "significance", wrong)
    with pytest.raises(AssertionError, match="defaults"):
        test.runTest()
    monkeypatch.setattr(widget, "isReady", False)
    with pytest.raises(AssertionError, match="setup failed"):
        test.runTest()


@pytest.mark.parametrize(
    ("part", "broken", "complaint"),
    [
        ("steadyct.mrml.panel.layer_choice.show_scan", lambda *_: None, "None != 'vtkMRMLLabelMap"),
        ("steadyct.report.save.save_report", lambda *_, **__: None, "No report"),
        ("steadyct.report.page.write_report", lambda _, path, *__: Path(path).touch(), "no %PDF"),
        ("steadyct.report.page.write_report", None, "The panel raised TypeError"),
    ],
)
def test_emphysemas_self_test_fails_without_its_overlay_or_its_report(
    host, monkeypatch, part, broken, complaint
):
    monkeypatch.setattr(part, broken)
    with pytest.raises(AssertionError, match=complaint):
        host.modules["EmphysemaTest"].source.EmphysemaTestTest().runTest()


def test_emphysemas_self_test_fails_if_the_packages_default_significance_changes(
    host, panel, monkeypatch
):
    controls = panel("EmphysemaTest", None).controls
    monkeypatch.setitem(vars(options.SIGNIFICANCE), "default", 0.02)
    monkeypatch.setitem(controls, "significance", replace(controls["significance"], default=0.02))
    analyze = steadyct.analyze
    monkeypatch.setattr(
        steadyct, "analyze", lambda image, **given: analyze(image).at_significance(0.02)
    )
    with pytest.raises(AssertionError, match=r"0\.02 != 0\.05"):
        host.modules["EmphysemaTest"].source.EmphysemaTestTest().runTest()


def test_harmonizations_self_test_fails_if_its_segments_are_ignored(host, monkeypatch):
    monkeypatch.setattr("steadyct.mrml.inputs.segments.supplied_anatomy", lambda *_: None)
    test = host.modules["CTHarmonization"].source.CTHarmonizationTest()
    with pytest.raises(AssertionError, match="!= 250"):
        test.test_the_picked_aorta_is_the_one_that_is_measured()
