"""Drawing what was found on the coarse grid on the scan's own."""

import numpy as np

from steadyct.anatomy.finding.trachea import deep_lumen
from steadyct.anatomy.structures import Structure
from steadyct.arrays import Bytes, Indices, Mask, Shorts
from steadyct.compiled import kernel
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.hounsfield import AIR_HU
from steadyct.volume.memory import untouched_zeros
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan


def drawn(scan: Scan, sketch: Bytes, is_sure: Mask, surface_hu: int, progress: Progress) -> Bytes:
    """Return a label for each voxel of the scan. Of the trachea, only the core is kept.

    `sketch` has a `Structure` for each coarse voxel. Where it is not sure, it holds only for air.
    """
    labels, coarse = untouched_zeros(scan.hu.shape, np.uint8), scan.coarse
    levels, rows, columns = map(coarse.block_of, map(np.arange, labels.shape), range(3))
    surface_hu += coarse.air_hu - AIR_HU
    has_trachea = (sketch == Structure.TRACHEA.value).any(axis=(1, 2))

    def draw(index: int) -> None:
        z, hu, plane = levels[index], scan.hu[index], labels[index]
        _draw(sketch[z], is_sure[z], hu, rows, columns, surface_hu, PADDING, plane)
        if has_trachea[z]:
            lumen = plane == Structure.TRACHEA.value
            plane[lumen > deep_lumen(scan, hu, lumen)] = 0

    map_in_threads(draw, range(len(labels)), progress)
    return labels


@kernel
def _draw(
    labels: Bytes, is_sure: Mask, hu: Shorts, rows: Indices,
    columns: Indices, surface_hu: int, padding: int, drawn: Bytes,
) -> None:  # fmt: skip
    """Air is told by the mean of nine pixels, so that noise does not fray the surface."""
    height, width = hu.shape
    wide, sure = np.empty(width, np.uint8), np.empty(width, np.uint8)
    excess = np.zeros(width + 2, np.int32)
    for y in range(height):
        own_labels, own_sure, held = labels[rows[y]], is_sure[rows[y]], 0
        for column in range(len(own_labels)):
            held |= own_labels[column]
        if not held:
            continue
        if y == 0 or rows[y] != rows[y - 1]:
            for x in range(width):
                wide[x], sure[x] = own_labels[np.uintp(columns[x])], own_sure[np.uintp(columns[x])]
        above, own, below, out = hu[max(y - 1, 0)], hu[y], hu[min(y + 1, height - 1)], drawn[y]
        for x in range(width):
            excess[x + 1] = above[x] + own[x] + below[x] - 3 * surface_hu
        for x in range(width):
            is_air = np.int32(excess[x] + excess[x + 1] + excess[x + 2]) < 0
            out[x] = wide[x] * ((is_air | (sure[x] != 0)) & (own[x] != np.int16(padding)))
