import pytest

import steadyct
from steadyct.analysis.change import change_between
from Testing import changes
from Testing.chests import array, like
from Testing.real_data import PAIRS, real_analysis, real_scan


def verdicts(earlier, later):
    regions = change_between(earlier.results, later.results)["regions"]
    return {name: region["verdict"] for name, region in regions.items()}, regions


@pytest.mark.parametrize("pair", PAIRS)
def test_two_kernels_of_one_acquisition_show_no_change(pair):
    assert set(verdicts(*map(real_analysis, pair))[0].values()) == {"no measurable change"}


@pytest.mark.parametrize("name", ["moderate-ge", "moderate-siemens"])
def test_a_moved_offset_noisier_and_shallower_copy_shows_no_change(name):
    earlier = real_analysis(name)
    later = changes.deflated(real_scan(name), earlier.anatomy.lungs(slice(None)))
    later = changes.with_noise(changes.rescaled(changes.moved(later), 15), 30)
    assert set(verdicts(earlier, steadyct.analyze(later))[0].values()) == {"no measurable change"}


def test_a_loss_in_one_lobe_is_found_in_that_lobe_alone():
    image, earlier = real_scan("chest-ge-standard"), real_analysis("chest-ge-standard")
    hu = array(image)
    hu[array(earlier.anatomy.lobes_image) == 5] -= 20
    found, regions = verdicts(earlier, steadyct.analyze(like(image, hu)))
    lobes = {name: verdict for name, verdict in found.items() if name.endswith("lobe")}
    assert lobes.pop("left_lower_lobe") == "density lost"
    assert set(lobes.values()) == {"no measurable change"}
    assert regions["left_lower_lobe"]["adjusted_perc15_hu"] == pytest.approx(-20, abs=3)
