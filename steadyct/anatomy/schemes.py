"""What the names and numbers in a user's segmentation mean."""

from __future__ import annotations

import re
from enum import Enum

from steadyct.anatomy.structures import Lobe, Structure


class Unsided(Enum):
    """A segment that holds both lungs."""

    LUNGS = "Lungs"

    @property
    def label(self) -> str:
        """The segment's name."""
        return self.value


Meaning = Structure | Lobe | Unsided

_RIGHT, _LEFT = Structure.RIGHT_LUNG, Structure.LEFT_LUNG
_LEFT_LOBES_FIRST = (
    Lobe.LEFT_UPPER, Lobe.LEFT_LOWER, Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE, Lobe.RIGHT_LOWER
)  # fmt: skip

CIP = "Chest Imaging Platform"
_CIP_AIRWAY_TYPE = 2

SCHEMES: dict[str, dict[int, Meaning]] = {
    # lungmask's two-lung model numbers the lungs as SteadyCT does.
    "SteadyCT": {structure.value: structure for structure in Structure},
    "lungmask lobes": dict(enumerate(_LEFT_LOBES_FIRST, 1)),
    CIP: {
        1: Unsided.LUNGS, 2: _RIGHT, 3: _LEFT, **dict(enumerate(Lobe, 4)),
        **dict.fromkeys((9, 10, 11), _LEFT), **dict.fromkeys((12, 13, 14), _RIGHT),
        17: Structure.AORTA,
    },
    "TotalSegmentator": {
        **dict(enumerate(_LEFT_LOBES_FIRST, 10)), 16: Structure.TRACHEA, 52: Structure.AORTA
    },
    "a lung mask": {255: Unsided.LUNGS},
}  # fmt: skip

_ABBREVIATIONS = dict(zip(("rul", "rml", "rll", "lul", "lll"), Lobe, strict=True))
_LEVELS = {
    "upper": "UPPER",
    "superior": "UPPER",
    "middle": "MIDDLE",
    "lower": "LOWER",
    "inferior": "LOWER",
}
_LUNG_WORDS = {
    "lung",
    "lungs",
    "lobe",
    "right",
    "left",
    "r",
    "l",
    "of",
    "the",
    "whole",
    "both",
    "mask",
    *_LEVELS,
}


def meaning_of_value(value: int, scheme: str) -> Meaning | None:
    """Return what a label value stands for in a scheme, if anything that SteadyCT uses."""
    if scheme == CIP:
        # The high byte is a tissue type, the low byte a region.
        kind, value = divmod(value, 256)
        if kind == _CIP_AIRWAY_TYPE:
            return Structure.AIRWAYS
    return SCHEMES[scheme].get(value)


def meaning_of_name(name: str) -> Meaning | None:
    """Return what a segment's name stands for, such as "lung_upper_lobe_left" or "Right lung"."""
    words = set(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower()))
    if len(words) == 1 and (lobe := _ABBREVIATIONS.get(min(words))):
        return lobe
    if words & {"airway", "airways", "bronchi", "bronchia", "bronchus"} and "wall" not in words:
        return Structure.AIRWAYS
    if "trachea" in words:
        return Structure.TRACHEA
    if "aorta" in words:
        return Structure.AORTA
    # Any other word, as in "lung nodule" or "left lobe of liver", makes it something else.
    if not words & {"lung", "lungs", "lobe"} or not words <= _LUNG_WORDS:
        return None
    side = "RIGHT" if words & {"right", "r"} else "LEFT" if words & {"left", "l"} else None
    levels = [_LEVELS[word] for word in words if word in _LEVELS]
    if "lobe" in words:
        side = side or ("RIGHT" if levels == ["MIDDLE"] else None)
        return Lobe.__members__.get(f"{side}_{levels[0]}") if levels else None
    return Structure[f"{side}_LUNG"] if side else Unsided.LUNGS
