"""What the tests and the manual's pictures do within the desktop application."""

import json
import time
from pathlib import Path

import ctk
import numpy as np
import qt
import slicer

from steadyct.mrml.scene import record_of
from steadyct.mrml.selftest import output, raising_slot_errors
from Testing.desktop import MODULES

LAPTOP = (1366, 740)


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
    from steadyct.mrml import views

    views.frame_all = None
    self_test("EmphysemaTest")


def apply_each_module(scan, folder):
    """Press Apply in each module, and save what came of it."""
    load(scan)
    for module in MODULES:
        press(module, "applyButton")
    Path(folder, "results.json").write_text(json.dumps(record_of(output("scores"))))
    for role in ("stabilized", "harmonized", "emphysema"):
        np.save(Path(folder, role), slicer.util.arrayFromVolume(output(role)))


def check_the_laptop_layout(scan):
    load(scan)
    widget = open_module("EmphysemaTest")
    width = widget.parent.parent().parent().parent().width
    press("EmphysemaTest", "applyButton")
    area = widget.parent.parent().parent().parent()
    assert area.width == width <= 420
    assert area.verticalScrollBar().value == 0
    for part in (widget.ui.applyButton, widget.ui.figuresLabel, widget.ui.limitsLabel):
        assert part.visibleRegion().boundingRect() == part.rect, part.name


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
    """Import a folder into a new database, and load it as the DICOM module does."""
    from DICOMLib import DICOMUtils

    DICOMUtils.openTemporaryDatabase()
    DICOMUtils.importDicom(folder)
    (patient,) = slicer.dicomDatabase.patients()
    (volume,) = DICOMUtils.loadPatientByUID(patient)
    return slicer.mrmlScene.GetNodeByID(volume)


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
