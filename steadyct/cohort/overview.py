"""Which cases of a cohort belong together, and which need a look."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steadyct.analysis.dictionary import FLAGS
from steadyct.cohort.columns import OK

PLOTTED = {"laa950_percent": "LAA-950, %", "perc15_hu": "Perc15, HU"}
PROTOCOL_KEYS = [f"acquisition_{key}" for key in ("manufacturer", "model", "kernel")]
MOST_PROTOCOLS = 10
"""As many as matplotlib's usual palette has colours."""

OUTLYING_SDS = 3.5
"""The limit of Iglewicz and Hoaglin, "How to Detect and Handle Outliers", 1993."""

FEWEST_FOR_OUTLIERS = 5
"""With fewer cases, two odd ones would set the median's spread themselves."""

# With each, the least spread that counts, about that of a repeated scan.
_WATCHED = {
    "harmonized_perc15_hu": ("Harmonized Perc15", "HU", 5),
    "volume_ml": ("Lung volume", "mL", 200),
    "quality_noise_hu": ("Noise", "HU", 3),
    "calibration_air_hu": ("Air in the trachea", "HU", 5),
}
_KEPT = [*_WATCHED, *(f"{when}_{key}" for when in ("original", "harmonized") for key in PLOTTED)]
# Of the normal distribution.
_SD_PER_MAD = 1.4826


@dataclass(frozen=True)
class Brief:
    """The little of a case's row that the summary page needs."""

    id: str
    status: str
    protocol: str
    values: dict[str, float]
    flags: tuple[str, ...]

    @classmethod
    def of(cls, row: Mapping[str, Any]) -> Brief:
        """Take it from a row of cohort.csv."""
        return cls(
            row["id"],
            row["status"],
            protocol_of(row),
            {key: row[key] for key in _KEPT if row.get(key) is not None},
            tuple(flag.value for flag in FLAGS if row.get(f"flag_{flag.code}")),
        )


def protocol_of(row: Mapping[str, Any]) -> str:
    """Return a row's scanner and its kernel, on a line each."""
    maker, model, kernel = map(row.get, PROTOCOL_KEYS)
    scanner = " ".join(filter(None, (maker, model))) or "Unknown scanner"
    return f"{scanner}\n{kernel or 'unknown kernel'}"


def by_protocol(cases: Sequence[Brief], most: int) -> dict[str, list[Brief]]:
    """Return the scored cases by scanner and kernel, largest first. The smallest share a group."""
    groups = defaultdict(list)
    for case in cases:
        if case.status == OK:
            groups[case.protocol].append(case)
    ranked = sorted(groups.items(), key=lambda group: (-len(group[1]), group[0]))
    if len(ranked) <= most:
        return dict(ranked)
    rest = [case for _, group in ranked[most - 1 :] for case in group]
    return {**dict(ranked[: most - 1]), f"{len(ranked) - most + 1} other protocols\nmixed": rest}


def flagged(cases: Sequence[Brief]) -> dict[str, list[str]]:
    """Return the IDs by what their warning means, the rarest first."""
    ids = defaultdict(list)
    for case in cases:
        for meaning in case.flags:
            ids[meaning].append(case.id)
    return dict(sorted(ids.items(), key=lambda item: len(item[1])))


def outlying(cases: Sequence[Brief]) -> dict[str, list[str]]:
    """Return, by measure, the cases that lie far from the cohort's median, the farthest first."""
    found = {}
    for key, (name, unit, least_spread) in _WATCHED.items():
        measured = [case for case in cases if key in case.values]
        if len(measured) < FEWEST_FOR_OUTLIERS:
            continue
        values = np.array([case.values[key] for case in measured])
        distances = np.abs(values - np.median(values))
        limit = OUTLYING_SDS * max(_SD_PER_MAD * float(np.median(distances)), least_spread)
        if far := [index for index in np.argsort(-distances) if distances[index] > limit]:
            heading = f"{name}, against a median of {np.median(values):.0f} {unit}"
            found[heading] = [f"{measured[index].id} ({values[index]:.0f})" for index in far]
    return found
