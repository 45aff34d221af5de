"""The Emphysema Test module: from a raw chest CT to an overlay, scores and a report."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any, ClassVar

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
from steadyct.mrml import views
from steadyct.mrml.background import run_in_background
from steadyct.mrml.controls import node_control
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.panel import Panel
from steadyct.mrml.scene import (
    OWNS,
    newest_output,
    original_of,
    other_version,
    record_of,
    referenced,
    root_of,
    run_of,
)
from steadyct.mrml.selftest import column, output, panel_with_chest
from steadyct.options import ANALYSIS_OPTIONS
from steadyct.progress import Progress

Node = Any

# In the order of the panel's "Show" list.
_LAYERS = ("emphysema", "subtypes", "density mask", "anatomy map", "statistic", "harmonized scan")
_NEEDED = {"emphysema", "subtypes", "anatomy map", "harmonized scan"}
_SURFACES = ("lung surface", "emphysema surface")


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
    """Works on one run at a time: its last, or the one that `recall` names."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self._scores: Node = None
        self._analysis: Any = None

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
        from steadyct.mrml.maps import Drawing
        from steadyct.mrml.segments import supplied_anatomy
        from steadyct.mrml.source import read_scan

        volume = original_of(volume)
        image = read_scan(volume, progress)
        labels = supplied_anatomy(segmentation, volume)

        def work(part: Progress) -> Drawing:
            analysis = steadyct.analyze(
                image, segmentation=labels, progress=part.part(0, 0.9), **options
            )
            return Drawing.of(analysis, part.part(0.9, 1, _("Drawing")))

        drawing = run_in_background(work, progress)
        nodes = drawing.add_to_scene(volume)
        self._scores, self._analysis = nodes["scores"], drawing.analysis
        return nodes

    def recall(self, scores: Node) -> None:
        """Turn to the run that made this table of scores; with None, let go of the last one."""
        if scores is not self._scores:
            self._scores, self._analysis = scores, None

    def whyNoAnalysis(self) -> str:
        """Say why the run's significance cannot change, nor its report be saved; "" if they can."""
        nodes = self._outputs()
        if not nodes:
            return str(_("Press Apply first."))
        if version := other_version(nodes["scores"]):
            return str(_("These results are from SteadyCT {}. Press Apply.").format(version))
        kept = [node for node in referenced(nodes["scores"], OWNS) if node.GetImageData()]
        if not (nodes.keys() >= _NEEDED and len(kept) >= 2 and root_of(nodes["scores"])):
            return str(_("Some of this run's volumes are missing. Press Apply."))
        return ""

    def isRestored(self) -> bool:
        """Whether the run is in memory. Taking it up from a reopened scene takes some seconds."""
        return self._analysis is not None

    @property
    def analysis(self) -> Any:
        """The run's `steadyct.Analysis`; from a reopened scene, all of it but `harmonization`."""
        return self._findings(None)

    def setSignificance(self, significance: float, *, progress: Progress | None = None) -> None:
        """Redraw the run's overlays and scores."""
        self._analysis = self._findings(progress).at_significance(significance)
        from steadyct.mrml.maps import redraw

        redraw(self._outputs(), self._analysis)

    def writeReport(self, path: str, *, progress: Progress | None = None) -> None:
        """Write the run's one-page PDF."""
        findings = self._findings(progress)
        from steadyct.report.save import save_report

        # Once begun, the file is written, so this part does not pretend to be cancellable.
        run_in_background(lambda _part: save_report(findings, path), None)

    def makeSegments(self) -> Node:
        """Return the run's lungs or lobes, airways and aorta as segments to correct."""
        ensure_libraries()
        from steadyct.mrml.outputs import adding_outputs

        labelmap = self._outputs().get("anatomy map")
        if labelmap is None:
            raise InputError(_("Press Apply first."))
        with adding_outputs(original_of(labelmap), {}) as outputs:
            return outputs.segmentation("anatomy", labelmap)

    def _findings(self, progress: Progress | None) -> Any:
        if reason := self.whyNoAnalysis():
            raise InputError(reason)
        if self._analysis is None:
            ensure_libraries()
            from steadyct.mrml.saved import restore_findings

            self._analysis = restore_findings(self._outputs(), progress)
        # Another Logic may have changed it since.
        significance = record_of(self._scores)["options"]["significance"]
        if significance != self._analysis.options["significance"]:
            self._analysis = self._analysis.at_significance(significance)
        return self._analysis

    def _outputs(self) -> dict[str, Node]:
        if not (self._scores and slicer.mrmlScene.IsNodePresent(self._scores)):
            self.recall(newest_output(["scores"]))
        return run_of(self._scores) if self._scores else {}


class EmphysemaTestWidget(Panel):
    logicClass = EmphysemaTestLogic
    options = ANALYSIS_OPTIONS
    optionForms: ClassVar = {"significance": "resultControls"}
    tables: ClassVar = {"scores": ("lung histogram",)}

    def setupModule(self) -> None:
        self._reportFolder = Path(slicer.app.defaultScenePath)
        self.results.addAboveTable(self.ui.resultControls)
        self.results.addBelowTable(self.ui.correctButton)
        self.controls["segmentation"] = node_control(self.ui.segmentationSelector)
        self.ui.significance.connect("valueChanged(double)", self.changeSignificance)
        self.ui.layerChoice.connect("currentIndexChanged(int)", self.showLayer)
        for signal in ("cellClicked(int,int)", "cellActivated(int,int)"):
            self.ui.table.connect(signal, self.goToRegion)
        self.addAction(self.ui.reportButton, self.saveReport, self.whyNoReport)
        self.addAction(self.ui.correctButton, self.correctAnatomy, self.whyNoCorrection)

    def scan(self) -> Node:
        return root_of(self.value("input"))

    def refreshResults(self, *_event: object) -> None:
        super().refreshResults()
        if scores := self.outputs.get("scores"):
            with self.changingControls():
                self.ui.significance.value = record_of(scores)["options"]["significance"]

    def refresh(self) -> None:
        self.logic.recall(self.outputs.get("scores"))
        super().refresh()
        self.ui.resultControls.enabled = self.ui.inputs.enabled

    def whyNoReport(self) -> str:
        return str(self.logic.whyNoAnalysis() if self.outputs else _("Press Apply first."))

    def whyNoCorrection(self) -> str:
        return "" if "anatomy map" in self.outputs else _("Press Apply first.")

    def apply(self, progress: Progress) -> None:
        self.logic.process(
            self.value("input"),
            self.value("segmentation"),
            progress=progress,
            **self.optionValues(),
        )
        self.showScan()

    def showScan(self) -> None:
        if not self.outputs:
            super().showScan()
            return
        views.set_lung_window(self.scan())
        self.showLayer()
        if "lung surface" in self.outputs:
            views.frame_all(self.outputs["lung surface"])
        self.goToRegion(0)

    def showLayer(self, *_signal: object) -> None:
        node = self.outputs.get(_LAYERS[self.ui.layerChoice.currentIndex])
        surfaces = [self.outputs[role] for role in _SURFACES if role in self.outputs]
        if node is None or node.IsA("vtkMRMLLabelMapVolumeNode"):
            views.show_scan(self.scan(), node, surfaces)
        else:
            views.show_scan(node, None, surfaces)

    def goToRegion(self, row: int, _column: int = 0) -> None:
        places, overlay = self.results.sheet.places, self.outputs.get("emphysema")
        if overlay and places and (place := places[row]):
            self.showLayer()
            views.go_to(overlay, place)

    def changeSignificance(self, significance: float) -> None:
        if self.isChangingControls or not self.outputs:
            return
        if reason := self.logic.whyNoAnalysis():
            self.results.say(reason)
        elif self.logic.isRestored():
            with slicer.util.WaitCursor():
                self.logic.setSignificance(significance)
        else:
            self.run(lambda progress: self.logic.setSignificance(significance, progress=progress))
        views.refresh_legends()

    def saveReport(self, progress: Progress) -> None:
        suggestion = str(self._reportFolder / "report.pdf")
        typed = qt.QFileDialog.getSaveFileName(
            self.parent, _("Save report"), suggestion, "PDF (*.pdf)"
        )
        if not typed:
            return
        path = Path(typed if typed.lower().endswith(".pdf") else f"{typed}.pdf")
        # The dialog asked only about the name as it was typed.
        if path != Path(typed) and path.exists():
            question = _("{name} already exists. Replace it?").format(name=path.name)
            if not slicer.util.confirmYesNoDisplay(question, textFormat=qt.Qt.PlainText):
                return
        self.logic.writeReport(str(path), progress=progress)
        self._reportFolder = path.parent
        self.results.say(_("Saved {path}.").format(path=path))

    def correctAnatomy(self, _progress: Progress) -> None:
        if self.value("segmentation") is None:
            self.controls["segmentation"].set(self.logic.makeSegments())
        self.results.say(_("Press Apply to score the corrected segments."))
        views.edit_segments(self.value("segmentation"), self.scan())


class EmphysemaTestTest(ScriptedLoadableModuleTest):
    def test_one_press_gives_the_packages_scores_and_significance_narrows_them(self) -> None:
        with panel_with_chest("EmphysemaTest") as (widget, chest, _volume):
            widget.ui.applyButton.click()
            expected = steadyct.analyze(chest.image).regions
            self.assertEqual(record_of(output("scores"))["regions"], expected)
            self.assertIn(
                f"{expected['whole_lung']['affected_percent']:.1f}%", widget.ui.figuresLabel.text
            )
            overlay = slicer.util.arrayFromVolume(output("emphysema"))
            self.assertGreater(overlay[chest.core("emphysema")].astype(bool).mean(), 0.9)
            affected, voxels = column(output("scores"), "Emphysema, %")[0], (overlay > 0).sum()
            self.assertLess((overlay[: len(overlay) // 3] > 0).sum(), 0.01 * voxels)
            widget.ui.significance.value = 0.001
            narrowed = column(output("scores"), "Emphysema, %")[0] / affected
            self.assertLess(narrowed, 1)
            self.assertAlmostEqual((overlay > 0).sum() / voxels, narrowed, delta=0.005)
