"""One way to read, set and watch each kind of control."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from slicer.i18n import tr as _

from steadyct.mrml.anatomy import segment_names
from steadyct.options import Option


@dataclass(frozen=True)
class Control:
    """A widget, and the signal that it sends when its value changes."""

    widget: Any
    signal: str
    get: Callable[[], Any]
    set: Callable[[Any], object]
    default: Any = None
    holds_node: bool = False


def node_control(selector: Any) -> Control:
    """Wrap a qMRMLNodeComboBox."""
    return Control(
        selector,
        "currentNodeChanged(vtkMRMLNode*)",
        selector.currentNode,
        selector.setCurrentNode,
        holds_node=True,
    )


def segment_control(selector: Any, segmentation: Control) -> Control:
    """Wrap a qMRMLSegmentSelectorWidget that follows another control's segmentation."""

    def get() -> str:
        # The selector keeps the ID of a segment that is gone.
        node, key = segmentation.get(), selector.currentSegmentID()
        return str(key) if node and key in segment_names(node) else ""

    def choose(key: str) -> None:
        selector.setCurrentNode(segmentation.get())
        selector.setCurrentSegmentID(key)

    return Control(selector, "currentSegmentChanged(QString)", get, choose, "")


def check_control(box: Any, default: bool = False) -> Control:
    """Wrap a QCheckBox."""
    return Control(box, "toggled(bool)", lambda: box.checked, box.setChecked, default)


def option_control(ui: Any, option: Option[Any]) -> Control:
    """Set up the widget that has an option's name, and its label, from the option's declaration."""
    widget = getattr(ui, option.name)
    widget.toolTip = _(option.help)
    if isinstance(option.default, bool):
        widget.text = _(option.label)
        return check_control(widget, option.default)
    getattr(ui, f"{option.name}_label").text = _(option.label) + ":"
    if option.limits is None:
        widget.addItems(list(option.choices))
        return Control(
            widget,
            "currentIndexChanged(int)",
            lambda: widget.currentText,
            widget.setCurrentText,
            option.default,
        )
    widget.setRange(*map(type(option.default), option.limits))
    widget.suffix = f" {option.unit}".rstrip()
    signal = "valueChanged(int)" if isinstance(option.default, int) else "valueChanged(double)"
    return Control(widget, signal, lambda: widget.value, widget.setValue, option.default)
