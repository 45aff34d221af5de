"""Refitting the patch classifier to labelled patches. Needs scikit-learn.

    python -m steadyct.patches.training emphysema-patches.npz

rewrites `network.json`. The file holds `hu` (N x 31 x 31, 0.78 mm), `label` and `fold`.
"""

from __future__ import annotations

import sys
import warnings
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, special
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier, MLPRegressor

from steadyct.emphysema.legend import MAX_STATISTIC, SUBTYPES
from steadyct.patches.augmentation import reacquired, relocated
from steadyct.patches.features import patch_features
from steadyct.patches.network import MODEL_FILE, Network, NullModel, PatchClassifier
from steadyct.volume.filters import Floats

# Networks that are averaged, and the noise levels and quantiles at which the null is tabled.
_MEMBERS = 3
_NOISE_KNOTS_HU = np.linspace(0, 35, 8, dtype=np.float32)
_QUANTILES = np.array([0.01, 0.05, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99])


@dataclass(frozen=True, eq=False)
class Samples:
    """Augmented copies of the labelled patches; a row each."""

    features: Floats
    label: NDArray[np.intp]
    fold: NDArray[np.intp]
    noise_hu: Floats
    relocated: NDArray[np.bool_]

    @classmethod
    def of(
        cls,
        hu: NDArray[np.int16],
        names: NDArray[np.str_],
        folds: NDArray[np.intp],
        copies: int = 100,
    ) -> Samples:
        """Augment each patch. Patches are only ever mixed within their own fold."""
        labels = np.array([list(SUBTYPES).index(name) for name in names])
        random = np.random.default_rng(0)
        rows = []
        for fold in np.unique(folds):
            patches, own_labels = hu[folds == fold].astype(np.float32), labels[folds == fold]
            for patch, label in zip(patches, own_labels, strict=True):
                for _ in range(copies):
                    moved = relocated(patch, label, patches, own_labels, random)
                    copy, pixel_mm, noise_hu = reacquired(moved, random)
                    rows.append(
                        (patch_features(copy, pixel_mm), label, fold, noise_hu, moved is not patch)
                    )
        return cls(*map(np.array, zip(*rows, strict=True)))

    def where(self, kept: NDArray[np.bool_]) -> Samples:
        """Return some of the rows."""
        return Samples(*(values[kept] for values in vars(self).values()))


class Trainer:
    """Fits the test to any set of folds."""

    def __init__(self, samples: Samples) -> None:
        self._samples = samples
        self._networks: dict[frozenset[int], Network] = {}

    def fit(self, without: int | None = None) -> PatchClassifier:
        """Fit the test without one fold. Its null comes from networks that left out one more."""
        used = frozenset(np.unique(self._samples.fold).tolist()) - {without}
        normal = self._samples.where((self._samples.label == 0) & ~self._samples.relocated)
        judged = [
            self._network(used - {fold}).judge(normal.features[normal.fold == fold])
            for fold in sorted(used)
        ]
        scores, noise_hu, _ = map(np.concatenate, zip(*judged, strict=True))
        return PatchClassifier(self._network(used), _fit_null(scores, noise_hu))

    def _network(self, folds: frozenset[int]) -> Network:
        if folds not in self._networks:
            with warnings.catch_warnings():
                # Stopping early is what keeps the networks from learning the patches by heart.
                warnings.simplefilter("ignore", ConvergenceWarning)
                self._networks[folds] = _fit_network(
                    self._samples.where(np.isin(self._samples.fold, list(folds)))
                )
        return self._networks[folds]


def _fit_network(samples: Samples) -> Network:
    """Fit a few classifiers, a noise estimator and a linear subtype model, and join them."""
    mean, deviation = samples.features.mean(axis=0), samples.features.std(axis=0)
    centred = samples.features - mean
    variances, axes = np.linalg.eigh(np.corrcoef(centred.T))
    # Whitening brings out the small differences between alike features; the floor limits that.
    gentle, full = (
        (axes / np.sqrt(variances + floor) / deviation[:, None]).astype(np.float32)
        for floor in (0.2, 0.005)
    )
    members = [
        MLPClassifier(
            (16,), alpha=1, batch_size=512, learning_rate_init=0.003, max_iter=20, random_state=seed
        ).fit(centred @ gentle, samples.label)
        for seed in range(_MEMBERS)
    ]
    # The null needs the noise to be right in normal lung above all.
    noise = MLPRegressor(
        hidden_layer_sizes=(16,),
        alpha=0.05,
        batch_size=256,
        learning_rate_init=0.005,
        max_iter=30,
        random_state=0,
    )
    noise.fit(
        centred @ full, samples.noise_hu / 10, sample_weight=np.where(samples.label == 0, 8, 1)
    )
    diseased = samples.label > 0
    weight = np.where(samples.noise_hu < 3, 1, 0.05) * np.where(samples.relocated, 0.5, 1)
    linear = LogisticRegression(C=0.02, max_iter=300)
    linear.fit(
        centred[diseased] / deviation, samples.label[diseased], sample_weight=weight[diseased]
    )

    hidden = np.hstack([*(gentle @ member.coefs_[0] for member in members), full @ noise.coefs_[0]])
    odds_weights = np.vstack([member.coefs_[1] for member in members]) / _MEMBERS
    odds_offsets = np.mean([member.intercepts_[1] for member in members], axis=0)
    direct = linear.coef_.T / deviation[:, None]
    return Network(
        hidden,
        np.concatenate([net.intercepts_[0] for net in (*members, noise)]) - mean @ hidden,
        linalg.block_diag(odds_weights, noise.coefs_[1] * 10),
        np.r_[odds_offsets, noise.intercepts_[1] * 10],
        direct,
        linear.intercept_ - mean @ direct,
    )


def _fit_null(scores: Floats, noise_hu: Floats) -> NullModel:
    terms, knots = (
        np.vander(noise.clip(0, _NOISE_KNOTS_HU[-1]), 3) for noise in (noise_hu, _NOISE_KNOTS_HU)
    )
    # Only the upper half of the scores bears on a one-sided test.
    median, upper = (knots @ _quantile_fit(terms, scores, share) for share in (0.5, 0.95))
    null = NullModel(_NOISE_KNOTS_HU, median, upper - median, median, median)
    residuals = np.quantile(null.standardized(scores, noise_hu), _QUANTILES)
    normal_scores = special.ndtri(_QUANTILES)
    # Beyond the patches' reach, each tail goes on at the slope of its last stretch.
    slopes = [
        np.diff(residuals[part]).item() / np.diff(normal_scores[part]).item()
        for part in ([0, 2], [-3, -1])
    ]
    ends = residuals[[0, -1]] + slopes * (
        np.array([-1, 1]) * MAX_STATISTIC - normal_scores[[0, -1]]
    )
    return replace(
        null,
        residuals=np.r_[ends[0], residuals, ends[1]],
        normal_scores=np.r_[-MAX_STATISTIC, normal_scores, MAX_STATISTIC],
    )


def _quantile_fit(terms: Floats, values: Floats, share: float) -> Floats:
    """Quantile regression by iteratively reweighted least squares."""
    weights = np.ones(len(values))
    for _ in range(60):
        coefficients = np.linalg.lstsq(terms * weights[:, None], values * weights)[0]
        residual = values - terms @ coefficients
        weights = np.sqrt(
            np.where(residual > 0, share, 1 - share) / np.maximum(np.abs(residual), 0.02)
        )
    return np.asarray(coefficients, np.float32)


if __name__ == "__main__":
    with np.load(sys.argv[1]) as patches:
        test = Trainer(Samples.of(patches["hu"], patches["label"], patches["fold"])).fit()
    MODEL_FILE.write_text(test.to_json(), encoding="utf-8")
