"""Lobes that one scan has and the other has lost, to surgery or collapse."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from steadyct.anatomy.regions import Region, main_regions
from steadyct.anatomy.structures import Lobe
from steadyct.progress import Progress
from steadyct.registration.lung import match_lung
from steadyct.registration.tissue import SAME_CHEST_LIKENESS, SharedLung, SharedRegions
from steadyct.volume.morphology import ALL_AXES, Mask, dilate

# Between two breaths in, lobes change their volume within about a tenth of each other.
_COLLAPSED_RATIO = 0.75


@dataclass(frozen=True, eq=False)
class MissingPart:
    """A lung, a lobe or, where the lobes are not known, a third of a lung."""

    region: Region
    in_moving: bool
    """Whether it is the moving scan that lacks it."""


def find_missing(
    regions: SharedRegions, progress: Progress
) -> tuple[SharedRegions, list[MissingPart], list[Mask]]:
    """Return the regions, the parts that they lack, and each lung's cubes that are left to compare.

    A lung that has lost a part is registered again without it: else the field would spread the
    rest of the lung over the gap.
    """
    usual_ratio = float(np.median(regions.gathered(lambda lung: lung.volume_ratio)))
    lungs, missing, compared = [], [], []
    for lung in regions.lungs:
        own = [r for r in main_regions(regions.samples) if r.lungs == (lung.side,)]
        parts = {r: regions.within(r, lung) for r in own if not r.is_whole}
        suspects = [r for r, part in parts.items() if _is_lost(lung, part, usual_ratio)]
        if suspects:
            tried = {r: _without(lung, parts[r], progress) for r in suspects}
            best, lung = max(tried.items(), key=lambda each: each[1].match.agreement)
            suspects = [r for r in parts if r is best or _is_lost(lung, parts[r], usual_ratio)]
        kept = lung.found.copy()
        for region in suspects:
            kept &= ~parts[region]
        if lung.match.likeness(kept) < SAME_CHEST_LIKENESS:
            suspects, kept = [Region.of(lung.side)], np.zeros_like(kept)
        missing += [MissingPart(region, True) for region in suspects]
        missing += [] if suspects else _only_in_moving(lung)
        lungs.append(lung)
        compared.append(kept)
    is_same = all(new is old for new, old in zip(lungs, regions.lungs, strict=True))
    return regions if is_same else SharedRegions(tuple(lungs)), missing, compared


def _is_lost(lung: SharedLung, part: Mask, usual_ratio: float) -> bool:
    """Whether most of a part is airless, holds other vessels, or has shrunk on its own."""
    return bool(
        lung.found[part].mean() < 0.5
        or lung.is_unlike(part)
        or lung.volume_ratio[part].mean() < _COLLAPSED_RATIO * usual_ratio
    )


def _without(lung: SharedLung, part: Mask, progress: Progress) -> SharedLung:
    # With its vessels and its rim, which the mask leaves out.
    gone = dilate(part, 3, ALL_AXES) & ~(lung.lung & ~part)
    match = lung.match
    again = match_lung(match.fixed.without(gone), match.moving, match.turn, progress.silent())
    return replace(lung, match=again)


def _only_in_moving(lung: SharedLung) -> list[MissingPart]:
    """Return the moving scan's lobes that most of a whole fixed lung does not reach."""
    fixed, moving = lung.anatomies
    if moving.lobes is None or fixed.incomplete:
        return []
    reached = lung.moving_values(moving.lobes.__getitem__)
    sample = moving.lobes[:, ::4, ::4]
    return [
        MissingPart(Region.of(lobe), False)
        for lobe in Lobe
        if lobe.lung is lung.side
        and lung.volume_ratio[reached == lobe.value].sum() * lung.cube_ml
        < 0.5 * np.count_nonzero(sample == lobe.value) * 16 * moving.scan.voxel_ml
    ]
