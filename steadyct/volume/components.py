"""The connected components of a mask, and their measures.

A mask is held as runs along its rows. There are some fifty times fewer runs than voxels, and
joining them releases the GIL, which `scipy.ndimage.label` does not.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from steadyct.arrays import Array, Doubles, Indices, Mask
from steadyct.compiled import inlined, kernel


@dataclass(frozen=True, eq=False)
class ConnectedComponents:
    """Parts of a volume, numbered from 1. Arrays by component have a row 0 for the background.

    >>> ConnectedComponents.of(np.array([[[1, 1, 0, 1], [0, 1, 0, 0]]], bool)).sizes.tolist()
    [0, 3, 1]
    """

    shape: tuple[int, ...]
    count: int
    starts: Indices
    """The flat index of each run's first voxel."""
    lengths: Indices
    owners: Indices
    """The component that each run belongs to."""

    @classmethod
    def of(cls, mask: Mask, *, by_slice: bool = False) -> Self:
        """Split a mask where its voxels share no face: as a volume, or each slice on its own."""
        starts, lengths, _ = _runs(mask)
        firsts = np.searchsorted(starts, np.arange(len(mask) * mask.shape[1] + 1) * mask.shape[2])
        owners = _join(starts, lengths, firsts, mask.shape[1], mask.shape[2], not by_slice)
        return cls(mask.shape, int(owners.max(initial=0)), starts, lengths, owners)

    @classmethod
    def labelled(cls, labels: Array, count: int) -> Self:
        """Take components that are already numbered from 1 to `count`; a mask is one component."""
        return cls(labels.shape, count, *_runs(labels))

    @cached_property
    def sizes(self) -> Indices:
        """The number of voxels in each component."""
        return self._total(self.lengths).astype(np.intp)

    @cached_property
    def middles(self) -> Doubles:
        """The slice, row and column of each run's middle."""
        z, y, x = np.unravel_index(self.starts, self.shape)
        return np.array([z, y, x + (self.lengths - 1) / 2])

    @cached_property
    def centres(self) -> Doubles:
        """The mean slice, row and column of the components, in three rows."""
        return np.array([self.mean_of_runs(along) for along in self.middles])

    def mean(self, volume: Array, counted: Mask | None = None) -> Doubles:
        """Average a volume over each component; NaN where none of its voxels is counted."""
        sizes = self.sizes if counted is None else self.sum(counted)
        totals = self.sum(volume if counted is None else volume * counted)
        return totals / np.where(sizes, sizes, np.nan)

    def sum(self, volume: Array) -> Doubles:
        """Add up a volume of whole numbers, or count a mask, over each component."""
        held = volume[self.paint(np.ones(self.count + 1, bool))]
        firsts = self.lengths.cumsum() - self.lengths
        return self._total(np.add.reduceat(held, firsts, dtype=np.intp))

    def mean_of_runs(self, values: Array) -> Doubles:
        """Average one value for each run over the voxels of each component."""
        return self._total(values * self.lengths) / np.where(self.sizes, self.sizes, np.nan)

    def areas(self) -> Doubles:
        """Return the number of voxels of each component (row) in each slice (column)."""
        depth = self.shape[0]
        cells = self.owners * depth + self.middles[0].astype(np.intp)
        areas = np.bincount(cells, self.lengths, (self.count + 1) * depth)
        return areas.astype(np.float64, copy=False).reshape(-1, depth)

    def paint(self, by_component: Array) -> Array:
        """Return a volume in which each component has its value from `by_component`."""
        edges = np.column_stack([self.starts, self.starts + self.lengths]).ravel()
        values = np.zeros(len(edges) + 1, by_component.dtype)
        values[1::2] = by_component[self.owners]  # with the background between the runs
        return values.repeat(np.diff(np.r_[0, edges, np.prod(self.shape)])).reshape(self.shape)

    def only(self, component: int | np.integer[Any]) -> Mask:
        """Return one component."""
        return self.paint(np.arange(self.count + 1) == component)

    def voxels(self, component: int, step: int = 1) -> Indices:
        """Return the flat index of every `step`-th voxel of one component."""
        own = self.owners == component
        ends, ranks = self.lengths[own].cumsum(), np.arange(0, self.sizes[component], step)
        offsets = (self.starts + self.lengths)[own] - ends
        return ranks + offsets[np.searchsorted(ends, ranks, "right")]

    def _total(self, by_run: Array) -> Doubles:
        return np.bincount(self.owners, by_run, self.count + 1).astype(np.float64, copy=False)


def _runs(labels: Array) -> tuple[Indices, Indices, Indices]:
    """Return the start, the length and the label of each run of one label along a row."""
    flat, begins = labels.ravel(), np.empty(labels.shape, bool)
    np.not_equal(flat[1:], flat[:-1], out=begins.ravel()[1:])
    begins[..., :1] = True
    starts = np.flatnonzero(begins)
    lengths, values = np.diff(starts, append=flat.size), flat.take(starts).astype(np.intp)
    return starts[held := values != 0], lengths[held], values[held]


@inlined
def _root(parents: Indices, run: int) -> int:
    while parents[run] != run:
        parents[run] = parents[parents[run]]
        run = parents[run]
    return run


@kernel
def _join(
    starts: Indices, lengths: Indices, firsts: Indices, height: int, width: int, in_3d: bool
) -> Indices:
    """Number overlapping runs alike, by union and find. `firsts` holds each row's first run."""
    parents = np.empty(len(starts), np.intp)
    for run in range(len(starts)):
        parents[run] = run
    for line in range(len(firsts) - 1):
        for back in (int(line % height > 0), height * int(in_3d and line >= height)):
            run, other = firsts[line], firsts[line - back]
            while back and run < firsts[line + 1] and other < firsts[line - back + 1]:
                start = starts[other] + back * width
                end, own_end = start + lengths[other], starts[run] + lengths[run]
                if start < own_end and starts[run] < end:
                    a, b = _root(parents, run), _root(parents, other)
                    parents[max(a, b)] = min(a, b)
                run, other = (run + 1, other) if own_end < end else (run, other + 1)
    owners, count = np.empty(len(starts), np.intp), 0
    for run in range(len(starts)):
        count += parents[run] == run
        owners[run] = count if parents[run] == run else owners[parents[run]]
    return owners
