"""The emphysema test over a whole scan."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.structures import LUNGS, is_lung
from steadyct.emphysema.evidence import Evidence
from steadyct.emphysema.legend import level_p_values
from steadyct.emphysema.null import healthy_lung
from steadyct.emphysema.published import PublishedTest
from steadyct.emphysema.result import EmphysemaMap
from steadyct.emphysema.scan_tests import AdaptiveScanTest, PublishedScanTest, VoxelTest
from steadyct.emphysema.subtypes import subtypes_of
from steadyct.flags import Flag, Notice
from steadyct.harmonization.harmonize import Harmonization
from steadyct.options import NULL_MODEL, SIGNIFICANCE
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.scan import Place

# Twice the noise that a screening scan has at a small hole's own scale.
_LOW_POWER_NOISE_HU = 12


class EmphysemaFlag(Flag):
    """What limits the emphysema map."""

    LOW_POWER = "Noise hides small or faint holes"


def map_emphysema(
    standard: Harmonization, significance: float, null_model: str, progress: Progress
) -> EmphysemaMap:
    """Judge each voxel of the lungs in a standard scan."""
    progress = progress.part(0, 1, "Testing for emphysema")
    anatomy, shape = standard.anatomy, standard.signal_hu.shape
    noise_hu, null = standard.acquisition.grain.lesion_noise_hu, healthy_lung()
    evidence = Evidence.of(anatomy, standard.signal_hu, noise_hu, progress.part(0, 0.5))
    cells, published = evidence.cells, null_model == "published"

    def lungs(place: Place) -> NDArray[np.bool_]:
        # The pleura is where it is, whichever part of the lungs is to be scored.
        return anatomy.lungs(place) | is_lung(anatomy.chest_labels[place])

    # The pattern is judged once, so that a hole keeps its subtype at every significance.
    usual = null.critical_evidence(level_p_values(SIGNIFICANCE.default, NULL_MODEL.default)[0])
    patterns = subtypes_of(cells, evidence.in_cells > usual, cells.means(lungs))
    test: VoxelTest = (
        PublishedScanTest(anatomy.scan, PublishedTest())
        if published
        else AdaptiveScanTest(evidence, null)
    )
    steps, subtypes = np.zeros(shape, np.int16), np.zeros(shape, np.uint8)
    means = np.zeros(shape, np.float32) if published else None

    def judge(index: int) -> None:
        box = cells.box[1:]
        lung = anatomy.parenchyma(index)[box]
        score, mean = test(index, box, lung)
        np.multiply(score, lung, out=steps[index][box])
        np.multiply(cells.nearest(patterns, index), lung, out=subtypes[index][box])
        if means is not None and mean is not None:
            means[index][box] = mean * lung

    map_in_threads(judge, anatomy.slices_with(*LUNGS), progress.part(0.6, 1))
    notices = () if published else _power_notices(noise_hu)
    return EmphysemaMap(anatomy, null_model, significance, steps, subtypes, means, notices)


def _power_notices(noise_hu: float) -> tuple[Notice, ...]:
    if noise_hu < _LOW_POWER_NOISE_HU:
        return ()
    return (
        EmphysemaFlag.LOW_POWER.notice(
            f"Noise of {noise_hu:.0f} HU remains at the scale of a small hole, so the test has "
            "little power for small or faint ones, and noise itself can be marked. An extent under "
            "3% neither shows nor rules out mild emphysema."
        ),
    )
