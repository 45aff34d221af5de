"""One file, because the host's scene and Qt application belong to one process."""

import gc
import json
import logging
import re
import sys

import numpy as np
import psutil
import pypdf
import pytest
import SimpleITK as sitk

import steadyct
from Testing.chests import array
from Testing.real_data import REPOSITORY, real_scan

MODULES = ("NoiseStabilization", "CTHarmonization", "EmphysemaTest")


def node_ids(slicer):
    return {node.GetID() for node in slicer.mrmlScene.GetNodes()}


def translate(slicer, node, offset):
    transform = slicer.mrmlScene.AddNewNodeByClass("vtkMRMLLinearTransformNode")
    matrix = np.eye(4)
    matrix[:3, 3] = offset
    slicer.util.updateTransformMatrixFromArray(transform, matrix)
    node.SetAndObserveTransformNodeID(transform.GetID())
    return transform


@pytest.mark.parametrize("module", MODULES)
def test_the_self_test_passes(host, module):
    assert host.modules[module].icon.is_file()
    assert re.search("201[679]", host.modules[module].helpText)
    getattr(host.modules[module].source, f"{module}Test")().runTest()


@pytest.mark.parametrize("module", MODULES)
def test_apply_says_why_it_is_disabled(panel, a_volume_node, module):
    button = panel(module, None).ui.applyButton
    assert (button.enabled, button.toolTip) == (False, "Choose a CT scan first.")
    assert panel(module, a_volume_node).ui.applyButton.enabled


def test_clicks_on_a_real_scan_equal_the_package(
    real_data, slicer, add_volume, panel, output, voxels
):
    image = sitk.DICOMOrient(real_scan("pair-ge-sharp"), "RAI")
    volume, analysis = add_volume(image, "Real"), steadyct.analyze(image)
    for module in MODULES:
        panel(module, volume).ui.applyButton.click()
    assert np.array_equal(slicer.util.arrayFromVolume(volume), array(image))
    assert np.array_equal(voxels("stabilized"), array(steadyct.stabilize(image).image))
    assert np.array_equal(voxels("harmonized"), array(analysis.harmonization.image))
    layers = {
        "harmonized scan": analysis.harmonization.image,
        "emphysema": analysis.emphysema.image,
        "subtypes": analysis.emphysema.subtypes,
        "density mask": analysis.emphysema.density_mask,
        "statistic": analysis.emphysema.statistic,
    }
    for role, expected in layers.items():
        assert np.array_equal(voxels(role), array(expected)), role
    assert (
        json.loads(output("scores").GetAttribute("SteadyCT.Record"))["regions"] == analysis.regions
    )


def test_outputs_share_the_scans_place_transform_and_study(slicer, a_volume_node, panel, output):
    hierarchy = slicer.mrmlScene.GetSubjectHierarchyNode()
    study = hierarchy.CreateStudyItem(hierarchy.GetSceneItemID(), "Study")
    hierarchy.CreateItem(study, a_volume_node)
    a_volume_node.SetOrigin(3, -40, 7)
    transform = translate(slicer, a_volume_node, (5, 0, 0))
    widget = panel("NoiseStabilization", a_volume_node)
    widget.ui.noiseMap.checked = widget.ui.signal.checked = widget.ui.posteriors.checked = True
    widget.ui.applyButton.click()
    for role in ("stabilized", "signal", "noise map", "lung posterior"):
        node = output(role)
        assert (node.GetName(), node.GetOrigin()) == (f"Chest {role}", (3, -40, 7))
        assert node.GetParentTransformNode() is transform
        assert hierarchy.GetItemParent(hierarchy.GetItemByDataNode(node)) == study
    right = slicer.mrmlScene.GetSingletonNode("Yellow", "vtkMRMLSliceCompositeNode")
    assert (right.GetBackgroundVolumeID(), right.GetLinkedControl()) == (
        output("stabilized").GetID(),
        True,
    )


def test_the_preview_is_the_slice_on_view(slicer, a_chest, a_volume_node, panel, output, voxels):
    slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode").SetSliceOffset(28 * 3.75)
    panel("NoiseStabilization", a_volume_node).ui.previewButton.click()
    assert output("preview").GetOrigin()[2] == 28 * 3.75
    assert np.array_equal(
        voxels("preview"), array(steadyct.stabilize(a_chest.image[:, :, 28:29]).image)
    )


@pytest.mark.parametrize("module", MODULES)
def test_cancel_leaves_the_scene_as_it_was(slicer, a_volume_node, panel, module):
    from PySide6.QtCore import QTimer

    widget, before = panel(module, a_volume_node), node_ids(slicer)
    QTimer.singleShot(0, widget.ui.cancelButton.click)
    widget.ui.applyButton.click()
    assert widget.ui.statusLabel.text == "Cancelled."
    assert node_ids(slicer) == before
    assert widget.ui.applyButton.enabled


def test_a_failure_while_adding_outputs_is_undone(slicer, a_volume_node, panel, monkeypatch):
    logic = panel("EmphysemaTest", a_volume_node).logic
    logic.process(a_volume_node)
    before = node_ids(slicer)
    monkeypatch.setattr("steadyct.mrml.outputs.fill_chart", None)
    with pytest.raises(TypeError):
        logic.process(a_volume_node)
    assert node_ids(slicer) == before


def test_bad_input_is_shown_once(add_volume, a_chest, panel, caplog):
    widget = panel("EmphysemaTest", add_volume(a_chest.image + 1024, "Offset"))
    widget.ui.applyButton.click()
    (error,) = [record for record in caplog.records if record.levelno == logging.ERROR]
    assert "offset of -1024" in error.message


def test_found_segments_work_again_under_transforms_and_on_another_grid(
    slicer, a_chest, add_volume, a_volume_node, panel, output, voxels
):
    widget = panel("CTHarmonization", a_volume_node)
    widget.ui.applyButton.click()
    unaided = voxels("harmonized").copy()
    widget.ui.findButton.click()
    widget.ui.applyButton.click()
    assert np.array_equal(voxels("harmonized"), unaided)

    coarse = add_volume(sitk.BinShrink(a_chest.image, (2, 2, 1)), "Coarse")
    coarse.SetOrigin(np.add(coarse.GetOrigin(), (40, 0, 0)))
    segments = widget.logic.findAnatomy(coarse)["anatomy"]
    translate(slicer, segments, (-15, 0, 0))
    translate(slicer, a_volume_node, (25, 0, 0))
    widget.logic.process(a_volume_node, segments)
    assert np.abs(voxels("harmonized") - unaided)[a_chest.core("lung")].mean() < 2
    assert json.loads(output("harmonized").GetAttribute("SteadyCT.Record"))["calibration"][
        "blood_used"
    ]


def test_unusable_segments_are_refused_by_name(slicer, a_volume_node, panel, output):
    widget = panel("CTHarmonization", a_volume_node)
    widget.ui.findButton.click()
    anatomy = output("anatomy")
    blank = anatomy.GetSegmentation().AddEmptySegment("", "<b>Mine</b>")
    before = node_ids(slicer)

    def message_with_aorta(key):
        widget.ui.aortaSelector.setCurrentSegmentID(key)
        widget.ui.applyButton.click()
        return widget.ui.statusLabel.text

    aorta = widget.value("aorta")
    assert message_with_aorta(blank) == 'The segment "<b>Mine</b>" is empty.'
    assert '"Trachea" is chosen as both' in message_with_aorta(widget.value("trachea"))
    assert '"Right lung" does not hold blood' in message_with_aorta(
        anatomy.GetSegmentation().GetNthSegmentID(0)
    )
    assert node_ids(slicer) == before
    translate(slicer, anatomy, (0, 0, 900))
    assert "outside the scan" in message_with_aorta(aorta)


def test_noise_of_chosen_segments_and_comparison(
    slicer, a_chest, add_volume, a_volume_node, panel, output
):
    harmonization = panel("CTHarmonization", a_volume_node)
    harmonization.ui.findButton.click()
    noise = panel("NoiseStabilization", a_volume_node)
    noise.ui.segmentationSelector.setCurrentNode(output("anatomy"))
    noise.ui.segmentsSelector.setSelectedSegmentIDs([harmonization.value("aorta")])
    noise.ui.measureButton.click()
    table = noise.ui.tableView.mrmlTableNode()
    assert (table.GetNumberOfRows(), table.GetCellText(0, 0)) == (1, "Descending aorta")
    assert float(table.GetCellText(0, 2)) == pytest.approx(50, abs=2)

    assert not harmonization.ui.compareButton.enabled
    harmonization.ui.otherSelector.setCurrentNode(add_volume(a_chest.image + 20, "Offset"))
    harmonization.ui.compareButton.click()
    before, after = (float(output("comparison").GetCellText(3, column)) for column in (1, 2))
    assert (before, after) == pytest.approx((20, 0), abs=2)


def test_a_harmonized_volume_gives_its_originals_answer_or_a_refusal(
    slicer, an_analysis, a_volume_node, panel, output, voxels
):
    panel("CTHarmonization", a_volume_node).ui.applyButton.click()
    widget = panel("EmphysemaTest", output("harmonized"))
    widget.ui.applyButton.click()
    assert np.array_equal(voxels("emphysema"), array(an_analysis.emphysema.image))
    slicer.mrmlScene.RemoveNode(a_volume_node)
    widget.ui.applyButton.click()
    assert "original scan is no longer" in widget.ui.statusLabel.text


def test_significance_report_and_rendered_overlay(
    slicer, an_analysis, a_volume_node, panel, output, voxels, tmp_path, monkeypatch
):
    from Testing.host.render import render_view

    widget = panel("EmphysemaTest", a_volume_node)
    assert not widget.ui.reportButton.enabled
    widget.ui.applyButton.click()
    slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceNode").SetSliceOffset(28 * 3.75)
    pixels = render_view("Red")[:, :320]
    assert np.mean(np.ptp(pixels, axis=2) > 30) > 0.02

    monkeypatch.setattr(steadyct, "analyze", None, raising=False)
    widget.ui.significance.value = 0.01
    assert np.array_equal(
        voxels("emphysema"), array(an_analysis.at_significance(0.01).emphysema.image)
    )
    assert output("emphysema").GetDisplayNode().GetColorNode().GetColorName(2) == "q < 0.002"
    monkeypatch.setattr(
        sys.modules["qt"].QFileDialog, "getSaveFileName", lambda *_: str(tmp_path / "r.pdf")
    )
    widget.ui.reportButton.click()
    assert "0.01" in pypdf.PdfReader(tmp_path / "r.pdf").pages[0].extract_text()


def test_a_saved_scene_reopens_with_settings_and_results(
    slicer, a_volume_node, panel, output, voxels, tmp_path
):
    harmonization, test = (
        panel("CTHarmonization", a_volume_node),
        panel("EmphysemaTest", a_volume_node),
    )
    harmonization.ui.findButton.click()
    harmonization.ui.tracheaSelector.setCurrentSegmentID("")
    harmonization.ui.keep_resolution.checked = True
    test.ui.significance.value = 0.02
    test.ui.applyButton.click()

    def state():
        return (
            [harmonization.value(name) for name in ("keep_resolution", "trachea", "aorta")],
            harmonization.value("segmentation").GetName(),
            (test.value("input").GetName(), test.value("significance"), test.ui.summaryLabel.text),
            test.ui.tableView.mrmlTableNode().GetCellText(0, 2),
            json.loads(output("scores").GetAttribute("SteadyCT.Record")),
            output("emphysema").GetDisplayNode().GetColorNode().GetColorName(1),
            voxels("emphysema").tobytes(),
        )

    saved = state()
    assert slicer.mrmlScene.WriteToMRB(str(tmp_path / "scene.mrb"))
    slicer.mrmlScene.Clear()
    assert (test.value("input"), test.value("significance")) == (None, 0.05)
    assert slicer.mrmlScene.ReadFromMRB(str(tmp_path / "scene.mrb"), True)
    assert state() == saved


def test_a_renamed_output_is_kept(slicer, a_volume_node, panel, output):
    widget = panel("NoiseStabilization", a_volume_node)
    widget.ui.applyButton.click()
    kept = output("stabilized")
    kept.SetName("At 20 HU")
    widget.ui.applyButton.click()
    assert slicer.mrmlScene.IsNodePresent(kept)
    assert output("stabilized") is not kept


def test_twenty_runs_leak_neither_nodes_nor_memory(slicer, a_chest, add_volume, panel):
    volume = add_volume(a_chest.image[:, :, 24:32], "Slab")
    widgets, counts, resident = [panel(module, volume) for module in MODULES], set(), []
    for _ in range(20):
        for widget in widgets:
            widget.ui.applyButton.click()
        gc.collect()
        counts.add(slicer.mrmlScene.GetNumberOfNodes())
        resident.append(psutil.Process().memory_info().rss)
    assert len(counts) == 1
    # One leaked int16 volume a run would be 1.8 MB.
    assert np.median(np.diff(resident[5:])) < 1e6


@pytest.mark.parametrize("agreed", [True, False])
def test_libraries_are_installed_only_after_asking(slicer, monkeypatch, agreed):
    from steadyct.mrml.dependencies import ensure_libraries

    installed = []
    monkeypatch.setattr("importlib.util.find_spec", lambda name: None)
    monkeypatch.setattr(slicer.util, "confirmOkCancelDisplay", lambda _text: agreed)
    monkeypatch.setattr(slicer.util, "pip_install", installed.extend)
    if agreed:
        ensure_libraries()
    else:
        with pytest.raises(steadyct.InputError, match="numba and matplotlib"):
            ensure_libraries()
    assert installed == ["numba", "matplotlib", f"numpy=={np.__version__}"] * agreed


def test_the_manuals_console_examples_run(a_volume_node, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    examples = re.findall(
        r"```python\n(.*?)```", (REPOSITORY / "docs/slicer.md").read_text(encoding="utf-8"), re.S
    )
    exec("\n".join(examples), {"slicer": sys.modules["slicer"]})
    assert (tmp_path / "report.pdf").is_file()
