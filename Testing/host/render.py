"""Pictures of a slice view and of a module's panel, without a screen."""

import slicer
import vtk
from PySide6 import QtWidgets
from vtk.util import numpy_support


def render_view(name, size=(640, 520), path=None):
    """Draw a slice view with Slicer's own pipeline and legend, and return its RGB pixels."""
    logic = slicer.app.slice_logics[name]
    view = logic.GetSliceNode()
    position = view.GetSliceOffset()
    view.SetDimensions(*size, 1)
    logic.FitSliceToAll()
    view.SetSliceOffset(position)
    window, renderer = vtk.vtkRenderWindow(), vtk.vtkRenderer()
    window.SetOffScreenRendering(True)
    window.SetSize(*size)
    window.AddRenderer(renderer)
    interactor = vtk.vtkGenericRenderWindowInteractor()
    interactor.SetRenderWindow(window)
    mapper, actor = vtk.vtkImageMapper(), vtk.vtkActor2D()
    mapper.SetColorWindow(255)
    mapper.SetColorLevel(127.5)
    mapper.SetInputConnection(logic.GetImageDataConnection())
    actor.SetMapper(mapper)
    renderer.AddViewProp(actor)
    legend, group = (
        slicer.vtkMRMLColorLegendDisplayableManager(),
        slicer.vtkMRMLDisplayableManagerGroup(),
    )
    legend.SetMRMLApplicationLogic(slicer.app.logic)
    group.SetRenderer(renderer)
    group.AddDisplayableManager(legend)
    group.SetMRMLDisplayableNode(view)
    # The manager draws the legends that it sees being added, and these were there before it.
    for node in slicer.util.getNodesByClass("vtkMRMLColorLegendDisplayNode"):
        owner, copy = node.GetDisplayableNode(), node.NewInstance()
        copy.Copy(node)
        slicer.mrmlScene.RemoveNode(node)
        owner.AddAndObserveDisplayNodeID(slicer.mrmlScene.AddNode(copy).GetID())
        copy.Modified()
    window.Render()
    capture = vtk.vtkWindowToImageFilter()
    capture.SetInput(window)
    capture.Update()
    if path:
        writer = vtk.vtkPNGWriter()
        writer.SetFileName(str(path))
        writer.SetInputData(capture.GetOutput())
        writer.Write()
    pixels = numpy_support.vtk_to_numpy(capture.GetOutput().GetPointData().GetScalars()).copy()
    group.SetMRMLDisplayableNode(None)
    window.Finalize()
    return pixels.reshape(size[1], size[0], -1)[::-1]


def render_panel(module, path):
    """Draw a module's panel with its Advanced section open."""
    holder = slicer.app.modules[module].widgetRepresentation().holder
    holder.show()
    holder.resize(600, holder.sizeHint().height())
    QtWidgets.QApplication.processEvents()
    holder.grab().save(str(path))
    holder.hide()
