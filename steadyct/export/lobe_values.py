"""The values of the page of lobes and fissures, for the DICOM measurement report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from steadyct.analysis.lobe_record import NEIGHBOURS
from steadyct.analysis.results import Results, difference_key
from steadyct.anatomy.fissures import Border, Integrity, shares
from steadyct.anatomy.regions import Region
from steadyct.anatomy.structures import Fissure, Lobe

Percentage = tuple[str, str, float]
"""A code of up to 16 characters, a name of up to 64, and a value."""

_SHOWN = dict(zip(Integrity, ("fissure seen", "gap", "cannot tell"), strict=True))


def lobe_percentages(
    region: Region, results: Results, borders: Mapping[Fissure, Border]
) -> Iterator[Percentage]:
    """Yield the shares of a region's borders between lobes; for both lungs, then all the rest."""
    if region.lobes:
        own = results.lobes.shares(region.lobes[0])
    else:
        own = shares(each.areas() for key, each in borders.items() if key.lung in region.lungs)
    for kind, percent in own.items():
        yield kind.name, f"Lobar boundary, {_SHOWN[kind]}", percent
    if region is not Region.WHOLE_LUNG or not own:
        return
    for fissure in Fissure:
        for kind, percent in results.lobes.shares(fissure).items():
            yield f"{_initials(fissure)}-{kind.name}", f"{fissure.label}, {_SHOWN[kind]}", percent
        if (confidence := results.lobes.border_confidence[fissure]) is not None:
            yield f"{_initials(fissure)}-SURE", f"{fissure.label}, confidence", 100 * confidence
    for upper, lower in NEIGHBOURS:
        if scores := results.lobe_differences.get(difference_key(upper, lower)):
            pair = f"{_initials(upper)}L-{_initials(lower)}L"
            for version, prefix in (("harmonized", ""), ("original", "original_")):
                for hu in (950, 910):
                    points = getattr(scores, f"{prefix}laa{hu}_percent")
                    code = f"{pair}-{version[0].upper()}{hu}"
                    yield code, f"LAA-{hu}, {version}, {pair.replace('-', ' less ')}", points


def _initials(part: Fissure | Lobe) -> str:
    return "".join(word[0] for word in part.name.split("_") if word != "AND")
