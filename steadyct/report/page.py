"""The one-page report for a radiologist."""

from __future__ import annotations

import textwrap
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from steadyct.analysis.analyze import Analysis
from steadyct.densitometry.regions import WHOLE_LUNG
from steadyct.emphysema.legend import level_segments
from steadyct.report.table import flattened
from steadyct.report.views import choose_views
from steadyct.report.wording import (
    SCORE_COLUMNS,
    main_regions,
    methods_sentence,
    quality_lines,
    region_title,
    subtype_sentence,
)

_A4_INCHES = (8.27, 11.69)
_LEFT, _RIGHT = 0.07, 0.93
_INK, _MUTED, _ACCENT, _PANEL = "#1a1a1a", "#5f6b76", "#0b5394", "#eef2f6"
_LINE = 0.0155
_NOTE_LINE = 0.0108


class _Page:
    """Places text on an A4 figure, in shares of its width and height."""

    def __init__(self) -> None:
        self.figure = Figure(figsize=_A4_INCHES)

    def text(
        self, x: float, y: float, text: str, size: float = 8, color: str = _INK, **style: Any
    ) -> None:
        # Without parse_math, two dollar signs in a user's text would start a formula.
        self.figure.text(x, y, text, size=size, color=color, parse_math=False, **style)

    def rule(self, y: float, left: float = _LEFT, right: float = _RIGHT) -> None:
        self.figure.add_artist(Line2D([left, right], [y, y], color=_MUTED, linewidth=0.4))

    def heading(self, y: float, text: str, left: float = _LEFT, right: float = _RIGHT) -> None:
        self.text(left, y, text, 9.5, _ACCENT, weight="bold")
        self.rule(y - 0.005, left, right)

    def shade(self, left: float, bottom: float, width: float, height: float) -> None:
        self.figure.add_artist(
            Rectangle((left, bottom), width, height, color=_PANEL, linewidth=0, zorder=0)
        )


def write_report(analysis: Analysis, path: Path, title: str = "") -> None:
    """Write the report as a PDF. `title` says which scan it is about."""
    page, results = _Page(), analysis.results
    page.text(_LEFT, 0.952, "Lung density and emphysema", 17, weight="bold")
    page.text(_LEFT, 0.935, textwrap.shorten(title, 80, placeholder="…"), 9, _MUTED)
    page.text(
        _RIGHT,
        0.958,
        f"SteadyCT {results['product_version']}",
        9,
        _ACCENT,
        ha="right",
        weight="bold",
    )
    page.text(_RIGHT, 0.944, "For research, not for diagnosis", 8, _MUTED, ha="right")
    _headline(page, results["regions"][WHOLE_LUNG], results["options"]["reference_volume"])
    _overlays(page, analysis)
    _regional_table(page, results["regions"])
    _histogram(page, analysis)

    page.heading(0.325, "Scan quality", 0.5)
    for row, (topic, description) in enumerate(quality_lines(results).items()):
        page.text(0.5, 0.303 - row * 0.02, topic, 7.5, weight="bold")
        page.text(
            0.58,
            0.303 - row * 0.02,
            textwrap.fill(description, 56),
            7.5,
            va="baseline",
            linespacing=1,
        )
    notes = [f"Note: {warning}" for warning in results["warnings"]]
    lines = [
        line
        for text in (*notes, f"Methods: {methods_sentence(results)}")
        for line in textwrap.wrap(text, 150, subsequent_indent="    ")
    ]
    page.rule(0.158)
    for row, line in enumerate(lines):
        page.text(_LEFT, 0.145 - row * min(_NOTE_LINE, 0.125 / len(lines)), line, 6.5, _MUTED)
    page.figure.savefig(
        path, format="pdf", metadata={"Title": "SteadyCT report", "CreationDate": None}
    )


def _headline(page: _Page, lungs: dict[str, Any], reference_volume: float) -> None:
    original, harmonized = lungs["original"], lungs["harmonized"]
    volume_note = "both lungs, without airways"
    if reference_volume:
        volume_note = (
            f"Perc15 at {reference_volume / 1000:.2f} L: {harmonized['adjusted_perc15_hu']:.0f} HU"
        )
    cards = [
        ("Emphysema", f"{lungs['affected_percent']:.1f}%", "of the lungs, by the test"),
        (
            "LAA-950, harmonized",
            f"{harmonized['laa950_percent']:.1f}%",
            f"{original['laa950_percent']:.1f}% as scanned",
        ),
        (
            "Perc15, harmonized",
            f"{harmonized['perc15_hu']:.0f} HU",
            f"{original['perc15_hu']:.0f} HU as scanned",
        ),
        ("Lung volume", f"{lungs['volume_ml'] / 1000:.2f} L", volume_note),
    ]
    step = (_RIGHT - _LEFT + 0.012) / len(cards)
    for column, (name, value, note) in enumerate(cards):
        left = _LEFT + column * step
        page.shade(left, 0.855, step - 0.012, 0.068)
        page.text(left + 0.012, 0.907, name, 8, _MUTED)
        page.text(left + 0.012, 0.882, value, 17, _ACCENT, weight="bold")
        page.text(left + 0.012, 0.864, note, 7.5, _MUTED)
    page.text(_LEFT, 0.836, textwrap.shorten(subtype_sentence(lungs), 135, placeholder=" …"), 7.5)


def _overlays(page: _Page, analysis: Analysis) -> None:
    emphysema = analysis.emphysema
    segments = level_segments(emphysema.significance, emphysema.null_model)
    for view, left in zip(choose_views(analysis), (_LEFT, 0.505), strict=True):
        axes = page.figure.add_axes((left, 0.585, 0.425, 0.238))
        view.draw(axes, analysis.harmonization.hu, emphysema.levels_in, segments)
    page.text(
        _LEFT, 0.568, "Harmonized scan. Colour marks emphysema, by significance:", 7.5, _MUTED
    )
    handles = [Patch(color=segment.colour, label=segment.name) for segment in segments]
    page.figure.legend(
        handles=handles,
        loc="center right",
        bbox_to_anchor=(_RIGHT + 0.01, 0.571),
        ncols=3,
        frameon=False,
        fontsize=7.5,
    )


def _regional_table(page: _Page, regions: dict[str, Any]) -> None:
    page.heading(0.535, "Scores by region")
    edges = [0.35 + column * 0.115 for column in range(len(SCORE_COLUMNS))]
    for edge, heading in zip(edges, SCORE_COLUMNS, strict=True):
        page.text(edge, 0.504, heading.replace(" ", "\n", 1), 7, _MUTED, ha="right")
    for row, name in enumerate(main_regions(regions)):
        y, scores = 0.486 - row * _LINE, flattened(regions[name])
        weight = "bold" if name == WHOLE_LUNG else "normal"
        if row % 2 == 0:
            page.shade(_LEFT, y - 0.0045, _RIGHT - _LEFT, _LINE)
        page.text(_LEFT + 0.005, y, region_title(name), weight=weight)
        for edge, (key, style) in zip(edges, SCORE_COLUMNS.values(), strict=True):
            page.text(edge, y, format(scores[key], style), ha="right", weight=weight)


def _histogram(page: _Page, analysis: Analysis) -> None:
    page.heading(0.325, "Lung histogram", right=0.46)
    axes = page.figure.add_axes((_LEFT, 0.197, 0.39, 0.115))
    lungs = analysis.counts[WHOLE_LUNG]
    for name, histogram, threshold, colour in (
        ("As scanned", lungs.original, -950, _MUTED),
        (
            "Harmonized",
            lungs.harmonized,
            analysis.harmonization.calibration.threshold(-950),
            _ACCENT,
        ),
    ):
        axes.plot(*histogram.curve(), color=colour, linewidth=1.2, label=name)
        axes.axvline(threshold, color=colour, linewidth=0.6, linestyle=":")
    axes.set(xlim=(-1050, -600), ylim=(0, None), yticks=[], xticks=range(-1000, -599, 100))
    axes.set_xlabel("HU; dotted lines are the LAA-950 thresholds", size=7, color=_MUTED)
    axes.tick_params(labelsize=7, colors=_MUTED)
    axes.spines[["left", "top", "right"]].set_visible(False)
    axes.legend(frameon=False, fontsize=7.5)
