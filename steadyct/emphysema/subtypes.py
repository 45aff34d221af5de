"""Naming the pattern of emphysema around each place, from where the marks lie and how many."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.emphysema.cells import Cells
from steadyct.emphysema.legend import SUBTYPES
from steadyct.volume.filters import Floats

GRADE_SHARES = (0.33, 0.64, 0.96)
"""The marked share of a window that best parts the labelled patches: CL1, CL2, CL3 and PL."""

_GRADES = np.array([list(SUBTYPES).index(code) for code in ("CL1", "CL2", "CL3", "PL")], np.uint8)
_PARASEPTAL = list(SUBTYPES).index("PS")
_WINDOW_MM = 7
# Blurred by this, the lung is 0.5 at the pleura, 0.9 at 8 mm and 0.99 at 14 mm.
_DEPTH_MM = 6
_RIM, _DEEP = (0.85, 0.95), (0.95, 0.99)
_COMPARED_WITHIN_MM = 13
_RIM_OVER_DEEP = 2.0


def subtypes_of(cells: Cells, marked: NDArray[np.bool_], lung: Floats) -> NDArray[np.uint8]:
    """Return for each cell the subtype that emphysema there has; `lung` is its share of lung.

    Emphysema at the pleura is paraseptal only if the deep lung beside it is largely spared.
    """
    wide = cells.coarser()
    marks, inside = (
        wide.means(lambda place: marked[place] * lung[place]),
        wide.means(lung.__getitem__),
    )

    def marked_share(weight: Floats | float, sigma_mm: float) -> Floats:
        total = wide.smoothed(inside * weight, sigma_mm)
        return wide.smoothed(marks * weight, sigma_mm) / (total + np.float32(1e-3))

    depth = wide.smoothed(inside, _DEPTH_MM)
    rim, deep = (
        np.interp(depth, *ramp).astype(np.float32) for ramp in ((_RIM, (1, 0)), (_DEEP, (0, 1)))
    )
    at_rim, in_depth = (marked_share(weight, _COMPARED_WITHIN_MM) for weight in (rim, deep))
    # The more the rim stands out, the deeper its bullae may reach.
    paraseptal = at_rim * (1 - 0.5 * deep) * (depth < 0.995) - _RIM_OVER_DEEP * in_depth - 0.01
    # A lesion's edge takes the grade of its middle, where a reader would place the window.
    size = [2 * round(_WINDOW_MM / step) + 1 for step in wide.spacing_mm]
    share = ndimage.maximum_filter(marked_share(1.0, _WINDOW_MM), size)
    grades = _GRADES[np.digitize(wide.enlarged(share), GRADE_SHARES)]
    grades[wide.enlarged(paraseptal) > 0] = _PARASEPTAL
    return np.asarray(grades)
