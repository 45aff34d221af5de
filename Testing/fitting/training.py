"""Fitting the hole network, and then its null."""

import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier

from steadyct.emphysema.candidates import OF_PLACE, Candidates
from steadyct.emphysema.evidence import EVIDENCE, Evidence, with_company
from steadyct.emphysema.fine import FINEST_BLUR_MM
from steadyct.emphysema.network import HoleNetwork
from steadyct.emphysema.null import HealthyLung
from Testing.fitting import examples
from Testing.fitting.fingerprint import STEPS, evidence_in_slices

FITTED_SCANS = {
    "chest-ge-standard": 0, "lidc-0001": 1, "lidc-0003": 2, "lidc-0004": 3, "lidc-0005": 0,
    "lidc-0009": 3, "lidc-0293": 1, "lidc-0306": 2, "pair-philips-soft": 3, "pair-philips-sharp": 3,
    "qin-LSC-0028": 1, "qin-LUNG-01-0007": 2, "qin-LSC-0055": 0,
}  # fmt: skip
"""The scans without evident holes (model-labelled), each with its fold."""

# Its lower third is evenly lucent. It teaches what is no hole, but is not healthy.
LUCENT_SCAN = "qin-LSC-0055"
# So that the worst of the fitted lungs stays under the limit, and does not sit on it.
MARGIN = 1.1


class Material:
    """All that the network and the null are fitted to."""

    def __init__(self, scans, patches, labels, folds):
        self.scans, self.labels, self.folds = scans, labels, folds
        self.tiles = examples.patch_tiles(patches)
        rows = []
        for seed, (name, fine) in enumerate(scans.items()):
            levels = range(len(fine.hu) // 3 if name == LUCENT_SCAN else len(fine.hu))
            own = examples.from_lung(fine, levels, seed)
            rows.append((*own, np.full(len(own[0]), FITTED_SCANS[name])))
        in_lungs = np.concatenate([own[0] for own in rows])
        features, kinds, own_folds = examples.from_patches(self.tiles, labels, folds)
        examples.place_like(features, in_lungs)
        rows.append((features, kinds, np.zeros(len(kinds), bool), own_folds))
        self._examples = [np.concatenate(each) for each in zip(*rows, strict=True)]

    def fit(self, without=None):
        """Return the network and its null, from all folds but one."""
        *columns, folds = self._examples
        network = fit_network(*(each[folds != without] for each in columns))
        lungs = [
            np.concatenate(self.evidence_in_lung(name, network))
            for name, fold in FITTED_SCANS.items()
            if fold != without and name != LUCENT_SCAN
        ]
        in_patches = self.evidence_in_patches(network)
        normal = np.flatnonzero((self.labels == "NT") & (self.folds != without))
        lungs.append(np.concatenate([in_patches[index] for index in normal]))
        shares = (np.arange(50_000) + 0.5) / 50_000
        return network, HealthyLung.fit([np.quantile(lung, shares) for lung in lungs], MARGIN)

    def evidence_in_lung(self, name, network):
        """Return the evidence at the lung's pixels, for each of some slices."""
        return evidence_in_slices(self.scans[name], network, 48)

    def evidence_in_patches(self, network):
        """Return it for each patch, as if that lay midway in a lung and far from the heart."""
        lungs = examples.patch_lungs(self.tiles)
        hu, lung = examples.mosaic(self.tiles), examples.mosaic(lungs)
        found = Candidates.of(hu, lung, FINEST_BLUR_MM)
        found.features[:, -OF_PLACE:] = 0, 0.5, 0
        found.features[:, -OF_PLACE] = np.maximum(-890 - found.features[:, 1], 0) / 2
        odds, cyst_like = network.judge(found.features)
        evidence = Evidence(hu, found, with_company(found, odds), cyst_like, (0, 0))
        drawn = EVIDENCE[evidence.drawn(*map(np.arange, hu.shape), lung, STEPS)[0]]
        tiles = np.split(drawn, len(lungs), axis=1)
        return [tile[own] for tile, own in zip(tiles, lungs, strict=True)]


def fit_network(features, kinds, unchanged):
    """`unchanged` says which candidates are from healthy lungs, with nothing added but noise."""
    mean, deviation = features.mean(axis=0), features.std(axis=0)
    scaled, random = (features - mean) / deviation, np.random.default_rng(0)
    model = MLPClassifier(
        (32, 16), alpha=0.05, batch_size=1024, learning_rate_init=0.004, random_state=0
    )
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the number of rounds is fixed
        model.set_params(max_iter=3).fit(scaled, kinds)
        # What is plain needs few examples. What looks like a hole in a healthy lung needs many.
        chance = 1 - model.predict_proba(scaled)[:, 0]
        copies = np.where(chance < 0.003, 0.2, 1 + 12 * unchanged * np.sqrt(chance))
        copies = (copies + random.random(len(copies))).astype(int)
        scaled, kinds = scaled.repeat(copies, axis=0), kinds.repeat(copies)
        model.set_params(max_iter=16, warm_start=True).fit(scaled, kinds)
        # Small steps at the end settle the weights, so that a refit gives much the same network.
        model.set_params(max_iter=4, learning_rate_init=0.0004).fit(scaled, kinds)
    first = model.coefs_[0] / deviation[:, None]
    return HoleNetwork(
        [first, *model.coefs_[1:]], [model.intercepts_[0] - mean @ first, *model.intercepts_[1:]]
    )
