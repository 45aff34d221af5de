"""A cohort on one page: scores by scanner and kernel, and the cases that need a look."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from steadyct.cohort.columns import FAILED, OK
from steadyct.cohort.overview import (
    FEWEST_FOR_OUTLIERS,
    MOST_PROTOCOLS,
    OUTLYING_SDS,
    PLOTTED,
    Brief,
    by_protocol,
    flagged,
    outlying,
)
from steadyct.report.pdf_page import ACCENT, BOTTOM, LEFT, MUTED, PANEL, RIGHT, PdfPage

_VERSIONS = {"original": ("As scanned", "#9aa4ad"), "harmonized": ("Harmonized", ACCENT)}
# The layout, in shares of the page, for headings of 9.5 points and lines of 7.
_PLOTS_LEFT, _TOP = 0.33, 0.905
_HEADING, _LINE = 0.032, 0.0115
# In letters of 7 points: a whole line, and a third of one.
_LETTERS_A_LINE, _LONGEST_ID = 125, 40


def write_page(cases: Sequence[Brief], path: Path) -> None:
    """Write the page as a PDF."""
    page_of(cases).save(path)


def page_of(cases: Sequence[Brief]) -> PdfPage:
    """Lay out the page."""
    scored = sum(case.status == OK for case in cases)
    failed = [case.id for case in cases if case.status == FAILED]
    page = PdfPage("Cohort summary", f"{len(cases)} cases: {scored} scored, {len(failed)} failed.")
    top = _plots(page, by_protocol(cases, MOST_PROTOCOLS)) if scored else _TOP
    far = f"Outlying cases: over {OUTLYING_SDS} robust standard deviations from the median"
    no_outliers = "Too few cases to tell." if scored < FEWEST_FOR_OUTLIERS else "None."
    sections = [
        (
            "Failed cases",
            {"IDs, whose reasons cohort.csv gives": failed} if failed else {},
            "None.",
        ),
        (far, outlying(cases), no_outliers),
        ("Flagged cases", flagged(cases), "None."),
    ]
    entries = sum(max(len(named), 1) for _, named, _ in sections)
    room = top - BOTTOM - _HEADING * len(sections)
    letters = _LETTERS_A_LINE * max(int(room / entries / _LINE), 1)
    for heading, named, otherwise in sections:
        texts = [_entry(meaning, ids, letters) for meaning, ids in named.items()] or [otherwise]
        lines = sum(-(-len(text) // _LETTERS_A_LINE) for text in texts)
        height = min(lines * _LINE, room * len(texts) / entries)
        page.heading(top, heading)
        page.paragraphs(top - 0.007, top - 0.007 - height, texts, 7)
        top -= height + _HEADING
    return page


def _entry(meaning: str, ids: list[str], letters: int) -> str:
    """Name as many cases as fit, and count the rest."""
    names = [name[:_LONGEST_ID] + "…" * (len(name) > _LONGEST_ID) for name in ids]
    ends = len(meaning) + np.cumsum([len(name) + 2 for name in names])
    count = len(ids) if ends[-1] <= letters else max(int(np.sum(ends <= letters - 14)), 1)
    rest = f" and {len(ids) - count} more" if count < len(ids) else ""
    return f"{meaning}: {', '.join(names[:count])}{rest}"


def _plots(page: PdfPage, groups: dict[str, list[Brief]]) -> float:
    page.heading(_TOP, "Scores by scanner and kernel")
    note = "A dot is a case, and a bar the median. Groups also differ in their patients."
    page.text(LEFT, _TOP - 0.02, note, 7, MUTED)
    row, top = min(0.055, 0.34 / len(groups)), _TOP - 0.03
    height, width = row * len(groups), (RIGHT - _PLOTS_LEFT) / len(PLOTTED)
    for index, (protocol, group) in enumerate(groups.items()):
        scanner, kernel = protocol.split("\n")
        middle = top - (index + 0.5) * row
        page.line(LEFT, middle + 0.002, scanner, 7, right=_PLOTS_LEFT)
        page.line(LEFT, middle - 0.009, f"n = {len(group)}, {kernel}", 7, MUTED, _PLOTS_LEFT)
    for column, (key, name) in enumerate(PLOTTED.items()):
        axes = page.figure.add_axes(
            (_PLOTS_LEFT + column * width, top - height, width - 0.025, height)
        )
        _strips(axes, list(groups.values()), key)
        axes.set_xlabel(name, size=8)
    axes.legend(
        loc="lower right", bbox_to_anchor=(1.1, 1), ncols=2, frameon=False, fontsize=7,
        handletextpad=0, columnspacing=0.5,
    )  # fmt: skip
    return top - height - 0.06


def _strips(axes: Axes, groups: list[list[Brief]], key: str) -> None:
    spread = np.random.default_rng(0)
    for index, group in enumerate(groups):
        if index % 2 == 0:
            axes.axhspan(index - 0.5, index + 0.5, color=PANEL, lw=0, zorder=0)
        for offset, (version, (name, colour)) in zip((-0.2, 0.2), _VERSIONS.items(), strict=True):
            values, middle = [case.values[f"{version}_{key}"] for case in group], index + offset
            heights = middle + spread.uniform(-0.1, 0.1, len(values)) * (len(values) > 1)
            size, label = 3.5 if len(values) < 100 else 1.5, None if index else name
            axes.vlines(np.median(values), middle - 0.18, middle + 0.18, "k", lw=0.7, zorder=3)
            axes.plot(values, heights, "o", color=colour, ms=size, mew=0, label=label)
    axes.set(ylim=(len(groups) - 0.5, -0.5), yticks=[])
    axes.locator_params(axis="x", nbins=5)
    axes.tick_params(labelsize=7, colors=MUTED)
    axes.spines[["left", "top", "right"]].set_visible(False)
