"""Whether to believe the lobes that were drawn in a lung, and what to say if not."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.fissures import Integrity, shares
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.lobes.lung import Lung, Supply
from steadyct.anatomy.lobes.marks import Marks
from steadyct.anatomy.lobes.measure import Measured
from steadyct.anatomy.lobes.tracing import usual_normal
from steadyct.anatomy.structures import LUNGS, Fissure, Lobe, Structure, lobes_of
from steadyct.flags import Notice
from steadyct.volume.morphology import dilate

# Measured on development scans with a lobe removed: the best surface through lung that has no
# fissure shows a line on under a fifth of it, and keeps at most 1 mm further from vessels.
_SHOWN_PERCENT, _SHOWN_CLEARANCE_MM = 28, 1.15
# On the same scans: the confidence under which a border that shows is refused; under which one
# that only bronchi bear out is refused; and under which any is called uncertain. The horizontal
# fissure is so often incomplete, with a vein across the gap, that it is allowed less.
_OBLIQUE_CONFIDENCE, _HORIZONTAL_CONFIDENCE = (0.75, 0.92, 0.92), (0.7, 0.74, 0.85)
# On the development scans, the oblique borders that leave their fissure measure more than this.
_MOST_STRAYED = 0.08
# Anatomy: the least share of its lung that an aerated lobe has: under a quarter of the usual.
_LEAST_SHARES = {
    Lobe.RIGHT_UPPER: 0.08, Lobe.RIGHT_MIDDLE: 0.025, Lobe.RIGHT_LOWER: 0.1,
    Lobe.LEFT_UPPER: 0.12, Lobe.LEFT_LOWER: 0.12,
}  # fmt: skip
# Anatomy: an upper lobe of ordinary size holds at least this share.
_USUAL_UPPER = 0.25
# Anatomy: the upper and middle lobes hold about half of the lung; the middle one alone, even
# when it has spread into the upper one's place, about a third.
_LEAST_TOGETHER = 0.35
# Anatomy: two thirds of the way from the oblique fissure's tilt to the horizontal one's.
_MOST_TURNED_DEGREES = 30

_NO_LOBES, _UNCERTAIN, _MISSING = (
    dict(zip(LUNGS, flags, strict=True))
    for flags in (
        (AnatomyFlag.NO_RIGHT_LOBES, AnatomyFlag.NO_LEFT_LOBES),
        (AnatomyFlag.UNCERTAIN_RIGHT_BORDER, AnatomyFlag.UNCERTAIN_LEFT_BORDER),
        (AnatomyFlag.RIGHT_LOBE_MISSING, AnatomyFlag.LEFT_LOBE_MISSING),
    )
)
_MEND = "mark points on the fissure, or supply the lobes as a segmentation"


class _Bronchus(Enum):
    """Where a lobe's bronchus leads."""

    UNSEEN = auto()
    NOWHERE = auto()
    ELSEWHERE = auto()
    INTO_IT = auto()


@dataclass(frozen=True)
class Verdict:
    """The borders to keep, and the warnings to give."""

    kept: tuple[Fissure, ...]
    notices: tuple[Notice, ...] = ()


def lobe_flags(side: Structure) -> list[AnatomyFlag]:
    """Return the warnings that a verdict on this lung may give."""
    merged = [AnatomyFlag.NO_HORIZONTAL_BORDER] if side == Structure.RIGHT_LUNG else []
    return [_NO_LOBES[side], _UNCERTAIN[side], _MISSING[side], *merged]


def uncertain_border(fissure: Fissure) -> str:
    """Return how a warning names a border that needs a look."""
    return f"The border along the {fissure.label.lower()} is uncertain"


def withheld(side: Structure, reason: str, *more: Notice) -> Verdict:
    """Return the verdict on a lung that gets no lobes."""
    text = f"The {side.label.lower()} is scored in thirds, not lobes: {reason}."
    return Verdict((), (_NO_LOBES[side].notice(f"{text} To score its lobes, {_MEND}."), *more))


def judge(
    lung: Lung, supply: Supply, measured: Mapping[Fissure, Measured], lobes: NDArray[np.uint8],
    marks: Marks,
) -> Verdict:  # fmt: skip
    """A border stands if the scan shows it, if its bronchi bear it out, or if it was marked."""
    coarse, own = lung.sample(lobes), lobes_of(lung.side)
    sizes = np.bincount(coarse.take(lung.voxels_at(lung.points)), minlength=len(Lobe) + 1)
    small = [lobe for lobe in own if sizes[lobe] < _LEAST_SHARES[lobe] * sizes[own].sum()]
    bronchi = _bronchi(lung, supply, coarse)
    # On thick slices the upper lobe's bronchus may fade before it has left the hilum.
    if bronchi[own[0]] is _Bronchus.NOWHERE and sizes[own[0]] > _USUAL_UPPER * sizes[own].sum():
        bronchi[own[0]] = _Bronchus.INTO_IT
    kept = [
        fissure
        for fissure, found in measured.items()
        if fissure in marks.points
        or (
            not {*fissure.above[:1], fissure.below} & {*small}
            and _stands(lung, fissure, found, bronchi)
        )
    ]
    oblique = lung.fissures[0]
    if kept != lung.fissures and oblique not in marks.points and _lacks_a_lobe(bronchi, small):
        notice = _MISSING[lung.side].notice(
            f"A lobe of the {lung.side.label.lower()} seems to have been removed, or its "
            "bronchus is blocked."
        )
        return withheld(lung.side, "one of them was not found", notice)
    if oblique not in kept:
        return withheld(
            lung.side, "neither a fissure nor its bronchi and vessels show their border"
        )
    if (
        kept != lung.fissures
        and not marks
        and 1 - sizes[own[-1]] / sizes[own].sum() < _LEAST_TOGETHER
    ):
        return withheld(lung.side, "the lung above its oblique fissure is too small for two lobes")
    doubts = [
        f"{uncertain_border(fissure)}: {doubt}."
        for fissure in kept
        if fissure not in marks.points and (doubt := _doubt(fissure, measured[fissure]))
    ]
    advice = f"Check the lobes in a sagittal view. To mend them, {_MEND}."
    notices = [_UNCERTAIN[lung.side].notice(" ".join([*doubts, advice]))] if doubts else []
    if kept != lung.fissures:
        notices.append(
            AnatomyFlag.NO_HORIZONTAL_BORDER.notice(
                "The right upper and middle lobes are scored together: no border was found between "
                f"them, as is also so if one was removed. To part them, {_MEND}."
            )
        )
    return Verdict(tuple(kept), tuple(notices))


def _bronchi(lung: Lung, supply: Supply, coarse: NDArray[np.uint8]) -> dict[Lobe, _Bronchus]:
    # A bronchus's lumen and wall are no part of the lung's mask.
    around, leads = dilate(coarse, 2), {}
    for lobe in lobes_of(lung.side):
        reached = around.take(lung.voxels_at(supply.bronchi.of(lobe)))
        if not reached.any():
            leads[lobe] = _Bronchus.NOWHERE if reached.size else _Bronchus.UNSEEN
        else:
            is_own = 3 * np.count_nonzero(reached == lobe) > np.count_nonzero(reached)
            leads[lobe] = _Bronchus.INTO_IT if is_own else _Bronchus.ELSEWHERE
    return leads


def _is_shown(found: Measured) -> bool:
    seen = shares([found.border.areas()])[Integrity.SEEN]
    return seen > _SHOWN_PERCENT or found.clearance_mm > _SHOWN_CLEARANCE_MM


def _limits(fissure: Fissure) -> tuple[float, float, float]:
    return _HORIZONTAL_CONFIDENCE if fissure is Fissure.RIGHT_HORIZONTAL else _OBLIQUE_CONFIDENCE


def _stands(
    lung: Lung, fissure: Fissure, found: Measured, bronchi: Mapping[Lobe, _Bronchus]
) -> bool:
    if_shown, if_supplied, _ = _limits(fissure)
    if all(bronchi[lobe] is _Bronchus.INTO_IT for lobe in (fissure.above[0], fissure.below)):
        return found.border.confidence > (if_shown if _is_shown(found) else if_supplied)
    # Without its bronchi, only its tilt tells this fissure from the lung's other one.
    faces = found.normal @ usual_normal(fissure, lung) > np.cos(np.radians(_MOST_TURNED_DEGREES))
    return bool(faces and _is_shown(found) and found.border.confidence > if_shown)


def _lacks_a_lobe(bronchi: Mapping[Lobe, _Bronchus], small: list[Lobe]) -> bool:
    """Whether a lobe has no lung of its own, although the airways lead into another."""
    return _Bronchus.INTO_IT in bronchi.values() and any(
        lobe in small or leads in (_Bronchus.UNSEEN, _Bronchus.NOWHERE)
        for lobe, leads in bronchi.items()
        # The middle lobe's bronchus is too thin to be sure of seeing.
        if lobe is not Lobe.RIGHT_MIDDLE
    )


def _doubt(fissure: Fissure, found: Measured) -> str | None:
    if found.border.confidence < _limits(fissure)[2]:
        return f"{1 - found.border.confidence:.0%} of it cuts through vessels"
    if fissure is not Fissure.RIGHT_HORIZONTAL and found.strayed > _MOST_STRAYED:
        return "it has a gap far from the hilum, where it may have left the fissure"
    return None if _is_shown(found) else "the scan hardly shows it, so bronchi and vessels place it"
