"""What the code made of one generated chest when the network and the null were fitted."""

from pathlib import Path

import numpy as np

import steadyct
from steadyct.emphysema.evidence import EVIDENCE, Evidence
from steadyct.emphysema.fine import FineScan
from steadyct.parallel import spread_over
from Testing.chests import a_small_chest

FINGERPRINT_FILE = Path(__file__).with_name("fingerprint.json")
STEPS = np.arange(len(EVIDENCE), dtype=np.int16)


def evidence_in_slices(fine, network, most):
    """Return the evidence at the lung's pixels, for each of some slices."""
    grid = [np.arange(fine.hu.shape[axis]) + fine.first[axis] for axis in (1, 2)]
    return [
        EVIDENCE[Evidence.in_scan(fine, z, network).drawn(*grid, lung, STEPS)[0][lung]]
        for z in spread_over(len(fine.hu), most)
        for lung in [fine.lung[z]]
    ]


def fingerprint(network):
    """Return the mean evidence in bands of rank, from normal lung to the surest holes."""
    fine = FineScan.of(steadyct.harmonize(a_small_chest().image), steadyct.Progress())
    ranked = np.sort(np.concatenate(evidence_in_slices(fine, network, 20)))
    bands = np.split(ranked, (np.array([0.6, 0.75, 0.88, 0.94, 0.97]) * len(ranked)).astype(int))
    return [round(float(band.mean()), 3) for band in bands[1:]]
