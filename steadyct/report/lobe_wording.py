"""The lobes and their fissures in words, for the terminal, the PDF pages and the panel."""

from __future__ import annotations

from collections.abc import Mapping

from steadyct.analysis.lobe_record import NEIGHBOURS
from steadyct.analysis.results import Results, difference_key
from steadyct.anatomy.fissures import Integrity
from steadyct.anatomy.lobes.verdict import uncertain_border
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import Fissure, Lobe, Structure

HOW_TO_READ = (
    "This page recommends no treatment. Published cut-offs for valves rest on scores as scanned, "
    "and on completeness as other software measures it. Harmonized scores are for comparing scans.",
    "A gap is where a line as bright as this lung's fissure would have shown, and none does. "
    "Noise, thick slices and dense lung give “cannot tell”, so completeness lies between the "
    "fissure's share and 100% less the gap. The 10 mm around the hilum are left out. A border that "
    "is off its fissure reads as a gap. These shares have not been compared with collateral "
    "ventilation.",
    "Confidence is the share of a border that lies on a fissure, or cuts no vessel off its lobe.",
)


def lobe_lines(results: Results) -> list[str]:
    """Give what valve planning uses beside each lobe's scores: fissures and differences."""
    fissures = [
        f"{fissure.replace('_', ' ')} {three_shares(shares)}"
        for fissure in Fissure
        if (shares := results.lobes.shares(fissure))
    ]
    differences = [
        f"{upper.label.lower()} less {Region.of(lower).label_within_lung.lower()} "
        f"{scores.laa950_percent:+z.1f} / {scores.laa910_percent:+z.1f}"
        for upper, lower in NEIGHBOURS
        if (scores := results.lobe_differences.get(difference_key(upper, lower)))
    ]
    lines = {
        "Fissures, % seen / gap / cannot tell": fissures,
        "Between lobes, points of LAA-950 / LAA-910": [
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


def lobe_card(results: Results, lobe: Lobe) -> list[str]:
    """Return a lobe's name, and then its volume and scores."""
    scores = results.regions[Region.of(lobe)]
    return [
        lobe.label,
        f"{scores.volume_ml:.0f} mL",
        *(
            f"{name}: LAA-910 {density.laa910_percent:.1f}%, LAA-950 {density.laa950_percent:.1f}%"
            for name, density in (
                ("As scanned", scores.original),
                ("Harmonized", scores.harmonized),
            )
        ),
    ]


def heterogeneity_table(results: Results) -> dict[str, dict[str, str]]:
    """Return each lobe's scores less those of the lobe below it, by row and column."""
    return {
        f"{upper.label} − {Region.of(lower).label_within_lung.lower()}": {
            "LAA-910 as scanned": f"{scores.original_laa910_percent:+z.1f}",
            "LAA-950 as scanned": f"{scores.original_laa950_percent:+z.1f}",
            "LAA-910 harmonized": f"{scores.laa910_percent:+z.1f}",
            "LAA-950 harmonized": f"{scores.laa950_percent:+z.1f}",
        }
        for upper, lower in NEIGHBOURS
        if (scores := results.lobe_differences.get(difference_key(upper, lower)))
    }


def boundary_table(results: Results) -> dict[str, dict[str, str]]:
    """Return the shares of each lobe's own boundary, by row and column."""
    return {
        lobe.label: {f"{kind.label}, %": f"{percent:.0f}" for kind, percent in shares.items()}
        for lobe in sorted(Lobe, key=lambda lobe: list(Region).index(Region.of(lobe)))
        if (shares := results.lobes.shares(lobe))
    }


def border_lines(results: Results, fissure: Fissure) -> list[str]:
    """Say how complete a fissure is, how sure its border is, and who drew that."""
    lobes = results.lobes
    if not (shares := lobes.shares(fissure)):
        return ["Not measured"]
    origin = lobes.right_lung if fissure.lung == Structure.RIGHT_LUNG else lobes.left_lung
    if points := lobes.border_points[fissure]:
        origin = f"fitted to {points} point{'s' * (points > 1)}"
    if any(uncertain_border(fissure) in warning for warning in results.warnings):
        origin += ", but uncertain"
    return [
        ", ".join(
            f"{kind.label.lower()} {percent:.0f}%" for kind, percent in shares.items()
        ).capitalize(),
        f"Border {origin}; confidence {lobes.border_confidence[fissure]:.2f}",
    ]
