import numpy as np
import pytest
import SimpleITK as sitk
from scipy import stats

import steadyct
from steadyct.evaluation.agreement import (
    bland_altman,
    concordance,
    fit_consistency,
    similar_percent,
)
from Testing.chests import a_small_chest, array, image_of


@pytest.fixture
def random():
    return np.random.default_rng(0)


def whole(image):
    return sitk.Cast(image, sitk.sitkFloat32) > -2000


def test_gamma_noise_is_described_as_such(random):
    image = image_of(random.gamma(4, 15, (4, 140, 140)) - 1024)
    (row,) = steadyct.analyze_noise(image, segmentation=whole(image)).table
    measured = [row[key] for key in ("sd_hu", "skewness", "kurtosis", "gamma_shape")]
    assert measured == pytest.approx([30, 1, 4.5, 4], rel=0.05)
    assert row["ks_gamma"] < 0.01 < 0.05 < row["ks_gaussian"]
    assert row["skewness_p"] < 1e-6


def test_variance_that_follows_the_mean_gives_the_gamma_scale_as_slope(random):
    shapes = np.linspace(10, 60, 20).repeat(7)
    image = image_of(random.gamma(shapes, 8, (6, 140, 140)) - 1024)
    (row,) = steadyct.analyze_noise(image, segmentation=whole(image)).table
    assert row["variance_mean_slope"] == pytest.approx(8, rel=0.05)


def test_the_homomorphic_map_follows_a_known_gradient(random):
    level = np.linspace(10, 50, 200)
    noise = array(
        steadyct.analyze_noise(image_of(random.normal(30, level, (2, 200, 200)))).noise_map()
    )
    assert noise.mean(axis=(0, 1))[30:-30] == pytest.approx(level[30:-30], rel=0.08)


@pytest.mark.parametrize("truth_hu", [-1000, -700])
def test_the_gamma_simulator_has_the_truth_as_its_mode(truth_hu):
    flat = image_of(np.full((4, 200, 200), truth_hu, np.int16))
    hu = array(steadyct.simulate(flat, noise=40, add_noise=True).image)
    height = hu.mean() + 1024
    assert hu.std() == pytest.approx(40, rel=0.02)
    assert height - hu.var() / height - 1024 == pytest.approx(truth_hu, abs=1)


def test_the_projection_simulator_is_seeded_and_gives_the_asked_noise(a_chest):
    slab, tissue = a_chest.truth[:, :, 28:29], array(a_chest.truth)[28:29] > -200

    def noise(**options):
        result = steadyct.simulate(slab, model="projection", noise=30, add_noise=True, **options)
        return array(result.image) - array(result.truth)

    soft, sharp = noise(kernel="soft"), noise(kernel="sharp")
    assert [soft[tissue].std(), sharp[tissue].std()] == pytest.approx([30, 30], rel=0.05)
    assert np.diff(sharp).std() > 1.2 * np.diff(soft).std()
    assert np.array_equal(soft, noise())
    assert not np.array_equal(soft, noise(seed=1))


def test_the_hierarchical_model_recovers_known_effects(random):
    means = (
        random.uniform(-1000, 500, 200)
        + np.array([[0], [0.1], [6]])
        + random.normal(0, 2, (3, 200))
    )
    fit = fit_consistency(means)
    assert fit.effects_hu == pytest.approx(means.mean(axis=1) - means.mean(), abs=1e-6)
    assert (fit.range_hu, fit.mean_difference_hu, fit.residual_hu) == pytest.approx(
        (6, 24 / 9, 2), rel=0.1
    )
    assert fit.groups == ["A", "A", "B"]


def test_concordance_and_bland_altman_on_known_cases():
    values = np.array([1.0, 2, 3, 4, 5])
    assert [
        concordance(values, other) for other in (values, values + 2, 6 - values)
    ] == pytest.approx([1, 0.5, -1])
    assert bland_altman(np.array([1.0, 2, 3])) == pytest.approx((2, 0.04, 3.96))


def test_similarity_equals_scipys_test(random):
    first, second = (random.normal(shift, 10, (300, 343)).round() for shift in (0, 3))
    expected = 100 * np.mean(stats.ks_2samp(first, second, axis=1).pvalue > 0.001)
    assert 10 < expected < 90
    assert similar_percent(first, second) == pytest.approx(expected, abs=0.1)


def test_compare_measures_a_known_offset_over_subjects(a_chest):
    subjects = [a_chest.image, a_small_chest(10).image]
    result = steadyct.compare(
        {"a": subjects, "b": [image + 7 for image in subjects]}, as_given=True
    )
    assert result.summary[0]["range_hu"] == pytest.approx(7)
    assert (
        result.pairs[0]["perc15_hu_difference"],
        result.pairs[0]["perc15_hu_upper"],
    ) == pytest.approx((7, 7))
    assert (result.scans[1]["bias_hu"], result.scans[1]["rmse_hu"]) == pytest.approx((7, 7))


@pytest.mark.parametrize(
    ("origin", "cause"), [((6, 0, 0), "same anatomy"), ((0, 0, 80), "same place")]
)
def test_scans_that_do_not_line_up_are_refused(a_chest, origin, cause):
    moved = sitk.Image(a_chest.image)
    moved.SetOrigin(origin)
    with pytest.raises(steadyct.InputError, match=cause):
        steadyct.compare({"a": a_chest.image, "b": moved}, as_given=True)


def test_a_comparison_splits_its_effect_into_kernel_dose_and_interaction(a_chest):
    slab = a_chest.image[:, :, 24:28]
    offsets = {("soft", "full"): 0, ("soft", "low"): 10, ("sharp", "full"): 4, ("sharp", "low"): 22}
    protocols = {" ".join(place): slab + offset for place, offset in offsets.items()}
    factors = {" ".join(place): place for place in offsets}
    comparison = steadyct.compare(protocols, factors=factors, as_given=True)
    effects = {(row["kernel"], row["dose"]): row["effect_hu"] for row in comparison.factors}
    assert [
        effects[key] for key in (("sharp", None), (None, "low"), ("sharp", "low"))
    ] == pytest.approx([4, 7, 2])
    assert comparison.summary[0]["interaction_range_hu"] == pytest.approx(4)
    del protocols["sharp low"]
    with pytest.raises(steadyct.InputError, match="each kernel at each dose"):
        steadyct.compare(protocols, factors=factors)
