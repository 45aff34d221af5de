"""Keeping a module's panel as tall as its wrapped text."""

from __future__ import annotations

from typing import Any

import qt


class HeightKeeper(qt.QObject):
    """Once a module has been left, Slicer's panel no longer learns that its text has grown.

    Slicer keeps the module's first layout item, so Qt never clears the height that the next caches.
    """

    def watch(self, widget: Any) -> None:
        """From now on, give a module's widget the height that its layout asks for."""
        self._widget = widget
        widget.installEventFilter(self)

    def eventFilter(self, _watched: Any, event: Any) -> bool:
        """Qt calls this before the widget gets an event."""
        if event.type() in (qt.QEvent.LayoutRequest, qt.QEvent.Resize):
            widget = self._widget
            widget.minimumHeight = max(widget.layout().heightForWidth(widget.width), 0)
        return False
