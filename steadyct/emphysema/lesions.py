"""The marked voxels as separate lesions, each with a size, a place and a kind."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.compiled import inlined, kernel
from steadyct.parallel import map_in_threads
from steadyct.volume.morphology import Mask

# The blur of the pleura keeps marks 1 mm off it, and a mask or a fissure is good to 1 or 2 mm.
# Beyond the pleura the lung does not go on, as it does beyond a vessel of the hilum.
_PROBES_MM = np.array([3.0, 7, 11, 16])
# A ball 20 mm wide that just touches the pleura has this share of its marks that near to it.
_CONTACT_SHARE = 0.025
# What is kept of each run of marks along a row.
_LEVEL, _ROW, _START, _STOP, _LUNG, _CONTACT, _CYST_LIKE, _STEPS, _KEPT = range(9)


@dataclass(frozen=True, eq=False)
class Lesions:
    """Marks that touch are one lesion. Properties have a value for each lesion."""

    runs: NDArray[np.int32]
    owners: NDArray[np.intp]
    """The lesion of each run."""
    spacing_mm: tuple[float, float, float]
    height_mm: float

    @classmethod
    def of(
        cls, anatomy: Anatomy, steps: NDArray[np.int16], cyst_like: NDArray[np.uint8], least: int
    ) -> Lesions:
        """Join the voxels with `least` steps or more."""
        spacing, labels = anatomy.scan.spacing_mm, anatomy.labels
        reach = np.maximum(np.rint(_PROBES_MM[:, None] / spacing), 1).astype(np.intp)
        parts = labels if anatomy.lobes is None else anatomy.lobes
        volumes = steps, cyst_like, labels, anatomy.chest_labels, parts

        def runs_in(index: int) -> NDArray[np.int32]:
            marked = np.flatnonzero(steps[index] >= least)
            runs = np.zeros((len(marked), _KEPT), np.int32)
            count = _find_runs(index, marked, *volumes, Structure.AIRWAYS.value, reach, runs)
            return runs[:count].copy()

        runs = np.concatenate(map_in_threads(runs_in, anatomy.slices_with(*LUNGS)))
        _, height, width = labels.shape
        rows = (runs[:, _LEVEL] * np.int64(height + 1) + runs[:, _ROW]) * (width + 1)
        roots = np.arange(len(runs))
        for shift in (width + 1, (height + 1) * (width + 1)):
            _join(rows + runs[:, _START], rows + runs[:, _STOP], shift, roots)
        return cls(
            runs,
            (np.cumsum(roots == np.arange(len(runs))) - 1)[roots],
            spacing,
            len(labels) * spacing[0],
        )

    @cached_property
    def voxels(self) -> NDArray[np.float64]:
        """How many voxels each has."""
        return np.bincount(self.owners, self._lengths).astype(np.float64)

    @cached_property
    def diameter_mm(self) -> NDArray[np.float64]:
        """That of a ball with its volume, or of a disc as large as its largest section if less."""
        levels = self.runs[:, _LEVEL].max(initial=0) + 1
        sections, members = np.unique(
            self.owners * levels + self.runs[:, _LEVEL], return_inverse=True
        )
        largest = np.zeros(len(self.voxels))
        np.maximum.at(largest, sections // levels, np.bincount(members, self._lengths))
        disc = 2 * np.sqrt(largest * self.spacing_mm[1] * self.spacing_mm[2] / np.pi)
        ball = np.cbrt(6 / np.pi * self.voxels * np.prod(self.spacing_mm))
        # A scan that is lower than the disc is wide holds only a part of the volume.
        return np.where(disc > self.height_mm, disc, np.minimum(disc, ball))

    @cached_property
    def mean_steps(self) -> NDArray[np.float64]:
        """How sure its marks are on average."""
        return self._mean(_STEPS)

    @cached_property
    def paraseptal(self) -> Mask:
        """Whether it lies on the pleura or a fissure, and most of it looks like a cyst."""
        return (self._mean(_CONTACT) > _CONTACT_SHARE) & (self._mean(_CYST_LIKE) > 0.5)

    @cached_property
    def plain_cyst(self) -> Mask:
        """Whether it is paraseptal and nearly all like a cyst, as no group of holes is."""
        return self.paraseptal & (self._mean(_CYST_LIKE) > 0.8)

    def voxels_by_slice(self, chosen: Mask, lung: Structure, slices: int) -> NDArray[np.float64]:
        """Count the chosen lesions' voxels in one lung."""
        counted = self._lengths * chosen[self.owners] * (self.runs[:, _LUNG] == lung)
        return np.bincount(self.runs[:, _LEVEL], counted, slices).astype(np.float64)

    def paint(self, chosen: Mask, value: int, volume: NDArray[np.uint8]) -> None:
        """Give the chosen lesions a value in a volume that is laid out like the scan."""
        _paint(self.runs[chosen[self.owners]], value, volume)

    def share_with(self, value: int, volume: NDArray[np.uint8]) -> NDArray[np.float64]:
        """Return the share of each that lies where a volume has this value."""
        there = volume[self.runs[:, _LEVEL], self.runs[:, _ROW], self.runs[:, _START]] == value
        return np.bincount(self.owners, self._lengths * there) / self.voxels

    @property
    def _lengths(self) -> NDArray[np.int32]:
        return self.runs[:, _STOP] - self.runs[:, _START]

    def _mean(self, column: int) -> NDArray[np.float64]:
        return np.bincount(self.owners, self.runs[:, column]) / self.voxels


@kernel
def _find_runs(
    z: int,
    marked: NDArray[np.intp],
    steps: NDArray[np.int16],
    cyst_like: NDArray[np.uint8],
    labels: NDArray[np.uint8],
    chest_labels: NDArray[np.uint8],
    parts: NDArray[np.uint8],
    airways: int,
    reach: NDArray[np.intp],
    runs: NDArray[np.int32],
) -> int:
    """Fill `runs` from one slice's marked pixels, and return how many there are."""
    slices, height, width = labels.shape
    last = -1
    for i in range(len(marked)):
        y, x = divmod(marked[i], width)
        if i == 0 or x == 0 or marked[i] != marked[i - 1] + 1:
            last += 1
            runs[last, _LEVEL], runs[last, _ROW], runs[last, _START] = z, y, x
            runs[last, _LUNG] = labels[z, y, x]
        touches, lung, own = False, labels[z, y, x], parts[z, y, x]
        for dz, dy, dx in ((1, 0, 0), (-1, 0, 0), (0, 1, 0), (0, -1, 0), (0, 0, 1), (0, 0, -1)):
            for probe in range(len(reach)):
                other = (
                    min(max(z + dz * reach[probe, 0], 0), slices - 1),
                    min(max(y + dy * reach[probe, 1], 0), height - 1),
                    min(max(x + dx * reach[probe, 2], 0), width - 1),
                )
                there = labels[other] or chest_labels[other]
                if (there == lung) | (there == airways):
                    across_fissure = parts[other] != own and min(parts[other], own) > 0
                    touches |= probe == 0 and across_fissure
                    break
            else:
                touches = True
        runs[last, _STOP] = x + 1
        runs[last, _CONTACT] += touches
        runs[last, _CYST_LIKE] += cyst_like[z, y, x]
        runs[last, _STEPS] += steps[z, y, x]
    return last + 1


@inlined
def _root(roots: NDArray[np.intp], run: int) -> int:
    while roots[run] != run:
        roots[run] = roots[roots[run]]
        run = roots[run]
    return run


@kernel
def _join(
    starts: NDArray[np.int64], stops: NDArray[np.int64], shift: int, roots: NDArray[np.intp]
) -> None:
    """Join the runs that overlap when one is moved by `shift`. A root is a lesion's first run."""
    first = 0
    for run in range(len(starts)):
        while first < len(starts) and stops[first] <= starts[run] + shift:
            first += 1
        other = first
        while other < len(starts) and starts[other] < stops[run] + shift:
            one, two = _root(roots, run), _root(roots, other)
            roots[max(one, two)] = min(one, two)
            other += 1
    for run in range(len(roots)):
        roots[run] = roots[roots[run]]


@kernel
def _paint(runs: NDArray[np.int32], value: int, volume: NDArray[np.uint8]) -> None:
    for run in range(len(runs)):
        for x in range(runs[run, _START], runs[run, _STOP]):
            volume[runs[run, _LEVEL], runs[run, _ROW], x] = value
