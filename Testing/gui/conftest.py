import pytest

from Testing.real_data import unavailable


@pytest.fixture(scope="session")
def host():
    try:
        from Testing.host.application import start
    except ImportError as error:
        unavailable(f"the Slicer test host cannot start here: {error}")
    return start()


@pytest.fixture(autouse=True)
def slicer(host):
    """The slicer module, with an empty scene. A test fails on any exception in a slot."""
    import slicer

    from steadyct.mrml.selftest import raising_slot_errors

    with raising_slot_errors():
        for module in host.modules.values():
            module.widgetRepresentation()
        slicer.mrmlScene.Clear()
        yield slicer


@pytest.fixture
def add_volume(slicer):
    from steadyct.mrml.scene.images import add_volume

    return add_volume


@pytest.fixture
def a_volume_node(add_volume, a_chest):
    return add_volume(a_chest.image, "Chest")


@pytest.fixture
def panel(slicer):
    def open_with(module, volume):
        slicer.util.selectModule(module)
        widget = slicer.util.getModuleWidget(module)
        widget.ui.inputSelector.setCurrentNode(volume)
        return widget

    return open_with


@pytest.fixture
def output(slicer):
    from steadyct.mrml.selftest import output

    return output


@pytest.fixture
def voxels(slicer, output):
    return lambda role: slicer.util.arrayFromVolume(output(role))
