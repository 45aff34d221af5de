"""A drawn diseased chest, scanned in the projection domain under many protocols."""

import numpy as np
from scipy import ndimage

import steadyct
from Testing.benchmarks.common import begin
from Testing.chests import array
from Testing.scanner import Scanner, drawn_chest

DISEASES = {"Mild": 0.07, "Severe": 0.5}
NORMAL_MM, OBESE_MM = 12, 55
# The first is the reference: 200 mAs, the standard kernel, 1.25 mm, and 5% of scatter over 10 mm.
PROTOCOLS = {
    "Reference": (NORMAL_MM, {}),
    "15 mAs": (NORMAL_MM, {"mas": 15}),
    "Soft kernel": (NORMAL_MM, {"kernel": "soft"}),
    "Sharp kernel, no floor": (NORMAL_MM, {"kernel": "sharp", "floor": "none"}),
    "Sharp kernel, 40 mAs": (NORMAL_MM, {"kernel": "sharp", "mas": 40}),
    "The same, soft floor": (NORMAL_MM, {"kernel": "sharp", "mas": 40, "floor": "soft"}),
    "2.5 mm slices": (NORMAL_MM, {"thickness_mm": 2.5}),
    "5 mm slices": (NORMAL_MM, {"thickness_mm": 5}),
    "Obese": (OBESE_MM, {}),
    "Obese, 15 mAs, soft kernel": (OBESE_MM, {"mas": 15, "kernel": "soft"}),
    "Obese, 15 mAs": (OBESE_MM, {"mas": 15}),
    "No scatter": (NORMAL_MM, {"scatter": 0}),
    "Scatter over 4 mm": (NORMAL_MM, {"scatter_mm": 4}),
    "Scatter over 50 mm": (NORMAL_MM, {"scatter_mm": 50}),
}


def measured(image):
    """Return the noise, then LAA-950 and Perc15 under a 1 mm Gaussian and under SteadyCT."""
    result = steadyct.harmonize(image)
    blurred = ndimage.gaussian_filter(np.float32(array(image)), 1 / 0.7, axes=(1, 2))
    lungs = np.isin(array(result.anatomy.image), (1, 2))
    found = [result.quality.noise_hu]
    for values in (np.rint(blurred[lungs]), array(result.image)[lungs]):
        found += [100 * np.mean(values < -950), np.percentile(values, 15)]
    return found


def main():
    table = begin("scanner")
    for disease, destroyed in DISEASES.items():
        scanners = {
            fat: Scanner(drawn_chest(destroyed=destroyed, fat_mm=fat, height_mm=30))
            for fat in (NORMAL_MM, OBESE_MM)
        }
        found = np.array([measured(scanners[fat].scan(**each)) for fat, each in PROTOCOLS.values()])
        found[1:, 1::2] = 100 * (found[1:, 1::2] / found[0, 1::2] - 1)
        found[1:, 2::2] -= found[0, 2::2]
        table(
            f"{disease} emphysema: the reference, and how far LAA-950 (% of it) and Perc15 move",
            ["Protocol", "Noise, HU", "Gaussian: LAA-950", "Perc15", "SteadyCT: LAA-950", "Perc15"],
            [[name, *row] for name, row in zip(PROTOCOLS, found.tolist(), strict=True)],
        )


if __name__ == "__main__":
    main()
