"""The kinds of thing that a panel offers. A module declares each of its own in one line or two."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Node = Any


@dataclass(frozen=True)
class Layer:
    """An entry under Show. It is offered while the run has an output with its `role`."""

    title: str
    role: str
    """A labelmap to lay over the scan, a volume to show in its place, or a model."""
    surfaces: tuple[str, ...] = ()
    """The roles of the models in the 3D view."""
    in_3d: bool = False
    """Whether the 3D view shows the labelmap too, in its colours. That model is drawn when it is
    first needed, with the role "ROLE surface"."""
    not_in_3d: tuple[int, ...] = ()
    """The labelmap's values that this model leaves out, because they would hide the rest."""
    table: str = ""
    """The role of a table. The layer is chosen when that comes on show, and offered only then."""
    show: Callable[[Mapping[str, Node]], object] | None = None
    """Given the run's outputs, arranges the slice views in its own way, as side by side."""
    go_to: Callable[[Mapping[str, Node], int], object] | None = None
    """Then this moves those views to a row of the table."""


@dataclass(frozen=True)
class Input:
    """A selector, `ui.NAMESelector`. Apply passes its node to the Logic's `process` as `name`."""

    name: str
    label: str
    help: str
    none: str
    """What it says while nothing is chosen."""
    kind: str = "vtkMRMLScalarVolumeNode"


@dataclass(frozen=True)
class SavedFile:
    """A file that the user can save. The Logic's method `write` takes its path and `progress`."""

    name: str
    """The end of the name that is suggested, such as "report.pdf"."""
    write: str
    """For a PDF, the method takes `title` too, which names the patient or is empty."""


@dataclass(frozen=True)
class Table:
    """An output that fills the panel, with its `PanelText`."""

    role: str
    plots: tuple[str, ...] = ()
    report: SavedFile | None = None
    """What Save report writes while this table is on show."""
    second_scan: Input | None = None
    """For a comparison. The table is on show while the scan that its `COMPARED` reference leads to
    is chosen there."""


@dataclass(frozen=True)
class Button:
    """A button below the table, `ui.NAMEButton`."""

    name: str
    text: str
    help: str
    action: SavedFile | Callable[[Any, Any], object]
    """A file to save, or a function of the widget and a `Progress`."""
    obstacle: Callable[[Any], str] | None = None
    """Given the widget, says why the button is disabled. By default, as for Save report."""
