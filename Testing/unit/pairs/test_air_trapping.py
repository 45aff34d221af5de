import json

import numpy as np
import pytest
import SimpleITK as sitk
from pypdf import PdfReader

import steadyct
from steadyct.analysis.air_trapping import map_air_trapping
from Testing import changes
from Testing.chests import array, like
from Testing.pairs.expiration import an_expiration
from Testing.pairs.planted import with_level_lobes


def mapped(analysis, expiration):
    return map_air_trapping(analysis, expiration, None, steadyct.Progress())


@pytest.fixture(scope="module")
def trapping(an_analysis):
    return mapped(with_level_lobes(an_analysis), an_expiration().image)


def test_trapped_regions_are_found_where_they_are(an_analysis, trapping):
    expiration, lungs = an_expiration(), trapping.record.lungs
    truth = expiration.trapped_percent(an_analysis.standard_hu)
    assert truth > 3
    assert lungs.air_trapping_percent == pytest.approx(truth, abs=2)
    inspired, expired = expiration.points()
    voxels = np.rint(inspired / expiration.inspiration.spacing_mm).astype(int).T
    expansion, is_trapped = expiration.breath.expansion(expired), trapping.classes[*voxels] == 2
    assert np.median(expansion[is_trapped]) < 0.85 * np.median(expansion[~is_trapped])


def test_the_expirations_own_scores_agree_with_its_analysis(an_analysis, trapping):
    own, lungs = steadyct.analyze(an_expiration().image).record.lungs, trapping.record.lungs
    assert lungs.expiratory_laa856_percent == pytest.approx(own.harmonized.laa856_percent, abs=1.5)
    shrunk = 100 * (own.volume_ml / an_analysis.record.lungs.volume_ml - 1)
    assert lungs.volume_change_percent == pytest.approx(shrunk, abs=2)
    ratio = own.harmonized.mean_hu / an_analysis.record.lungs.harmonized.mean_hu
    assert lungs.mean_density_ratio == pytest.approx(ratio, abs=0.015)


def test_a_noisy_expiration_gives_the_same_share(an_analysis, trapping):
    noisy = mapped(an_analysis, changes.with_noise(an_expiration().image, 60)).record.lungs
    clean = trapping.record.lungs
    assert noisy.air_trapping_percent == pytest.approx(clean.air_trapping_percent, abs=3)


def test_the_shares_are_those_of_the_written_map(a_chest, trapping, tmp_path):
    steadyct.save_air_trapping(trapping, tmp_path)
    regions = json.loads((tmp_path / "air-trapping.json").read_text("utf-8"))["regions"]
    classes, anatomy = (
        array(sitk.ReadImage(tmp_path / "air-trapping.nrrd")),
        trapping.inspiration.anatomy,
    )
    lungs = np.isin(array(anatomy.image), (1, 2))
    assert ((classes > 0) == lungs).all()
    for name, inside in {
        "whole_lung": lungs,
        "left_upper_lobe": anatomy.lobes == 4,
    }.items():
        for value, kind in enumerate(("normal", "air_trapping", "emphysema", "unclassified"), 1):
            share = 100 * np.mean(classes[inside] == value)
            assert regions[name][f"{kind}_percent"] == pytest.approx(share)
    assert (classes[a_chest.core("emphysema") & lungs] == 3).mean() > 0.95
    (page,) = PdfReader(tmp_path / "air-trapping.pdf").pages
    assert f"{regions['whole_lung']['air_trapping_percent']:.1f}% of" in page.extract_text()


def test_a_swapped_pair_is_refused(a_chest):
    with pytest.raises(steadyct.InputError, match="swapped"):
        steadyct.air_trapping(an_expiration().image, a_chest.image)


def test_too_little_breath_is_refused_whatever_the_scans_cover(a_chest, an_analysis):
    shallower = changes.deflated(a_chest.image, np.isin(array(a_chest.anatomy), (1, 2)), 0.95)
    with pytest.raises(steadyct.InputError, match="too little breath"):
        mapped(an_analysis, shallower[:, :, 14:])


def test_another_chest_is_refused(a_chest, an_analysis):
    hu = array(an_expiration().image)
    with pytest.raises(steadyct.InputError, match="chests do not match"):
        mapped(an_analysis, like(a_chest.image, hu[..., ::-1]))
