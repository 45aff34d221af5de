"""Lobes that one scan has and the other has lost, to surgery or collapse."""

from collections.abc import Mapping
from dataclasses import replace

from steadyct.anatomy.regions import Region
from steadyct.arrays import Mask
from steadyct.progress import Progress
from steadyct.registration.lung import match_lung
from steadyct.registration.tissue import SAME_CHEST_LIKENESS, SharedLung
from steadyct.volume.morphology import ALL_AXES, dilate

# Between two breaths in, lobes change their volume within about a tenth of each other.
_COLLAPSED_RATIO = 0.75


def without_lost_parts(
    whole: SharedLung, parts: Mapping[Region, Mask], usual_ratio: float, progress: Progress
) -> SharedLung:
    """Find which of a lung's lobes, or else thirds, the moving scan has lost.

    A lung is registered again without such a part: else the field would spread the rest of the
    lung over the gap. That also makes a neighbour seem lost, so parts leave one at a time.
    `usual_ratio` is the moving volume over the fixed, in most of both lungs.
    """

    def is_lost(lung: SharedLung, part: Mask) -> bool:
        """Whether most of a part is airless, holds other vessels, or has shrunk on its own."""
        has_shrunk = lung.volume_ratio[part].mean() < _COLLAPSED_RATIO * usual_ratio
        return bool(has_shrunk or lung.found[part].mean() < 0.5 or lung.is_unlike(part))

    def without(lung: SharedLung, region: Region, part: Mask) -> SharedLung:
        # With its vessels and its rim, which the mask leaves out.
        fixed = lung.match.fixed.without(dilate(part, 3, ALL_AXES) & ~(lung.lung & ~part))
        match = match_lung(fixed, lung.match.moving, lung.match.turn, progress.silent())
        return replace(lung, match=match, lost={**lung.lost, region: part})

    lung = whole
    while suspects := [r for r in parts if r not in lung.lost and is_lost(lung, parts[r])]:
        if len(lung.lost) + 1 == len(parts):
            break
        tried = (without(lung, region, parts[region]) for region in suspects)
        lung = max(tried, key=lambda each: each.match.likeness())
    if suspects or lung.match.likeness(lung.found) < SAME_CHEST_LIKENESS:
        return replace(whole, lost={Region.of(whole.side): whole.scanned})
    return lung


def only_in_moving(lung: SharedLung) -> dict[Region, float]:
    """Return the moving scan's lobes that a whole fixed lung mostly lacks, and by how many mL."""
    fixed, moving = lung.anatomies
    if moving.lobes is None or fixed.incomplete or lung.lost:
        return {}
    reached = lung.moving_values(moving.lobes.__getitem__)
    return {
        Region.of(lobe): float(own_ml - reached_ml)
        for lobe, own_ml in moving.lobes_ml.items()
        if lobe.lung is lung.side
        and (reached_ml := lung.volume_ratio[reached == lobe.value].sum() * lung.cube_ml)
        < own_ml / 2
    }
