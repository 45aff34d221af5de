"""Redraws the manual's pictures from a CC BY scan: python -m Testing.screenshots"""

from Testing.host.application import MODULES, start
from Testing.host.render import render_panel, render_view
from Testing.real_data import REPOSITORY, real_scan

FOLDER = REPOSITORY / "Resources" / "Screenshots"


def main():
    app = start()
    import slicer

    from steadyct.mrml.selftest import add_volume

    FOLDER.mkdir(exist_ok=True)
    volume = add_volume(real_scan("emphysema-siemens-contrast"), "Chest CT")
    volume.GetDisplayNode().SetAutoWindowLevel(False)
    volume.GetDisplayNode().SetWindowLevel(1500, -600)
    for module in MODULES:
        widget = slicer.util.getModuleWidget(module)
        widget.ui.inputSelector.setCurrentNode(volume)
        if module == "CTHarmonization":
            widget.ui.findButton.click()
        widget.ui.applyButton.click()
        render_panel(module, FOLDER / f"{module}.png")
    view = app.slice_logics["Red"].GetSliceNode()
    view.SetOrientation("Axial")
    view.SetSliceOffset(volume.GetOrigin()[2] + 90 * volume.GetSpacing()[2])
    render_view("Red", (900, 560), FOLDER / "overlay.png")


if __name__ == "__main__":
    main()
