import json

import numpy as np
import pytest
import SimpleITK as sitk

import steadyct
from steadyct.anatomy.structures import Structure
from Testing.chests import a_small_chest, array, dice, like


def found_in(chest, hu):
    anatomy = steadyct.segment(like(chest.image, hu))
    return array(anatomy.image), anatomy


def assert_lungs_match(found, truth, sides=(1, 2)):
    for side in sides:
        assert dice(found == side, truth == side) > 0.97


@pytest.fixture
def hu(a_chest):
    return array(a_chest.image)


@pytest.fixture
def truth(a_chest):
    return array(a_chest.anatomy)


def test_every_structure_is_found(a_chest, hu, truth):
    found, anatomy = found_in(a_chest, hu)
    assert_lungs_match(found, truth)
    for reference in (Structure.TRACHEA, Structure.AORTA):
        assert (truth[found == reference] == reference).mean() > 0.95
    assert np.isin(found[truth == Structure.AIRWAYS], (1, 2)).mean() < 0.02
    assert np.isin(found[array(a_chest.emphysema) > 0], (1, 2)).mean() > 0.99
    assert all(warning.flag.code.endswith("_lobes") for warning in anatomy.warnings)


def test_touching_lungs_are_parted(a_chest, hu, truth):
    hu[20:26, 100:106, 130:255] = -860
    assert_lungs_match(found_in(a_chest, hu)[0], truth)


def test_bowel_gas_is_not_lung(a_chest, hu, truth):
    gas = np.zeros(hu.shape, bool)
    gas[:3, 115:165, 250:295] = True
    gas &= ~array(sitk.BinaryDilate(a_chest.anatomy == 2, (3, 3, 1))).astype(bool)
    hu[gas] = -1000
    found, _ = found_in(a_chest, hu)
    assert gas.sum() > 2000
    assert not found[gas].any()


def test_one_lung_keeps_its_side_and_the_other_is_reported(a_chest, hu, truth):
    hu[:, 60:225, 225:330] = 30
    found, anatomy = found_in(a_chest, hu)
    assert_lungs_match(found, truth, sides=(1,))
    assert not (found == 2).any()
    assert "left lung was not found" in anatomy.warnings[0]


def test_a_field_of_view_that_cuts_the_lungs_keeps_them_and_says_so(a_chest, hu, truth):
    outside = np.hypot(*np.mgrid[-144:144, -192:192]) > 115
    hu[:, outside], truth[:, outside] = -3024, 0
    found, anatomy = found_in(a_chest, hu)
    assert_lungs_match(found, truth)
    assert anatomy.incomplete == ("side",)


def test_metal_and_contrast_change_nothing(a_chest, hu, truth):
    hu[20:24, 60:70, 100:120] = 30000
    hu[truth == Structure.AORTA] += 250
    found, _ = found_in(a_chest, hu)
    assert_lungs_match(found, truth)
    assert (truth[found == Structure.AORTA] == Structure.AORTA).mean() > 0.95


def test_more_than_65535_components(a_chest, hu, truth):
    specks = np.zeros((40, 900, 384), np.int16)
    y, x = np.ogrid[:900, :384]
    specks[:, (y % 4 < 2) & (x % 4 < 2)] = -1000
    specks[1::2] = np.roll(specks[1::2], (2, 2), (1, 2))
    image = sitk.GetImageFromArray(np.concatenate([hu, specks], axis=1))
    image.SetSpacing(a_chest.image.GetSpacing())
    assert_lungs_match(array(steadyct.segment(image).image)[:, :288], truth)


def test_a_slab_below_the_carina_says_how_to_supply_the_trachea(a_chest):
    analysis = steadyct.analyze(a_chest.image[:, :, 8:18])
    assert "trachea was not found" in analysis.warnings[0]
    assert "label 3" in analysis.warnings[0]
    assert analysis.results["quality"]["lungs_cut_off"] == ["top", "bottom"]


def test_a_single_slice_is_analysed_as_part_of_a_chest(a_chest, truth):
    analysis = steadyct.analyze(a_chest.image[:, :, 28:29])
    assert_lungs_match(array(analysis.anatomy.image), truth[28:29])
    assert analysis.results["quality"]["lungs_cut_off"] == ["top", "bottom"]


@pytest.mark.parametrize("size", [(150, 3, 1), (9, 1, 8), (1, 1, 1)])
def test_a_sliver_of_lung_gives_no_nan(a_chest, size):
    sliver = sitk.RegionOfInterest(a_chest.image, size, (100, 125, 15))
    json.dumps(steadyct.analyze(sliver, segmentation=a_chest.anatomy).results, allow_nan=False)


def test_a_scan_without_lungs_is_refused(a_chest, hu, truth):
    hu[truth > 0] = 40
    with pytest.raises(steadyct.InputError, match="No lungs were found"):
        found_in(a_chest, hu)


def test_a_darker_lung_keeps_its_volume():
    chest = a_small_chest(emphysema=False)
    hu, left = array(chest.image), array(chest.anatomy) == 2
    before, after = (found_in(chest, hu - np.int16(drop) * left)[0] == 2 for drop in (0, 20))
    assert after.sum() == pytest.approx(before.sum(), rel=0.005)
