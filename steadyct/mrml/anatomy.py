"""Which segments of a segmentation node stand for which structures."""

from __future__ import annotations

from typing import Any

from steadyct.anatomy.schemes import meaning_of_name
from steadyct.anatomy.structures import Structure
from steadyct.errors import InputError

Node = Any


def segment_names(segmentation: Node) -> dict[str, str]:
    """Return each segment's name by its ID."""
    segments = segmentation.GetSegmentation()
    keys = map(segments.GetNthSegmentID, range(segments.GetNumberOfSegments()))
    return {key: segments.GetSegment(key).GetName() for key in keys}


def segment_id(segmentation: Node, wanted: str) -> str:
    """Return the ID of the segment with this ID or name."""
    names = segment_names(segmentation)
    found = [wanted] if wanted in names else [key for key, name in names.items() if name == wanted]
    if not found:
        raise InputError(f'"{segmentation.GetName()}" has no segment "{wanted}".')
    return found[0]


def named_as(segmentation: Node, structure: Structure) -> str:
    """Return the ID of the first segment whose name says that it is this structure, or ""."""
    names = segment_names(segmentation) if segmentation else {}
    return next((key for key, name in names.items() if meaning_of_name(name) is structure), "")


def anatomy_roles(segmentation: Node | None, trachea: str = "", aorta: str = "") -> dict[str, str]:
    """Return what each useful segment stands for, by ID, with the most specific last."""
    if segmentation is None:
        if trachea or aorta:
            raise InputError("Give the segmentation that holds the trachea or the aorta.")
        return {}
    names = segment_names(segmentation)
    wanted = {Structure.TRACHEA: trachea, Structure.AORTA: aorta}
    chosen = {structure: segment_id(segmentation, key) for structure, key in wanted.items() if key}
    if len(set(chosen.values())) < len(chosen):
        raise InputError(
            f'The segment "{names[chosen[Structure.AORTA]]}" is chosen as both trachea and aorta.'
        )
    meanings = {key: meaning_of_name(name) for key, name in names.items()}
    # Lobes and structures are both numbers, so only identity tells them apart.
    meanings = {
        key: m
        for key, m in meanings.items()
        if m and not any(m is structure for structure in chosen)
    }
    meanings.update({key: structure for structure, key in chosen.items()})
    if not meanings:
        raise InputError(
            f'No segment of "{segmentation.GetName()}" is named as a lung, a lobe, '
            "the trachea or the aorta. "
            "Rename or choose its segments, or choose no segmentation."
        )
    ranks = {
        "Lungs": 0,
        "Right lung": 1,
        "Left lung": 1,
        "Other airways": 3,
        "Trachea": 4,
        "Descending aorta": 4,
    }
    roles = {key: meaning.label for key, meaning in meanings.items() if meaning}
    if any(role.endswith("lobe") for role in roles.values()):
        roles = {key: role for key, role in roles.items() if ranks.get(role, 2) >= 2}
    return dict(sorted(roles.items(), key=lambda item: ranks.get(item[1], 2)))
