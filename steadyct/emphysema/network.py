"""The small network that tells a hole from the other dark spots of a lung."""

from __future__ import annotations

import functools
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from steadyct.compiled import kernel
from steadyct.volume.filters import Floats

NETWORK_FILE = Path(__file__).with_name("holes.json")


@dataclass(frozen=True, eq=False)
class HoleNetwork:
    """Layers of rectified units over a candidate's features."""

    weights: list[Floats]
    offsets: list[Floats]

    def judge(self, features: Floats) -> tuple[Floats, NDArray[np.bool_]]:
        """Return each candidate's log odds of being a lesion, and whether it is like a cyst."""
        values = features
        for weights, offsets in zip(self.weights[:-1], self.offsets, strict=False):
            values = np.maximum(product(values, weights) + offsets, 0)
        normal, hole, cyst = (product(values, self.weights[-1]) + self.offsets[-1]).T
        return np.logaddexp(hole, cyst) - normal, cyst > hole

    def to_json(self) -> str:
        """Return the network as plain numbers, to five digits."""
        rounded = np.vectorize(lambda value: float(f"{value:.5g}"))
        parts = {name: [rounded(each).tolist() for each in own] for name, own in vars(self).items()}
        return json.dumps(parts).replace("], ", "],\n") + "\n"


@functools.cache
def hole_network() -> HoleNetwork:
    """Return the network that ships with SteadyCT."""
    parts = json.loads(NETWORK_FILE.read_text(encoding="utf-8"))
    return HoleNetwork(
        **{name: [np.array(each, np.float32) for each in own] for name, own in parts.items()}
    )


def product(rows: Floats, weights: Floats) -> Floats:
    """A matrix product on the calling thread: NumPy's would start threads of its own."""
    result = np.zeros((len(rows), weights.shape[1]), np.float32)
    _multiply(
        np.ascontiguousarray(rows, np.float32), np.ascontiguousarray(weights, np.float32), result
    )
    return result


@kernel
def _multiply(rows: Floats, weights: Floats, result: Floats) -> None:
    for row in range(len(rows)):
        for i in range(len(weights)):
            for j in range(weights.shape[1]):
                result[row, j] += rows[row, i] * weights[i, j]
