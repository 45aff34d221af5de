"""What a lung's vessels and bronchi say about where its lobes meet.

No vessel of any size passes from one lobe to another. So a fissure lies in a zone that is clear
of vessels, and the lung that one vessel supplies belongs to the bronchus that it runs beside.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage
from scipy.spatial.distance import cdist

from steadyct.anatomy.lobes.lung import CELL, Lung, thinned
from steadyct.anatomy.norms import RIM_MM
from steadyct.anatomy.paths import PathTree
from steadyct.anatomy.structures import Fissure, Lobe, lobes_of
from steadyct.arrays import Floats, Integers, Mask, Shorts
from steadyct.compiled import kernel
from steadyct.volume.filters import enlarge, filter_plane, gaussian_taps
from steadyct.volume.hounsfield import AERATED_BELOW_HU

# Anatomy: a secondary lobule is 10 to 25 mm wide, so density is even, and vessels are never
# further off, over about half of that.
_LOBULE_MM = 10.0
# Fitted by eye to the development scans: a vessel that the coarse grid shows stands this far above
# the lung around it, and at least four standard deviations.
_VESSEL_HU, _VESSEL_SIGMAS = 32, 4
# Fitted by eye: a step costs 1 in a large vessel and 200 in lung, and half that at this contrast.
_LUNG_COST, _HALF_COST_HU = 200, 70
# Anatomy: a subsegment holds up to this share of its lung, and a few lobules as much of that.
_LARGEST_SHARE = 0.05
# Anatomy: a lobe's arteries and veins lie within this of its bronchi.
_HILUM_MM = 15
# In the development scans, lung fills over a quarter of the space around a lobe's bronchi, and
# seldom a sixth of that around a stump.
_OPEN_SHARE = 0.2
# Fitted to the development scans: a vessel that is this many times as near to one lobe's bronchus
# as to another's hints at its lobe, and is that lobe's in all but 0.3% of the lung.
_NEARER = (1.15, 1.5)


@dataclass(frozen=True, eq=False)
class Supply:
    """The bronchi and vessels of one lung. Volumes are laid out like `Lung.solid`."""

    bronchi: dict[Lobe, Floats]
    """Positions along each lobar bronchus. A stump or a blocked bronchus is left out."""
    clearance: Floats
    """How much further from any vessel a voxel is than is usual nearby, in mm."""
    territories: Integers
    """The number of the vessel that supplies each voxel; 0 outside the lung."""
    remoteness: dict[Lobe, Floats]
    """By territory, the mean logarithm of its vessel's distance from each lobe's bronchus."""
    at_root: Mask
    """The hilum, where the lobes' vessels and bronchi part and no lobe has a pleura."""

    @classmethod
    def of(cls, lung: Lung, bronchi: dict[Lobe, Floats]) -> Self:
        """Follow the vessels from the hilum. `bronchi` are the points of `trace_bronchi`."""
        traced = {lobe: lung.from_scan(bronchi[lobe]) for lobe in lobes_of(lung.side)}
        # A lobe whose bronchi were traced further would claim its neighbours' vessels.
        named = {lobe: _first_stretch(own, _HILUM_MM + RIM_MM) for lobe, own in traced.items()}
        seen = np.vstack([_first_stretch(own, 2 * _HILUM_MM + RIM_MM) for own in traced.values()])
        hu = np.array(lung.scan.coarse.levelled[lung.box])
        contrast = _vessel_contrast(hu, lung)
        roots = _within(seen, _HILUM_MM, lung) & ~lung.solid & (hu > AERATED_BELOW_HU)
        territories, vessels = _territories(lung, contrast, roots, seen)
        return cls(
            {lobe: own for lobe, own in named.items() if _leads_to_lung(lobe, traced[lobe], lung)},
            _clearance(contrast, lung),
            territories,
            _remoteness(lung, named, territories, vessels),
            _within(lung.positions_of(np.flatnonzero(roots)), _LOBULE_MM, lung),
        )

    def sides(self, fissure: Fissure) -> Floats:
        """Return by territory 1 if its bronchus is surely above a fissure, and -1 if below."""
        above = np.min([own for lobe, own in self.remoteness.items() if lobe in fissure.above], 0)
        below = self.remoteness[fissure.below]
        lead = np.interp(np.abs(below - above), np.log(_NEARER), (0, 1)) * np.sign(below - above)
        is_beside = np.minimum(above, below) <= np.min(list(self.remoteness.values()), axis=0)
        return np.asarray(lead * is_beside, np.float32)


def _first_stretch(bronchi: Floats, reach_mm: float) -> Floats:
    return np.asarray(bronchi[np.linalg.norm(bronchi - bronchi[:1], axis=1) < reach_mm])


def _leads_to_lung(lobe: Lobe, bronchi: Floats, lung: Lung) -> bool:
    offsets = np.indices((7, 7, 7)).reshape(3, -1).T / 3 - 1
    ball = _HILUM_MM * offsets[np.linalg.norm(offsets, axis=1) <= 1]
    shares = lung.solid.take(lung.voxels_at(bronchi[:, None] + ball)).mean(axis=1)
    # A twig of its neighbour's may get the name of a lobe that is gone.
    least_mm = _LOBULE_MM if lobe is Lobe.RIGHT_MIDDLE else _HILUM_MM
    is_twig = len(_first_stretch(bronchi, least_mm)) == len(bronchi)
    return bool(not is_twig and shares.max() > _OPEN_SHARE)


def _territories(
    lung: Lung, contrast: Floats, roots: Mask, bronchi: Floats
) -> tuple[Integers, Integers]:
    """Return `Supply.territories`, and the flat indices of the voxels along the larger vessels."""
    by_contrast = 1 + _LUNG_COST / (1 + (np.arange(1024) / _HALF_COST_HU) ** 2)
    costs = by_contrast.astype(np.uint8).take(contrast.astype(np.int16), mode="clip")
    # The pleura is as bright as a vessel, but leads from lobe to lobe.
    near_hilum = _within(bronchi, 2 * _HILUM_MM, lung)
    np.copyto(costs, _LUNG_COST, where=~(near_hilum | lung.interior))
    tree = PathTree.grow(np.flatnonzero(roots), costs * (lung.solid | near_hilum), tuple(lung.mm))
    inside = tree.at(lung.solid)
    shares = tree.downstream_sum(inside) / np.float32(inside.sum() or 1)
    stems = inside & (shares <= _LARGEST_SHARE)
    own = np.append(np.cumsum(stems, dtype=np.int32), np.int32(0)).take(tree.first_marked(stems))
    numbers = np.zeros(costs.shape, np.int32)
    numbers.put(tree.voxels, own * inside)
    return numbers, tree.voxels[stems & (shares > _LARGEST_SHARE**2)]


def _remoteness(
    lung: Lung, named: dict[Lobe, Floats], territories: Integers, vessels: Integers
) -> dict[Lobe, Floats]:
    """Return `Supply.remoteness`."""
    numbers, points = territories.take(vessels), lung.positions_of(vessels)
    # An artery's axis lies about a rim's width from its bronchus's.
    away_mm = RIM_MM + np.array(
        [cdist(points, own).min(axis=1, initial=np.inf) for own in named.values()]
    )
    # Only the first stretch of a vessel runs beside a bronchus that the scan shows.
    nearest_mm, count = away_mm.min(axis=0), int(territories.max()) + 1
    total = np.bincount(numbers, nearest_mm**-2, count).clip(1e-9)
    # A bronchus that was not seen may be as near as any, except to a vessel right beside another.
    away_mm = np.where(np.isinf(away_mm), nearest_mm.clip(_HILUM_MM + RIM_MM), away_mm)
    sums = (np.bincount(numbers, np.log(own) / nearest_mm**2, count) for own in away_mm)
    return {lobe: own / total for lobe, own in zip(named, sums, strict=True)}


def _vessel_contrast(hu: Shorts, lung: Lung) -> Floats:
    """Gravity and disease change the lung's density, so a vessel is judged against its region."""
    # Half a pixel's blur best shows a vessel that is as thin as one.
    taps = gaussian_taps(0.5)
    contrast = np.array([filter_plane(plane, taps, taps) for plane in hu])
    level = np.median(thinned(contrast)[thinned(lung.interior)])
    for above_hu in (5 * _VESSEL_HU, _VESSEL_HU / 2):
        level = _local_mean(np.minimum(thinned(contrast), level + above_hu), _LOBULE_MM / 2, lung)
    return _less(contrast, level)


def _clearance(contrast: Floats, lung: Lung) -> Floats:
    low, middle = np.percentile(thinned(contrast)[thinned(lung.interior)], (16, 50))
    vessels = contrast > middle + max(_VESSEL_SIGMAS * (middle - low), _VESSEL_HU)
    distance = _distance_from(vessels, lung.mm, _LOBULE_MM)
    return _less(distance, _local_mean(thinned(distance), _LOBULE_MM, lung))


def _local_mean(cells: Floats, sigma_mm: float, lung: Lung) -> Floats:
    """Return a Gaussian mean of a thinned volume over the lung's interior."""
    counted = thinned(lung.interior)
    sums = np.array([cells * counted, counted], np.float32)
    total, count = ndimage.gaussian_filter(sums, (0, *(sigma_mm / lung.mm / CELL)), truncate=2.5)
    return np.asarray((total + 1e-3 * cells[counted].mean()) / (count + 1e-3), np.float32)


def _less(volume: Floats, cells: Floats) -> Floats:
    """Subtract a thinned volume, in place."""
    for first, plane in zip(range(0, len(volume), CELL[0]), cells, strict=True):
        volume[first : first + CELL[0]] -= enlarge(plane, CELL[1:], volume.shape[1:])
    return volume


def _within(points: Floats, reach_mm: float, lung: Lung) -> Mask:
    """Return roughly the voxels within this distance of any of these positions."""
    near = np.zeros(thinned(lung.solid).shape, bool)
    near[*(points / lung.mm / CELL).astype(int).clip(0, np.subtract(near.shape, 1)).T] = True
    near = _distance_from(near, lung.mm * CELL, reach_mm) < reach_mm
    for axis in (2, 1, 0):
        near = near.repeat(CELL[axis], axis)
    return near[tuple(map(slice, lung.solid.shape))]


def _distance_from(mask: Mask, mm: Floats, far_mm: float) -> Floats:
    """Return the Euclidean distance up to `far_mm`, many times faster than a full transform."""
    squares = ~mask * np.float32(far_mm**2)
    for stride, step in zip(squares.strides, mm, strict=True):
        costs = np.square(np.arange(int(far_mm / step) + 1) * step).astype(np.float32)
        squares = _reach(squares.ravel(), stride // squares.itemsize, costs)
    return np.sqrt(squares, out=squares).reshape(mask.shape)


@kernel
def _reach(source: Floats, stride: int, costs: Floats) -> Floats:
    target = source.copy()
    for start in range(0, len(source), 4096):  # each stretch stays in the cache
        for steps in range(1 - len(costs), len(costs)):
            first, cost = max(start, -steps * stride), costs[abs(steps)]
            near, far = target[first : start + 4096], source[first + steps * stride :]
            for i in range(min(len(near), len(far))):
                near[i] = min(near[i], far[i] + cost)
    return target
