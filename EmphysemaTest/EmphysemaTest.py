"""The Emphysema Test module: from a raw chest CT to an overlay, scores and a report."""

from __future__ import annotations

import sys
from collections.abc import Callable
from itertools import count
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
from steadyct.mrml.analysis.run import SEGMENTS, Run
from steadyct.mrml.background import run_in_background
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.panel.base import Panel
from steadyct.mrml.panel.controls import node_control
from steadyct.mrml.scene.nodes import (
    newest_output,
    original_of,
    record_of,
    root_of,
    run_of,
)
from steadyct.mrml.selftest import column, output, panel_with_chest
from steadyct.mrml.views.framing import frame_all, go_to
from steadyct.mrml.views.layers import edit_segments, refresh_legends, set_lung_window, show_scan
from steadyct.options import ANALYSIS_OPTIONS
from steadyct.progress import Progress

Node = Any

# In the order of the panel's "Show" list.
_LAYERS = ("emphysema", "subtypes", "density mask", "anatomy map", "statistic", "harmonized scan")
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
    """Works on one run at a time: its last, the one that `recall` names, or the scene's newest."""

    def __init__(self) -> None:
        ScriptedLoadableModuleLogic.__init__(self)
        self._run: Run | None = None

    def process(
        self,
        volume: Node,
        segmentation: Node = None,
        *,
        earlier: Node = None,
        progress: Progress | None = None,
        onOverlay: Callable[[], object] = lambda: None,
        **options: Any,
    ) -> dict[str, Node]:
        """Run `steadyct.analyze` with its options, and return the new nodes by role.

        Given a volume that SteadyCT stabilized or harmonized, this analyses its original. An
        `earlier` scan is analysed too, with the segments of its last run, and the result gains a
        table of the "change". `onOverlay` is called as soon as there is something to show.
        """
        ensure_libraries()
        from steadyct.mrml.analysis.analyse import analyse, analyse_two_visits

        volume, progress = original_of(volume), progress or Progress()
        if earlier is None:
            self._run = analyse(volume, segmentation, options, progress, onOverlay)
        else:
            scans = original_of(earlier), volume
            self._run = analyse_two_visits(scans, segmentation, options, progress, onOverlay)
        return self._run.nodes

    def recall(self, scores: Node) -> None:
        """Turn to the run that made this table of scores; with None, let go of the last one."""
        if self._run is None or self._run.scores is not scores:
            self._run = Run(scores) if scores else None

    @property
    def run(self) -> Run:
        """The run that the other methods work on."""
        if not (self._run and slicer.mrmlScene.IsNodePresent(self._run.scores)):
            self.recall(newest_output(["scores"]))
        if self._run is None:
            raise InputError(_("Run the test first."))
        return self._run

    @property
    def analysis(self) -> Any:
        """The run's `steadyct.Analysis`; from a reopened scene, all of it but `harmonization`."""
        return self.run.findings()

    def setSignificance(self, significance: float, *, progress: Progress | None = None) -> None:
        """Redraw the run's overlays, scores and changes."""
        ensure_libraries()
        from steadyct.mrml.analysis.analyse import set_significance

        set_significance(self.run, significance, progress)

    def writeReport(self, path: str, *, progress: Progress | None = None) -> None:
        """Write the run's one-page PDF."""
        findings = self.run.findings(progress)
        from steadyct.report.save import save_report

        # Once begun, the file is written, so this part does not pretend to be cancellable.
        run_in_background(lambda _part: save_report(findings, path), None)

    def writeChangeReport(self, path: str, *, progress: Progress | None = None) -> None:
        """Write the one-page PDF of the change since the earlier scan."""
        ensure_libraries()
        from steadyct.mrml.analysis.analyse import follow_up_in
        from steadyct.report.follow_up import save_change_page

        follow_up = follow_up_in(self.run, progress)
        run_in_background(lambda _part: save_change_page(follow_up, path), None)

    def dicomFiles(self) -> list[str]:
        """Return the files of the run's scan, which DICOM results refer to."""
        ensure_libraries()
        from steadyct.mrml.inputs.scan import dicom_files

        if not (files := dicom_files(original_of(self.run.scores))):
            raise InputError(
                _(
                    "DICOM results join the study of the scan, but this scan is not in Slicer's "
                    "DICOM database. Load it through the DICOM module."
                )
            )
        return files

    def writeDicom(self, folder: str, *, progress: Progress | None = None) -> list[Path]:
        """Write the run as `steadyct.save_dicom` does. The files name the patient."""
        files = self.dicomFiles()
        ensure_libraries("highdicom")
        findings = self.run.findings(progress)
        return run_in_background(
            lambda part: steadyct.save_dicom(findings, files, folder, progress=part), progress
        )

    def makeSegments(self) -> Node:
        """Return the run's lungs or lobes, airways and aorta as segments to correct."""
        ensure_libraries()
        from steadyct.mrml.scene.outputs import adding_outputs

        if (labelmap := self.run.nodes.get("anatomy map")) is None:
            raise InputError(_("This run has no map of the anatomy. Run the test again."))
        with adding_outputs(original_of(labelmap), {}) as outputs:
            return outputs.segmentation("anatomy", labelmap)


class EmphysemaTestWidget(Panel):
    logicClass = EmphysemaTestLogic
    options = ANALYSIS_OPTIONS
    optionForms: ClassVar = {"significance": "resultControls"}
    tables: ClassVar = {"scores": ("lung histogram",), "change": ()}
    scanControls = ("segmentation", "earlier")

    def setupModule(self) -> None:
        self._lastFolder = Path(slicer.app.defaultScenePath)
        self.results.addAboveTable(self.ui.resultControls)
        self.results.addBelowTable(self.ui.resultButtons)
        self.controls["earlier"] = node_control(self.ui.earlierSelector)
        self.controls["segmentation"] = node_control(self.ui.segmentationSelector)
        self.ui.significance.connect("valueChanged(double)", self.changeSignificance)
        self.ui.layerChoice.connect("currentIndexChanged(int)", self.showLayer)
        for signal in ("cellClicked(int,int)", "cellActivated(int,int)"):
            self.ui.table.connect(signal, self.goToRegion)
        self.addAction(self.ui.reportButton, self.saveReport, self.whyNoReport)
        self.addAction(self.ui.dicomButton, self.saveDicom, self.whyNoReport)
        self.addAction(self.ui.correctButton, self.correctAnatomy, self.whyNoCorrection)

    def scan(self) -> Node:
        return root_of(self.value("input"))

    def tableToShow(self) -> Node:
        """Return the change since the earlier scan that is chosen, or else the scores."""
        scores = newest_output(["scores"], self.scan())
        earlier = scores and Run(scores).earlier
        if earlier and earlier.scan is not None and earlier.scan is root_of(self.value("earlier")):
            return run_of(scores)["change"]
        return scores

    def refreshResults(self, *_event: object) -> None:
        super().refreshResults()
        if scores := self.outputs.get("scores"):
            with self.settings.changing():
                self.ui.significance.value = record_of(scores)["options"]["significance"]

    def refresh(self) -> None:
        self.logic.recall(self.outputs.get("scores"))
        super().refresh()
        self.ui.resultControls.enabled = self.ui.inputs.enabled

    def whyNoReport(self) -> str:
        return str(self.logic.run.obstacle() if self.outputs else _("Press Apply first."))

    def whyNoCorrection(self) -> str:
        return "" if "anatomy map" in self.outputs else _("Press Apply first.")

    def apply(self, progress: Progress) -> None:
        try:
            self.logic.process(
                self.value("input"),
                self.value("segmentation"),
                earlier=self.value("earlier"),
                progress=progress,
                onOverlay=self.showResults,
                **self.optionValues(),
            )
        finally:
            # After a late cancel, this brings back the last run's overlay.
            if self.outputs:
                self.showLayer()

    def showScan(self) -> None:
        """With a scan that has results, bring back what they were made with."""
        if not self.outputs:
            super().showScan()
            return
        if self.value("segmentation") is None:
            self.controls["segmentation"].set(self.outputs["scores"].GetNodeReference(SEGMENTS))
        self.showResults()

    def showResults(self) -> None:
        set_lung_window(self.scan())
        self.showLayer()
        if "lung surface" in self.outputs:
            frame_all(self.outputs["lung surface"])
        self.goToRegion(0)

    def showLayer(self, *_signal: object) -> None:
        node = self.outputs.get(_LAYERS[self.ui.layerChoice.currentIndex])
        surfaces = [self.outputs[role] for role in _SURFACES if role in self.outputs]
        if node is None or node.IsA("vtkMRMLLabelMapVolumeNode"):
            show_scan(self.scan(), node, surfaces)
        else:
            show_scan(node, None, surfaces)

    def goToRegion(self, row: int, _column: int = 0) -> None:
        places, overlay = self.results.text.places, self.outputs.get("emphysema")
        if overlay and places and (place := places[row]):
            self.showLayer()
            go_to(overlay, place)

    def changeSignificance(self, significance: float) -> None:
        if self.settings.isChanging or not self.outputs:
            return
        if reason := self.whyNoReport():
            self.results.say(reason)
        elif self.logic.run.is_in_memory:
            with slicer.util.WaitCursor():
                self.logic.setSignificance(significance)
        else:
            self.run(lambda progress: self.logic.setSignificance(significance, progress=progress))
        refresh_legends()

    def saveReport(self, progress: Progress) -> None:
        suggestion = str(self._lastFolder / "report.pdf")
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
        showsChange = self.results.table is self.outputs.get("change")
        write = self.logic.writeChangeReport if showsChange else self.logic.writeReport
        write(str(path), progress=progress)
        self._lastFolder = path.parent
        self.results.say(_("Saved {path}.").format(path=path))

    def saveDicom(self, progress: Progress) -> None:
        # Refuse a scan that is not from DICOM before asking for a folder.
        self.logic.dicomFiles()
        title = _("Save as DICOM. These files name the patient.")
        if chosen := qt.QFileDialog.getExistingDirectory(self.parent, title, str(self._lastFolder)):
            # A folder holds one analysis, so a second one must not go where the first is.
            folders = (Path(chosen, f"SteadyCT {number}") for number in count(1))
            folder = next(folder for folder in folders if not folder.exists())
            self.logic.writeDicom(str(folder), progress=progress)
            self._lastFolder = Path(chosen)
            self.results.say(_("Saved in {path}.").format(path=folder))

    def correctAnatomy(self, _progress: Progress) -> None:
        if self.value("segmentation") is None:
            self.controls["segmentation"].set(self.logic.makeSegments())
        self.results.say(_("Press Apply to score the corrected segments."))
        edit_segments(self.value("segmentation"), self.scan())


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
