"""What evidence healthy lung gives, which turns evidence into a p-value."""

from __future__ import annotations

import functools
import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
from scipy import special

from steadyct.emphysema.legend import MAX_STATISTIC
from steadyct.volume.filters import Floats

NULL_FILE = Path(__file__).with_name("healthy_lung.json")

# Any further out, and a lung's quantile would rest on one or two of its dark spots.
_SCORES = np.arange(-3, 3.3, 0.25)
# Between these scores, p = 0.05 and 0.006, the null goes from the average lung to the worst.
_AVERAGE_UP_TO, _WORST_FROM = 1.65, 2.5


@dataclass(frozen=True)
class HealthyLung:
    """The evidence that matches each of a row of standard normal scores."""

    evidence: list[float]
    normal_scores: list[float]

    @classmethod
    def fit(cls, lungs: Sequence[Floats], margin: float = 1) -> HealthyLung:
        """Fit the null to equally large samples of the voxels of some healthy lungs.

        Whole lungs are the unit, so airways and artefacts are part of the null, and correlation
        between voxels needs no model of its own. Large p-values hold on average over the lungs.
        The small ones, which make marks, hold in each, even if it had `margin` times as many marks.
        """
        shares = special.ndtr(_SCORES)
        pooled = np.quantile(np.concatenate(lungs), shares)
        worst = np.max([np.quantile(lung, 1 - (1 - shares) / margin) for lung in lungs], axis=0)
        quantiles = pooled + (worst - pooled) * np.interp(
            _SCORES, (_AVERAGE_UP_TO, _WORST_FROM), (0, 1)
        )
        # Beyond what was seen, each tail goes on at the slope of its last stretch.
        low, high = (
            np.diff(quantiles[[a, b]])[0] / (_SCORES[b] - _SCORES[a]) for a, b in ((0, 8), (-5, -1))
        )
        ends = quantiles[[0, -1]] + [low, high] * (
            np.array([-1, 1]) * MAX_STATISTIC - _SCORES[[0, -1]]
        )
        return cls(
            np.r_[ends[0], quantiles, ends[1]].astype(float).round(2).tolist(),
            [-MAX_STATISTIC, *_SCORES.tolist(), MAX_STATISTIC],
        )

    def score(self, evidence: Floats) -> Floats:
        """Return a statistic that is about standard normal in healthy lung."""
        return np.asarray(np.interp(evidence, self.evidence, self.normal_scores))

    def critical_evidence(self, p_value: float) -> float:
        """Return the evidence that has this p-value."""
        return float(np.interp(-special.ndtri(p_value), self.normal_scores, self.evidence))

    def to_json(self) -> str:
        """Return the table as plain numbers."""
        return json.dumps(asdict(self)).replace("], ", "],\n") + "\n"


@functools.cache
def healthy_lung() -> HealthyLung:
    """Return the table that ships with SteadyCT."""
    return HealthyLung(**json.loads(NULL_FILE.read_text(encoding="utf-8")))
