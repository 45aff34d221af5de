"""Stand-ins for Slicer's containers and views, and a loader for .ui files that uses them."""

from pathlib import Path
from xml.etree import ElementTree

from PySide6 import QtCore, QtUiTools, QtWidgets

from Testing.host.pythonqt import API, StandIn, listed
from Testing.host.selectors import qMRMLNodeComboBox, qMRMLSegmentSelectorWidget


class qMRMLWidget(QtWidgets.QWidget, StandIn):
    def setMRMLScene(self, scene):
        self.emit_signal("mrmlSceneChanged(vtkMRMLScene*)", scene)


class ctkCollapsibleButton(QtWidgets.QGroupBox, StandIn):
    def _collapse(self, collapsed):
        self.setMaximumHeight(30 if collapsed else 10_000)

    text = QtCore.Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = QtCore.Property(bool, lambda self: self.maximumHeight() == 30, _collapse)


class qMRMLPlotView(QtWidgets.QWidget, StandIn):
    """`drawn` is the chart that it would show. Like Slicer's, it stands still while disabled."""

    drawn = _view = _observer = None

    def setMRMLScene(self, scene):
        self._scene = scene
        scene.AddObserver(scene.EndBatchProcessEvent, self._refill_controller)

    def _refill_controller(self, *_):
        """Slicer makes a hidden controller for each plot view, which then unticks a series."""
        if chart := self._view and self._view.GetPlotChartNode():
            chart.RemoveNthPlotSeriesNodeID(0)

    def setMRMLPlotViewNode(self, view):
        if self._view is not None:
            self._view.RemoveObserver(self._observer)
        self._view, self._observer = view, view.AddObserver("ModifiedEvent", self._draw)
        self._draw()

    def _draw(self, *_):
        if self.isEnabled():
            self.drawn = self._view.GetPlotChartNode()


_WITH_DESIGNER_PLUGIN = {
    kind.__name__: kind
    for kind in (qMRMLWidget, ctkCollapsibleButton, qMRMLNodeComboBox, qMRMLSegmentSelectorWidget)
}


class _Loader(QtUiTools.QUiLoader):
    """For a class without a Designer plugin, Qt silently makes a plain widget."""

    def createWidget(self, kind, parent=None, name=""):
        if kind in _WITH_DESIGNER_PLUGIN:
            widget = _WITH_DESIGNER_PLUGIN[kind](parent)
        else:
            widget = super().createWidget(kind if kind.startswith("Q") else "QWidget", parent, name)
        widget.setObjectName(name)
        return widget


def load_ui(path):
    """Build a form, refuse properties that Slicer's classes lack, and make its connections."""
    ui = ElementTree.fromstring(Path(path).read_bytes())
    connections = ui.find("connections")
    ui.remove(connections)
    source = QtCore.QBuffer()
    source.setData(ElementTree.tostring(ui))
    form = _Loader().load(source)
    for widget in (form, *form.findChildren(QtWidgets.QWidget)):
        unknown = [
            name for name in map(bytes, widget.dynamicPropertyNames()) if not name.startswith(b"_")
        ]
        assert not unknown, f"{widget.objectName()} has no property {unknown}"
    for element in ui.iter("widget"):
        if element.get("class") in API:
            for name in (each.get("name") for each in element.findall("property")):
                inherited = QtWidgets.QAbstractButton.staticMetaObject.indexOfProperty(name) >= 0
                assert inherited or name in listed(element.get("class"), "properties"), name
    for connection in connections:
        assert connection.findtext("sender") == form.objectName()
        receiver = form.findChild(QtWidgets.QWidget, connection.findtext("receiver"))
        slot = getattr(receiver, connection.findtext("slot").split("(")[0])
        form.slots_of(connection.findtext("signal")).append(slot)
    return form
