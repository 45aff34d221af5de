"""Telling a bronchus from a hole: a tube has a wall on both sides in most directions."""

from __future__ import annotations

from itertools import product

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel
from steadyct.parallel import map_in_threads
from steadyct.volume.filters import Floats

_STEPS_MM = np.arange(1, 6) * 1.3
_AXES = np.array([axis for axis in product((-1, 0, 1), repeat=3) if axis > (0, 0, 0)])


def enclosure(
    hu: Floats, wall_hu: Floats, chosen: NDArray[np.bool_], spacing_mm: tuple[float, ...]
) -> Floats:
    """Return the share of 13 axes through each chosen cell that meet `wall_hu` at both ends.

    The pleura beside a bulla closes one end only, and vessels around a hole close few axes.
    """
    directions = _AXES / np.linalg.norm(_AXES, axis=1, keepdims=True)
    offsets = np.rint(directions[:, None] * _STEPS_MM[:, None] / spacing_mm).astype(np.intp)
    reach = np.abs(offsets).max(axis=(0, 1))
    padded = np.pad(hu, np.column_stack([reach, reach]), "edge")
    strides = np.array(padded.strides) // padded.itemsize
    steps, closed = offsets @ strides, np.zeros(hu.shape, np.float32)

    def measure(z: int) -> None:
        rows, columns = np.nonzero(chosen[z])
        places = (z + reach[0]) * strides[0] + (rows + reach[1]) * strides[1] + columns + reach[2]
        closed[z, rows, columns] = _closed_share(
            padded.ravel(), places, wall_hu[z, rows, columns], steps
        )

    map_in_threads(measure, range(len(hu)))
    return closed


@kernel
def _closed_share(
    hu: Floats, places: NDArray[np.intp], wall_hu: Floats, steps: NDArray[np.intp]
) -> Floats:
    shares = np.zeros(len(places), np.float32)
    for i in range(len(places)):
        for axis in range(len(steps)):
            ahead = behind = np.float32(-2000)
            for step in range(steps.shape[1]):
                ahead = max(ahead, hu[np.uint64(places[i] + steps[axis, step])])
            if ahead > wall_hu[i]:
                for step in range(steps.shape[1]):
                    behind = max(behind, hu[np.uint64(places[i] - steps[axis, step])])
                shares[i] += behind > wall_hu[i]
    return shares / np.float32(len(steps))
