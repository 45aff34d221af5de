"""How well the bronchi and vessels bear out a border."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.lobes.lung import Lung, Supply
from steadyct.anatomy.lobes.surface import FissureSurface
from steadyct.anatomy.structures import Fissure, Lobe
from steadyct.volume.filters import Floats
from steadyct.volume.morphology import Mask

# Physics: the smallest vessels do not show, so territories meet only within a few mm of a
# fissure. The lung is looked at from there to beyond the 10 mm that a border may be off.
_BESIDE_MM = np.arange(4.0, 16, 2)


@dataclass(frozen=True, eq=False)
class VesselCheck:
    """Arrays are laid out like a surface's heights."""

    cuts: Mask
    """Where most of the lung on one side has its vessel from the other."""
    clearance_mm: Floats
    """`Supply.clearance` on the surface; NaN in the lung's rim."""

    @classmethod
    def of(
        cls, lung: Lung, supply: Supply, lobes: NDArray[np.uint8], fissure: Fissure,
        surface: FissureSurface,
    ) -> VesselCheck:  # fmt: skip
        """Judge a border in `lobes`, which is laid out like the lung."""
        drawn, some = fissure_sides(fissure).take(lobes), lung.voxels_at(lung.points)
        some = some[drawn.take(some) != 0]
        # A named bronchus outweighs the lobe map's own word on whose a vessel is.
        sides = supply.majority(some, drawn.take(some)) + 1.5 * supply.sides(fissure)
        cuts = np.zeros(surface.heights.shape, bool)
        for side in (1, -1):
            voxels = surface.voxels(lung, side * _BESIDE_MM)
            counted = (drawn.take(voxels) == side) & lung.interior.take(voxels)
            foreign = counted & (side * sides.take(supply.territories.take(voxels)) < 0)
            cuts |= 2 * foreign.sum(axis=2) > counted.sum(axis=2).clip(2)
        on = surface.voxels(lung, np.zeros(1))[..., 0]
        return cls(cuts, np.where(lung.interior.take(on), supply.clearance.take(on), np.nan))


def fissure_sides(fissure: Fissure) -> NDArray[np.int8]:
    """Return by `Lobe` 1 if it lies above a fissure, -1 if below, and else 0."""
    sides = np.zeros(len(Lobe) + 1, np.int8)
    sides[list(fissure.above)], sides[fissure.below] = 1, -1
    return sides
