"""Counting the lung voxels of each region once, so that any score can be read off afterwards."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import groupby, product

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.segment import Anatomy
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.densitometry.histogram import LOWEST_HU, Histogram
from steadyct.emphysema.legend import SUBTYPES
from steadyct.emphysema.result import MAX_STEP, EmphysemaMap
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

Counts = NDArray[np.intp]

WHOLE_LUNG = "whole_lung"

_THIRDS = ("lower", "middle", "upper")
_SIDES = {"": LUNGS, "right_": (Structure.RIGHT_LUNG,), "left_": (Structure.LEFT_LUNG,)}
_SLAB = 8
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

    def count(run: list[int]) -> list[Counts]:
        slab = slice(run[0], run[-1] + 1)
        voxels = np.flatnonzero(anatomy.lungs(slab))

        def at(volume: NDArray[np.integer]) -> Counts:
            return np.asarray(volume[slab].ravel()[voxels], np.intp)

        part = at(anatomy.labels) - 1
        if anatomy.lobes is not None:
            lobe = at(anatomy.lobes)
            part = np.where(lobe > 0, lobe + len(LUNGS) - 1, part)
        bins = [np.maximum(at(volume) - LOWEST_HU, 0) for volume in (anatomy.scan.hu, harmonized)]
        bins.append(
            np.maximum(at(emphysema.steps), 0) * len(SUBTYPES) + at(emphysema.candidate_subtypes)
        )
        return [
            np.bincount(b * parts + part, minlength=(b.max() + 1) * parts).reshape(-1, parts)
            for b in bins
        ]

    counted = map_in_threads(count, runs, progress)
    lengths = [max(len(tables[i]) for tables in counted) for i in (0, 1)] + [
        (MAX_STEP + 1) * len(SUBTYPES)
    ]
    run_thirds = thirds[[run[0] for run in runs]]
    everywhere = np.ones(len(runs), bool)

    def region(in_runs: NDArray[np.bool_], in_parts: NDArray[np.bool_]) -> Region:
        totals = [np.zeros(length, np.intp) for length in lengths]
        for run in np.flatnonzero(in_runs):
            for total, table in zip(totals, counted[run], strict=True):
                for column in np.flatnonzero(in_parts[:parts]):
                    total[: len(table)] += table[:, column]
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


def lobe_region(lobe: Lobe) -> str:
    """Return the name of a lobe's region, such as "right_upper_lobe"."""
    return f"{lobe.name.lower()}_lobe"


def _thirds(voxels_by_slice: Counts) -> Counts:
    middles = voxels_by_slice.cumsum() - voxels_by_slice / 2
    return np.minimum(3 * middles // max(voxels_by_slice.sum(), 1), 2).astype(np.intp)
