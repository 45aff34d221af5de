"""The structures and lobes that are labelled, with their segment names and colours."""

from __future__ import annotations

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray


class Structure(IntEnum):
    """A value in the anatomy's label image; 0 is everything else."""

    RIGHT_LUNG = 1
    LEFT_LUNG = 2
    TRACHEA = 3
    AORTA = 4
    AIRWAYS = 5

    @property
    def label(self) -> str:
        """The segment's name."""
        return _APPEARANCE[self][0]

    @property
    def colour(self) -> tuple[float, float, float]:
        """Red, green and blue, from 0 to 1."""
        return _APPEARANCE[self][1]


# Okabe and Ito's palette, which colour-blind readers can tell apart.
_APPEARANCE = {
    Structure.RIGHT_LUNG: ("Right lung", (0.34, 0.71, 0.91)),
    Structure.LEFT_LUNG: ("Left lung", (0.0, 0.62, 0.45)),
    Structure.TRACHEA: ("Trachea", (0.94, 0.89, 0.26)),
    Structure.AORTA: ("Descending aorta", (0.84, 0.37, 0.0)),
    Structure.AIRWAYS: ("Other airways", (0.8, 0.47, 0.65)),
}

LUNGS = (Structure.RIGHT_LUNG, Structure.LEFT_LUNG)


def is_lung(labels: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return where labels are either lung."""
    return np.asarray(
        (labels == Structure.RIGHT_LUNG.value) | (labels == Structure.LEFT_LUNG.value)
    )


class Lobe(IntEnum):
    """A value in the lobe map; 0 is outside the lungs, or lung whose lobe is not known."""

    RIGHT_UPPER = 1
    RIGHT_MIDDLE = 2
    RIGHT_LOWER = 3
    LEFT_UPPER = 4
    LEFT_LOWER = 5

    @property
    def label(self) -> str:
        """The segment's name, such as "Right upper lobe"."""
        return f"{self.name.replace('_', ' ').capitalize()} lobe"

    @property
    def colour(self) -> tuple[float, float, float]:
        """Red, green and blue, from 0 to 1."""
        return _LOBE_COLOURS[self - 1]

    @property
    def lung(self) -> Structure:
        """The lung that the lobe belongs to."""
        return Structure.RIGHT_LUNG if self <= Lobe.RIGHT_LOWER else Structure.LEFT_LUNG


_LOBE_COLOURS = (
    (0.34, 0.71, 0.91), (0.9, 0.62, 0.0), (0.0, 0.45, 0.7), (0.0, 0.62, 0.45), (0.8, 0.47, 0.65)
)  # fmt: skip

FISSURES = {
    "right_oblique": ((Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE), (Lobe.RIGHT_LOWER,)),
    "right_horizontal": ((Lobe.RIGHT_UPPER,), (Lobe.RIGHT_MIDDLE,)),
    "left_oblique": ((Lobe.LEFT_UPPER,), (Lobe.LEFT_LOWER,)),
}
"""The lobes above and the lobes below each fissure."""
