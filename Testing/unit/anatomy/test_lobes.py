import functools

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy import ndimage

import steadyct
from steadyct.anatomy.lobes.search import best_facets, facet_sums
from steadyct.anatomy.structures import LUNGS, Lobe
from steadyct.volume.metadata import ACQUISITION_KEYS, segments_of
from Testing.chests import array, dice
from Testing.lobed_chest import STEP_MM, X, Z, a_lobed_chest, as_image

RIGHT, LEFT = LUNGS


@functools.cache
def plain():
    return steadyct.segment(as_image(a_lobed_chest().hu))


def reasons(anatomy):
    return {w.flag.code: w for w in anatomy.warnings if w.flag.code.endswith("_lobes")}


def assert_lobes_match(anatomy, truth, lobes=tuple(Lobe)):
    for lobe in lobes:
        assert dice(anatomy.lobes == lobe, truth == lobe) > 0.94


def test_the_five_lobes_fill_the_lungs():
    anatomy = plain()
    assert_lobes_match(anatomy, a_lobed_chest().lobes)
    assert np.array_equal(
        np.array([0, 1, 1, 1, 2, 2])[anatomy.lobes], anatomy.labels * (anatomy.labels < 3)
    )
    assert anatomy.lobe_sources == {RIGHT: "found", LEFT: "found"}
    assert list(anatomy.fissures) == ["right_oblique", "right_horizontal", "left_oblique"]
    assert min(anatomy.fissures.values()) > 85
    assert anatomy.warnings == ()
    assert np.array_equal(array(anatomy.lobes_image), anatomy.lobes)
    assert [s.name for s in segments_of(anatomy.lobes_image)] == [lobe.label for lobe in Lobe]


@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers(35, 65), st.integers(-20, 10), st.integers(1, 99))
def test_fissures_are_followed_wherever_they_lie(degrees, lift, seed):
    chest = a_lobed_chest(degrees, lift, seed=seed)
    assert_lobes_match(steadyct.segment(as_image(chest.hu)), chest.lobes)


def test_noise_and_3_mm_slices_move_no_lobe_by_3_percent_of_its_lung():
    hu = a_lobed_chest().hu
    thick = (hu[::2] + hu[1::2]) / 2 + np.random.default_rng(0).normal(0, 25, hu[::2].shape)
    changed = steadyct.segment(as_image(thick, (STEP_MM, STEP_MM, 2 * STEP_MM)))
    for lobe in Lobe:
        before, after = (
            (each.lobes == lobe).sum() / (each.labels == lobe.lung).sum()
            for each in (plain(), changed)
        )
        assert after == pytest.approx(before, abs=0.03)


def test_vessel_free_zones_alone_give_lobes_whose_fissures_are_not_seen():
    chest = a_lobed_chest(line_hu=0)
    anatomy = steadyct.segment(as_image(chest.hu))
    assert min(dice(anatomy.lobes == lobe, chest.lobes == lobe) for lobe in Lobe) > 0.9
    assert max(anatomy.fissures.values()) < 15


def test_a_thickened_fissure_is_not_taken_for_vessels():
    chest = a_lobed_chest(line_hu=450)
    assert_lobes_match(steadyct.segment(as_image(chest.hu)), chest.lobes)


def test_without_fissures_no_lobe_is_guessed():
    anatomy = steadyct.segment(as_image(a_lobed_chest(lines=()).hu))
    assert anatomy.lobes is None
    assert anatomy.lobes_image is None
    assert anatomy.fissures == {}
    assert ["oblique fissure was not found" in why for why in reasons(anatomy).values()] == [
        True
    ] * 2


def test_one_lung_keeps_its_lobes_when_the_other_has_none_and_they_can_be_given_back():
    chest = a_lobed_chest(lines=("oblique",))
    anatomy = steadyct.segment(as_image(chest.hu))
    assert_lobes_match(anatomy, chest.lobes, (Lobe.LEFT_UPPER, Lobe.LEFT_LOWER))
    assert not anatomy.lobes[anatomy.labels == RIGHT].any()
    assert "horizontal fissure was not found" in reasons(anatomy)["no_right_lobes"]
    again = steadyct.segment(as_image(chest.hu), segmentation=anatomy.lobes_image)
    assert np.array_equal(again.labels, anatomy.labels)
    assert again.lobe_sources == {LEFT: "supplied"}


def test_a_resected_lung_has_no_lobes():
    chest = a_lobed_chest()
    hu = np.where(ndimage.binary_dilation(np.isin(chest.lobes, (1, 5))), 30, chest.hu)
    assert steadyct.segment(as_image(hu)).lobes is None


def test_thick_slices_and_part_of_a_chest_say_why_they_have_no_lobes():
    hu = a_lobed_chest().hu
    overlapping = as_image(hu)
    overlapping.SetMetaData(ACQUISITION_KEYS["SliceThickness"], "5")
    for image, why in (
        (as_image(hu[::4], (STEP_MM, STEP_MM, 6)), "slices of 6 mm"),
        (overlapping, "slices of 5 mm"),
        (as_image(hu[55:]), "only part"),
        (as_image(hu[:, :, 45:-45]), "only part"),
        (as_image(hu[:, :, ::-1]), "side is in doubt"),
    ):
        anatomy = steadyct.segment(image)
        assert anatomy.lobes is None
        assert [why in text for text in reasons(anatomy).values()] == [True] * 2


@pytest.mark.parametrize("image", ["image", "lobes_image"])
def test_our_own_files_give_the_same_anatomy_again(image):
    again = steadyct.segment(as_image(a_lobed_chest().hu), segmentation=getattr(plain(), image))
    assert np.array_equal(again.labels, plain().labels)
    assert np.array_equal(again.lobes, plain().lobes)
    assert again.fissures == plain().fissures


def test_supplied_lobes_win_and_a_border_off_the_fissure_is_not_seen():
    chest = a_lobed_chest()
    flat = np.select(
        [chest.labels == 1, chest.labels == 2], [3 - (Z > -45) - (Z > 45), 5 - (Z > -20)]
    )
    anatomy = steadyct.segment(as_image(chest.hu), segmentation=as_image(flat.astype(np.uint8)))
    assert np.array_equal(anatomy.lobes, flat)
    assert anatomy.lobe_sources == {RIGHT: "supplied", LEFT: "supplied"}
    assert max(anatomy.fissures.values()) < 15


def test_the_share_seen_is_the_share_of_the_fissure_that_has_a_line():
    chest = a_lobed_chest()
    hu = np.where(X > 70, a_lobed_chest(lines=()).hu, chest.hu)
    border = (chest.lobes == 4) & ndimage.binary_dilation(chest.lobes == 5)
    drawn = 100 * (border & (X <= 70)).sum() / border.sum()
    anatomy = steadyct.segment(as_image(hu), segmentation=as_image(chest.lobes))
    assert 30 < drawn < 70
    assert anatomy.fissures["left_oblique"] == pytest.approx(drawn, abs=12)


@given(st.integers(-3, 3), st.integers(-2, 2), st.integers(0, 99))
def test_the_search_finds_a_plane_that_is_fainter_than_the_noise(across, along, seed):
    rows, columns = np.indices((36, 36))
    heights = np.rint(45 + 0.4 * (across * (rows - 15) + along * (columns - 15))).astype(int)
    samples = np.random.default_rng(seed).normal(0, 0.3, (36, 36, 90)).astype(np.float32)
    samples[rows, columns, heights] += 0.25
    *_, found = best_facets(facet_sums(samples, 3, 2))
    assert np.mean(np.abs(found - heights[::5, ::5]) <= 1) > 0.9


def test_the_demos_chest_has_five_lobes():
    anatomy = steadyct.segment(steadyct.generate_chest().image)
    assert len(anatomy.lobe_segments) == 5
    assert anatomy.warnings == ()
