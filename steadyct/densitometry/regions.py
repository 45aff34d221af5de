"""Counting the lung voxels of each region once, so that any score can be read off afterwards."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.compiled import kernel
from steadyct.densitometry.histogram import HIGHEST_HU, LOWEST_HU, Histogram
from steadyct.emphysema.legend import SUBTYPES
from steadyct.emphysema.result import MAX_STEP, EmphysemaMap
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

Counts = NDArray[np.intp]

WHOLE_LUNG = "whole_lung"

_THIRDS = ("lower", "middle", "upper")
_SIDES = {"": LUNGS, "right_": (Structure.RIGHT_LUNG,), "left_": (Structure.LEFT_LUNG,)}
_SLAB = 24
_BINS = HIGHEST_HU - LOWEST_HU + 1
_LENGTHS = (_BINS, _BINS, (MAX_STEP + 1) * len(SUBTYPES))
# A part is a lobe, or what of a lung has no lobe.
_PART_SIDES = np.array([*LUNGS, *(lobe.lung for lobe in Lobe)])


@dataclass(frozen=True, eq=False)
class Region:
    """What one region's voxels hold."""

    original: Histogram
    harmonized: Histogram
    tested: Counts
    """Voxels by the test's step, from 0 up (row), and by their subtype (column)."""


def count_regions(
    anatomy: Anatomy, harmonized: NDArray[np.int16], emphysema: EmphysemaMap, progress: Progress
) -> dict[str, Region]:
    """Count both lungs, each lung, their thirds and any lobes. Empty regions are left out.

    Thirds are cut between axial slices, into volumes as equal as that allows.
    """
    thirds = np.array(
        [_thirds(anatomy.counts[:, sides].sum(axis=1)) for sides in _SIDES.values()]
    ).T
    runs = [
        list(run)
        for _, run in groupby(anatomy.slices_with(*LUNGS), lambda z: (*thirds[z], z // _SLAB))
    ]
    parts = len(_PART_SIDES) if anatomy.lobes is not None else len(LUNGS)
    scales: list[Any] = [LOWEST_HU, len(SUBTYPES)]

    def count(run: list[int]) -> list[NDArray[np.int32]]:
        slab = slice(run[0], run[-1] + 1)
        lobes = anatomy.labels if anatomy.lobes is None else anatomy.lobes
        volumes = anatomy.scan.hu, harmonized, emphysema.steps, emphysema.candidate_subtypes
        tables = [np.zeros((parts, length), np.int32) for length in _LENGTHS]
        flat: list[Any] = [volume[slab].ravel() for volume in (anatomy.labels, lobes, *volumes)]
        _count(*flat, *tables, *scales)
        return tables

    by_run = [
        np.array(tables) for tables in zip(*map_in_threads(count, runs, progress), strict=True)
    ]
    run_thirds = thirds[[run[0] for run in runs]]
    everywhere = np.ones(len(runs), bool)

    def region(in_runs: NDArray[np.bool_], in_parts: NDArray[np.bool_]) -> Region:
        totals = [
            table[in_runs][:, in_parts[:parts]].sum(axis=(0, 1), dtype=np.intp) for table in by_run
        ]
        return Region(
            Histogram(totals[0]), Histogram(totals[1]), totals[2].reshape(-1, len(SUBTYPES))
        )

    regions = {
        f"{side or 'whole_'}lung": region(everywhere, np.isin(_PART_SIDES, lungs))
        for side, lungs in _SIDES.items()
    }
    for (column, (side, lungs)), third in product(enumerate(_SIDES.items()), (2, 1, 0)):
        regions[f"{side}{_THIRDS[third]}_third"] = region(
            run_thirds[:, column] == third, np.isin(_PART_SIDES, lungs)
        )
    for lobe in Lobe:
        regions[lobe_region(lobe)] = region(
            everywhere, np.arange(len(_PART_SIDES)) == lobe + len(LUNGS) - 1
        )
    return {name: region for name, region in regions.items() if region.original.counts.any()}


@kernel
def _count(
    labels: NDArray[Any],
    lobes: NDArray[Any],
    original: NDArray[Any],
    harmonized: NDArray[Any],
    steps: NDArray[Any],
    subtypes: NDArray[Any],
    by_original: NDArray[np.int32],
    by_harmonized: NDArray[np.int32],
    by_test: NDArray[np.int32],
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


def lobe_region(lobe: Lobe) -> str:
    """Return the name of a lobe's region, such as "right_upper_lobe"."""
    return f"{lobe.name.lower()}_lobe"


def _thirds(voxels_by_slice: Counts) -> Counts:
    middles = voxels_by_slice.cumsum() - voxels_by_slice / 2
    return np.minimum(3 * middles // max(voxels_by_slice.sum(), 1), 2).astype(np.intp)
