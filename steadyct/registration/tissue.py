"""One lung in two scans, sampled once in each cube of the fixed scan."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import Structure
from steadyct.arrays import Array, Bytes, Floats, Indices, Mask
from steadyct.registration.lattice import Lattice, resample
from steadyct.registration.lung import LungMatch
from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Place

ValuesIn = Callable[[Place], Array]
"""Gives any box of a volume that is laid out like its scan."""

SAME_CHEST_LIKENESS = 0.45
"""Between the vessels' correlation in different people and in true pairs; see docs/figures.md."""

# Half or more of a whole lobe lies clear of the pleura, where vessels can be compared.
_LEAST_DEEP_SHARE = 0.2


@dataclass(frozen=True, eq=False)
class SharedLung:
    """One matched lung. Every array lies on `lattice`."""

    side: Structure
    match: LungMatch
    anatomies: tuple[Anatomy, Anatomy]
    lost: Mapping[Region, Mask] = field(default_factory=dict)
    """The parts that the moving scan has lost, with their cubes. They are not matched."""

    @property
    def lattice(self) -> Lattice:
        """The cubes around the fixed lung."""
        return self.match.fixed.lattice

    @cached_property
    def lung(self) -> Mask:
        """The fixed lung."""
        return self.fixed_values(self.anatomies[0].labels.__getitem__) == self.side.value

    @cached_property
    def lobes(self) -> Bytes:
        """The fixed scan's lobes, or 0."""
        if (lobes := self.anatomies[0].lobes) is None:
            return np.zeros(self.lattice.shape, np.uint8)
        return self.fixed_values(lobes.__getitem__)

    @cached_property
    def scanned(self) -> Mask:
        """The fixed lung, as far as the moving scan reaches."""
        if not (moving := self.anatomies[1]).incomplete:
            return self.lung
        return (self.moving_values(moving.scan.hu.__getitem__) > PADDING) | self.gone

    @cached_property
    def gone(self) -> Mask:
        """All the lost parts."""
        return np.any([np.zeros_like(self.lung), *self.lost.values()], axis=0)

    @cached_property
    def found(self) -> Mask:
        """What is matched, and is lung in both scans."""
        labels = self.moving_values(self.anatomies[1].labels.__getitem__)
        return (labels == self.side.value) & ~self.gone

    @cached_property
    def volume_ratio(self) -> Floats:
        """Each cube's volume in the moving scan, over that in the fixed one."""
        field = self.match.field
        return resample(field.volume_ratio(), field.nodes, self.lattice).clip(0)

    @cached_property
    def cube_ml(self) -> float:
        """The volume of fixed lung that one sample stands for."""
        anatomy = self.anatomies[0]
        lung_ml = anatomy.counts[:, self.side].sum() * anatomy.scan.voxel_ml
        return float(lung_ml / max(self.lung.sum(), 1))

    @cached_property
    def voxels(self) -> list[Indices]:
        """The index of the fixed voxel that samples each cube, along each axis."""
        return Lattice.of(self.anatomies[0].scan).nearest(self.lattice.axes)

    @property
    def box(self) -> tuple[slice, ...]:
        """The part of the fixed scan that the cubes cover."""
        return _box(self.voxels)

    def is_unlike(self, part: Mask) -> bool:
        """Whether a part holds other vessels in the moving scan. A thin edge shows too few."""
        is_thick = np.isfinite(self.match.moving_vessels[part]).mean() > _LEAST_DEEP_SHARE
        return bool(is_thick and self.match.likeness(part) < SAME_CHEST_LIKENESS)

    def fixed_values(self, values_in: ValuesIn) -> Array:
        """Return a volume of the fixed scan at the samples."""
        z, y, x = self.voxels
        planes = (values_in((level, *self.box[1:])) for level in z)
        return np.array([plane[y - y[0]].take(x - x[0], axis=1) for plane in planes])

    def moving_values(self, values_in: ValuesIn) -> Floats:
        """Return a volume of the moving scan at the samples in the lung, and NaN elsewhere.

        It is not interpolated, which would narrow a histogram.
        """
        fixed, moving = (Lattice.of(anatomy.scan) for anatomy in self.anatomies)
        axes = [axis[indices] for axis, indices in zip(fixed.axes, self.voxels, strict=True)]
        places = self.match.field.places.reshape(3, -1)
        step = self.match.field.nodes.step[0]
        box = _box(moving.nearest([np.array([mm.min() - step, mm.max() + step]) for mm in places]))
        return self.match.field.pull(values_in(box), moving[box], axes, self.lung, nearest=True)

    def draw(self, cubes: Array, place: Place) -> Array:
        """Return values of the cubes in a part of the fixed scan, and 0 outside this lung."""
        inside = self.anatomies[0].labels[place] == self.side.value
        for axis, part in enumerate((*place, *[slice(None)] * (3 - len(place)))):
            cubes = cubes.take(np.atleast_1d(self._nearest_cubes[axis][part]), axis)
        return cubes.reshape(inside.shape) * inside

    @cached_property
    def _nearest_cubes(self) -> list[Indices]:
        return self.lattice.nearest(Lattice.of(self.anatomies[0].scan).axes)


def _box(indices: list[Indices]) -> tuple[slice, ...]:
    return tuple(slice(along[0], along[-1] + 1) for along in indices)
