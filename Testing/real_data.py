"""Where the real scans are, and what is known about them."""

import functools
import os
from pathlib import Path

import numpy as np
import pytest

import steadyct

REPOSITORY = Path(__file__).parent.parent
DATA = Path(os.environ.get("STEADYCT_DATA", REPOSITORY.parent / "shared" / "data"))

# One voxel (x, y, z) in the trachea and one in the descending aorta, model-labelled.
LANDMARKS = {
    "chest-ge-standard": ((259, 256, 215), (293, 295, 140)),
    "emphysema-siemens-contrast": ((257, 251, 108), (277, 321, 70)),
    "pair-ge-soft": ((247, 290, 46), (301, 345, 8)),
    "pair-ge-sharp": ((247, 290, 46), (301, 345, 8)),
    "pair-philips-soft": ((260, 292, 47), (280, 346, 32)),
    "pair-philips-sharp": ((260, 292, 47), (280, 346, 32)),
}
CHEST_SCANS = list(LANDMARKS)
PAIRS = [("pair-ge-soft", "pair-ge-sharp"), ("pair-philips-soft", "pair-philips-sharp")]
# Which scans show emphysema is model-labelled.
DISEASED = ["emphysema-siemens-contrast", "moderate-siemens", "moderate-ge", "apical-siemens"]
HEALTHY = [
    "chest-ge-standard", "pair-philips-soft", "pair-philips-sharp", "pair-ge-soft", "pair-ge-sharp",
    "lidc-0001", "lidc-0003", "lidc-0004", "lidc-0005", "lidc-0009", "lidc-0293", "lidc-0306",
    "lungx-CT004", "qin-LSC-0028", "qin-LUNG-01-0007", "ricord-1012",
]  # fmt: skip
PLACES = {
    "lidc-0350": {(88, 299, 226): "A small cyst", (93, 320, 226): "A small cyst"},
    "radiogenomics-R01-001": {},
    "qin-LSC-0064": {(165, 55, 47): "Well-inflated lung"},
    "qin-LUNG-01-0007": {(185, 160, 58): "Well-inflated lung"},
    "rider-1225316081": {(333, 150, 97): "Well-inflated lung"},
    "qin-LSC-0055": {(130, 270, 43): "Evenly lucent lung"},
    "lidc-0003": {(330, 261, 108): "A streak"},
}
APICAL_LESION = (212, 312, 93)


def scan_path(name):
    places = [DATA / "scans" / f"{name}.nrrd", DATA / "series" / name]
    if folder := os.environ.get("STEADYCT_MORE_SCANS"):
        places += [Path(folder, name, "ct"), Path(folder, name)]
    return next(filter(Path.exists, places), places[0])


def at_hand(names):
    """Return the scans that this machine has."""
    return [name for name in names if scan_path(name).exists()]


@functools.cache
def real_scan(name):
    return steadyct.read_ct(scan_path(name))


@functools.lru_cache(maxsize=10)
def real_analysis(name):
    """The default analysis, shared so that each scan is analysed once in a test run."""
    return steadyct.analyze(real_scan(name))


def real_patches():
    with np.load(DATA / "emphysema-patches.npz") as patches:
        return patches["hu"], patches["label"], patches["fold"]


def unavailable(reason):
    """Skip what this machine cannot run, except where everything is required."""
    if os.environ.get("STEADYCT_REQUIRE_ALL"):
        pytest.fail(reason, pytrace=False)
    pytest.skip(reason, allow_module_level=True)
