"""An A4 page on which no text can cross a margin. Places are shares of its width and height."""

from __future__ import annotations

import functools
import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.patches import Rectangle
from matplotlib.textpath import text_to_path

import steadyct
from steadyct.densitometry.histogram import Histogram
from steadyct.harmonization.calibration import EMPHYSEMA_HU
from steadyct.report.fonts import legible

# Margins of 15 mm at the sides and 9 mm below, which office printers reach.
LEFT, RIGHT, BOTTOM = 0.07, 0.93, 0.03
INK, MUTED, ACCENT, PANEL = "#1a1a1a", "#5f6b76", "#0b5394", "#eef2f6"

# ISO 216: 210 x 297 mm.
_A4_POINTS = (595.3, 841.9)
# Lines of small type are usually set 1.2 to 1.45 times their size apart.
_LEADING = 1.35
# 12.5 points, for a table in 7.5-point type.
_ROW = 0.0148
# In points: the smallest type that can be read in print.
_SMALLEST_SIZE = 4.0


class PdfPage:
    """A page with SteadyCT's heading."""

    def __init__(self, heading: str, title: str) -> None:
        self.figure = Figure(figsize=(_A4_POINTS[0] / 72, _A4_POINTS[1] / 72))
        self.text(LEFT, 0.955, heading, 17, weight="bold")
        self.text(
            RIGHT, 0.963, f"SteadyCT {steadyct.__version__}", 9, ACCENT, ha="right", weight="bold"
        )
        self.text(RIGHT, 0.95, "For research, not for diagnosis", 8, MUTED, ha="right")
        self.line(LEFT, 0.937, title, 9)

    def text(
        self, x: float, y: float, text: str, size: float = 8, color: Any = INK, **style: Any
    ) -> None:
        """Write a text of our own, whose length is known."""
        # Without parse_math, two dollar signs in a user's text would start a formula.
        text, fonts = legible(text)
        self.figure.text(
            x, y, text, size=size, color=color, family=fonts, parse_math=False, **style
        )

    def line(
        self, x: float, y: float, text: str, size: float = 8, color: str = INK, right: float = RIGHT
    ) -> None:
        """Write one line, cut short if it would pass `right`."""
        first, *rest = _wrapped(text, (right - x) * _A4_POINTS[0] / size - _advance("…")) or [""]
        self.text(x, y, first + "…" * bool(rest), size, color)

    def paragraphs(
        self, top: float, bottom: float, texts: Sequence[str], size: float, color: str = INK,
        left: float = LEFT, right: float = RIGHT,
    ) -> None:  # fmt: skip
        """Fill a box with texts, in type as much smaller than `size` as they need."""
        while True:
            lines = [
                line
                for text in texts
                for line in _wrapped(text, (right - left) * _A4_POINTS[0] / size)
            ]
            step = size * _LEADING / _A4_POINTS[1]
            if len(lines) * step <= top - bottom or size <= _SMALLEST_SIZE:
                break
            size -= 0.25
        for row, line in enumerate(lines, 1):
            self.text(left, top - row * min(step, (top - bottom) / len(lines)), line, size, color)

    def rule(self, y: float, left: float = LEFT, right: float = RIGHT) -> None:
        """Draw a thin line."""
        self.figure.add_artist(Line2D([left, right], [y, y], color=MUTED, linewidth=0.4))

    def heading(self, y: float, text: str, left: float = LEFT, right: float = RIGHT) -> None:
        """Start a section."""
        self.text(left, y, text, 9.5, ACCENT, weight="bold")
        self.rule(y - 0.005, left, right)

    def shade(self, left: float, bottom: float, width: float, height: float) -> None:
        """Put a pale box behind what is written there."""
        self.figure.add_artist(
            Rectangle((left, bottom), width, height, color=PANEL, linewidth=0, zorder=0)
        )

    def table(
        self,
        top: float,
        edges: Sequence[float],
        headings: Sequence[str],
        rows: Mapping[str, Sequence[str]],
        *,
        first_in_bold: bool = True,
    ) -> float:
        """Write named rows, whose cells end at `edges`. Return the bottom."""
        for edge, heading in zip(edges, headings, strict=True):
            self.text(edge, top - 0.021, heading.replace(" ", "\n", 1), 6.5, MUTED, ha="right")
        y = top - 0.023
        for row, (name, cells) in enumerate(rows.items()):
            y, weight = y - _ROW, "bold" if first_in_bold and not row else "normal"
            if row % 2 == 0:
                self.shade(LEFT, y - 0.0043, RIGHT - LEFT, _ROW)
            self.text(LEFT + 0.005, y, name, 7.5, weight=weight)
            for edge, cell in zip(edges, cells, strict=True):
                self.text(edge, y, cell, 7.5, ha="right", weight=weight)
        return y - 0.006

    def histograms(
        self,
        box: tuple[float, float, float, float],
        curves: Mapping[str, Histogram],
        thresholds_hu: Sequence[float] = (EMPHYSEMA_HU,),
    ) -> None:
        """Plot two lung histograms, the second in colour, with a line at each threshold."""
        axes = self.figure.add_axes(box)
        for (name, histogram), colour in zip(curves.items(), (MUTED, ACCENT), strict=True):
            axes.plot(*histogram.curve(), color=colour, linewidth=1.2, label=name)
        for threshold in thresholds_hu:
            axes.axvline(threshold, color=INK, linewidth=0.6, linestyle=":")
        axes.set(
            xlim=(-1050, -600), ylim=(0, None), yticks=[], xticks=(-1000, -950, -900, -800, -700)
        )
        axes.set_xlabel("HU", size=7, color=MUTED, labelpad=1)
        axes.tick_params(labelsize=7, colors=MUTED)
        axes.spines[["left", "top", "right"]].set_visible(False)
        axes.legend(frameon=False, fontsize=7.5)

    def save(self, path: Path) -> None:
        """Write the page."""
        save_pdf(self.figure, path)


def save_pdf(figure: Figure, path: Path) -> None:
    """Write a figure as a PDF that holds no date."""
    # On a full disk, matplotlib's own writing ends in an error of its compressor.
    content = io.BytesIO()
    figure.savefig(
        content, format="pdf", metadata={"Title": "SteadyCT report", "CreationDate": None}
    )
    path.write_bytes(content.getvalue())


def _wrapped(text: str, width_ems: float) -> list[str]:
    """Break a text between words or, where one is too long, within it."""
    lines, line, used = [], "", 0.0
    for letter in " ".join(text.split()):
        line, used = line + letter, used + _advance(letter)
        if used > width_ems:
            cut = line.rfind(" ") + 1 or max(len(line) - 1, 1)
            lines.append(line[:cut].rstrip())
            line = line[cut:]
            used = sum(map(_advance, line))
    return [*lines, line] if line else lines


@functools.cache
def _advance(letter: str) -> float:
    """Return a letter's width in ems, with a little to spare for kerning."""
    shown, fonts = legible(letter)
    font = FontProperties(family=fonts, size=1)
    wide, narrow = (
        text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
        for text in (f"|{shown}|", "||")
    )
    return 1.01 * (wide - narrow)
