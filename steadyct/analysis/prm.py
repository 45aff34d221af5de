"""Parametric response mapping, counted as published.

Galbán et al., "Computed tomography-based biomarker provides unique signature for diagnosis of
COPD phenotypes and disease progression", 2012.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import partial, reduce
from typing import Annotated

import numpy as np

from steadyct.analysis.change import Score
from steadyct.analysis.same_tissue import SameTissue
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.regions import Region
from steadyct.arrays import Array, Bytes, Shorts
from steadyct.harmonization.calibration import EMPHYSEMA_HU
from steadyct.parallel import map_in_threads, slabs
from steadyct.progress import Progress
from steadyct.registration.lattice import Lattice
from steadyct.volume.memory import untouched_zeros
from steadyct.volume.metadata import Segment
from steadyct.volume.morphology import bounding_box
from steadyct.volume.padding import PADDING

EXPIRATION_HU = -856
"""The paper's: lung below this has not emptied."""

Volumes = Sequence[Shorts]
"""The inspiration's HU and the expiration's."""


class LungClass(IntEnum):
    """A value in air-trapping.nrrd; 0 is all that is not lung in both scans' view."""

    NORMAL = 1
    AIR_TRAPPING = 2
    EMPHYSEMA = 3
    UNCLASSIFIED = 4


# The customary green, yellow and red, from Okabe and Ito's palette.
CLASS_SEGMENTS = (
    Segment("Normal", LungClass.NORMAL.value, (0.0, 0.62, 0.45)),
    Segment("Air trapping", LungClass.AIR_TRAPPING.value, (0.94, 0.89, 0.26)),
    Segment("PRM-Emph", LungClass.EMPHYSEMA.value, (0.84, 0.37, 0.0)),
    Segment("Unclassified", LungClass.UNCLASSIFIED.value, (0.8, 0.47, 0.65)),
)


@dataclass(frozen=True)
class Shares:
    """Of the expiration's lung that lies between -1000 and -500 HU in both scans."""

    normal_percent: Annotated[Score, "%", "Share that is normal in and out"] = None
    air_trapping_percent: Annotated[Score, "%", "Share that is intact, but does not empty"] = None
    emphysema_percent: Annotated[Score, "%", "Share below -950 HU in, and below -856 HU out"] = None
    unclassified_percent: Annotated[Score, "%", "Share below -950 HU in, but not -856 out"] = None


@dataclass(frozen=True)
class Response(Shares):
    """What a region's density does on breathing out."""

    original: Annotated[Shares, ", on the scans as they were made"] = Shares()
    expiratory_laa856_percent: Annotated[Score, "%", "Share of the expiration below -856 HU"] = None
    mean_density_ratio: Annotated[Score, "", "Mean HU out, over mean HU in"] = None


def response_map(tissue: SameTissue, progress: Progress) -> tuple[Bytes, dict[Region, Response]]:
    """Return a `LungClass` or 0 for each voxel of the inspiration, and each region's scores."""
    inspired_ml, expired_ml = (ml * tissue.found for ml in tissue.volumes_ml)
    medians = [untouched_zeros(hu.shape, np.int16) for hu in tissue.standard_hu]

    def shares_in(volumes: Volumes, part: Progress) -> dict[Region, list[float]]:
        for anatomy, hu, out in zip(tissue.anatomies, volumes, medians, strict=True):
            map_in_threads(partial(median_filter, anatomy, hu, out), range(len(hu)), part.silent())
        part.report(1)
        rows = np.array(tissue.values(*medians))
        # The paper's range leaves out airways and vessels.
        counted_ml = expired_ml * ((rows >= -1000) & (rows <= -500)).all(axis=0)
        totals = tissue.totals(counted_ml, _classed(*rows) - 1, len(LungClass))
        return {region: (100 * ml / (ml.sum() or 1)).tolist() for region, ml in totals.items()}

    original = shares_in([anatomy.scan.hu for anatomy in tissue.anatomies], progress.part(0, 0.3))
    harmonized = shares_in(tissue.standard_hu, progress.part(0.3, 0.6))
    inspired, expired = tissue.values(*tissue.standard_hu)
    laa856 = tissue.means(100 * (expired < EXPIRATION_HU), expired_ml)
    before, after = tissue.means(inspired, inspired_ml), tissue.means(expired, expired_ml)
    scores = {
        r: Response(*harmonized[r], Shares(*original[r]), laa856[r], after[r] / before[r])  # type: ignore[arg-type, call-arg]
        for r in before.keys() & after.keys()
    }
    return _classes(tissue, medians, progress.part(0.6, 1)), scores


def median_filter(anatomy: Anatomy, hu: Shorts, out: Shorts, index: int) -> None:
    """Write the medians of 3 x 3 pixels around one slice's lungs."""
    box = bounding_box(anatomy.lungs(index), 4)
    if (plane := hu[index][box]).size:
        plane = np.pad(plane, 1, mode="edge")
        # Sort each column of three. The median of nine is then the middle one of the highest low,
        # the middle middle and the lowest high. This is many times faster than SciPy.
        rows = plane[:-2], plane[1:-1], plane[2:]
        low, middle, high = (
            (part[:, :-2], part[:, 1:-1], part[:, 2:])
            for part in (reduce(np.minimum, rows), _middle(*rows), reduce(np.maximum, rows))
        )
        highest, lowest = reduce(np.maximum, low), reduce(np.minimum, high)
        out[index][box] = _middle(highest, _middle(*middle), lowest)


def _classes(tissue: SameTissue, volumes: Volumes, progress: Progress) -> Bytes:
    inspired, expired = volumes
    fixed, moving = (Lattice.of(anatomy.scan) for anatomy in tissue.anatomies)
    classes = untouched_zeros(inspired.shape, np.uint8)

    def draw(slab: slice) -> None:
        for lung in tissue.lungs:
            box = (slab, *lung.box[1:])
            inside = lung.anatomies[0].labels[box] == lung.side.value
            hu = lung.match.field.pull(expired, moving, fixed[box].axes, inside, nearest=True)
            np.copyto(classes[box], _classed(inspired[box], hu), where=hu > PADDING)

    map_in_threads(draw, slabs(len(classes)), progress)
    return classes


def _classed(inspired: Array, expired: Array) -> Bytes:
    lightness = (inspired < EMPHYSEMA_HU) * np.uint8(2) + (expired < EXPIRATION_HU)
    return np.array([1, 2, 4, 3], np.uint8).take(lightness)  # each is a `LungClass`


def _middle(a: Array, b: Array, c: Array) -> Array:
    return np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c))
