"""Refit the hole network and its null to the healthy scans and the patches, and rewrite both.

Then fit them four more times, to judge each lung and each fold of patches without it. With the
argument `quick`, that is left out.
"""

import json
import sys

import numpy as np

import steadyct
from steadyct.emphysema.fine import FineScan
from steadyct.emphysema.legend import SUBTYPES, level_p_values
from steadyct.emphysema.network import NETWORK_FILE
from steadyct.emphysema.null import NULL_FILE
from Testing.benchmarks.common import begin
from Testing.fitting.fingerprint import FINGERPRINT_FILE, fingerprint
from Testing.fitting.training import FITTED_SCANS, Material
from Testing.real_data import real_patches, real_scan

MARKED = level_p_values(0.05, "adaptive")[0]


def fine_scan(name):
    return FineScan.of(steadyct.harmonize(real_scan.__wrapped__(name)), steadyct.Progress())


def cross_validate(material, table):
    lungs, shares = [], np.zeros(len(material.labels))
    for fold in range(4):
        network, null = material.fit(without=fold)
        limits = [null.critical_evidence(p_value) for p_value in (0.05, MARKED)]
        for name in (name for name, own in FITTED_SCANS.items() if own == fold):
            slices = material.evidence_in_lung(name, network)
            voxels = np.concatenate(slices)
            over = np.mean([np.mean(own > limits[1]) > 0.01 for own in slices if len(own) > 5000])
            lungs.append([name, *(100 * np.mean(voxels > limit) for limit in limits), 100 * over])
        marked = [np.mean(own > limits[1]) for own in material.evidence_in_patches(network)]
        shares = np.where(material.folds == fold, marked, shares)
    headings = ["Lung", "p < 0.05", "Marked", "Slices over 1%"]
    table("Healthy lungs, each left out of the fit, %", headings, sorted(lungs))

    by_label = {label: shares[material.labels == label] for label in SUBTYPES}
    rows = [
        [label, 100 * own.mean(), 100 * np.mean(own > 0), _auc(own, by_label["NT"])]
        for label, own in by_label.items()
    ]
    table("Patches, by fold", ["Label", "Marked, %", "With any mark, %", "AUC against NT"], rows)
    limits, rows = np.linspace(0, 1, 101)[:, None], []
    for lower, upper in (("CL1", "CL2"), ("CL2", "CL3"), ("CL3", "PL")):
        right = ((by_label[lower] < limits).mean(1) + (by_label[upper] >= limits).mean(1)) / 2
        rows.append([f"{lower}, {upper}", limits[np.argmax(right), 0], 100 * max(right)])
    table("The marked share that parts two grades", ["Grades", "Share", "Right, %"], rows)


def _auc(diseased, normal):
    return float(np.mean(np.sign(diseased[:, None] - normal)) + 1) / 2


def refit(material):
    network, null = material.fit()
    NETWORK_FILE.write_text(network.to_json(), encoding="utf-8")
    NULL_FILE.write_text(null.to_json(), encoding="utf-8")
    FINGERPRINT_FILE.write_text(json.dumps(fingerprint(network)) + "\n", encoding="utf-8")
    print(f"Rewrote the fit. A mark needs log odds of {null.critical_evidence(MARKED):.2f}.")


if __name__ == "__main__":
    everything = Material({name: fine_scan(name) for name in FITTED_SCANS}, *real_patches())
    refit(everything)
    if "quick" not in sys.argv:
        cross_validate(everything, begin("healthy_lung"))
