"""How the lungs are found in real chests that are rolled, cut, mirrored or made ill.

    STEADYCT_MORE_SCANS=FOLDER python -m Testing.benchmarks.anatomy

Each changed scan is compared with what is found in the same scan unchanged. To save time, the
scans are thinned to every second pixel and to slices about 2.5 mm apart.
"""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

import steadyct
from steadyct.anatomy.structures import LUNGS, is_lung
from steadyct.volume.scan import Scan
from Testing.benchmarks.common import begin
from Testing.benchmarks.lobes import WHOLE_CHESTS
from Testing.lobed_chest import anatomy_of, codes, with_air
from Testing.real_data import at_hand, scan_path

ROLLS = (35, -35, 20, -50, 60, -20)
CIRCLES = ((200, -10, -1024), (160, -20, -1000), (240, 0, -1024), (180, -25, -1200))
"""Width, and how far forward and left of the lungs' centre, in mm; and the corners' value."""
SLAB_HEIGHTS = (0.2, 0.35, 0.5, 0.65)


@dataclass
class Chest:
    hu: np.ndarray
    spacing: tuple
    labels: np.ndarray = None

    def found_in(self, hu):
        anatomy = anatomy_of(hu.astype(np.int16), self.spacing[::-1])
        labels = np.zeros(hu.shape, np.uint8)
        labels[anatomy.scan.box] = anatomy.labels
        return labels, anatomy

    def ml(self, mask):
        return np.count_nonzero(mask) * np.prod(self.spacing) / 1000

    @property
    def levels(self):
        return np.flatnonzero(is_lung(self.labels).any(axis=(1, 2)))


def thinned(name):
    scan = Scan.from_image(steadyct.read_ct(scan_path(name)))
    step = max(round(2.5 / scan.spacing_mm[0]), 1)
    spacing = np.multiply(scan.spacing_mm, (step, 2, 2)).tolist()
    return Chest(scan.hu[::step, ::2, ::2].clip(-3024), tuple(spacing))


def volume_error(found, truth):
    return max(100 * abs((found == side).sum() / (truth == side).sum() - 1) for side in LUNGS)


def rolled(chest, number):
    def turned(volume, fill):
        wide = np.pad(volume, ((0, 0), (20, 20), (20, 20)), constant_values=fill)
        angle = ROLLS[number % len(ROLLS)]
        return np.array([ndimage.rotate(z, angle, reshape=False, order=0, cval=fill) for z in wide])

    labels, anatomy = chest.found_in(turned(chest.hu, -3024))
    yield (
        "Rolled by 20 to 60 degrees: error in a lung's volume, %",
        volume_error(labels, turned(chest.labels, 0)),
    )
    yield "Rolled: called mirrored", "mirrored" in codes(anatomy)


def cardiac(chest, number):
    width, forward, fill = CIRCLES[number % len(CIRCLES)]
    _, row, column = ndimage.center_of_mass(is_lung(chest.labels))
    y, x = np.indices(chest.hu.shape[1:]) * chest.spacing[1]
    inside = (
        np.hypot(y - row * chest.spacing[1] - forward, x - column * chest.spacing[2] + forward)
        < width / 2
    )
    low, high = np.percentile(chest.levels, (10, 75)).astype(int)
    box = np.s_[low:high, *ndimage.find_objects(1 * inside)[0]]
    labels, anatomy = chest.found_in(np.where(inside, chest.hu, fill)[box])
    yield (
        "Cardiac circle of 160 to 240 mm: error in a lung's volume, %",
        volume_error(labels, (chest.labels * inside)[box]),
    )
    yield "Cardiac circle: called mirrored", "mirrored" in codes(anatomy)
    yield "Cardiac circle: pleural air", "pleural_air" in codes(anatomy)


def dense(chest, _):
    lungs = is_lung(chest.labels)
    rows = np.flatnonzero(lungs.any(axis=(0, 2)))
    depth = (np.arange(lungs.shape[1], dtype=np.float32)[:, None] - rows[0]) / len(rows)
    share = np.clip(2.2 * depth - 0.7, 0, 1) * lungs
    hu = chest.hu * (1 - share) + with_air(chest.hu, lungs, 25) * share
    _, anatomy = chest.found_in(hu)
    yield "Dense at the back: flagged", "dense_lung" in codes(anatomy)
    yield (
        "Dense at the back: measured, % of true",
        100 * anatomy.dense_lung_ml / chest.ml((share > 0) & (hu > -500)),
    )
    yield "Dense at the back: called mirrored", "mirrored" in codes(anatomy)


def pleural(chest, _):
    lung = chest.labels == 1
    shift = np.rint(np.divide((20, 10), chest.spacing[1])).astype(int)
    air = lung & ~np.roll(ndimage.maximum_filter(lung, (1, 3, 3)), shift, (1, 2))
    yield (
        "Pneumothorax 20 mm deep: flagged",
        "pleural_air" in codes(chest.found_in(with_air(chest.hu, air))[1]),
    )
    z = int(np.percentile(chest.levels, 70))
    rows, columns = np.nonzero(lung[z])
    places = np.ix_(
        *(
            np.arange(n) - at
            for n, at in zip(lung.shape, (z, rows[columns.argmin()], columns.min()), strict=True)
        )
    )
    bulla = lung & (
        sum((along * mm) ** 2 for along, mm in zip(places, chest.spacing, strict=True)) < 45**2
    )
    yield (
        "Bulla of 45 mm radius on the wall: taken for pleural air",
        "pleural_air" in codes(chest.found_in(with_air(chest.hu, bulla))[1]),
    )


def slabs(chest, _):
    for z in np.percentile(chest.levels, np.multiply(SLAB_HEIGHTS, 100)).astype(int):
        for way, name in ((-1, "Mirrored slab"), (1, "True slab")):
            _, anatomy = chest.found_in(chest.hu[z : z + 8, :, ::way])
            yield (
                f"{name} of 8 slices below the arch: called mirrored",
                "mirrored" in codes(anatomy),
            )


def summary(values):
    if isinstance(values[0], bool):
        return f"{sum(values)} of {len(values)}"
    return "median {:.1f}, from {:.1f} to {:.1f}".format(*np.percentile(values, (50, 0, 100)))


def main():
    table, measures, flagged = begin("anatomy"), defaultdict(list), []
    for number, name in enumerate(at_hand(WHOLE_CHESTS)):
        chest = thinned(name)
        chest.labels, anatomy = chest.found_in(chest.hu)
        flagged.append((name, round(anatomy.dense_lung_ml), " ".join(sorted(codes(anatomy)))))
        for change in (rolled, cardiac, dense, pleural, slabs):
            for measure, value in change(chest, number):
                measures[measure].append(value)
    table("Unchanged", ["Scan", "Dense lung, mL", "Flags"], flagged)
    table(
        "Changed", ["Measure", "Result"], [(key, summary(each)) for key, each in measures.items()]
    )


if __name__ == "__main__":
    main()
