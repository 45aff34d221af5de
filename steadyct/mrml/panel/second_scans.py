"""The scans that a run can be compared with. They share one row, as a run takes only one."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import qt
from slicer.i18n import tr as _

from steadyct.mrml.panel.controls import input_control
from steadyct.mrml.panel.declarations import Input, Table
from steadyct.mrml.scene.nodes import COMPARED, ROLE, all_nodes, is_scan, root_of, run_of

Node = Any


class SecondScans:
    """A selector for each of the tables that compare two scans."""

    def __init__(self, form: Any, tables: Sequence[Table]) -> None:
        self._inputs: dict[str, Input] = {t.role: t.second_scan for t in tables if t.second_scan}
        self._label, self._row = qt.QLabel(), qt.QWidget()
        layout = qt.QHBoxLayout(self._row)
        layout.setContentsMargins(0, 0, 0, 0)
        self.controls = {each.name: input_control(each) for each in self._inputs.values()}
        for name, control in self.controls.items():
            layout.addWidget(control.widget, 1)
            control.widget.connect(control.signal, partial(self._emptyOthers, name))
        form.addRow(self._label, self._row)

    def refresh(self) -> None:
        """Show the row only if the scene has a second scan, and a chosen one by itself."""
        scans = sum(is_scan(node) and not node.GetAttribute(ROLE) for node in all_nodes())
        self._label.visible = self._row.visible = scans > 1
        chosen = next((i for i in self._inputs.values() if self.controls[i.name].get()), None)
        self._label.text = f"{chosen.label if chosen else _('Compare')}:"
        for name, control in self.controls.items():
            control.widget.visible = chosen is None or chosen.name == name

    def comparison(self, scores: Node) -> Node:
        """Return a run's table that compares it with the scan that is chosen, or None."""
        for name, table, other in self._comparisons(scores):
            if other is root_of(self.controls[name].get()):
                return table
        return None

    def resume(self, scores: Node) -> None:
        """Choose the scan that a run was compared with."""
        for name, _table, other in self._comparisons(scores):
            self.controls[name].set(other)

    def _comparisons(self, scores: Node) -> list[tuple[str, Node, Node]]:
        nodes = run_of(scores)
        return [
            (declared.name, nodes[role], other)
            for role, declared in self._inputs.items()
            if role in nodes and (other := root_of(nodes[role].GetNodeReference(COMPARED)))
        ]

    def _emptyOthers(self, name: str, scan: Node) -> None:
        if scan is not None:
            for other in self.controls.keys() - {name}:
                self.controls[other].set(None)
