"""What was found in one scan: all that its scores, maps and report need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.results import results_of
from steadyct.anatomy.segment import Anatomy
from steadyct.densitometry.regions import Region
from steadyct.emphysema.result import EmphysemaMap
from steadyct.flags import Notice
from steadyct.options import SIGNIFICANCE


@dataclass(frozen=True, eq=False)
class Findings:
    """An analysis, just made or restored from a saved scene."""

    anatomy: Anatomy
    standard_hu: NDArray[np.int16]
    emphysema: EmphysemaMap
    counts: dict[str, Region]
    options: dict[str, Any]
    measured: dict[str, Any]
    """The parts of `results` that no option changes."""
    warnings: tuple[Notice, ...]
    """What limits the result."""

    @cached_property
    def results(self) -> dict[str, Any]:
        """What results.json holds."""
        return results_of(self.emphysema, self.counts, self.options, self.measured, self.warnings)

    @property
    def regions(self) -> dict[str, dict[str, Any]]:
        """The scores by region, as in `results`."""
        return dict(self.results["regions"])

    def at_significance(self, significance: float) -> Self:
        """Return the same analysis at another significance, without running it again."""
        emphysema = self.emphysema.at_significance(significance)
        options = {**self.options, SIGNIFICANCE.name: emphysema.significance}
        return replace(self, emphysema=emphysema, options=options)
