"""Refit the emphysema test's null to the healthy scans and the normal patches, and rewrite it.

Also prints the limits between subtype grades, and what each scan scores under a null without it.
"""

import numpy as np
from scipy import ndimage, special

import steadyct
from steadyct.emphysema.cells import Cells
from steadyct.emphysema.evidence import Evidence
from steadyct.emphysema.legend import level_p_values
from steadyct.emphysema.null import NULL_FILE, HealthyLung
from Testing.benchmarks.common import begin
from Testing.real_data import NULL_SCANS, real_patches, real_scan

# The patches are thin slices on a scanner's own scale. This blur gives them about the standard
# sample volume, and this is what typical scatter adds in the lungs.
PATCH_BLUR_MM, PATCH_SCATTER_HU, PATCH_PIXEL_MM = 1.0, 14, 0.78
VOXELS = 400_000


def in_scan(name):
    result = steadyct.harmonize(real_scan(name))
    noise_hu = result.acquisition.grain.lesion_noise_hu
    evidence = Evidence.of(result.anatomy, result.signal_hu, noise_hu, steadyct.Progress())
    values = np.concatenate(
        [
            evidence.in_slice(z)[result.anatomy.lungs((z, *evidence.cells.box[1:]))]
            for z in result.anatomy.slices_with(1, 2)
        ]
    )
    return np.random.default_rng(0).choice(values, VOXELS)


def in_patch(patch):
    blurred = ndimage.gaussian_filter(np.minimum(patch, -400.0), PATCH_BLUR_MM / PATCH_PIXEL_MM)
    standard = np.rint(blurred - PATCH_SCATTER_HU).astype(np.int16)[None]
    box = tuple(slice(0, length) for length in standard.shape)
    cells = Cells(box, (1, 2, 2), (1, 2 * PATCH_PIXEL_MM, 2 * PATCH_PIXEL_MM))
    hu = cells.means(standard.__getitem__)
    evidence = Evidence.in_lung(standard, cells, hu, np.zeros((1, 1, 1), np.float32))
    return evidence.in_slice(0)[patch < -500]


def fitted(samples):
    """The patches count as less than a lung, since many are from lungs with emphysema elsewhere."""
    return HealthyLung.fit(
        list(samples.values()), [1 if name in NULL_SCANS else 0.7 for name in samples]
    )


def main():
    table = begin("healthy_lung")
    hu, label, _ = real_patches()
    patches = list(map(in_patch, hu))
    samples = {name: in_scan(name) for name in NULL_SCANS}
    samples["normal patches"] = np.concatenate([patches[i] for i in np.flatnonzero(label == "NT")])
    null, marked = fitted(samples), level_p_values(0.05, "adaptive")[0]
    NULL_FILE.write_text(null.to_json(), encoding="utf-8")

    rows = []
    for name, sample in samples.items():
        without = fitted({key: other for key, other in samples.items() if key != name})
        p_value = special.ndtr(-without.score(sample))
        rows.append([name, 100 * np.mean(p_value < 0.05), 100 * np.mean(p_value < marked)])
    table("Under a null fitted without it, %", ["Lung", "p < 0.05", "Marked"], rows)

    shares = np.array([np.mean(patch > null.critical_evidence(marked)) for patch in patches])
    limits, rows = np.linspace(0, 1, 101), []
    for lower, upper in (("CL1", "CL2"), ("CL2", "CL3"), ("CL3", "PL")):
        right = [
            (np.mean(shares[label == lower] < limit) + np.mean(shares[label == upper] >= limit)) / 2
            for limit in limits
        ]
        rows.append([f"{lower}, {upper}", limits[np.argmax(right)], 100 * max(right)])
    table("The marked share that parts two grades", ["Grades", "Share", "Right, %"], rows)


if __name__ == "__main__":
    main()
