import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import steadyct
from Testing.chests import a_small_chest, array, like


def biases(result, chest):
    error = array(result.image) - array(chest.truth)
    return [error[chest.core(tissue)].mean() for tissue in ("emphysema", "lung", "fat", "blood")]


@pytest.mark.parametrize(("noise", "blur"), [(1, 0), (30, 0.4), (70, 0), (70, 0.5)])
def test_bias_that_grows_with_noise_is_removed(a_chest, noise, blur):
    scan = steadyct.simulate(a_chest.truth, noise=noise, blur=blur, add_noise=True).image
    assert biases(steadyct.harmonize(scan), a_chest) == pytest.approx([0] * 4, abs=3)


@pytest.mark.parametrize("noise", [10, 60])
def test_symmetric_noise_gets_no_bias_correction_even_when_clipped(noise):
    chest = a_small_chest(noise)
    result = steadyct.harmonize(chest.image)
    assert result.calibration.air_bias_hu == 0
    assert biases(result, chest) == pytest.approx([0] * 4, abs=3)


def test_a_miscalibrated_scanner_is_corrected_and_laa_stays_on_its_scale():
    chest = a_small_chest(10)
    result = steadyct.harmonize(like(chest.image, array(chest.image) * 0.97 + 5))
    assert biases(result, chest) == pytest.approx([0] * 4, abs=2)
    assert result.calibration.threshold(-950) == pytest.approx((-950 - 5) / 0.97, abs=2)


def test_scatter_is_removed_without_pushing_the_lungs_too_low():
    chest = a_small_chest(10)
    hu = array(chest.image).astype(float)
    hazy = 0.95 * hu + 0.05 * ndimage.gaussian_filter(hu, 15 / 0.8, axes=(1, 2))
    result = steadyct.harmonize(like(chest.image, hazy))
    assert result.calibration.air_hu > -970
    assert biases(result, chest) == pytest.approx([0] * 4, abs=4)


def test_contrast_is_never_mapped_to_50(a_chest):
    aorta = array(a_chest.anatomy) == 4
    result = steadyct.harmonize(
        like(a_chest.image, array(a_chest.image) + 200 * aorta.astype(np.int16))
    )
    assert result.calibration.contrast
    assert not result.calibration.blood_used
    assert array(result.image)[result.anatomy.labels == 4].mean() == pytest.approx(250, abs=5)
    assert any("contrast" in warning for warning in result.warnings)


def test_without_external_air_the_lungs_read_the_same(a_chest, an_analysis):
    outside = ~ndimage.binary_fill_holes(array(a_chest.truth)[0] > -990)
    result = steadyct.harmonize(like(a_chest.image, np.where(outside, -2000, array(a_chest.image))))
    assert result.calibration.external_air_hu is None
    assert biases(result, a_chest) == pytest.approx(
        biases(an_analysis.harmonization, a_chest), abs=2
    )


@pytest.mark.parametrize("sigma_mm", [0.5, 1.0])
def test_a_known_blur_is_measured(sigma_mm):
    chest = a_small_chest(10)
    blurred = ndimage.gaussian_filter(array(chest.image).astype(float), sigma_mm / 0.8, axes=(1, 2))
    quality = steadyct.harmonize(like(chest.image, blurred)).quality
    assert quality.edge_width_mm == pytest.approx(2.563 * np.hypot(0.5, sigma_mm), rel=0.1)
    assert (quality.sharpness == "softer than the reference") == (sigma_mm == 1)


def test_soft_and_sharp_reconstructions_agree_unless_resolution_is_kept(a_chest):
    slab = a_chest.truth[:, :, 24:30]
    scans = [
        steadyct.simulate(slab, model="projection", kernel=k, noise=n).image
        for k, n in (("soft", 10), ("sharp", 25))
    ]
    lungs = np.isin(array(a_chest.anatomy)[24:30], (1, 2))

    def disagreement(**options):
        soft, sharp = (array(steadyct.harmonize(scan, **options).image)[lungs] for scan in scans)
        return np.sqrt(np.mean((soft - sharp.astype(float)) ** 2))

    assert disagreement() < 0.5 * disagreement(keep_resolution=True)


def test_detail_adds_texture_but_changes_no_score(a_chest, an_analysis):
    analysis = steadyct.analyze(a_chest.image, detail=30)
    added = array(analysis.harmonization.image) - array(an_analysis.harmonization.image)
    assert added[a_chest.core("blood")].std() == pytest.approx(30, rel=0.1)
    assert analysis.regions == an_analysis.regions


def test_thin_slices_are_brought_towards_the_reference_thickness(a_chest):
    def noise_after(spacing):
        image = sitk.Image(a_chest.image)
        image.SetSpacing((0.8, 0.8, spacing))
        return array(steadyct.harmonize(image).image)[a_chest.core("fat")].std()

    assert noise_after(0.6) < 0.9 * noise_after(1.25)
