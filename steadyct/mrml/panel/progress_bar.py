"""A panel's progress bar."""

from __future__ import annotations

import math
import time
from typing import Any

from steadyct.progress import Progress

# Each repaint composes the whole window, and holds the GIL meanwhile. Four a second look alive.
_REPAINT_SECONDS = 0.25


def progress_shown_in(bar: Any) -> Progress:
    """Empty a QProgressBar, and return a `Progress` that fills it."""
    shown_at = 0.0

    def show(fraction: float, step: str) -> None:
        nonlocal shown_at
        if fraction and time.monotonic() - shown_at < _REPAINT_SECONDS:
            return
        shown_at = time.monotonic()
        bar.value = math.floor(100 * fraction)
        bar.format = f"{step} %p%"

    show(0, "")
    return Progress(show)
