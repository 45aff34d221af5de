"""Scenes that this version and 0.1.0 saved."""

import json

from Testing.gui.scenes import cells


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
            (test.value("input").GetName(), test.value("significance"), test.ui.figuresLabel.text),
            (cells(test), test.ui.limitsLabel.text, test.ui.plotView._target.drawn.GetName()),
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
