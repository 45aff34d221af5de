"""The emphysema test over a whole scan: one statistic, one null, and what is read off the map."""

import numpy as np

from steadyct.anatomy.structures import LUNGS
from steadyct.emphysema.fine import FineScan, Sharpness
from steadyct.emphysema.flags import EmphysemaFlag
from steadyct.emphysema.grade import graded
from steadyct.emphysema.legend import LUCENT
from steadyct.emphysema.lesions import name_patterns, separate_lesions
from steadyct.emphysema.result import EmphysemaMap, critical_z_scores
from steadyct.emphysema.scan_tests import adaptive_test, published_test
from steadyct.flags import Notice
from steadyct.harmonization.harmonize import Harmonization
from steadyct.options import NULL_MODEL, SIGNIFICANCE
from steadyct.progress import Progress
from steadyct.volume.centre import through

# From here on, noise at a lesion's scale is stronger than the lung's own texture.
_STRONG_NOISE_HU = 12
# No bone reads as much. Clips, sternal wires and most veins full of contrast are smaller.
_METAL_HU, _METAL_MM2 = 2900, 150
# About three times what normal bronchi give in any scan without such disease.
_WALLED_ML, _WALLED_SHARE = 0.3, 0.001
# Twice the largest difference between the medians of two healthy lungs.
_UNEQUAL_HU = 50


def map_emphysema(
    standard: Harmonization, significance: float, null_model: str, progress: Progress
) -> EmphysemaMap:
    """Judge each voxel of the lungs, then name and grade the lesions."""
    progress, anatomy = progress.part(0, 1, "Testing for emphysema"), standard.anatomy
    fine = FineScan.of(standard)
    verdict = adaptive_test(fine, progress.part(0, 0.8))

    # Lesions are judged once, so that the grade and a lesion's subtype hold at every significance.
    marked, *_ = critical_z_scores(SIGNIFICANCE.default, NULL_MODEL.default)
    holes, cysts = separate_lesions(anatomy, verdict, marked)
    subtypes = name_patterns(cysts, marked)
    focal = holes.share_of(subtypes[verdict.box], LUCENT) < 0.25
    grades = graded(holes, focal, cysts, fine.sharpness.smallest_lesion_mm)

    z_score, means = verdict.z_score, None
    if null_model == "published":
        z_score, means = published_test(anatomy, progress.part(0.8, 1))
    notices = _notices(standard, fine.sharpness, verdict.walled_ml)
    return EmphysemaMap(
        anatomy, null_model, significance, z_score, subtypes, *grades, means, notices
    )


def _notices(standard: Harmonization, sharpness: Sharpness, walled_ml: float) -> tuple[Notice, ...]:
    anatomy, coarse = standard.anatomy, standard.anatomy.scan.coarse
    levels = np.unique(coarse.block_of(np.array(anatomy.slices_with(*LUNGS)), 0))
    metal_mm2 = coarse.pixel_mm2 * max(np.count_nonzero(coarse.hu[z] > _METAL_HU) for z in levels)
    lungs_ml = anatomy.counts[:, LUNGS].sum() * anatomy.scan.voxel_ml
    sample = through(anatomy.scan.centre, [2 * factor for factor in coarse.factors])
    hu, labels = standard.standard_hu[sample], anatomy.labels[sample]
    medians = [np.median(own) for lung in LUNGS if (own := hu[labels == lung]).size] or [0]
    notes = {
        EmphysemaFlag.LOW_POWER: sharpness.noise_hu > _STRONG_NOISE_HU
        and f"Noise hides lesions under {sharpness.smallest_lesion_mm:.0f} mm, and faint ones. "
        "A small extent does not rule out emphysema. In dark lung, noise can also be marked.",
        EmphysemaFlag.METAL: metal_mm2 > _METAL_MM2
        and "Metal or undiluted contrast lies at the level of the lungs. Its streaks can hide "
        "emphysema or look like it, and they change the density scores.",
        EmphysemaFlag.WALLED_CYSTS: walled_ml > _WALLED_ML + _WALLED_SHARE * lungs_ml
        and f"About {walled_ml:.1f} mL of air spaces have walls, as cysts, honeycombing and "
        "bronchiectasis do. They are not counted as emphysema, but LAA-950 includes them.",
        EmphysemaFlag.UNEQUAL_DENSITY: np.ptp(medians) > _UNEQUAL_HU
        and f"The lungs differ in density: the median is {medians[0]:.0f} HU on the right and "
        f"{medians[-1]:.0f} HU on the left. Read each lung's scores.",
    }
    return tuple(flag.notice(text) for flag, text in notes.items() if text)
