"""Stand-ins for Slicer's containers and views, and a loader for .ui files that uses them."""

from pathlib import Path
from xml.etree import ElementTree

import slicer
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PySide6 import QtCore, QtGui, QtUiTools, QtWidgets

from Testing.host.pythonqt import API, StandIn, listed
from Testing.host.selectors import qMRMLNodeComboBox, qMRMLSegmentSelectorWidget, stored


class qMRMLWidget(QtWidgets.QWidget, StandIn):
    def setMRMLScene(self, scene):
        self.emit_signal("mrmlSceneChanged(vtkMRMLScene*)", scene)


class ctkCollapsibleButton(QtWidgets.QGroupBox, StandIn):
    text = QtCore.Property(str, lambda self: self.title(), lambda self, text: self.setTitle(text))
    collapsed = stored(bool, "collapsed", False)


class qMRMLTableView(QtWidgets.QTableView, StandIn):
    _node = None

    def setMRMLScene(self, scene):
        self._scene = scene

    def mrmlTableNode(self):
        return self._node

    def setMRMLTableNode(self, node):
        self._node, self._cells = node, QtGui.QStandardItemModel()
        for column in range(node.GetNumberOfColumns() if node else 0):
            self._cells.setHorizontalHeaderItem(
                column, QtGui.QStandardItem(node.GetColumnName(column).replace(" ", "\n"))
            )
            for row in range(node.GetNumberOfRows()):
                self._cells.setItem(row, column, QtGui.QStandardItem(node.GetCellText(row, column)))
        self.setModel(self._cells)
        self.verticalHeader().hide()
        self.resizeColumnsToContents()
        self.resizeRowsToContents()


class qMRMLPlotView(QtWidgets.QWidget, StandIn):
    _view = None

    def setMRMLScene(self, scene):
        self._scene = scene

    def setMRMLPlotViewNode(self, view):
        self._view = view

    def paintEvent(self, _event):
        chart = self._view and self._view.GetPlotChartNode()
        if not chart:
            return
        figure = Figure((self.width() / 80, self.height() / 80), dpi=80, layout="constrained")
        axes = figure.subplots(
            subplot_kw={
                "title": chart.GetTitle(),
                "xlabel": chart.GetXAxisTitle(),
                "ylabel": chart.GetYAxisTitle(),
            }
        )
        for series in map(chart.GetNthPlotSeriesNode, range(chart.GetNumberOfPlotSeriesNodes())):
            x, y = (slicer.util.arrayFromTableColumn(series.GetTableNode(), name) for name in "xy")
            axes.plot(
                x,
                y,
                "-" if series.GetLineStyle() else ".",
                color=series.GetColor(),
                label=series.GetName(),
            )
        axes.legend()
        pixels, size = FigureCanvasAgg(figure).print_to_buffer()
        with QtGui.QPainter(self) as painter:
            painter.drawImage(0, 0, QtGui.QImage(pixels, *size, QtGui.QImage.Format_RGBA8888))


_STAND_INS = {
    kind.__name__: kind
    for kind in (
        qMRMLWidget,
        ctkCollapsibleButton,
        qMRMLTableView,
        qMRMLPlotView,
        qMRMLNodeComboBox,
        qMRMLSegmentSelectorWidget,
    )
}


class _Loader(QtUiTools.QUiLoader):
    def createWidget(self, kind, parent=None, name=""):
        widget = (
            _STAND_INS[kind](parent)
            if kind in _STAND_INS
            else super().createWidget(kind, parent, name)
        )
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
