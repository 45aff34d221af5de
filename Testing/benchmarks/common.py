"""Printing a benchmark's tables, and keeping them with its plots."""

import os
import platform

from Testing.real_data import REPOSITORY

RESULTS = REPOSITORY / "benchmark-results"


def begin(name):
    """Start a page of results, and return a function that adds a table to it."""
    RESULTS.mkdir(exist_ok=True)
    page = RESULTS / f"{name}.md"
    page.write_text(f"{platform.platform()}, {os.cpu_count()} cores\n", encoding="utf-8")

    def table(title, headings, rows):
        cells = [[f"{c:.2f}" if isinstance(c, float) else str(c) for c in row] for row in rows]
        lines = [f"| {' | '.join(row)} |" for row in (headings, ["---"] * len(headings), *cells)]
        text = "\n".join([f"\n## {title}\n", *lines, ""])
        print(text, flush=True)
        with page.open("a", encoding="utf-8") as file:
            file.write(text)

    return table
