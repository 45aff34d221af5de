"""Where the lungs lie, roughly. Grids and samples start from there, not from the image's corner."""

from collections.abc import Sequence

import numpy as np
from scipy import ndimage

from steadyct.arrays import Shorts
from steadyct.compiled import kernel
from steadyct.parallel import map_in_threads
from steadyct.volume.hounsfield import AIR_HU
from steadyct.volume.morphology import bounding_box
from steadyct.volume.padding import PADDING

_WALL_MM = 12
"""Thicker than clothes and the shell of a table, and no thicker than a lean chest wall."""


def locate_lungs(
    hu: Shorts, pixel_mm: tuple[float, float], air_hu: int = AIR_HU
) -> tuple[tuple[int, ...], tuple[slice, ...]]:
    """Return a voxel amid the lungs, and the box of their deep part with the wall in front of it.

    Only air with a thick wall in front and behind counts, and only where it is at least half as
    deep as anywhere. So the room, the table, the arms and the abdomen move neither.
    """
    wall, width = (max(round(_WALL_MM / mm), 1) for mm in pixel_mm)
    columns = map_in_threads(lambda plane: _enclosed(plane, wall, air_hu, PADDING), list(hu))
    depth, front = np.swapaxes(columns, 0, 1).astype(np.int64)
    # The side of a table is as high as a wall is thick, but not as wide.
    depth = ndimage.minimum_filter1d(depth, width)
    weights = (depth - depth.max() // 2).clip(0)
    if not (total := weights.sum()):
        return tuple(n // 2 for n in hu.shape), tuple(slice(0, n) for n in hu.shape)
    z, x = np.indices(weights.shape, sparse=True)
    middle = front + wall + depth // 2
    centre = tuple(int(((weights * at).sum() + total // 2) // total) for at in (z, middle, x))
    levels, across = bounding_box(weights > 0)
    rows = slice(int(front[weights > 0].min()), centre[1] + int(depth.max()) // 2)
    return centre, (levels, rows, across)


def through(centre: Sequence[int], steps: Sequence[int]) -> tuple[slice, ...]:
    """Return the index of every so many voxels along each axis, such that `centre` is among them.

    >>> through((7, 7), (2, 5))
    (slice(1, None, 2), slice(2, None, 5))
    """
    return tuple(slice(at % step, None, step) for at, step in zip(centre, steps, strict=True))


@kernel
def _enclosed(plane: Shorts, wall: int, air_hu: int, padding: int) -> tuple[Shorts, ...]:
    """Return each column's rows of air between walls, and the row where its first wall begins."""
    width, end, halfway = plane.shape[1], np.int16(len(plane)), np.int16(air_hu + 500)  # to water
    depth, front = np.zeros(width, np.int16), np.full(width, end, np.int16)
    tissue, air = np.zeros(width, np.int16), np.zeros(width, np.int16)
    for y in range(len(plane)):
        row, back, thick, gap = plane[y], y + 1 - wall - end, np.int16(wall), np.int16(padding)
        # Products in place of choices let these loops vectorize.
        for x in range(width):
            tissue[x] = np.int16(tissue[x] + 1) * np.int16(row[x] >= halfway)
            air[x] += np.int16((row[x] < halfway) & (front[x] < end) & (row[x] != gap))
        for x in range(width):
            depth[x] = max(depth[x], np.int16(air[x] * (tissue[x] == thick)))
            front[x] = min(front[x], np.int16(end + back * (tissue[x] == thick)))
    return depth, front
