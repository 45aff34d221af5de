"""An adult chest with fissures and a spine with its canal, for the tests of anatomy."""

import functools
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from steadyct.anatomy.segment import find_anatomy
from steadyct.progress import Progress
from steadyct.volume.scan import Scan
from Testing.chests import image_of

STEP_MM = 1.5
SHAPE = (150, 148, 208)
# In mm from the middle: towards the head, the back and the patient's left.
Z, Y, X = np.ix_(*((np.arange(n, dtype=np.float32) - (n - 1) / 2) * STEP_MM for n in SHAPE))


@dataclass(frozen=True)
class LobedChest:
    hu: np.ndarray
    labels: np.ndarray
    lobes: np.ndarray

    @property
    def lungs(self):
        return self.lobes > 0


def as_image(values, spacing=(STEP_MM,) * 3):
    return image_of(np.ascontiguousarray(values), spacing)


def anatomy_of(hu, spacing=(STEP_MM,) * 3):
    return find_anatomy(Scan.from_image(as_image(hu, spacing)), None, Progress())


def codes(anatomy):
    return {warning.flag.code for warning in anatomy.warnings}


def ellipsoid(centre, radii):
    z, y, x = (((axis - c) / r) ** 2 for axis, c, r in zip((Z, Y, X), centre, radii, strict=True))
    return np.broadcast_to(y + x < 1 - z, SHAPE)


def rod(y, x, radius):
    return ellipsoid((0, y, x), (np.inf, radius, radius))


def with_air(hu, where, level=-990):
    """Return a copy with noisy air in a place."""
    hu = hu.copy()
    hu[where] = np.random.default_rng(1).normal(level, 15, np.count_nonzero(where))
    return hu


def fissure_heights(degrees, lift):
    """Return how far each voxel lies over the obliques, and over the horizontal fissure."""
    tilt = np.radians(degrees)
    oblique = (Z - lift) * np.cos(tilt) - Y * np.sin(tilt) + 6 * np.sin((np.abs(X) + Z) / 45)
    horizontal = Z - lift - 8 + ((Y + 20) ** 2 + (X + 70) ** 2) / 450
    return oblique, np.where((X < 0) & (oblique > 0), horizontal, np.inf)


@functools.lru_cache(4)
def a_lobed_chest(degrees=50, lift=0, lines=("oblique", "horizontal"), line_hu=110, seed=0):
    """Only the fissures in `lines` are drawn; vessels cross the others."""
    random = np.random.default_rng(seed)
    hu = np.full(SHAPE, -1000, np.float32)
    hu[ellipsoid((0, 2, 0), (np.inf, 102, 150))] = -90
    hu[ellipsoid((0, 2, 0), (np.inf, 94, 140))] = 45
    hu[ellipsoid((0, -5, 0), (np.inf, 60, 40))] = -90
    heart = ellipsoid((-40, -35, 20), (48, 42, 52))
    labels = np.zeros(SHAPE, np.uint8)
    for side, x in ((1, -1), (2, 1)):
        cage = ellipsoid((-55, 0, 0), (150, 78, 124)) & (Z > -100) & (x * X > 16)
        labels[cage & ~ellipsoid((-118, -5, 65 * x), (50, 70, 60))] = side
    labels[heart | rod(22, 17, 15) | rod(45, 0, 22)] = 0
    lungs = labels > 0

    oblique, horizontal = fissure_heights(degrees, lift)
    right = np.select([oblique < 0, horizontal < 0], [3, 2], 1)
    lobes = (np.where(labels == 1, right, np.where(oblique < 0, 5, 4)) * lungs).astype(np.uint8)
    drawn = {"oblique": oblique, "horizontal": horizontal}
    away = functools.reduce(np.minimum, (np.abs(drawn[name]) for name in lines), np.inf)
    vessels = (random.random(SHAPE, np.float32) < 0.006) & (away > 4)
    texture = 1500 * vessels + line_hu * np.clip(1 - away / STEP_MM, 0, 1)
    hu[lungs] = (-870 + texture)[lungs]
    hu[heart] = 45

    disc = np.broadcast_to(Z % 24 < 5, SHAPE)
    hu[rod(45, 0, 15) | rod(67, 0, 12)] = 450
    hu[rod(45, 0, 13)] = np.where(disc, 90, 260)[rod(45, 0, 13)]
    hu[rod(67, 0, 8)] = 30
    aorta = rod(22, 17, 11) & (Z < 45)
    hu[aorta], labels[aorta] = 45, 4
    trachea = rod(-2, 0, 9) & (Z > 30)
    bronchi = (np.hypot(Y + 2, (Z - 30 + np.abs(X)) * 0.7) < 5.5) & (np.abs(X) < 26)
    walls = ndimage.binary_dilation(trachea | bronchi, iterations=2)
    hu[walls], labels[walls], lobes[walls] = 45, 0, 0
    hu[trachea | bronchi] = -1000
    labels[bronchi], labels[trachea] = 5, 3
    hu = ndimage.gaussian_filter(hu, 0.55) + 15 * random.standard_normal(SHAPE, np.float32)
    return LobedChest(np.rint(hu).astype(np.int16), labels, lobes)


def clicks_on(fissure):
    """Return five LPS positions spread over one of the chest's true borders."""
    lobes = a_lobed_chest().lobes
    meeting = np.isin(lobes[1:], fissure.above) & (lobes[:-1] == fissure.below)
    points = (np.argwhere(meeting) + np.array([0.5, 0, 0])) * STEP_MM
    middle = points.mean(axis=0)
    _, _, (first, second, _) = np.linalg.svd(points - middle, full_matrices=False)
    reach = 1.3 * ((points - middle) @ np.transpose([first, second])).std(axis=0)
    wanted = middle + np.array([(0, 0), (1, 0), (-1, 0), (0, 1), (0, -1)]) * reach @ [first, second]
    return points[np.linalg.norm(points[:, None] - wanted, axis=2).argmin(axis=0), ::-1]
