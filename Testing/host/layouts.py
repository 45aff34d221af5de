"""Slice views without a screen, on Slicer's own slice logic, layout logic and legend manager."""

import re

import slicer
import vtk
from vtk.util import numpy_support

_USUAL_VIEWS = {"Red": "Axial", "Yellow": "Sagittal", "Green": "Coronal"}
_VIEW_SIZE = (500, 295)


class LayoutManager:
    def __init__(self, application_logic):
        self._application_logic, self._logics = application_logic, vtk.vtkCollection()
        application_logic.SetSliceLogics(self._logics)
        slicer.vtkMRMLSliceNode.AddDefaultSliceOrientationPresets(slicer.mrmlScene)
        self.views = {}
        for name, orientation in _USUAL_VIEWS.items():
            self._add_view(name, orientation)
        self._layout_logic = slicer.vtkMRMLLayoutLogic()
        self._layout_logic.SetMRMLScene(slicer.mrmlScene)

    def layoutLogic(self):
        return self._layout_logic

    def mrmlSliceLogics(self):
        return self._logics

    def setLayout(self, layout):
        node = self._layout_logic.GetLayoutNode()
        node.SetViewArrangement(layout)
        wanted = re.findall(r'SliceNode" singletontag="(\w+)"', node.GetCurrentLayoutDescription())
        for name in wanted:
            if name not in self.views:
                self._add_view(name, "Axial")
            self.views[name].node.SetDimensions(*_VIEW_SIZE, 1)

    def _add_view(self, name, orientation):
        logic = slicer.vtkMRMLSliceLogic()
        logic.SetMRMLApplicationLogic(self._application_logic)
        logic.SetMRMLScene(slicer.mrmlScene)
        node = slicer.mrmlScene.GetSingletonNode(name, "vtkMRMLSliceNode")
        logic.SetSliceNode(node or logic.AddSliceNode(name))
        logic.GetSliceNode().SetDefaultOrientation(orientation)
        logic.GetSliceNode().SetOrientation(orientation)
        self._logics.AddItem(logic)
        self.views[name] = SliceView(logic)


class SliceView:
    """Its legend manager lives as long as it does, and so misses what Slicer's would miss."""

    def __init__(self, logic):
        self.logic, self.node = logic, logic.GetSliceNode()
        self.node.SetDimensions(*_VIEW_SIZE, 1)
        self._window, self._renderer = vtk.vtkRenderWindow(), vtk.vtkRenderer()
        self._window.SetOffScreenRendering(True)
        self._window.AddRenderer(self._renderer)
        self._interactor = vtk.vtkGenericRenderWindowInteractor()
        self._interactor.SetRenderWindow(self._window)
        self._legends = slicer.vtkMRMLColorLegendDisplayableManager()
        self._legends.SetMRMLApplicationLogic(logic.GetMRMLApplicationLogic())
        self._group = slicer.vtkMRMLDisplayableManagerGroup()
        self._group.SetRenderer(self._renderer)
        self._group.AddDisplayableManager(self._legends)
        self._group.SetMRMLDisplayableNode(self.node)

    def legend_titles(self):
        return [actor.GetTitle() for actor in self._shown_legends()]

    def legend_words(self):
        """Return the labels that can be seen. Slicer calls a lone colour "(none)"."""
        (actor,) = self._shown_legends()
        table = actor.GetLookupTable()
        labels = [table.GetAnnotation(n) for n in range(table.GetNumberOfAnnotatedValues())]
        return [label for label in labels if label.strip()] if len(labels) > 1 else ["(none)"]

    def legend_font_size(self):
        """Draw the legend, which shrinks its text until that fits."""
        self._window.SetSize(*_VIEW_SIZE)
        self._window.Render()
        (actor,) = self._shown_legends()
        return actor.GetTitleTextProperty().GetFontSize()

    def _shown_legends(self):
        nodes = slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode")
        actors = map(self._legends.GetColorLegendActor, nodes)
        return [actor for actor in actors if actor and actor.GetVisibility()]

    def pixels(self):
        """Return the slice's layers as RGBA, from the bottom row up."""
        blend = self.logic.GetImageDataConnection().GetProducer()
        blend.Update()
        image = blend.GetOutputDataObject(0)
        flat = numpy_support.vtk_to_numpy(image.GetPointData().GetScalars())
        return flat.reshape(*image.GetDimensions()[1::-1], -1)
