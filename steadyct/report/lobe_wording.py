"""The lobes and their fissures in words, for the terminal, the PDF pages and the panel."""

from __future__ import annotations

from collections.abc import Mapping

from steadyct.analysis.lobe_record import NEIGHBOURS
from steadyct.analysis.results import Results, difference_key
from steadyct.anatomy.fissures import Integrity
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import Fissure


def lobe_lines(results: Results) -> list[str]:
    """Give what valve planning uses beside each lobe's scores: fissures and differences."""
    fissures = [
        f"{fissure.replace('_', ' ')} {three_shares(shares)}"
        for fissure in Fissure
        if (shares := results.lobes.shares(fissure))
    ]
    differences = [
        f"{upper.label.lower()} − {Region.of(lower).label_within_lung.lower()} "
        f"{scores.laa950_percent:+z.1f} and {scores.laa910_percent:+z.1f}"
        for upper, lower in NEIGHBOURS
        if (scores := results.lobe_differences.get(difference_key(upper, lower)))
    ]
    lines = {
        "Fissures, % seen / gap / cannot tell": fissures,
        "LAA-950 and LAA-910 between lobes, points": [
            text.replace(" lobes", "").replace(" lobe", "") for text in differences
        ],
    }
    return [f"{topic}: {'; '.join(parts)}." for topic, parts in lines.items() if parts]


def three_shares(shares: Mapping[Integrity, float]) -> str:
    """Return the percentages of fissure, gap and cannot tell.

    >>> three_shares(dict(zip(Integrity, (91.2, 3.1, 5.7))))
    '91 / 3 / 6'
    """
    return " / ".join(f"{percent:.0f}" for percent in shares.values())
