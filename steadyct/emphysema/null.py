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

_SCORES = np.arange(-3, 3.6, 0.25)


@dataclass(frozen=True)
class HealthyLung:
    """The evidence that matches each of a row of standard normal scores."""

    evidence_hu: list[float]
    normal_scores: list[float]

    @classmethod
    def fit(cls, samples: Sequence[Floats], weights: Sequence[float]) -> HealthyLung:
        """Pool the voxels of some healthy lungs, each with its weight.

        Whole lungs are the unit, so differences between subjects, airways and streaks are all
        part of the null, and correlation between voxels needs no model of its own.
        """
        sizes = list(map(len, samples))
        by_voxel = np.repeat(np.divide(weights, sizes), sizes)
        quantiles = np.quantile(
            np.concatenate(samples), special.ndtr(_SCORES), weights=by_voxel, method="inverted_cdf"
        )
        # Beyond what was seen, each tail goes on at the slope of its last stretch.
        low, high = (
            np.diff(quantiles[[a, b]])[0] / (_SCORES[b] - _SCORES[a]) for a, b in ((0, 4), (-5, -1))
        )
        ends = quantiles[[0, -1]] + [low, high] * (
            np.array([-1, 1]) * MAX_STATISTIC - _SCORES[[0, -1]]
        )
        return cls(
            np.r_[ends[0], quantiles, ends[1]].astype(float).round(1).tolist(),
            [-MAX_STATISTIC, *_SCORES.tolist(), MAX_STATISTIC],
        )

    def score(self, evidence_hu: Floats) -> Floats:
        """Return a statistic that is standard normal in healthy lung."""
        return np.asarray(np.interp(evidence_hu, self.evidence_hu, self.normal_scores))

    def critical_evidence(self, p_value: float) -> float:
        """Return the evidence that this share of healthy lung exceeds."""
        return float(np.interp(-special.ndtri(p_value), self.normal_scores, self.evidence_hu))

    def to_json(self) -> str:
        """Return the table as plain numbers."""
        return json.dumps(asdict(self)).replace("], ", "],\n") + "\n"


@functools.cache
def healthy_lung() -> HealthyLung:
    """Return the table that ships with SteadyCT."""
    return HealthyLung(**json.loads(NULL_FILE.read_text(encoding="utf-8")))
