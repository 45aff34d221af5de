"""Two visits of one patient, each analysed on its own and then compared."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import SimpleITK as sitk

from steadyct.analysis.analyze import analyze
from steadyct.analysis.change import FollowUpFlag, change_between
from steadyct.analysis.findings import Findings
from steadyct.errors import InputError
from steadyct.flags import Notice
from steadyct.io.visit import Visit
from steadyct.options import LABEL_SCHEME, SIGNIFICANCE
from steadyct.progress import Progress


@dataclass(frozen=True, eq=False)
class FollowUp:
    """Both analyses, and the change from one to the other."""

    earlier: Findings
    later: Findings
    visits: tuple[Visit, Visit] | None = None

    @cached_property
    def change(self) -> dict[str, Any]:
        """What change.json holds."""
        return change_between(self.earlier.results, self.later.results, self.visits)

    @property
    def regions(self) -> dict[str, dict[str, Any]]:
        """The changes and the verdict by region, as in `change`."""
        return dict(self.change["regions"])

    @property
    def warnings(self) -> tuple[Notice, ...]:
        """What casts doubt on the comparison. Each analysis has its own warnings too."""
        found = zip(self.change["flags"], self.change["warnings"], strict=True)
        return tuple(FollowUpFlag[code.upper()].notice(text) for code, text in found)


def follow_up(
    earlier: sitk.Image,
    later: sitk.Image,
    *,
    visits: tuple[Visit, Visit] | None = None,
    segmentations: tuple[sitk.Image | None, sitk.Image | None] = (None, None),
    label_scheme: str = LABEL_SCHEME.default,
    significance: float = SIGNIFICANCE.default,
    progress: Progress | None = None,
) -> FollowUp:
    """Say whether the lungs have lost density since an earlier scan.

    The scans may differ in position, grid, scanner and depth of breath: regions are matched by
    their anatomy, so nothing is registered. `visits` gives the dates, for yearly rates.

    >>> from steadyct import generate_chest
    >>> scans = (generate_chest(slices=30, seed=seed).image for seed in (1, 2))
    >>> follow_up(*scans).regions["whole_lung"]["verdict"]
    'no measurable change'
    """
    progress = progress or Progress()
    options = {
        "label_scheme": LABEL_SCHEME.check(label_scheme),
        "significance": SIGNIFICANCE.check(significance),
    }

    def analysed(index: int, name: str, image: sitk.Image) -> Findings:
        part = progress.part(index / 2, (index + 1) / 2)
        try:
            return analyze(image, segmentation=segmentations[index], progress=part, **options)  # type: ignore[arg-type]
        except InputError as error:
            raise InputError(f"The {name} scan: {error}") from error

    return FollowUp(analysed(0, "earlier", earlier), analysed(1, "later", later), visits)
