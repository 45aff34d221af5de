"""Stand-ins for the qMRML selectors, with the habits that their source shows."""

import slicer
from PySide6 import QtCore, QtWidgets

from Testing.host.pythonqt import StandIn


def stored(kind, name, default):
    """A Qt property that a .ui file can set."""
    return QtCore.Property(
        kind,
        lambda self: self.__dict__.get(f"_{name}", default),
        lambda self, value: self.__dict__.update({f"_{name}": value}),
    )


class _Selector(QtWidgets.QWidget, StandIn):
    def __init__(self, parent=None):
        super().__init__(parent)
        self._box, self._scene = QtWidgets.QComboBox(), None
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def _show(self, text):
        self._box.clear()
        self._box.addItem(text)


class qMRMLSortFilterProxyModel(QtCore.QObject):
    hiddenNodeIDs = stored("QStringList", "hiddenNodeIDs", [])


class qMRMLNodeComboBox(_Selector):
    nodeTypes = stored("QStringList", "nodeTypes", [])
    showChildNodeTypes = stored(bool, "showChildNodeTypes", True)
    noneEnabled = stored(bool, "noneEnabled", False)
    noneDisplay = stored(str, "noneDisplay", "None")
    addEnabled = stored(bool, "addEnabled", True)
    removeEnabled = stored(bool, "removeEnabled", True)
    selectNodeUponCreation = stored(bool, "selectNodeUponCreation", True)
    _node = None

    def __init__(self, parent=None):
        super().__init__(parent)
        self._model = qMRMLSortFilterProxyModel(self)

    def sortFilterProxyModel(self):
        return self._model

    def nodeFromIndex(self, index):
        return self._offered()[index]

    def setMRMLScene(self, scene):
        self._scene = scene
        for event in (scene.NodeAddedEvent, scene.NodeRemovedEvent):
            scene.AddObserver(event, self._follow_scene)
        self._show(self.noneDisplay)

    def nodeCount(self):
        return len(self._offered())

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        node = node if node in self._offered() else None
        if node is not self._node:
            self._node = node
            self._show(node.GetName() if node else self.noneDisplay)
            self.emit_signal("currentNodeChanged(vtkMRMLNode*)", node)

    def _offered(self):
        kinds, hidden = self.nodeTypes if self._scene else (), self._model.hiddenNodeIDs
        return [
            node
            for kind in kinds
            for node in slicer.util.getNodesByClass(kind, self._scene)
            if not (node.GetHideFromEditors() or node.GetID() in hidden)
            and (self.showChildNodeTypes or node.GetClassName() == kind)
        ]

    def _follow_scene(self, *_):
        # When the current node goes, a combo box moves on to its neighbour.
        is_allowed = self._scene.IsNodePresent(self._node) if self._node else self.noneEnabled
        if not is_allowed:
            self.setCurrentNode(next(reversed(self._offered()), None))


class qMRMLSegmentSelectorWidget(_Selector):
    noneEnabled = stored(bool, "noneEnabled", False)
    multiSelection = stored(bool, "multiSelection", False)
    segmentationNodeSelectorVisible = stored(bool, "segmentationNodeSelectorVisible", True)
    _node, _current, _selected, _observers = None, "", (), ()

    def setMRMLScene(self, scene):
        self._scene = scene

    def currentNode(self):
        return self._node

    def setCurrentNode(self, node):
        node = node if self._scene else None
        if node is not self._node:
            for observer in self._observers:
                self._node.RemoveObserver(observer)
            events = (slicer.vtkSegmentation.SegmentAdded, slicer.vtkSegmentation.SegmentRemoved)
            self._node = node
            self._observers = [node.AddObserver(event, self._populate) for event in events if node]
            self._populate()

    def segmentIDs(self):
        return list(self._node.GetSegmentation().GetSegmentIDs()) if self._node else []

    def currentSegmentID(self):
        return self._current

    def setCurrentSegmentID(self, key):
        if (
            self.segmentIDs()
            and key != self._current
            and (key in self.segmentIDs() or (not key and self.noneEnabled))
        ):
            self._current = key
            self._show(self._node.GetSegmentation().GetSegment(key).GetName() if key else "None")
            self.emit_signal("currentSegmentChanged(QString)", key)

    def selectedSegmentIDs(self):
        return self._selected

    def setSelectedSegmentIDs(self, keys):
        self._selected = tuple(keys)

    def _populate(self, *_):
        """An emptied segmentation leaves a stale ID; a vanished segment gives way to the first."""
        keys = self.segmentIDs()
        if (
            keys
            and not self.multiSelection
            and self._current not in keys
            and (self._current or not self.noneEnabled)
        ):
            self.setCurrentSegmentID(keys[0])
