"""How part of a scan reads beside the same voxels of the whole, and whether its certainty holds."""

import contextlib
import sys
from collections import defaultdict

import numpy as np
from scipy import ndimage

import steadyct
from Testing.benchmarks.common import begin
from Testing.chests import array, like
from Testing.real_data import DISEASED, at_hand, real_scan

SCANS = [*DISEASED, "qin-LSC-0055", "lidc-0306"]
CUT = "A tenth of the lungs cut off"


def parts(image, labels):
    """Yield each part's kind, its scan, its place in the whole, and any segmentation."""
    lungs, everything = np.isin(labels, (1, 2)), np.s_[:]
    volume = lungs.sum(axis=(1, 2)).cumsum()

    def level(share):
        return int(np.searchsorted(volume, share * volume[-1]))

    spans = [(CUT, level(0.1), len(labels)), (CUT, 0, level(0.9))]
    spans += [("Slabs", level(share), level(share + 0.3)) for share in (0.05, 0.35, 0.65)]
    spans += [("Single slices", level(s), level(s) + 1) for s in (0.2, 0.4, 0.6, 0.8, 0.9)]
    for kind, first, stop in spans:
        yield kind, image[:, :, first:stop], np.s_[first:stop], None
    for third in np.array_split(np.flatnonzero((labels == 3).any(axis=(1, 2))), 3):
        supplied = np.where(labels == 3, 0, labels)
        supplied[third] = labels[third]
        yield "Thirds of the trachea", image, everything, like(image, supplied)
    _, row, column = ndimage.center_of_mass(lungs[::4])
    y, x = np.ogrid[: labels.shape[1], : labels.shape[2]]
    for width_mm, top in ((200, 0.8), (260, 1)):
        inside = np.hypot(y - row, x - column) * image.GetSpacing()[0] < width_mm / 2
        narrow = like(image, np.where(inside, array(image), np.int16(-3024)))
        first, stop = level(0.05), level(top)
        yield "Narrow fields of view", narrow[:, :, first:stop], np.s_[first:stop], None


def compared(name):
    """Yield each part's kind, how far its LAA-950 and Perc15 move, and its stated certainty."""
    whole = steadyct.harmonize(real_scan(name))
    labels, standard = array(whole.anatomy.image), array(whole.image)
    yield "Whole", 0, 0, 0, 2 * whole.calibration.uncertainty_hu
    for kind, image, place, segmentation in parts(real_scan(name), labels):
        with contextlib.suppress(steadyct.InputError):
            part = steadyct.harmonize(image, segmentation=segmentation)
            lungs = np.isin(labels[place], (1, 2)) & (array(image) > -1500)
            values = standard[place][lungs], array(part.image)[lungs]
            before, after = (100 * np.mean(each < -950) for each in values)
            # Whole HU would hide a move of less than one, or round it up.
            low, high = (np.percentile(each, np.linspace(13, 17, 41)).mean() for each in values)
            yield kind, before, after - before, high - low, 2 * part.calibration.uncertainty_hu


def main(*names):
    found = defaultdict(list)
    for name in names or at_hand(SCANS):
        for kind, *values in compared(name):
            print(name, kind, np.round(values, 2), file=sys.stderr)
            found[kind].append(values)
    table, rows = begin("certainty"), []
    for kind, values in found.items():
        before, laa, perc15, sure = np.abs(values).T
        worst = 100 * np.max(laa / np.maximum(before, 10))
        within = 100 * np.mean(perc15 <= sure)
        rows.append([kind, len(sure), worst, perc15.max(), np.median(sure), sure.max(), within])
    headings = [
        "Part", "Cases", "Worst LAA-950, % of itself or of 10 points", "Worst Perc15, HU",
        "Stated certainty, median", "Largest", "Within it, %",
    ]  # fmt: skip
    table("Parts of a scan, against the same voxels of the whole", headings, rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
