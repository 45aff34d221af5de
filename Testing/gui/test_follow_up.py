"""Emphysema Test with an earlier scan."""

import json

import numpy as np
import pypdf
import pytest

import steadyct
from steadyct.analysis.follow_up import FollowUp
from Testing.chests import array, like
from Testing.gui.scenes import add_segments, cells, file_under, headings, node_ids


@pytest.fixture(scope="module")
def denser(a_chest):
    """The chest before its right lung lost 30 HU."""
    right = array(a_chest.anatomy) == 1
    return like(a_chest.image, array(a_chest.image) + np.int16(30) * right)


@pytest.fixture
def widget(denser, add_volume, a_volume_node, panel):
    widget = panel("EmphysemaTest", a_volume_node)
    widget.ui.earlierSelector.setCurrentNode(add_volume(denser, "Earlier"))
    return widget


def test_the_change_is_the_packages_also_at_another_significance_after_reopening(
    slicer, denser, an_analysis, widget, output, tmp_path, monkeypatch
):
    def change():
        return json.loads(output("change").GetAttribute("SteadyCT.Record"))

    earlier = steadyct.analyze(denser)
    widget.ui.applyButton.click()
    assert change() == FollowUp(earlier, an_analysis).change
    verdicts = {row[0]: row[-1] for row in cells(widget)}
    assert (verdicts["Right lung"], verdicts["Left lung"]) == ("lost", "same")

    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    widget.ui.significance.value = 0.01
    assert change() == FollowUp(*(a.at_significance(0.01) for a in (earlier, an_analysis))).change
    monkeypatch.setattr("qt.QFileDialog.getSaveFileName", lambda *_: str(tmp_path / "r.pdf"))
    widget.ui.reportButton.click()
    assert "density lost" in pypdf.PdfReader(tmp_path / "r.pdf").pages[0].extract_text().lower()

    widget.ui.earlierSelector.setCurrentNode(None)
    assert headings(widget)[-1] == "Volume\nmL"


@pytest.mark.parametrize(("ids", "warned"), [(("A1", "B2"), True), (("", ""), False)])
def test_dates_and_patients_are_those_of_the_studies(slicer, widget, ids, warned):
    file_under(slicer, widget.value("earlier"), ids[0], "20200301")
    file_under(slicer, widget.value("input"), ids[1], "20220301")
    widget.ui.applyButton.click()
    assert "2.0 years" in widget.ui.factsLabel.text
    assert ("different patients" in widget.ui.limitsLabel.text) == warned


def test_the_earlier_scan_keeps_its_corrected_segments(slicer, a_chest, widget):
    earlier = widget.value("earlier")
    segments = add_segments(slicer, earlier, {"Lungs": np.isin(array(a_chest.anatomy), (1, 2))})
    widget.logic.process(earlier, segments)
    widget.ui.applyButton.click()
    assert "One visit&#x27;s lungs were supplied" in widget.ui.limitsLabel.text
    widget.ui.inputSelector.setCurrentNode(earlier)
    assert (widget.value("segmentation"), widget.value("earlier")) == (segments, None)


def test_a_refusal_names_the_earlier_scan_and_adds_nothing(slicer, a_chest, add_volume, widget):
    scans = {
        "The earlier scan: ": add_volume(a_chest.image + 1024, "Offset"),
        "itself": widget.value("input"),
    }
    before = node_ids(slicer)
    for cause, scan in scans.items():
        widget.ui.earlierSelector.setCurrentNode(scan)
        widget.ui.applyButton.click()
        assert cause in widget.ui.statusLabel.text
    assert node_ids(slicer) == before
