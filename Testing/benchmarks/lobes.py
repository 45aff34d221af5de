"""How well lobes are found: against published labels, marked points, noise and thicker slices.

    STEADYCT_MORE_SCANS=FOLDER python -m Testing.benchmarks.lobes

FOLDER holds the public scans that are too large for the test data, one subfolder each.
"""

import os
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import steadyct
from steadyct.anatomy.lobes.find import with_lobes
from steadyct.anatomy.segment import find_anatomy
from steadyct.anatomy.structures import FISSURES, Lobe
from steadyct.progress import Progress
from steadyct.volume.scan import Scan
from Testing.benchmarks.common import begin
from Testing.chests import array, dice, like
from Testing.fissures import border_distances
from Testing.real_data import DATA, scan_path

LABELLED = "lidc-0009"
TIMED = "chest-ge-standard"
NOISE_HU = 50
THICK_MM = 3


def whole_chests(more):
    paths = {name: scan_path(name) for name in (TIMED, "emphysema-siemens-contrast")}
    paths |= {n: DATA / "series" / n for n in ("apical-siemens", "moderate-siemens", "moderate-ge")}
    paths |= {f"lidc-{n:04}": more / f"lidc-{n:04}" for n in (1, 4, 7, 293, 306)}
    paths |= {"lungx-CT004": more / "lungx-CT004"}
    return paths | {name: more / name / "ct" for name in ("lung1-001", LABELLED)}


def noisier(image):
    hu = array(image)
    noise = NOISE_HU * np.random.default_rng(0).standard_normal(hu.shape, np.float32)
    return like(image, np.where(hu < -1500, hu, np.maximum(hu + noise, -1024)).astype(np.int16))


def thicker(image):
    """Average the slices over contiguous slabs, sharing those that straddle two."""
    hu, ratio = array(image), THICK_MM / image.GetSpacing()[2]
    starts, index = np.arange(int(len(hu) / ratio))[:, None] * ratio, np.arange(len(hu))
    weights = (np.minimum(starts + ratio, index + 1) - np.maximum(starts, index)).clip(0) / ratio
    slabs = [np.tensordot(row[row > 0], hu[row > 0], 1).round().astype(np.int16) for row in weights]
    thick = sitk.GetImageFromArray(np.array(slabs))
    thick.SetSpacing((*image.GetSpacing()[:2], THICK_MM))
    return thick


def volumes(anatomy):
    """Return the mL of each reported lobe, and of its lung."""
    return {
        lobe: anatomy.scan.voxel_ml
        * np.array(
            [np.count_nonzero(anatomy.lobes == lobe.value), anatomy.counts[:, lobe.lung].sum()]
        )
        for lobe in Lobe
        if lobe.lung in anatomy.lobe_sources
    }


def largest_move(before, image):
    after = volumes(steadyct.segment(image))
    if after.keys() != before.keys():
        return f"{len(after)} lobes, from {len(before)}"
    moves = [100 * abs(after[lobe][0] - ml) / lung_ml for lobe, (ml, lung_ml) in before.items()]
    return float(max(moves)) if moves else "no lobes"


def against_labels(anatomy, folder):
    published = sitk.ReadImage(next(folder.glob("*.nrrd")))
    # Lobes are 4 to 8, and 512 is added in the airways.
    truth, found = array(published) % 256 - 3, array(anatomy.lobes_image)
    scores = [float(dice(found == lobe.value, truth == lobe.value)) for lobe in Lobe]
    return [f"{score:.3f}" for score in (*scores, np.mean(scores))]


def cpu_seconds(work):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(3))


def timings(image):
    scan = Scan.from_image(image)
    anatomy = find_anatomy(scan, None, Progress())
    rest = cpu_seconds(lambda: find_anatomy(scan, None, Progress()))
    lobes = cpu_seconds(lambda: with_lobes(anatomy, Progress()))
    whole = cpu_seconds(lambda: steadyct.analyze(image))
    return [rest, lobes, whole, 100 * lobes / (whole - lobes)]


def main():
    more, table = Path(os.environ["STEADYCT_MORE_SCANS"]), begin("lobes")
    borders, seen, moves, lungs = [], [], [], []
    for name, path in whole_chests(more).items():
        image = steadyct.read_ct(path)
        anatomy = steadyct.segment(image)
        if name == LABELLED:
            headings = [*(lobe.label for lobe in Lobe), "Mean"]
            table(f"Dice on {name}", headings, [against_labels(anatomy, more / name / "lobes")])
        else:
            lungs.append(len(anatomy.lobe_sources))
            distances = border_distances(anatomy, name)
            medians = (float(np.median(distances[f])) if f in distances else "" for f in FISSURES)
            borders.append([name, lungs[-1], *medians])
        seen.append([name, *(anatomy.fissures.get(fissure, "") for fissure in FISSURES)])
        before, is_thin = volumes(anatomy), image.GetSpacing()[2] < THICK_MM
        thickened = largest_move(before, thicker(image)) if is_thin else ""
        moves.append([name, largest_move(before, noisier(image)), thickened])
    table(
        f"Lobes in {sum(lungs)} of {2 * len(lungs)} lungs; median mm from model-labelled points",
        ["Scan", "Lungs with lobes", *FISSURES],
        borders,
    )
    table("Share of each fissure seen, %", ["Scan", *FISSURES], seen)
    table(
        "Largest change in a lobe's volume, % of its lung",
        ["Scan", f"{NOISE_HU} HU more noise", f"{THICK_MM} mm slices"],
        moves,
    )
    table(
        f"CPU seconds on {TIMED}",
        ["Other anatomy", "Lobes", "analyze", "Added by lobes, %"],
        [timings(steadyct.read_ct(scan_path(TIMED)))],
    )


if __name__ == "__main__":
    main()
