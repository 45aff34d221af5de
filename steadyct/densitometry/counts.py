"""Counting the lung voxels of each region once, so that any score can be read off afterwards."""

from dataclasses import dataclass
from itertools import groupby
from typing import Any

import numpy as np

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.regions import Region, Third
from steadyct.anatomy.structures import LUNGS, Lobe
from steadyct.arrays import Array, Indices, Integers, Shorts
from steadyct.compiled import kernel
from steadyct.densitometry.histogram import HIGHEST_HU, LOWEST_HU, Histogram
from steadyct.emphysema.legend import LUCENT
from steadyct.emphysema.result import MAX_Z_SCORE, EmphysemaMap
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

_SIDES = (Region.WHOLE_LUNG.lungs, Region.RIGHT_LUNG.lungs, Region.LEFT_LUNG.lungs)
# Slices counted in one piece of work: enough to outweigh making its tables.
_SLAB = 24
_BINS = HIGHEST_HU - LOWEST_HU + 1
_PATTERNS = LUCENT + 1
_LENGTHS = (_BINS, _BINS, (MAX_Z_SCORE + 1) * _PATTERNS)
# A part is a lobe, or what of a lung has no lobe.
_PART_SIDES = np.array([*LUNGS, *(lobe.lung for lobe in Lobe)])


@dataclass(frozen=True, eq=False)
class RegionCounts:
    """What one region's voxels hold."""

    original: Histogram
    harmonized: Histogram
    tested: Indices
    """Voxels by the test's step, from 0 up (row), and by their subtype or `LUCENT` (column)."""


def count_regions(
    anatomy: Anatomy, harmonized: Shorts, emphysema: EmphysemaMap, progress: Progress
) -> dict[Region, RegionCounts]:
    """Count both lungs, each lung, their thirds and any lobes. Empty regions are left out.

    Thirds are cut between axial slices, into volumes as equal as that allows.
    """
    thirds = np.array([Third.by_slice(anatomy.counts[:, sides].sum(axis=1)) for sides in _SIDES]).T
    runs = [
        list(run)
        for _, run in groupby(anatomy.slices_with(*LUNGS), lambda z: (*thirds[z], z // _SLAB))
    ]
    parts = len(_PART_SIDES) if anatomy.lobes is not None else len(LUNGS)

    def count(run: list[int]) -> list[Array]:
        slab = slice(run[0], run[-1] + 1)
        lobes = anatomy.labels if anatomy.lobes is None else anatomy.lobes
        volumes = anatomy.scan.hu, harmonized, emphysema.z_score, emphysema.candidate_subtypes
        tables = [np.zeros((parts, length), np.int32) for length in _LENGTHS]
        flat: list[Any] = [volume[slab].ravel() for volume in (anatomy.labels, lobes, *volumes)]
        _count(*flat, *tables, LOWEST_HU, _PATTERNS)  # type: ignore[call-arg]
        return tables

    counted = map_in_threads(count, runs, progress.part(0, 1, "Scoring"))
    by_run = [np.array(tables) for tables in zip(*counted, strict=True)]
    run_thirds = thirds[[run[0] for run in runs]]

    def total(region: Region) -> RegionCounts:
        in_runs = np.ones(len(runs), bool)
        if region.third is not None:
            in_runs = run_thirds[:, _SIDES.index(region.lungs)] == region.third
        in_parts = np.isin(_PART_SIDES, region.lungs)
        if region.lobes:
            in_parts = np.isin(np.arange(len(_PART_SIDES)) + 1 - len(LUNGS), region.lobes)
        original, standard, tested = (
            table[in_runs][:, in_parts[:parts]].sum(axis=(0, 1), dtype=np.intp) for table in by_run
        )
        return RegionCounts(Histogram(original), Histogram(standard), tested.reshape(-1, _PATTERNS))

    return {region: counts for region in Region if (counts := total(region)).original.voxels}


@kernel
def _count(
    labels: Array,
    lobes: Array,
    original: Array,
    harmonized: Array,
    steps: Array,
    subtypes: Array,
    by_original: Integers,
    by_harmonized: Integers,
    by_test: Integers,
    lowest_hu: int,
    subtype_count: int,
) -> None:
    """Add each lung voxel to its part's row of three tables. With two rows, lobes do not count."""
    lungs, last = 2, by_original.shape[1] - 1
    for i in range(len(labels)):
        if 0 < labels[i] <= lungs:
            in_lobe = len(by_test) > lungs and lobes[i] > 0
            part = lobes[i] + lungs - 1 if in_lobe else labels[i] - 1
            by_original[part, min(max(original[i] - lowest_hu, 0), last)] += 1
            by_harmonized[part, min(max(harmonized[i] - lowest_hu, 0), last)] += 1
            by_test[part, max(steps[i], 0) * subtype_count + subtypes[i]] += 1
