"""What the results say of the lobes and their borders."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Self

from steadyct.anatomy.fissures import Integrity, boundary_shares, shares
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Fissure, Lobe

NEIGHBOURS = [(upper, fissure.below) for fissure in Fissure for upper in fissure.above]
"""Each lobe, with a lobe below it."""

_SHOWN = {
    Integrity.SEEN: "the scan shows as a fissure",
    Integrity.GAP: "is a gap in the fissure",
    Integrity.UNKNOWN: "is too noisy or thick to tell",
}


@dataclass(frozen=True)
class LobeRecord:
    """The dicts are by `Fissure` or by `lobe_key`, with None for what was not measured."""

    right_lung: Annotated[str, "", "Right lung's lobes: found, supplied or missing"]
    left_lung: Annotated[str, "", "Left lung's lobes: found, supplied or missing"]
    fissure_seen_percent: dict[str, float | None]
    fissure_gap_percent: dict[str, float | None]
    fissure_unknown_percent: dict[str, float | None]
    boundary_seen_percent: dict[str, float | None]
    boundary_gap_percent: dict[str, float | None]
    boundary_unknown_percent: dict[str, float | None]
    border_confidence: dict[str, float | None]
    border_points: dict[str, int | None]

    @classmethod
    def of(cls, anatomy: Anatomy) -> Self:
        """Read the values off the anatomy."""
        borders = {fissure.value: anatomy.fissures.get(fissure) for fissure in Fissure}
        by_fissure = {key: shares([each.areas()] if each else []) for key, each in borders.items()}
        by_lobe = {lobe_key(lobe): boundary_shares(anatomy.fissures, lobe) for lobe in Lobe}
        percentages: dict[str, Any] = {
            _field(whole, kind): {key: own.get(kind) for key, own in parts.items()}
            for whole, parts in (("fissure", by_fissure), ("boundary", by_lobe))
            for kind in Integrity
        }
        right, left = (anatomy.lobe_sources.get(lung, "missing") for lung in LUNGS)
        return cls(
            right_lung=right,
            left_lung=left,
            **percentages,
            border_confidence={key: b.confidence if b else None for key, b in borders.items()},
            border_points={key: b.marks if b else None for key, b in borders.items()},
        )

    def shares(self, part: Fissure | Lobe) -> dict[Integrity, float]:
        """Return the percentages of a fissure or of a lobe's boundary; none if not measured."""
        whole, key = (
            ("fissure", part) if isinstance(part, Fissure) else ("boundary", lobe_key(part))
        )
        found = {kind: getattr(self, _field(whole, kind))[key] for kind in Integrity}
        return {kind: percent for kind, percent in found.items() if percent is not None}


def lobe_key(lobe: Lobe) -> str:
    """Return a lobe's key in the results, such as "right_upper"."""
    return lobe.name.lower()


def _field(whole: str, kind: Integrity) -> str:
    return f"{whole}_{kind.name.lower()}_percent"


BORDER_VALUES: Mapping[str, tuple[str, str]] = {
    **{
        f"lobes_{_field('fissure', kind)}_{fissure}": (
            "%",
            f"Share of the border along the {fissure.label.lower()} that {shown}",
        )
        for kind, shown in _SHOWN.items()
        for fissure in Fissure
    },
    **{
        f"lobes_{_field('boundary', kind)}_{lobe_key(lobe)}": (
            "%",
            f"{lobe.label}: share of the boundary with other lobes that {shown}",
        )
        for kind, shown in _SHOWN.items()
        for lobe in Lobe
    },
    **{
        f"lobes_border_{key}_{fissure}": (
            "",
            f"Border along the {fissure.label.lower()}: {meaning}",
        )
        for key, meaning in (
            ("confidence", "the share, from 0 to 1, that is a fissure or cuts no vessels"),
            ("points", "the number of the user's points that it was fitted to"),
        )
        for fissure in Fissure
    },
}
"""The unit and meaning of each value in those dicts, by its key in the flattened results."""
