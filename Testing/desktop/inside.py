"""What the tests and the manual's pictures do within the desktop application."""

import functools
import json
import time
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer
import vtk

from steadyct.mrml.scene.nodes import record_of
from steadyct.mrml.selftest import output, raising_slot_errors
from Testing.desktop import MODULES

LAPTOP, DESKTOP = (1366, 740), (1920, 1052)
"""What a title bar leaves of 1366 x 768 and 1920 x 1080."""


def run(function, *arguments):
    """In testing mode, Slicer exits with an error if this raises."""
    with raising_slot_errors():
        slicer.util.mainWindow().resize(*LAPTOP)
        globals()[function](*arguments)
    print(f"{function} finished")
    slicer.util.exit(0)


def self_test(module):
    slicer.selfTests[module]()


def self_test_with_a_broken_slot():
    slicer.util.getModuleWidget("EmphysemaTest").showResults = None
    self_test("EmphysemaTest")


def apply_each_module(scan, folder):
    """Press Apply in each module, and save what came of it."""
    load(scan)
    for module in MODULES:
        press(module, "applyButton")
    Path(folder, "results.json").write_text(json.dumps(record_of(output("scores"))))
    for role in ("stabilized", "harmonized", "emphysema"):
        np.save(Path(folder, role), slicer.util.arrayFromVolume(output(role)))


def compare_visits_and_export(earlier, later, folder):
    """Load two series, compare them, reopen the scene, and save the change and DICOM results."""
    widget = open_module("EmphysemaTest")
    first = load(earlier)
    load(later)
    widget.tabs.open("change")
    widget.ui.earlierSelector.setCurrentNode(first)
    press("EmphysemaTest", "applyButton")
    assert slicer.util.saveScene(str(Path(folder, "scene.mrb")))
    slicer.mrmlScene.Clear()
    slicer.util.loadScene(str(Path(folder, "scene.mrb")))
    widget.ui.significance.value = 0.01
    Path(folder, "change.json").write_text(json.dumps(record_of(widget.results.table)))
    widget.logic.writeDicom(folder, "change")


def score_patients_and_save_both_ways(folder, *scans):
    """Make the first one's test stricter. Save a bundle, and then go through File > Save."""
    widget = open_module("EmphysemaTest")
    for scan in scans:
        load(scan)
        press("EmphysemaTest", "applyButton")
        if scan == scans[0]:
            widget.ui.significance.value = 0.001
    Path(folder, "saved.json").write_text(json.dumps(what_each_scan_shows()))
    assert slicer.util.saveScene(str(Path(folder, "scene.mrb")))

    def choose_separate_files():
        dialog = slicer.app.activeModalWidget()
        files = slicer.util.findChild(dialog, "FileWidget")
        files.cellWidget(0, 1).setCurrentText("MRML Scene (.mrml)")
        slicer.util.findChild(dialog, "DirectoryButton").directory = folder
        names = [files.item(row, 0).text() for row in range(files.rowCount)]
        # Slicer would wait for an answer before it overwrote a file.
        (dialog.accept if len(set(names)) == len(names) else dialog.reject)()

    qt.QTimer.singleShot(0, choose_separate_files)
    assert slicer.app.ioManager().openSaveDataDialog(), "Two nodes have one file name."


def check_both_saved_scenes(folder):
    saved = json.loads(Path(folder, "saved.json").read_text("utf-8"))
    open_module("EmphysemaTest")
    for name in ("scene.mrml", "scene.mrb"):
        open_module("Data")
        widget = open_module("EmphysemaTest")
        slicer.mrmlScene.Clear()
        slicer.util.loadScene(str(Path(folder, name)))
        assert what_each_scan_shows() == saved, name
        widget.logic.writeReport(str(Path(folder, f"{name}.pdf")))


def what_each_scan_shows():
    ui, shown = open_module("EmphysemaTest").ui, {}
    for scan in map(ui.inputSelector.nodeFromIndex, range(ui.inputSelector.nodeCount())):
        ui.inputSelector.setCurrentNode(scan)
        settle()
        assert ui.factsLabel.height >= ui.factsLabel.heightForWidth(ui.factsLabel.width)
        shown[ui.patientLabel.text] = {
            "significance": ui.significance.value,
            "figures": ui.figuresLabel.text,
            "curves": ui.plotView.chart().GetNumberOfPlots(),
            "voxels": int(slicer.util.arrayFromVolume(scan).sum()),
        }
    return shown


def check_the_layout(scan, pictures=""):
    """On each tab, at both sizes, the finding, the numbers and the table need no scrolling."""
    earlier, widget = load(scan), open_module("EmphysemaTest")
    slicer.util.arrayFromVolume(earlier)[:] += 5
    load(scan)
    area, ui = widget.parent.parent().parent().parent(), widget.ui
    width = area.width
    widget.earlier.setCurrentNode(earlier)
    press("EmphysemaTest", "applyButton")
    press("EmphysemaTest", "airwaysButton")
    for size in (LAPTOP, DESKTOP):
        slicer.util.mainWindow().resize(*size)
        for role in ("scores", "lobes", "airways", "airways by lobe", "change"):
            widget.tabs.open(role)
            settle()
            if pictures:
                save_picture(slicer.util.mainWindow(), Path(pictures, f"{role} {size[0]}.png"))
            assert widget.results.table is widget.outputs[role]
            assert (area.verticalScrollBar().value, ui.table.horizontalScrollBar().maximum) == (
                0,
                0,
            )
            # The named branches alone are taller than a screen.
            for part in (ui.applyButton, ui.headline, *[ui.table] * (role != "airways")):
                assert part.visibleRegion().boundingRect() == part.rect, (size, role, part.name)
            assert size is DESKTOP or area.width == width <= 367
    assert ui.limitsLabel.visible


def time_the_modules(result, repeats, scan, expiration=None):
    """Save the least time of some runs. The first also loads the compiled code."""
    load(scan)
    widget = open_module("EmphysemaTest")
    red, drawn = slicer.app.layoutManager().sliceWidget("Red"), {}
    red.sliceView().renderWindow().AddObserver(
        "EndEvent",
        lambda *_: drawn.setdefault(
            red.mrmlSliceCompositeNode().GetLabelVolumeID(), time.perf_counter()
        ),
    )
    times = {}

    def timed(name, work):
        start = time.perf_counter()
        work()
        times.setdefault(name, []).append(time.perf_counter() - start)
        return start

    for _ in range(int(repeats)):
        start = timed("Apply, until the panel is ready", widget.ui.applyButton.click)
        settle()
        shown = drawn[output("emphysema").GetID()] - start
        times.setdefault("Apply, until the overlay is on screen", []).append(shown)
    for module in MODULES * int(repeats):
        slicer.mrmlScene.Clear()  # all three modules' outputs for a huge scan would not fit
        volume = load(scan)
        timed(
            f"{module}Logic",
            functools.partial(slicer.util.getModuleWidget(module).logic.process, volume),
        )
    if expiration:
        # Once each, since a second comparison would find the other scan's run.
        timed("Airways, added to a run", widget.logic.measureAirways)
        timed("Follow-up", functools.partial(widget.logic.process, volume, earlier=load(scan)))
        timed(
            "Air trapping",
            functools.partial(widget.logic.process, volume, expiration=load(expiration)),
        )
    Path(result).write_text(json.dumps({name: min(own) for name, own in times.items()}))


def take_pictures(scan, folder):
    load(scan).SetName("Chest CT")
    slicer.util.setStatusBarVisible(False)
    for module in MODULES[::-1]:
        press(module, "applyButton")
        save_picture(slicer.util.mainWindow(), Path(folder, f"{module}.png"))
        if module == "EmphysemaTest":
            save_picture(slicer.app.layoutManager().viewport(), Path(folder, "overlay.png"))


def save_picture(widget, path):
    assert ctk.ctkWidgetsUtils.grabWidget(widget).save(str(path))


def load(scan):
    return load_dicom(scan) if Path(scan).is_dir() else slicer.util.loadVolume(scan)


def load_dicom(folder):
    """Import a folder into a temporary database, and load it as the DICOM module does."""
    from DICOMLib import DICOMUtils

    open_empty_database()
    DICOMUtils.importDicom(folder)
    a_file = next(file for file in Path(folder).rglob("*") if file.is_file())
    (volume,) = DICOMUtils.loadSeriesByUID([slicer.dicomDatabase.seriesForFile(str(a_file))])
    return slicer.mrmlScene.GetNodeByID(volume)


def load_measurements(folder):
    """Load the SR under a folder as the DICOM module does, and save its table and segments."""
    from DICOMLib import DICOMUtils

    scan = load_dicom(str(Path(folder, "dicom", "harmonized")))
    DICOMUtils.importDicom(folder)
    report = str(Path(folder, "dicom", "measurements.dcm"))
    DICOMUtils.loadSeriesByUID([slicer.dicomDatabase.seriesForFile(report)])
    (table,) = slicer.util.getNodesByClass("vtkMRMLTableNode")
    (node,) = slicer.util.getNodesByClass("vtkMRMLSegmentationNode")
    columns, rows = range(table.GetNumberOfColumns()), []
    for row, name in enumerate(node.GetSegmentation().GetSegmentIDs()):
        segment, tracking_uid = node.GetSegmentation().GetSegment(name), vtk.reference("")
        segment.GetTag("TrackingUniqueIdentifier", tracking_uid)
        cells = {table.GetColumnName(column): table.GetCellText(row, column) for column in columns}
        voxels = int(slicer.util.arrayFromSegmentBinaryLabelmap(node, name, scan).sum())
        rows.append(
            {**cells, "name": segment.GetName(), "uid": str(tracking_uid), "voxels": voxels}
        )
    assert len(rows) == table.GetNumberOfRows()
    Path(folder, "loaded.json").write_text(json.dumps(rows))


@functools.cache
def open_empty_database():
    from DICOMLib import DICOMUtils

    DICOMUtils.openTemporaryDatabase()


def open_module(module):
    slicer.util.selectModule(module)
    settle()
    return slicer.util.getModuleWidget(module)


def press(module, button):
    widget = open_module(module)
    getattr(widget.ui, button).click()
    assert not widget.ui.statusLabel.text, widget.ui.statusLabel.text
    settle()


def settle():
    for _ in range(10):
        time.sleep(0.03)
        slicer.app.processEvents(qt.QEventLoop.AllEvents)
