"""The patch classifier: a small network's score, judged against normal lung with the same noise."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyct.emphysema.network import product
from steadyct.volume.filters import Floats

MODEL_FILE = Path(__file__).with_name("network.json")


@dataclass(frozen=True, eq=False)
class Network:
    """One hidden layer over a window's features, and a linear model that steadies the subtype."""

    hidden_weights: Floats
    hidden_offsets: Floats
    output_weights: Floats
    output_offsets: Floats
    subtype_weights: Floats
    subtype_offsets: Floats

    def judge(self, features: Floats) -> tuple[Floats, Floats, NDArray[np.uint8]]:
        """Return the log odds of emphysema, the noise at a lesion's scale, and the subtype."""
        hidden = product(features, self.hidden_weights) + self.hidden_offsets
        outputs = product(np.maximum(hidden, 0), self.output_weights) + self.output_offsets
        odds, noise = outputs[:, :-1].T, outputs[:, -1]
        linear = product(features, self.subtype_weights) + self.subtype_offsets
        subtype = (odds[1:] + linear.T).argmax(axis=0) + 1
        top = odds[1:].max(axis=0)
        score = top + np.log(np.exp(odds[1:] - top).sum(axis=0)) - odds[0]
        return score, noise, subtype.astype(np.uint8)


@dataclass(frozen=True, eq=False)
class NullModel:
    """How the network scores normal lung that it has not seen, from many subjects.

    Whole windows are the unit, so correlation between voxels needs no model of its own. The
    scores' median and spread are given at a few levels of noise.
    """

    noise_hu: Floats
    median: Floats
    spread: Floats
    residuals: Floats
    normal_scores: Floats
    """The standard normal quantile that matches each of `residuals`."""

    def standardized(self, score: Floats, noise_hu: Floats) -> Floats:
        """Return how many spreads above normal lung each score lies."""
        median, spread = (
            np.interp(noise_hu, self.noise_hu, known) for known in (self.median, self.spread)
        )
        return np.asarray((score - median) / spread)

    def statistic(self, score: Floats, noise_hu: Floats) -> Floats:
        """Return the test statistic, which in normal lung is standard normal."""
        residual = self.standardized(score, noise_hu)
        return np.interp(residual, self.residuals, self.normal_scores).astype(np.float32)


@dataclass(frozen=True, eq=False)
class PatchClassifier:
    """What `steadyct.patches.training` fits, and `network.json` holds."""

    network: Network
    null: NullModel

    def apply(self, features: Floats) -> tuple[Floats, NDArray[np.uint8]]:
        """Return each window's statistic, and its subtype should the test reject."""
        score, noise_hu, subtype = self.network.judge(features)
        return self.null.statistic(score, noise_hu), subtype

    def to_json(self) -> str:
        """Return the model as plain numbers."""
        parts = {
            name: {
                field: np.round(values.astype(float), 5).tolist()
                for field, values in vars(part).items()
            }
            for name, part in vars(self).items()
        }
        return json.dumps(parts).replace("], ", "],\n") + "\n"


@functools.cache
def shipped_classifier() -> PatchClassifier:
    """Return the model that was fitted to all the labelled patches."""
    network, null = (
        {field: np.array(values, np.float32) for field, values in part.items()}
        for part in json.loads(MODEL_FILE.read_text(encoding="utf-8")).values()
    )
    return PatchClassifier(Network(**network), NullModel(**null))
