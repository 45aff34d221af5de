"""The Emphysema Test module: from a raw chest CT to an overlay, scores and a report."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import qt
import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
)

# A built extension has the package beside this file; a checkout has it one folder up.
if (Path(__file__).parents[1] / "steadyct").is_dir():
    sys.path.append(str(Path(__file__).parents[1]))

import steadyct
from steadyct.errors import InputError
from steadyct.mrml.anatomy import anatomy_roles
from steadyct.mrml.background import run_in_background
from steadyct.mrml.controls import node_control
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.panel import SUMMARY, Panel
from steadyct.mrml.scene import RECORD, SOURCE, original_of
from steadyct.mrml.views import show_overlay
from steadyct.options import ANALYSIS_OPTIONS
from steadyct.progress import Progress

Node = Any

# In the order of the panel's "Show" list.
_LAYERS = ("emphysema", "subtypes", "density mask", "statistic", "harmonized scan")
_STATISTIC_WINDOWS = {"adaptive": (0, 6), "published": (-975, -945)}


class EmphysemaTest(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("Emphysema Test")
        parent.categories = [translate("qSlicerAbstractCoreModule", "SteadyCT")]
        parent.contributors = ["The SteadyCT developers"]
        parent.helpText = _(
            "Maps and scores emphysema in a chest CT of any kernel and dose. Choose a scan and "
            "press Apply. For research, not for diagnosis.<p>Method: after Vegas-Sánchez-Ferrero "
            "et al., <i>Derivation of a test statistic for emphysema quantification</i>, 2016."
        )
        parent.acknowledgementText = _(
            "The model was fitted to labelled patches from the Chest Imaging Platform."
        )


class EmphysemaTestLogic(ScriptedLoadableModuleLogic):
    """Keeps its last `analysis`, so that the significance can change without another run."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self.forget()

    def forget(self) -> None:
        """Let go of the last analysis and its memory."""
        self.analysis: Any = None
        self._nodes: dict[str, Node] = {}

    def hasAnalysis(self) -> bool:
        """Whether the last run's outputs are all still in the scene."""
        return self.analysis is not None and all(
            map(slicer.mrmlScene.IsNodePresent, self._nodes.values())
        )

    def process(
        self,
        volume: Node,
        segmentation: Node = None,
        *,
        progress: Progress | None = None,
        **options: Any,
    ) -> dict[str, Node]:
        """Run `steadyct.analyze` with its options, and return the new nodes by role.

        Given a volume that SteadyCT stabilized or harmonized, this analyses its original.
        """
        ensure_libraries()
        from steadyct.emphysema.legend import (
            DENSITY_MASK_SEGMENTS,
            level_segments,
            subtype_segments,
        )
        from steadyct.mrml.images import image_of, segments_image
        from steadyct.mrml.outputs import LUNG_WINDOW, adding_outputs
        from steadyct.mrml.tables import Series

        volume, roles = original_of(volume), anatomy_roles(segmentation)
        image = image_of(volume)
        labels = segments_image(segmentation, roles, volume) if roles else None

        def work(part: Progress) -> tuple[Any, list[Any]]:
            analysis = steadyct.analyze(
                image, segmentation=labels, progress=part.part(0, 0.9), **options
            )
            return analysis, _draw(analysis, part.part(0.9, 1, _("Drawing")))

        analysis, (levels, subtypes, mask, statistic, harmonized) = run_in_background(
            work, progress
        )
        test, lungs = analysis.emphysema, analysis.counts["whole_lung"]
        with adding_outputs(volume, image, {"options": analysis.options}) as outputs:
            outputs.labelmap(
                "emphysema",
                levels,
                level_segments(test.significance, test.null_model),
                _("Emphysema"),
            )
            outputs.labelmap("subtypes", subtypes, subtype_segments(), _("Subtype"))
            outputs.labelmap("density mask", mask, DENSITY_MASK_SEGMENTS, _("Density mask"))
            outputs.volume("statistic", statistic, _STATISTIC_WINDOWS[test.null_model])
            outputs.volume("harmonized scan", harmonized, LUNG_WINDOW)
            _fillScores(outputs.table("scores", []), analysis)
            series = [
                Series(_("As scanned"), *lungs.original.curve()),
                Series(_("Harmonized"), *lungs.harmonized.curve()),
            ]
            outputs.chart("lung histogram", ("HU", _("% of voxels")), series)
        self.analysis, self._nodes = analysis, outputs.nodes
        return outputs.nodes

    def setSignificance(self, significance: float) -> None:
        """Redraw the last run's overlays and scores."""
        from steadyct.emphysema.legend import level_segments
        from steadyct.mrml.outputs import name_colours

        self.analysis = self._lastAnalysis().at_significance(significance)
        test, overlays = self.analysis.emphysema, [self._nodes[role] for role in _LAYERS[:2]]
        for values_in, node in zip((test.levels_in, test.subtypes_in), overlays, strict=True):
            test.paint(values_in, slicer.util.arrayFromVolume(node))
        name_colours(
            overlays[0].GetDisplayNode().GetColorNode(),
            level_segments(test.significance, test.null_model),
        )
        for node in overlays:
            node.SetAttribute(
                RECORD,
                json.dumps(
                    {**json.loads(node.GetAttribute(RECORD)), "options": self.analysis.options}
                ),
            )
            node.StorableModified()
            slicer.util.arrayFromVolumeModified(node)
        _fillScores(self._nodes["scores"], self.analysis)

    def writeReport(self, path: str, *, progress: Progress | None = None) -> None:
        """Write the last run's one-page PDF."""
        from steadyct.report.save import save_report

        analysis = self._lastAnalysis()
        run_in_background(lambda _part: save_report(analysis, path), progress)

    def _lastAnalysis(self) -> Any:
        if not self.hasAnalysis():
            raise InputError(_("Run the test first."))
        return self.analysis


def _draw(analysis: Any, progress: Progress) -> list[Any]:
    """Return the voxels of `_LAYERS`, drawn straight into VTK's memory."""
    from steadyct.mrml.images import Voxels

    test, scan = analysis.emphysema, analysis.anatomy.scan
    maps = (
        (test.levels_in, "uint8"),
        (test.subtypes_in, "uint8"),
        (test.density_mask_in, "uint8"),
        (test.statistic_in, "float32"),
    )
    layers = []
    for values_in, kind in maps:
        layers.append(Voxels.blank(scan.source, kind))
        test.paint(values_in, layers[-1].array)
        progress.report(len(layers) / len(_LAYERS))
    harmonized = Voxels.empty(scan.source, "int16")
    scan.store(analysis.harmonization.hu, harmonized.array, restore_padding=True)
    return [*layers, harmonized]


def _fillScores(table: Node, analysis: Any) -> None:
    from steadyct.analysis.dictionary import REGION_SCORES
    from steadyct.mrml.tables import fill_table
    from steadyct.report.table import flattened
    from steadyct.report.wording import SCORE_COLUMNS, headline, main_regions, region_title

    rows = []
    for name in main_regions(analysis.regions):
        scores = flattened(analysis.regions[name])
        rows.append(
            {
                "Region": region_title(name),
                **{
                    heading: round(scores[key], 2)
                    for heading, (key, _style) in SCORE_COLUMNS.items()
                },
            }
        )
    fill_table(
        table,
        rows,
        {heading: REGION_SCORES[key] for heading, (key, _style) in SCORE_COLUMNS.items()},
    )
    table.SetAttribute(
        SUMMARY, "\n".join([headline(analysis.regions["whole_lung"]), *analysis.warnings])
    )
    table.SetAttribute(RECORD, json.dumps(analysis.results))


class EmphysemaTestWidget(Panel):
    logicClass = EmphysemaTestLogic
    options = ANALYSIS_OPTIONS

    def setupModule(self) -> None:
        self.controls["segmentation"] = node_control(self.ui.segmentationSelector)
        self.ui.significance.connect("valueChanged(double)", self.changeSignificance)
        self.ui.layerChoice.connect("currentIndexChanged(int)", self.showLayer)
        self.addAction(self.ui.reportButton, self.saveReport, self.whyNoReport)
        self.addObserver(slicer.mrmlScene, slicer.mrmlScene.StartCloseEvent, self.forgetAnalysis)

    def forgetAnalysis(self, *_event: object) -> None:
        self.logic.forget()

    def whyNoReport(self) -> str:
        return "" if self.logic.hasAnalysis() else _("Press Apply first.")

    def apply(self, progress: Progress) -> None:
        nodes = self.logic.process(
            self.value("input"),
            self.value("segmentation"),
            progress=progress,
            **self.optionValues(),
        )
        for role in _LAYERS:
            self.logic.getParameterNode().SetNodeReferenceID(role, nodes[role].GetID())
        self.showResults(nodes)
        self.showLayer(self.ui.layerChoice.currentIndex)

    def changeSignificance(self, significance: float) -> None:
        if self.logic.hasAnalysis():
            self.logic.setSignificance(significance)
            self.refreshResults()
        elif (
            self.logic.getParameterNode().GetNodeReference(_LAYERS[0])
            and not self.isChangingControls
        ):
            self.ui.statusLabel.text = _("Press Apply to use this significance.")

    def showLayer(self, index: int) -> None:
        node = self.logic.getParameterNode().GetNodeReference(_LAYERS[index])
        if node is not None and node.IsA("vtkMRMLLabelMapVolumeNode"):
            show_overlay(node.GetNodeReference(SOURCE), node)
        elif node is not None:
            show_overlay(node, None)

    def saveReport(self, progress: Progress) -> None:
        path = qt.QFileDialog.getSaveFileName(
            self.parent, _("Save report"), "report.pdf", "PDF (*.pdf)"
        )
        if path:
            self.logic.writeReport(path, progress=progress)
            self.ui.statusLabel.text = _("Saved {path}.").format(path=path)


class EmphysemaTestTest(ScriptedLoadableModuleTest):
    def test_one_press_finds_the_emphysema_and_significance_narrows_it(self) -> None:
        from steadyct.mrml.selftest import column, open_with_chest, output

        widget, chest, _volume = open_with_chest("EmphysemaTest")
        widget.ui.applyButton.click()
        overlay = slicer.util.arrayFromVolume(output("emphysema"))
        self.assertGreater(overlay[chest.core("emphysema")].astype(bool).mean(), 0.9)
        self.assertLess(
            overlay[: len(overlay) // 3].astype(bool).sum(), 0.01 * overlay.astype(bool).sum()
        )
        affected, voxels = column(output("scores"), "Emphysema, %")[0], overlay.astype(bool).sum()
        widget.ui.significance.value = 0.001
        narrowed = column(output("scores"), "Emphysema, %")[0] / affected
        self.assertLess(narrowed, 0.95)
        self.assertAlmostEqual(overlay.astype(bool).sum() / voxels, narrowed, delta=0.01)
