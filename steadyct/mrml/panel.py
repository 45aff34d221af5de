"""What the three modules' widgets share: settings, running, and showing results.

Each .ui file has the controls that this class names, and one for each option under its name.
"""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, ClassVar

import qt
import slicer
import vtk
from slicer.i18n import tr as _
from slicer.ScriptedLoadableModule import ScriptedLoadableModuleWidget
from slicer.util import VTKObservationMixin

from steadyct.errors import Cancelled, InputError
from steadyct.mrml.controls import Control, node_control, option_control
from steadyct.mrml.scene import referenced
from steadyct.options import Option
from steadyct.progress import Progress

Node = Any

SUMMARY = "SteadyCT.Summary"
"""An attribute of a results table: its gist in plain words."""

_TABLE, _CHARTS = "Table", "Charts"


class Panel(ScriptedLoadableModuleWidget, VTKObservationMixin):
    """Keeps its controls and the module's parameter node, which is saved with the scene, alike."""

    logicClass: ClassVar[type]
    options: ClassVar[tuple[Option[Any], ...]]

    def __init__(self, parent: Any = None) -> None:
        self.controls: dict[str, Control] = {}
        self._actions: dict[Any, Callable[[], str]] = {}
        self._settings: Node = None
        self._progress: Progress | None = None
        self.isChangingControls = False
        # Without a parent, Slicer's own constructor already calls setup.
        VTKObservationMixin.__init__(self)
        ScriptedLoadableModuleWidget.__init__(self, parent)

    def setup(self) -> None:
        """Load the .ui file and connect it."""
        ScriptedLoadableModuleWidget.setup(self)
        self.form = slicer.util.loadUI(self.resourcePath(f"UI/{self.moduleName}.ui"))
        self.layout.addWidget(self.form)
        self.ui = slicer.util.childWidgetVariables(self.form)
        self.form.setMRMLScene(slicer.mrmlScene)
        self.logic = self.logicClass()
        self.controls["input"] = node_control(self.ui.inputSelector)
        for option in self.options:
            self.controls[option.name] = option_control(self.ui, option)
        self.addAction(self.ui.applyButton, self.apply)
        self.setupModule()
        for control in self.controls.values():
            control.widget.connect(control.signal, self._store)
        self.ui.cancelButton.connect("clicked()", self.cancel)
        self.ui.plotChoice.connect("currentIndexChanged(int)", self._showChart)
        scene = slicer.mrmlScene
        self.addObserver(scene, scene.StartCloseEvent, self._release)
        for event in (scene.EndCloseEvent, scene.EndImportEvent):
            self.addObserver(scene, event, self._sceneChanged)
        self._attach()

    def setupModule(self) -> None:
        """Add the module's own controls and actions."""

    def apply(self, progress: Progress) -> None:
        """Do the module's main job."""
        raise NotImplementedError

    def refresh(self) -> None:
        """Bring the buttons up to date with the controls."""
        running = self._progress is not None
        for button, obstacle in self._actions.items():
            reason = _("Wait for the run to end, or cancel it.") if running else obstacle()
            button.enabled = not reason
            button.toolTip = reason or button.statusTip
        self.ui.inputs.enabled = self.ui.advanced.enabled = not running
        self.ui.progressBar.visible = self.ui.cancelButton.visible = running

    def addAction(
        self,
        button: Any,
        work: Callable[[Progress], object],
        obstacle: Callable[[], str] | None = None,
    ) -> None:
        """Make a button run `work`, unless there is no scan or `obstacle` says why it cannot."""

        def reason() -> str:
            if self.value("input") is None:
                return str(_("Choose a CT scan first."))
            return obstacle() if obstacle else ""

        self._actions[button] = reason
        button.connect("clicked()", lambda: self.run(work))

    @contextmanager
    def changingControls(self) -> Iterator[None]:
        """Keep the signals of controls that are being set from storing half-changed settings."""
        outer, self.isChangingControls = self.isChangingControls, True
        try:
            yield
        finally:
            self.isChangingControls = outer

    def value(self, name: str) -> Any:
        """Return what a control shows."""
        return self.controls[name].get()

    def optionValues(self) -> dict[str, Any]:
        """Return the options, as keywords for the Logic."""
        return {option.name: self.value(option.name) for option in self.options}

    def run(self, work: Callable[[Progress], object]) -> None:
        """Run with a progress bar, and show any error once."""
        self._progress = Progress(self._showProgress)
        self.ui.statusLabel.text = ""
        self._showProgress(0, "")
        self.refresh()
        try:
            with slicer.util.tryWithErrorDisplay(_("SteadyCT met an unexpected error.")):
                try:
                    work(self._progress)
                except Cancelled as cancelled:
                    self.ui.statusLabel.text = str(cancelled)
                except InputError as error:
                    self.ui.statusLabel.text = str(error)
                    slicer.util.errorDisplay(str(error), textFormat=qt.Qt.PlainText)
        finally:
            self._progress = None
            self.refresh()

    def cancel(self) -> None:
        """Stop the current run, if there is one."""
        if self._progress is not None:
            self._progress.cancel()

    def showResults(self, nodes: Mapping[str, Node]) -> None:
        """Show the table and the plots among a run's outputs, now and when the scene reopens."""
        with slicer.util.NodeModify(self._settings):
            self._settings.RemoveNodeReferenceIDs(_CHARTS)
            for node in nodes.values():
                if node.IsA("vtkMRMLTableNode"):
                    self._settings.SetNodeReferenceID(_TABLE, node.GetID())
                elif node.IsA("vtkMRMLPlotChartNode"):
                    self._settings.AddNodeReferenceID(_CHARTS, node.GetID())
        self.refreshResults()

    def refreshResults(self) -> None:
        """Show what the results table and the plots hold now."""
        table = self._settings.GetNodeReference(_TABLE)
        self.ui.tableView.setMRMLTableNode(table)
        self.ui.summaryLabel.text = (table and table.GetAttribute(SUMMARY)) or ""
        self.ui.results.visible = table is not None
        titles = [chart.GetTitle() for chart in referenced(self._settings, _CHARTS)]
        self.ui.plotChoice.clear()
        self.ui.plotChoice.addItems(titles)
        self.ui.plotChoice.visible = len(titles) > 1
        self.ui.plotView.visible = bool(titles)
        self._showChart()

    def enter(self) -> None:
        """Offer the scan that is on view, if none is chosen."""
        self._attach()
        shown = slicer.mrmlScene.GetSingletonNode("Red", "vtkMRMLSliceCompositeNode")
        if self.value("input") is None and shown and shown.GetBackgroundVolumeID():
            self.controls["input"].set(slicer.mrmlScene.GetNodeByID(shown.GetBackgroundVolumeID()))

    def cleanup(self) -> None:
        """Stop observing, before the module is unloaded."""
        self.cancel()
        self.removeObservers()

    def _attach(self) -> None:
        settings = self.logic.getParameterNode()
        if settings is not self._settings:
            self._detach()
            self._settings = settings
            self.addObserver(settings, vtk.vtkCommand.ModifiedEvent, self._load)
        # Made now and not at the first result, so that a run adds only its outputs.
        if slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLPlotViewNode") is None:
            view = slicer.vtkMRMLPlotViewNode()
            view.SetLayoutName(self.moduleName)
            view.SetDoPropagatePlotChartSelection(False)
            slicer.mrmlScene.AddNode(view)
        self.ui.plotView.setMRMLPlotViewNode(
            slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLPlotViewNode")
        )
        self._load()

    def _detach(self) -> None:
        if self._settings is not None:
            self.removeObserver(self._settings, vtk.vtkCommand.ModifiedEvent, self._load)
        self._settings = None

    def _release(self, *_event: object) -> None:
        self.cancel()
        self._detach()

    def _sceneChanged(self, *_event: object) -> None:
        self._attach()

    def _store(self, *_signal: object) -> None:
        # While a scene loads, selectors change on their own and must not overwrite its settings.
        if (
            self.isChangingControls
            or self._settings is None
            or slicer.mrmlScene.IsBatchProcessing()
        ):
            return
        with slicer.util.NodeModify(self._settings):
            for name, control in self.controls.items():
                if control.holds_node:
                    self._settings.SetNodeReferenceID(name, control.get() and control.get().GetID())
                else:
                    self._settings.SetParameter(name, json.dumps(control.get()))
        self.refresh()

    def _load(self, *_event: object) -> None:
        if self.isChangingControls or self._settings is None:
            return
        with self.changingControls():
            for name, control in self.controls.items():
                stored = self._settings.GetParameter(name)
                if control.holds_node:
                    control.set(self._settings.GetNodeReference(name))
                else:
                    control.set(json.loads(stored) if stored else control.default)
        self.refreshResults()
        self.refresh()

    def _showChart(self, *_signal: object) -> None:
        view = slicer.mrmlScene.GetSingletonNode(self.moduleName, "vtkMRMLPlotViewNode")
        if view is not None and self._settings is not None:
            charts = referenced(self._settings, _CHARTS)[max(self.ui.plotChoice.currentIndex, 0) :]
            view.SetPlotChartNodeID(charts[0].GetID() if charts else None)

    def _showProgress(self, fraction: float, step: str) -> None:
        self.ui.progressBar.value = math.floor(100 * fraction)
        self.ui.progressBar.format = f"{step} %p%"
