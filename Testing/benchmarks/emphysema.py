"""The emphysema map on whole scans: healthy ones, planted holes and the generated chest."""

from collections import defaultdict

import numpy as np

import steadyct
from Testing import measures
from Testing.benchmarks.common import begin
from Testing.chests import array, dice, scores
from Testing.real_data import DISEASED, HEALTHY, NULL_SCANS, at_hand, real_scan

KEYS = ("harmonized_laa950_percent", "harmonized_perc15_hu", "affected_percent")


def healthy(table):
    rows, shares = [], defaultdict(list)
    for name in at_hand(HEALTHY):
        analysis = steadyct.analyze(real_scan(name))
        p_percent = measures.percent_with_p_under(analysis, 0.05)
        rows.append([name, *(scores(analysis)[key] for key in KEYS), p_percent])
        for kind, share in measures.planted_holes(analysis) if name in NULL_SCANS else ():
            shares[kind].append(share)
    rows.append(["Mean", *np.mean([row[1:] for row in rows], axis=0)])
    table("Scans without emphysema", ["Scan", *KEYS, "p < 0.05, %"], rows)
    shares["All", ""] = np.concatenate(list(shares.values()))
    table(
        "Planted holes",
        ["Diameter, mm", "HU", "Holes", "With any mark, %", "With a quarter marked, %"],
        [
            [*kind, len(each), *(100 * np.mean(np.greater(each, least)) for least in (0, 0.25))]
            for kind, each in shares.items()
        ],
    )


def diseased(table):
    rows = []
    for name in DISEASED:
        analysis = steadyct.analyze(real_scan(name))
        rows.append(
            [
                name,
                *(scores(analysis)[key] for key in ("original_laa950_percent", *KEYS)),
                measures.dense_percent_of_marks(analysis),
                measures.changes_along_z_over_x(analysis),
                *measures.lower_half_alone_and_within(analysis),
            ]
        )
    halves = [f"Lower half: {way}" for way in ("as a mask", "as a scan", "within the whole")]
    headings = ["Scan", "As scanned", *KEYS, "Marks over -700 HU, %", "Changes, z over x", *halves]
    table("Scans with emphysema", headings, rows)


def generated(table):
    rows = []
    for noise in (10, 25, 70):
        chest = steadyct.generate_chest(noise=noise)
        truth, test = array(chest.emphysema) > 0, steadyct.detect_emphysema(chest.image)
        true_percent = 100 * truth.sum() / np.isin(array(chest.anatomy), (1, 2)).sum()
        rows.append(
            [noise, dice(array(test.image) > 0, truth), test.affected_percent, true_percent]
        )
    table("The generated chest", ["Noise, HU", "Dice", "Extent, %", "True extent, %"], rows)


if __name__ == "__main__":
    add_table = begin("emphysema")
    generated(add_table)
    diseased(add_table)
    healthy(add_table)
