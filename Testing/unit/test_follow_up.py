import copy
import json
from datetime import date

import numpy as np
import pytest
import SimpleITK as sitk
from pypdf import PdfReader

import steadyct
from steadyct.analysis.change import change_between
from steadyct.io.visit import Visit
from Testing import changes
from Testing.chests import a_small_chest, array, like

TWO_YEARS = Visit(date(2020, 3, 1)), Visit(date(2022, 3, 1))


def verdicts(change):
    return {region["verdict"] for region in change["regions"].values()}


def test_a_shallower_breath_on_another_scanner_is_no_change():
    a_chest = a_small_chest(emphysema=False)
    lungs = np.isin(array(a_chest.anatomy), (1, 2))
    later = changes.with_noise(changes.rescaled(changes.deflated(a_chest.image, lungs), 20), 30)
    change = steadyct.follow_up(a_chest.image, changes.moved(later)).change
    assert change["volume_ratio"] == pytest.approx(0.9, abs=0.02)
    whole = change["regions"]["whole_lung"]
    # A tenth of the lungs' 140 HU above air is what the shallower breath alone explains.
    assert whole["perc15_hu"] - whole["adjusted_perc15_hu"] == pytest.approx(14, abs=2)
    assert verdicts(change) == {"no measurable change"}
    assert "edge_width_mm" in change["acquisition_differences"]
    assert change["limit_hu"] == pytest.approx(14, abs=0.5)


@pytest.mark.parametrize(("step", "verdict"), [(-20, "density lost"), (20, "density gained")])
def test_a_change_in_one_lung_is_found_there_alone(step, verdict):
    a_chest = a_small_chest(emphysema=False)
    hu = array(a_chest.image) + np.int16(step) * (array(a_chest.anatomy) == 2)
    regions = steadyct.follow_up(a_chest.image, like(a_chest.image, hu), visits=TWO_YEARS).regions
    assert regions["left_lung"]["verdict"] == verdict
    assert regions["left_lung"]["adjusted_perc15_hu"] == pytest.approx(step, abs=3)
    assert regions["left_lung"]["per_year"]["adjusted_perc15_hu"] == pytest.approx(
        step / 2, abs=1.5
    )
    assert regions["right_lung"]["verdict"] == "no measurable change"


@pytest.mark.parametrize("cause", ["contrast", "coverage", "lung volume"])
def test_unlike_scans_are_not_comparable(a_chest, an_analysis, cause):
    later = {
        "contrast": lambda image: like(
            image, array(image) + np.int16(200) * (array(a_chest.anatomy) == 4)
        ),
        "coverage": lambda image: image[:, :, 18:],
        "lung volume": lambda image: changes.deflated(
            image, an_analysis.anatomy.lungs(slice(None)), 0.7
        ),
    }[cause](a_chest.image)
    change = change_between(an_analysis.results, steadyct.analyze(later).results, TWO_YEARS)
    assert verdicts(change) == {"not comparable"}
    assert cause in change["regions"]["whole_lung"]["reason"]
    assert set(change["regions"]["whole_lung"]["per_year"].values()) == {None}


@pytest.mark.parametrize(
    ("days", "flags"),
    [((1, 400), []), ((400, 1), ["dates_reversed"]), ((1, 1), ["short_interval"])],
)
def test_odd_dates_are_named(an_analysis, days, flags):
    visits = tuple(Visit(date.fromordinal(737_000 + day)) for day in days)
    assert change_between(an_analysis.results, an_analysis.results, visits)["flags"] == flags


def test_scores_of_another_format_are_never_compared(an_analysis):
    old = {**copy.deepcopy(an_analysis.results), "format_version": 1, "product_version": "0.1.0"}
    with pytest.raises(steadyct.InputError, match=r"0\.1\.0 are on another scale"):
        change_between(old, an_analysis.results)


def test_an_error_names_the_visit(a_chest):
    with pytest.raises(steadyct.InputError, match="The later scan: No lungs"):
        steadyct.follow_up(a_chest.image, sitk.Maximum(a_chest.image, -350.0))


def test_the_folder_holds_the_change_and_a_page_without_dates(a_chest, tmp_path):
    result = steadyct.follow_up(a_chest.image, a_chest.image, visits=TWO_YEARS)
    steadyct.save_follow_up(result, tmp_path)
    assert json.loads((tmp_path / "change.json").read_text()) == result.change
    assert result.change["years"] == pytest.approx(2, abs=0.01)
    (page,) = PdfReader(tmp_path / "follow-up.pdf").pages
    assert "No measurable change" in page.extract_text()
    assert "2022" not in page.extract_text()
    assert np.all([region["adjusted_perc15_hu"] == 0 for region in result.regions.values()])
