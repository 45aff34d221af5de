"""Chests that lie rolled, are cut by the view, are dense, or are poorly inflated."""

import numpy as np
import pytest
from scipy import ndimage

from steadyct.volume.padding import PADDING
from steadyct.volume.scan import Scan
from Testing.chests import dice
from Testing.lobed_chest import (
    STEP_MM,
    X,
    Y,
    Z,
    a_lobed_chest,
    anatomy_of,
    as_image,
    codes,
    ellipsoid,
    rod,
    with_air,
)

SPACING = (STEP_MM, STEP_MM, 3 * STEP_MM)
VOXEL_ML = np.prod(SPACING) / 1000


@pytest.fixture
def hu():
    return a_lobed_chest().hu[::3].copy()


@pytest.fixture
def truth():
    return a_lobed_chest().labels[::3]


def found_in(hu):
    anatomy, labels = anatomy_of(hu, SPACING), np.zeros(hu.shape, np.uint8)
    labels[anatomy.scan.box] = anatomy.labels
    return labels, anatomy


@pytest.mark.parametrize("degrees", [35, -20, -55])
def test_a_rolled_chest_keeps_each_lung_and_its_aorta(hu, truth, degrees):
    def rolled(volume):
        room = np.pad(volume, ((0, 0), (30, 30), (0, 0)), mode="edge")
        return ndimage.rotate(room, -degrees, (1, 2), reshape=False, order=0, mode="nearest")

    found, anatomy = found_in(rolled(hu))
    truth = rolled(truth)
    assert anatomy.roll_degrees == pytest.approx(degrees, abs=5)
    assert min(dice(found == side, truth == side) for side in (1, 2)) > 0.97
    assert (truth[found == 4] == 4).mean() > 0.95
    assert codes(anatomy) == set()
    assert codes(found_in(rolled(hu[..., ::-1]))[1]) == {"mirrored"}


@pytest.mark.parametrize(
    ("fill", "radius", "centre"),
    [(-1024, 100, (-10, 10)), (-1000, 80, (0, 20)), (-1200, 105, (0, 0))],
)
def test_a_cardiac_circle_is_padding_whatever_fills_its_corners(hu, truth, fill, radius, centre):
    outside = ~rod(*centre, radius)[::3]
    clipped = hu.clip(-1024)
    found, anatomy = found_in(np.where(outside, fill, clipped).astype(np.int16))
    assert min(dice(found == side, (truth == side) & ~outside) for side in (1, 2)) > 0.97
    assert codes(anatomy) == {"lungs_cut_off"}
    assert anatomy.pleural_air_ml == 0


def test_clipped_air_that_touches_the_padding_stays_air(hu):
    outside = ~rod(0, 0, 108)[::3]
    hu = np.where(outside, -1024, (hu - 150).clip(-1024)).astype(np.int16)
    scan = Scan.from_image(as_image(hu, SPACING))
    is_clipped = ((hu == -1024) & ~outside)[scan.box]
    assert (scan.hu[outside[scan.box]] == PADDING).all()
    assert is_clipped.mean() > 0.05
    assert (scan.hu[is_clipped] == PADDING).mean() < 0.1


def test_room_air_that_is_all_clipped_is_no_padding(hu):
    assert (Scan.from_image(as_image(hu.clip(-930), SPACING)).hu != PADDING).sum() == hu.size


def with_ribs(hu):
    cage = ellipsoid((-55, 0, 0), (158, 86, 132)) & ~ellipsoid((-55, 0, 0), (152, 80, 126))
    return np.where((cage & (Z % 27 < 12))[::3], np.int16(400), hu)


def test_dense_lung_at_the_back_is_measured_and_flagged(hu, truth):
    lungs, hu = np.isin(truth, (1, 2)), with_ribs(hu)
    assert found_in(hu)[1].dense_lung_ml < 20
    share = np.clip((Y + 10) / 45, 0, 1) * lungs
    dense = with_air(hu, lungs, 25) * share + hu * (1 - share)
    found, anatomy = found_in(dense.astype(np.int16))
    assert anatomy.dense_lung_ml == pytest.approx(
        (lungs & (dense > -500)).sum() * VOXEL_ML, rel=0.35
    )
    assert "dense_lung" in codes(anatomy)
    assert "mirrored" not in codes(anatomy)
    assert (truth[found == 4] == 4).mean() > 0.95


def test_a_mass_in_the_lung_is_dense_lung(hu):
    mass = ellipsoid((-10, 0, -75), (34, 34, 34))[::3]
    _, anatomy = found_in(with_air(hu, mass, 40))
    assert anatomy.dense_lung_ml == pytest.approx(mass.sum() * VOXEL_ML, rel=0.15)
    assert codes(anatomy) == {"dense_lung"}


@pytest.mark.parametrize(("gas", "is_shallow"), [(0.9, False), (0.55, True), (0.4, True)])
def test_a_breath_out_is_flagged_and_still_segmented(hu, truth, gas, is_shallow):
    lungs, shrunk = np.isin(truth, (1, 2)), 0.13 + 0.87 * gas
    hu[lungs] = ((hu[lungs] + 1000) / shrunk - 1000).clip(max=50)
    anatomy = anatomy_of(hu, (STEP_MM, STEP_MM, SPACING[2] * shrunk))
    assert ("shallow_breath" in codes(anatomy)) == is_shallow
    assert "dense_lung" not in codes(anatomy)
    assert dice(anatomy.lungs(slice(None)), lungs) > 0.95


def test_the_aorta_ends_at_its_arch(hu):
    oesophagus = (rod(19, 10, 8) & (Z >= 45))[::3]
    found, _ = found_in(with_air(hu, oesophagus, 30))
    assert (found == 4).any()
    assert not (found == 4)[Z[::3].ravel() > 50].any()


def test_a_mirrored_slab_is_flagged():
    slab = a_lobed_chest().hu[85:93]
    assert "mirrored" in codes(anatomy_of(slab[..., ::-1]))
    assert "mirrored" not in codes(anatomy_of(slab))


def test_a_giant_bulla_that_pushes_into_its_lung_is_scored(hu, truth):
    bulla = (ellipsoid((-5, -20, -105), (75, 45, 50)) & (X < 0))[::3] & (truth == 1)
    found, anatomy = found_in(with_air(hu, bulla))
    assert bulla.sum() * VOXEL_ML > 250
    assert (found[bulla] == 1).mean() > 0.97
    assert anatomy.pleural_air_ml == 0


def test_a_slice_that_opens_the_lungs_to_the_room_lets_no_room_air_in(hu, truth):
    hu[25, 60:70, :60] = hu[25, 60:70, 150:] = -1000
    found, _ = found_in(hu)
    assert dice(np.isin(found, (1, 2)), np.isin(truth, (1, 2))) > 0.95
