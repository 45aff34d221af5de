"""How well lobes are found, their fissures measured, and their borders mended.

    STEADYCT_MORE_SCANS=FOLDER python -m Testing.benchmarks.lobes

FOLDER holds the public scans that are too large for the test data, one subfolder each.
"""

import time
from collections import defaultdict
from itertools import chain

import numpy as np
import SimpleITK as sitk

import steadyct
from steadyct.anatomy.fissures import Integrity, shares
from steadyct.anatomy.lobes.find import find_lobes
from steadyct.anatomy.segment import find_anatomy
from steadyct.anatomy.structures import FIVE_LOBES, LUNGS, Fissure, lobes_of
from steadyct.progress import Progress
from steadyct.volume.scan import Scan
from Testing.benchmarks.common import begin
from Testing.changes import resampled
from Testing.chests import array, dice
from Testing.fissures import POINTS, border_distances, five_of
from Testing.lobe_changes import (
    NOISE_HU,
    THICK_MM,
    cropped,
    misdrawn,
    noisier,
    painted_out,
    segmented,
    shifted_across_slices,
    shifted_in_plane,
    thicker,
    without_lobe,
)
from Testing.real_data import DISEASED, scan_path

LABELLED, OPERATED, TIMED = "lidc-0009", "rider-1225316081", "lidc-0350"
WHOLE_CHESTS = [
    "chest-ge-standard", "emphysema-siemens-contrast", "apical-siemens", "moderate-siemens",
    "moderate-ge", *(f"lidc-{n:04}" for n in (1, 3, 4, 5, 7, 9, 293, 306, 350)), "lung1-001",
    "lungx-CT004", "qin-LSC-0028", "qin-LSC-0055", "qin-LSC-0064", "qin-LUNG-01-0007",
    "radiogenomics-R01-001", "ricord-1012", OPERATED,
]  # fmt: skip
# Model-labelled: on thin slices, a line runs all the way across the lung.
COMPLETE = {
    "lidc-0004": Fissure.LEFT_OBLIQUE,
    "lidc-0293": Fissure.RIGHT_OBLIQUE,
    "lungx-CT004": Fissure.LEFT_OBLIQUE,
    "radiogenomics-R01-001": Fissure.LEFT_OBLIQUE,
}
RESECTED = ["apical-siemens", "moderate-ge", "qin-LSC-0028"]
FAR_MM = 10
SMALL_CHANGES = {
    "A row and a column cut off": cropped,
    "Shifted by half a pixel": shifted_in_plane,
    "Shifted by half a slice": shifted_across_slices,
    "10 HU of fresh noise": lambda image: noisier(image, 10),
}


def lobe_shares(anatomy):
    """Return the percentage of its lung that each of the five lobes has, if it was found."""
    if anatomy.lobes is None:
        return {}
    voxels = sum(np.bincount(plane.ravel(), minlength=7) for plane in anatomy.lobes[:, ::2, ::2])
    return {
        lobe: 400 * voxels[lobe] / anatomy.counts[:, lobe.lung].sum()
        for lobe in FIVE_LOBES
        if voxels[lobe]
    }


def largest_move(before, after):
    before, after = lobe_shares(before), lobe_shares(after)
    if lost := len(before.keys() - after.keys()):
        return f"{lost} lost"
    return float(max(abs(after[lobe] - percent) for lobe, percent in before.items()))


def differences(before, after):
    """Return whether a lobe came or went; the % that each lobe's volume moved by; and the points
    that each fissure's seen share and gap moved by."""
    volumes = [each.lobes_ml for each in (before, after)]
    if volumes[0].keys() != volumes[1].keys():
        return True, [], []
    moves = [100 * abs(volumes[1][lobe] / ml - 1) for lobe, ml in volumes[0].items()]
    ends = [
        [
            abs(shown(after, fissure)[kind] - shown(before, fissure)[kind])
            for kind in list(Integrity)[:2]
        ]
        for fissure in before.fissures
    ]
    return False, moves, ends


def stability(change, by_scan):
    lost, volumes, ends = zip(*by_scan, strict=True)
    row = [change, f"{sum(lost)} of {len(lost)}"]
    for moves, limit in zip(
        (np.concatenate(volumes), *np.transpose([*chain(*ends)])), (2, 3, 3), strict=True
    ):
        row.append(
            f"{(moves <= limit).sum()} of {len(moves)}; {np.median(moves):.1f}; {moves.max():.1f}"
        )
    return row


def three_shares(shares):
    return " / ".join(f"{percent:.0f}" for percent in shares.values())


def shown(anatomy, fissure):
    border = anatomy.fissures.get(fissure)
    return shares([border.areas()] if border else [])


def lobe_flags(anatomy):
    codes = (warning.flag.code for warning in anatomy.warnings)
    return " ".join(code for code in codes if "lobe" in code or "border" in code)


def against_labels(anatomy):
    published = sitk.ReadImage(next((scan_path(LABELLED).parent / "lobes").glob("*.nrrd")))
    # Lobes are 4 to 8, and 512 is added in the airways.
    truth, found = array(published) % 256 - 3, array(anatomy.lobes_image)
    scores = [float(dice(found == lobe.value, truth == lobe.value)) for lobe in FIVE_LOBES]
    return [f"{score:.3f}" for score in (*scores, np.mean(scores))]


def gap_errors(anatomy, fissure):
    """Return how much more gap is measured than was painted, in points."""
    errors, before = [], shown(anatomy, fissure)[Integrity.GAP]
    for share, patches in ((0.1, 1), (0.3, 4), (0.5, 2)):
        hu, painted = painted_out(anatomy, fissure, share, patches)
        after = shown(segmented(anatomy, hu), fissure).get(Integrity.GAP, np.nan)
        errors.append(float(after - before - painted))
    return errors


def resections(name, anatomy):
    for lobe in FIVE_LOBES:
        after = segmented(anatomy, without_lobe(anatomy, lobe))
        yield [name, lobe.label, "yes" if lobe in lobe_shares(after) else "no", lobe_flags(after)]


def mendings(name, anatomy):
    """Misdraw each border that has enough points, give it five, and measure at the others."""
    for fissure in Fissure:
        if len(POINTS[name, fissure]) < 9:
            continue
        wrong = misdrawn(anatomy, fissure) if fissure in anatomy.fissures else anatomy
        clicks, start = five_of(name, fissure), time.process_time()
        points = {fissure: np.take(POINTS[name, fissure], clicks, 0)}
        mended = find_lobes(wrong, Progress(), points, mend=True)
        seconds = time.process_time() - start
        before = border_distances(wrong, name).get(fissure, [np.nan])
        after = np.delete(border_distances(mended, name)[fissure], clicks)
        yield [
            name,
            fissure,
            float(np.median(before)),
            float(np.median(after)),
            after.max(),
            seconds,
        ]


def cpu_seconds(image):
    anatomy = find_anatomy(Scan.from_image(image), None, Progress())

    def once():
        start = time.process_time()
        find_lobes(anatomy, Progress())
        return time.process_time() - start

    return min(once() for _ in range(3))


def chests(names):
    for name in names:
        image = steadyct.read_ct(scan_path(name))
        yield name, image, steadyct.segment(image)


def as_scanned_and_slightly_changed(table):
    found, distances, whole, small = [], [], [], defaultdict(list)
    for name, image, anatomy in chests(WHOLE_CHESTS):
        has = lobe_shares(anatomy).keys()
        lungs = LUNGS[1:] if name == OPERATED else LUNGS
        whole += [has >= set(lobes_of(side)) for side in lungs]
        distances += border_distances(anatomy, name).values()
        borders = [three_shares(shown(anatomy, fissure)) for fissure in Fissure]
        found.append([name, len(has), *borders, lobe_flags(anatomy)])
        for change, make in SMALL_CHANGES.items():
            small[change].append(differences(anatomy, steadyct.segment(make(image))))
        if name in DISEASED:
            one_mm = steadyct.segment(resampled(image, 1, 1))
            small["Resampled to 1 mm"].append(differences(anatomy, one_mm))
        if name == LABELLED:
            headings = [*(lobe.label for lobe in FIVE_LOBES), "Mean"]
            table(f"Dice on {name}", headings, [against_labels(anatomy)])
        if name == TIMED:
            table(f"CPU seconds on {name}", ["Lobes"], [[f"{cpu_seconds(image):.2f}"]])
    table(
        f"All lobes in {sum(whole)} of {len(whole)} unoperated lungs; % seen / gap / cannot tell",
        ["Scan", "Lobes", *Fissure, "Flags"],
        found,
    )
    table(
        "Small changes: how many hold; the median move; the largest",
        ["Change", "A lobe came or went", "Volume, 2%", "Seen, 3 points", "Gap, 3 points"],
        [stability(*each) for each in small.items()],
    )
    apart = np.concatenate(distances)
    table(
        f"Distance of the borders from {len(apart)} model-labelled points, mm",
        ["Median", "Largest", f"Points over {FAR_MM} mm"],
        [[float(np.median(apart)), float(apart.max()), int((apart > FAR_MM).sum())]],
    )


def main():
    table = begin("lobes")
    as_scanned_and_slightly_changed(table)
    table(
        "A lobe replaced by soft tissue",
        ["Scan", "Removed", "Still reported", "Flags"],
        [row for name, _, anatomy in chests(RESECTED) for row in resections(name, anatomy)],
    )
    table(
        "A complete fissure: % seen / gap / cannot tell, and the error of a painted gap in points",
        ["Scan", "As scanned", "10%", "30%", "50%"],
        [
            [name, three_shares(shown(found, COMPLETE[name])), *gap_errors(found, COMPLETE[name])]
            for name, _, found in chests(COMPLETE)
        ],
    )
    marked = sorted({name for (name, _), points in POINTS.items() if len(points) >= 9})
    table(
        "Five points on a misdrawn border: mm from the other model-labelled points",
        ["Scan", "Fissure", "Median before", "Median after", "Largest after", "CPU seconds"],
        [row for name, _, anatomy in chests(marked) for row in mendings(name, anatomy)],
    )
    moves = []
    for name, image, anatomy in chests(WHOLE_CHESTS):
        changes = [noisier, thicker] if image.GetSpacing()[2] < THICK_MM else [noisier]
        moved = [largest_move(anatomy, steadyct.segment(change(image))) for change in changes]
        moves.append([name, *moved, ""][:3])
    headings = ["Scan", f"{NOISE_HU} HU more noise", f"{THICK_MM} mm slices"]
    table("Largest change in a lobe's share of its lung, points", headings, moves)


if __name__ == "__main__":
    main()
