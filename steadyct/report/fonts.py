"""Fonts for users' text, which may be in any script."""

from __future__ import annotations

import functools
import importlib.resources
from collections.abc import Iterable, Iterator
from contextlib import suppress

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

# matplotlib brings it along. It has the Latin, Greek, Cyrillic, Hebrew and Arabic letters.
_USUAL = "DejaVu Sans"
# OpenType's number for a weight that is neither light nor bold.
_REGULAR = 400


def legible(text: str) -> tuple[str, list[str]]:
    """Return a text, with a code for each letter that no font has, and the fonts that it needs."""
    families = {letter: _family_with(letter) for letter in text}
    shown = "".join(letter if families[letter] else f"<U+{ord(letter):04X}>" for letter in text)
    return shown, list(dict.fromkeys([_USUAL, *filter(None, families.values())]))


def with_fonts_for(texts: Iterable[str], figure: Figure) -> Figure:
    """Give a plot's labels the fonts that these texts need, and return it."""
    fonts = legible("".join(texts))[1]
    for label in figure.findobj(Text):
        label.set_fontfamily(fonts)
    return figure


@functools.cache
def _family_with(letter: str) -> str | None:
    if letter == "\n":
        return _USUAL
    for family in _families() if letter.isprintable() else ():
        with suppress(OSError, RuntimeError, ValueError):  # such as a font of coloured pictures
            path = font_manager.findfont(font_manager.FontProperties(family=[family]))
            if font_manager.get_font(path).get_char_index(ord(letter)):
                return family
    return None


def _families() -> Iterator[str]:
    yield _USUAL
    yield from _other_families()


@functools.cache
def _other_families() -> list[str]:
    """A server often has no font for Chinese, Japanese or Korean, so one is installed with us."""
    own = {
        font.name
        for font in font_manager.fontManager.ttflist
        # Last Resort has a box for every letter.
        if (font.weight, font.style) == (_REGULAR, "normal") and "Last Resort" not in font.name
    }
    # Slicer runs on a desktop, which has fonts for its user's script.
    with suppress(ModuleNotFoundError):
        path = str(importlib.resources.files("noto_cjk_sans_otc") / "NotoSansCJK-Regular.ttc")
        font_manager.fontManager.addfont(path)
        return [font_manager.get_font(path).family_name, *sorted(own)]
    return sorted(own)
