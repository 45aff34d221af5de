"""The emphysema map and its grade. Arguments choose among `PARTS`."""

import sys

import numpy as np

import steadyct
from Testing import measures
from Testing.benchmarks.common import begin
from Testing.chests import array, grade_of, like, scores
from Testing.fitting import planted
from Testing.real_data import DISEASED, HEALTHY, PLACES, at_hand, real_scan
from Testing.scanner import Scanner, drawn_chest

KEYS = ("harmonized_laa950_percent", "harmonized_perc15_hu", "affected_percent", "lucent_percent")
PROTOCOLS = {
    "1.25 mm": {},
    "Sharp kernel": {"kernel": "sharp"},
    "25 mAs": {"mas": 25},
    "2.5 mm": {"thickness_mm": 2.5},
    "5 mm": {"thickness_mm": 5},
}


def analysis_of(name):
    return steadyct.analyze(real_scan.__wrapped__(name))


def scans(table):
    rows, places = [], []
    for name in at_hand(dict.fromkeys([*HEALTHY, *PLACES, *DISEASED])):
        analysis = analysis_of(name)
        holes = analysis.record.holes
        rows.append(
            [
                name,
                *(scores(analysis)[key] for key in KEYS),
                grade_of(analysis),
                holes.worst_third_percent,
                holes.cyst_count,
                holes.smallest_visible_mm,
            ]
        )
        for place, shown in PLACES.get(name, {}).items():
            places.append([name, place, shown, *measures.marked_around(analysis, place)])
    headings = ["Scan", *KEYS, "Grade", "Worst third, %", "Cysts", "Smallest hole, mm"]
    table("Whole scans", headings, rows)
    headings = ["Scan", "Voxel", "What is there", "Marked within 5 mm, %", "As paraseptal, %"]
    table("Model-labelled places", headings, places)


def single_slices(table):
    rows = []
    for name in at_hand(["pair-ge-sharp", "lidc-0306", "lidc-0293", "lidc-0007", "moderate-ge"]):
        whole = analysis_of(name)
        lungs = np.isin(array(whole.anatomy.image), (1, 2)).sum(axis=(1, 2))
        levels = np.searchsorted(lungs.cumsum(), np.linspace(0.05, 0.95, 12) * lungs.sum())
        within = 100 * (array(whole.emphysema.image)[levels] > 0).sum(axis=(1, 2)) / lungs[levels]
        image = whole.anatomy.scan.source
        slices = (image[:, :, z : z + 1] for z in levels.tolist())
        alone = np.array([steadyct.detect_emphysema(own).affected_percent for own in slices])
        rows.append([name, within.mean(), alone.mean(), sum(within > 1), sum(alone > 1)])
    headings = ["Scan", "Within the scan, %", "Alone, %", "Over 1% within", "Over 1% alone"]
    table("Twelve slices, each as a scan of its own", headings, rows)


def lesions(table):
    chest, real = drawn_chest(destroyed=0, height_mm=40), real_scan("pair-ge-soft")[:, :, 10:50]
    drawn_lungs, real_lungs = planted.lungs_of(chest), array(steadyct.segment(real).image)
    rows = []
    for kind, sizes in (("Holes", [3, 4, 5] * 30), ("Cysts", [15, 12, 8, 6, 5, 4] * 8)):
        cysts = kind == "Cysts"
        patient, known = planted.with_lesions(chest, drawn_lungs, sizes, cysts=cysts)
        cases = {"Projected": (Scanner(patient).scan(), patient, known)}
        patient, known = planted.with_lesions(
            real, np.isin(real_lungs, (1, 2)), sizes, cysts=cysts, blur_mm=0.5, noise_hu=17
        )
        cases["Real lung"] = like(patient, np.rint(array(patient)).astype(np.int16)), patient, known
        for name, case in cases.items():
            size, share, paraseptal, by_threshold = np.transpose(planted.judged(*case))
            for label, own in {
                "All": size > 0,
                **{d: size == d for d in sorted(set(sizes))},
            }.items():
                found = share[own] > 0, share[own] > 0.25, paraseptal[own], by_threshold[own] > 0.25
                rows.append([kind, name, label, own.sum(), *100 * np.mean(found, axis=1)])
    headings = ["Kind", "Chest", "mm", "Planted", "Found, %", "A quarter marked, %"]
    table("Planted lesions", [*headings, "Paraseptal, %", "A quarter below -950 HU, %"], rows)


def extent(table):
    rows = []
    for destroyed in (0.03, 0.1, 0.35):
        patient = drawn_chest(destroyed=destroyed, height_mm=30)
        scanner, truth = Scanner(patient), planted.destroyed_percent(patient)
        found = [scores(steadyct.analyze(scanner.scan(**own))) for own in PROTOCOLS.values()]
        rows += [[truth, key, *(own[key] / truth for own in found)] for key in KEYS[2::-2]]
    table("Extent over its truth, in the projection domain", ["Truth, %", "", *PROTOCOLS], rows)


def coherence(table):
    rows = [
        [
            name,
            measures.dense_percent_of_marks(analysis),
            measures.changes_along_z_over_x(analysis),
            *measures.lower_half_alone_and_within(analysis),
        ]
        for name in DISEASED
        for analysis in [analysis_of(name)]
    ]
    halves = [f"Lower half: {way}" for way in ("as a mask", "as a scan", "within the whole")]
    table("Coherence", ["Scan", "Marks over -700 HU, %", "Changes, z over x", *halves], rows)


PARTS = {part.__name__: part for part in (scans, single_slices, lesions, extent, coherence)}

if __name__ == "__main__":
    add_table = begin("emphysema")
    for chosen in sys.argv[1:] or PARTS:
        PARTS[chosen](add_table)
