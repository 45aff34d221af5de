"""The emphysema test over a whole scan."""

from __future__ import annotations

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS, is_lung
from steadyct.emphysema.evidence import Evidence
from steadyct.emphysema.legend import level_p_values
from steadyct.emphysema.null import healthy_lung
from steadyct.emphysema.published import PublishedTest
from steadyct.emphysema.result import EmphysemaMap
from steadyct.emphysema.scan_tests import AdaptiveScanTest, PublishedScanTest, VoxelTest
from steadyct.emphysema.subtypes import subtypes_of
from steadyct.errors import InputError
from steadyct.flags import Flag, Notice
from steadyct.harmonization.harmonize import Harmonization, scorable_anatomy, standardize
from steadyct.options import LABEL_SCHEME, NULL_MODEL, SIGNIFICANCE
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.provenance import processing_of
from steadyct.volume.scan import Place, Scan

# Twice the noise that a screening scan has at a small hole's own scale.
_LOW_POWER_NOISE_HU = 12


class EmphysemaFlag(Flag):
    """What limits the emphysema map."""

    LOW_POWER = "Noise hides small or faint holes"


def detect_emphysema(
    image: sitk.Image,
    *,
    segmentation: sitk.Image | None = None,
    label_scheme: str = LABEL_SCHEME.default,
    significance: float = SIGNIFICANCE.default,
    null_model: str = NULL_MODEL.default,
    progress: Progress | None = None,
) -> EmphysemaMap:
    """Mark the destroyed tissue in the lungs. `image` is the scan as it was made.

    The adaptive test marks a voxel where its p-value is under a tenth of `significance`. The
    published test judges the 24 mm window around each voxel, as the 2016 paper does.
    """
    significance, null_model = SIGNIFICANCE.check(significance), NULL_MODEL.check(null_model)
    progress = progress or Progress()
    anatomy = original_anatomy(image, segmentation, label_scheme, progress.part(0, 0.35))
    standard = standardize(anatomy, progress.part(0.35, 0.8))
    return map_emphysema(standard, significance, null_model, progress.part(0.8, 1))


def original_anatomy(
    image: sitk.Image, segmentation: sitk.Image | None, label_scheme: str, progress: Progress
) -> Anatomy:
    """Find the anatomy of a scan, unless its header says that SteadyCT has processed it."""
    scan = Scan.from_image(image)
    if processing := processing_of(scan.source):
        raise InputError(
            f"This scan was {processing} by SteadyCT. The emphysema test and the original scores "
            "need the scan as the scanner made it: use the original."
        )
    return scorable_anatomy(scan, segmentation, label_scheme, progress)


def map_emphysema(
    standard: Harmonization, significance: float, null_model: str, progress: Progress
) -> EmphysemaMap:
    """Do what `detect_emphysema` does, for a scan that is already standardized."""
    progress = progress.part(0, 1, "Testing for emphysema")
    anatomy, shape = standard.anatomy, standard.signal_hu.shape
    noise_hu, null = standard.acquisition.grain.lesion_noise_hu, healthy_lung()
    evidence = Evidence.of(anatomy, standard.signal_hu, noise_hu, progress.part(0, 0.5))
    cells, published = evidence.cells, null_model == "published"

    def lungs(place: Place) -> NDArray[np.bool_]:
        # The pleura is where it is, whichever part of the lungs is to be scored.
        return anatomy.lungs(place) | is_lung(anatomy.found_labels[place])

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
