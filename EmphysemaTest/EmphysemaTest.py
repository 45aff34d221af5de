"""The Emphysema Test module: from a raw chest CT to an overlay, scores and a report."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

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
from steadyct.anatomy.structures import Fissure
from steadyct.errors import InputError
from steadyct.mrml.analysis.run import Run
from steadyct.mrml.background import run_in_background
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.inputs.references import picked_for
from steadyct.mrml.lobes.controls import FISSURE_LAYER, LOBE_BUTTONS
from steadyct.mrml.lobes.points import point_list
from steadyct.mrml.pairs.views import CHANGE_MAP, go_to_loss, show_visits
from steadyct.mrml.panel.base import Panel
from steadyct.mrml.panel.declarations import Button, Input, Layer, SavedFile, Table
from steadyct.mrml.panel.file_dialogs import FileDialogs
from steadyct.mrml.panel.layer_choice import LayerChoice
from steadyct.mrml.panel.second_scans import SecondScans
from steadyct.mrml.scene.fingerprints import depend_on, inputs_of, why_outdated
from steadyct.mrml.scene.nodes import (
    ROLE,
    SEGMENTS,
    newest_output,
    original_of,
    record_of,
    root_of,
)
from steadyct.mrml.scene.panel_text import PanelText
from steadyct.mrml.selftest import column, output, panel_with_chest
from steadyct.mrml.startup import start_up
from steadyct.mrml.views.framing import frame_all, go_to
from steadyct.mrml.views.layers import (
    edit_segments,
    refresh_legends,
    scan_on_view,
    set_lung_window,
)
from steadyct.mrml.views.layouts import shows_pair
from steadyct.options import ANALYSIS_OPTIONS, SAME_PATIENT
from steadyct.progress import Progress

Node = Any

_NORMAL_AND_UNCLASSIFIED = (1, 4)
_EMPHYSEMA_IN_3D = ("lung surface", "emphysema surface")

LAYERS = (
    Layer(
        _("Change, side by side"), CHANGE_MAP, table="change", show=show_visits, go_to=go_to_loss
    ),
    Layer(
        _("Air trapping"),
        "air trapping map",
        ("lung surface",),
        in_3d=True,
        not_in_3d=_NORMAL_AND_UNCLASSIFIED,
        table="air trapping",
    ),
    Layer(_("Emphysema by certainty"), "emphysema", _EMPHYSEMA_IN_3D),
    Layer(_("Emphysema by subtype"), "subtypes", ("lung surface",), in_3d=True),
    Layer(_("Density mask (below -950 HU)"), "density mask", ("lung surface",), in_3d=True),
    Layer(_("Lungs and lobes"), "anatomy map", in_3d=True),
    FISSURE_LAYER,
    Layer(_("Test statistic"), "statistic", _EMPHYSEMA_IN_3D),
    Layer(_("Harmonized scan"), "harmonized scan", _EMPHYSEMA_IN_3D),
)

INPUTS = (
    Input(
        "segmentation",
        _("Anatomy"),
        _("Your own lungs, lobes, trachea or aorta, known by their names."),
        _("Found at each run"),
        "vtkMRMLSegmentationNode",
    ),
)

TABLES = (
    Table("scores", ("lung histogram",), SavedFile("report.pdf", "writeReport")),
    Table(
        "change",
        report=SavedFile("change.pdf", "writeChangeReport"),
        second_scan=Input(
            "earlier",
            _("Earlier scan"),
            _("An earlier scan of the same patient, to measure the change since then."),
            _("No earlier scan"),
        ),
    ),
    Table(
        "air trapping",
        report=SavedFile("air-trapping.pdf", "writeAirTrappingReport"),
        second_scan=Input(
            "expiration",
            _("Expiration"),
            _("The same patient after a breath out, to map air trapping."),
            _("No expiration"),
        ),
    ),
)

BUTTONS = (
    Button(
        "correct",
        _("Correct anatomy…"),
        _("Open the lungs and lobes in the Segment Editor. Then come back and press Apply."),
        lambda widget, _progress: widget.correctAnatomy(),
        lambda widget: "" if "anatomy map" in widget.outputs else _("Press Apply first."),
    ),
    Button(
        "csv",
        _("Save table…"),
        _("Save every score of every region as CSV."),
        lambda widget, _progress: widget.saveTable(),
    ),
    Button(
        "dicom",
        _("Save as DICOM…"),
        _("Write segments, measurements, report and harmonized series. They name the patient."),
        lambda widget, progress: widget.saveDicom(progress),
    ),
    *LOBE_BUTTONS,
)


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
        slicer.app.connect("startupCompleted()", start_up)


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
        expiration: Node = None,
        same_patient: bool = SAME_PATIENT.default,
        progress: Progress | None = None,
        onOverlay: Callable[[], object] = lambda: None,
        **options: Any,
    ) -> dict[str, Node]:
        """Run `steadyct.analyze` with its options, and return the new nodes by role.

        Given a volume that SteadyCT stabilized or harmonized, this analyses its original. An
        `earlier` scan is analysed too, with the segments of its last run, and the result gains a
        table of the "change"; with an `expiration` instead, it gains one of "air trapping". Neither
        keeps the resolution. `onOverlay` is called as soon as there is something to show.
        """
        ensure_libraries()
        from steadyct.mrml.analysis.analyse import analyse
        from steadyct.mrml.pairs.air_trapping import analyse_with_expiration
        from steadyct.mrml.pairs.follow_up import analyse_two_visits

        volume, progress = original_of(volume), progress or Progress()
        if earlier is not None and expiration is not None:
            raise InputError(_("Choose an earlier scan or an expiration, not both."))
        if earlier is not None:
            scans = original_of(earlier), volume
            self._run = analyse_two_visits(
                scans, segmentation, options, same_patient, progress, onOverlay
            )
        elif expiration is not None:
            scans = volume, original_of(expiration)
            self._run = analyse_with_expiration(scans, segmentation, options, progress, onOverlay)
        else:
            self._run = analyse(volume, segmentation, options, progress, onOverlay)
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
        from steadyct.mrml.pairs.follow_up import set_significance

        set_significance(self.run, significance, progress)

    def writeReport(self, path: str, *, title: str = "", progress: Progress | None = None) -> None:
        """Write the run's one-page PDF. Only its `title` can name the patient."""
        findings = self.run.findings(progress)
        from steadyct.report.save import save_report

        # Once begun, the file is written, so this part does not pretend to be cancellable.
        run_in_background(lambda _part: save_report(findings, path, title=title), None)

    def fissurePoints(self, fissure: str) -> Node:
        """Return the scan's point list. Points that are added next mark this fissure."""
        return point_list(self.run.scan, Fissure(fissure))

    def mendLobes(self, *, progress: Progress | None = None) -> None:
        """Fit the run's lobes to the scan's `fissurePoints`, and score them again."""
        ensure_libraries()
        from steadyct.mrml.lobes.mend import mend_run

        mend_run(self.run, progress)

    def writeLobePage(
        self, path: str, *, title: str = "", progress: Progress | None = None
    ) -> None:
        """Write the run's one-page PDF of lobes and fissures."""
        findings = self.run.findings(progress)
        from steadyct.report.save import save_lobe_page

        run_in_background(lambda _part: save_lobe_page(findings, path, title=title), None)

    def writeChangeReport(
        self, path: str, *, title: str = "", progress: Progress | None = None
    ) -> None:
        """Write the one-page PDF of the change since the earlier scan."""
        ensure_libraries()
        from steadyct.mrml.pairs.follow_up import follow_up_in
        from steadyct.report.pairs.save import save_page

        follow_up = follow_up_in(self.run, progress)
        run_in_background(lambda _part: save_page(follow_up, path, title=title), None)

    def writeAirTrappingReport(
        self, path: str, *, title: str = "", progress: Progress | None = None
    ) -> None:
        """Write the one-page PDF about air trapping."""
        ensure_libraries()
        from steadyct.mrml.pairs.air_trapping import air_trapping_in
        from steadyct.report.pairs.save import save_page

        trapping = air_trapping_in(self.run, progress)
        run_in_background(lambda _part: save_page(trapping, path, title=title), None)

    def writeTable(self, path: str, role: str = "scores") -> None:
        """Write the run's scores, or its table with another role, as CSV with every column."""
        from steadyct.io.folders.staging import staged_file
        from steadyct.report.table import region_rows, write_csv

        if (table := self.run.nodes.get(role)) is None:
            raise InputError(_('This run has no table "{role}".').format(role=role))
        if reason := why_outdated(table):
            raise InputError(reason)
        with staged_file(path) as staged:
            write_csv(staged, region_rows(record_of(table)))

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
            segments = outputs.segmentation("anatomy", labelmap)
        depend_on(self.run.scores, segments)
        return segments


class EmphysemaTestWidget(Panel):
    logicClass = EmphysemaTestLogic
    options, inputs, tables = (*ANALYSIS_OPTIONS, SAME_PATIENT), INPUTS, TABLES

    def setupModule(self) -> None:
        self.dialogs, self.layers = FileDialogs(self.parent, self.ui), LayerChoice(self.ui, LAYERS)
        self.secondScans = SecondScans(self.ui.inputs.layout(), TABLES)
        self.addSelectors(self.secondScans.controls)
        self.controls.update(self.layers.controls)
        self.results.addAboveTable(self.ui.resultControls)
        self.results.addBelowTable(self.ui.resultButtons)
        self.ui.significance.connect("valueChanged(double)", self.changeSignificance)
        for signal in ("cellClicked(int,int)", "cellActivated(int,int)"):
            self.ui.table.connect(signal, self.goToRegion)
        self.addAction(self.ui.reportButton, self.saveReport, self.whyNoReport)
        for place, declared in enumerate(BUTTONS):
            self.addButton(declared, *divmod(place, 2))
        for control in self.secondScans.controls.values():
            control.widget.connect(control.signal, self.doubtSamePatient)

    def addButton(self, declared: Button, row: int, column: int) -> None:
        button, action = qt.QPushButton(declared.text), declared.action
        button.objectName, button.statusTip = f"{declared.name}Button", declared.help
        setattr(self.ui, button.objectName, button)
        self.ui.resultButtons.layout().addWidget(button, row, column)
        self.addAction(
            button,
            partial(self.save, action) if isinstance(action, SavedFile) else partial(action, self),
            partial(declared.obstacle, self) if declared.obstacle else self.whyNoReport,
        )

    def doubtSamePatient(self, *_signal: object) -> None:
        """The user vouched for one pair of scans, not for the next."""
        if self.settings.takesChanges:
            self.controls[SAME_PATIENT.name].set(SAME_PATIENT.default)

    def scan(self) -> Node:
        return root_of(self.value("input"))

    def tableToShow(self) -> Node:
        """Return the comparison with the second scan that is chosen, or else the scores."""
        scores = newest_output(["scores"], self.scan())
        return scores and (self.secondScans.comparison(scores) or scores)

    def resumeScan(self) -> None:
        super().resumeScan()
        self.ui.overlayBox.checked = True
        if scores := newest_output(["scores"], self.scan()):
            corrected = [n for n in inputs_of(scores) if n.GetAttribute(ROLE) == "anatomy"]
            corrected = [n for n in corrected if n is not picked_for(self.scan())]
            given = scores.GetNodeReference(SEGMENTS)
            self.controls["segmentation"].set(given or next(reversed(corrected), None))
            self.secondScans.resume(scores)

    def refreshResults(self, *_event: object) -> None:
        before = self.results.table, self.outputs.keys()
        super().refreshResults()
        if self.results.table is not before[0]:
            self.ui.printPatientBox.checked = False
        self.layers.offer(self.outputs, self.results.table)
        if self.outputs and not self.logic.run.obstacle():
            with self.settings.changing():
                options = record_of(self.outputs["scores"])["options"]
                self.ui.significance.value = options["significance"]
        self.showThreshold()
        is_redrawn = before != (self.results.table, self.outputs.keys())
        if is_redrawn and self.isAtRest and root_of(scan_on_view()) is self.scan():
            self.layers.show()

    def refresh(self) -> None:
        self.logic.recall(self.outputs.get("scores"))
        super().refresh()
        self.secondScans.refresh()
        self.ui.resultControls.enabled = self.ui.inputs.enabled

    def showThreshold(self) -> None:
        """Put the p-value that the legend ends with beside the significance."""
        from steadyct.emphysema.legend import level_segments

        level = level_segments(self.value("significance"), self.value("null_model"))[0]
        self.ui.significance.suffix = _(" (marks {threshold})").format(threshold=level.name)

    def whyNoReport(self) -> str:
        if not self.outputs:
            return str(_("Press Apply first."))
        return str(self.logic.run.obstacle() or why_outdated(self.results.table))

    def apply(self, progress: Progress) -> None:
        names = [*(declared.name for declared in INPUTS), *self.secondScans.controls]
        try:
            self.logic.process(
                self.value("input"),
                progress=progress,
                onOverlay=self.showResults,
                **{name: self.value(name) for name in names},
                **self.optionValues(),
            )
        finally:
            # After a late cancel, this brings back the last run's overlay.
            self.layers.show()

    def enter(self) -> None:
        super().enter()
        # The other modules leave their views of before and after, which have no overlay.
        if self.isAtRest and self.outputs and shows_pair():
            self.layers.show()

    def showScan(self) -> None:
        if self.outputs:
            self.showResults()
        else:
            super().showScan()

    def showResults(self) -> None:
        set_lung_window(self.scan())
        self.ui.overlayBox.checked = True
        self.layers.show()
        if "lung surface" in self.outputs:
            frame_all(self.outputs["lung surface"])
        # A layer with views of its own leaves the usual ones to these scores.
        places = PanelText.of(self.outputs["scores"]).places
        if places and places[0] and "emphysema" in self.outputs:
            go_to(self.outputs["emphysema"], places[0])
        self.goToRegion(0)

    def goToRegion(self, row: int, _column: int = 0) -> None:
        places, overlay = self.results.text.places, self.outputs.get("emphysema")
        if (layer := self.layers.layer) and layer.go_to:
            self.layers.show()
            layer.go_to(self.outputs, row)
        elif overlay and places and (place := places[row]):
            self.layers.show()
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
            self.layers.show()
        refresh_legends()

    def save(self, file: SavedFile, progress: Progress) -> None:
        if path := self.dialogs.askForFile(self.scan(), file.name):
            title = {"title": self.dialogs.patientToPrint} if path.suffix.lower() == ".pdf" else {}
            getattr(self.logic, file.write)(str(path), progress=progress, **title)
            self.results.say(_("Saved {path}.").format(path=path))

    def saveReport(self, progress: Progress) -> None:
        if report := self.declarationOf(self.results.table).report:
            self.save(report, progress)

    def saveTable(self) -> None:
        role = self.results.table.GetAttribute(ROLE)
        if path := self.dialogs.askForFile(self.scan(), f"{role}.csv"):
            self.logic.writeTable(str(path), role)
            self.results.say(_("Saved {path}.").format(path=path))

    def saveDicom(self, progress: Progress) -> None:
        # Refuse a scan that is not from DICOM before asking for a folder.
        self.logic.dicomFiles()
        # A folder holds one analysis, so a second one must not go where the first is.
        title = _("Save as DICOM. These files name the patient.")
        if folder := self.dialogs.askForNewFolder(title):
            self.logic.writeDicom(str(folder), progress=progress)
            self.results.say(_("Saved in {path}.").format(path=folder))

    def correctAnatomy(self) -> None:
        if self.value("segmentation") is None:
            self.controls["segmentation"].set(self.logic.makeSegments())
        depend_on(self.outputs["scores"], self.value("segmentation"))
        edit_segments(self.value("segmentation"), self.scan())


class EmphysemaTestTest(ScriptedLoadableModuleTest):
    def test_one_press_shows_the_packages_scores_which_narrow_and_can_be_saved(self) -> None:
        with panel_with_chest("EmphysemaTest") as (widget, chest, volume):
            widget.ui.applyButton.click()
            self.checkScores(widget, chest)
            self.checkViews(volume)
            self.checkSignificance(widget)
            self.checkReport(widget)

    def checkScores(self, widget: Any, chest: Any) -> None:
        expected = steadyct.analyze(chest.image).regions
        self.assertEqual(record_of(output("scores"))["regions"], expected)
        self.assertIn(
            f"{expected['whole_lung']['affected_percent']:.1f}%", widget.ui.figuresLabel.text
        )
        marked = slicer.util.arrayFromVolume(output("emphysema")) > 0
        self.assertGreater(marked[chest.core("emphysema")].mean(), 0.9)
        self.assertLess(marked[: len(marked) // 3].sum(), 0.01 * marked.sum())

    def checkViews(self, volume: Node) -> None:
        for layers in slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode"):
            if layers.GetSingletonTag() in ("Red", "Yellow", "Green"):
                self.assertEqual(layers.GetBackgroundVolumeID(), volume.GetID())
                self.assertEqual(layers.GetLabelVolumeID(), output("emphysema").GetID())
                self.assertGreater(layers.GetLabelOpacity(), 0)
        self.assertTrue(output("emphysema surface").GetDisplayVisibility())

    def checkSignificance(self, widget: Any) -> None:
        # The manual's figures and the healthy ranges hold for this one.
        self.assertEqual(record_of(output("scores"))["options"]["significance"], 0.05)
        overlay = slicer.util.arrayFromVolume(output("emphysema"))
        affected, voxels = column(output("scores"), "Emphysema, %")[0], (overlay > 0).sum()
        widget.ui.significance.value = 0.001
        narrowed = column(output("scores"), "Emphysema, %")[0] / affected
        self.assertLess(narrowed, 1)
        self.assertAlmostEqual((overlay > 0).sum() / voxels, narrowed, delta=0.005)

    def checkReport(self, widget: Any) -> None:
        with TemporaryDirectory() as folder:
            path = Path(folder, "report.pdf")
            with patch.object(widget.dialogs, "askForFile", return_value=path):
                widget.ui.reportButton.click()
            self.assertTrue(path.is_file(), "No report was written.")
            page = path.read_bytes()
        for part in (b"%PDF", b"/Subtype /Image", b"/Font", b"%%EOF"):
            self.assertTrue(part in page, f"The report has no {part.decode()}.")
