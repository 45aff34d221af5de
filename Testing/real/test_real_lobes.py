import numpy as np
import pytest
from scipy import ndimage

import steadyct
from steadyct.anatomy.fissures import Integrity, shares
from steadyct.anatomy.lobes.find import find_lobes
from steadyct.anatomy.lobes.verdict import lobe_flags
from steadyct.anatomy.structures import FIVE_LOBES, Fissure, Lobe
from steadyct.progress import Progress
from steadyct.report.lobe_wording import valve_table
from Testing.chests import array, dice, image_of
from Testing.fissures import POINTS, border_distances, five_of
from Testing.lobe_changes import (
    cropped,
    misdrawn,
    noisier,
    painted_out,
    segmented,
    shifted_across_slices,
    shifted_in_plane,
    thicker,
    without_lobe,
)
from Testing.real_data import real_analysis

THIN, THICK = "chest-ge-standard", "apical-siemens"
LEFT = Fissure.LEFT_OBLIQUE


def shown(anatomy):
    return shares([anatomy.fissures[LEFT].areas()])


def test_a_complete_fissure_reads_so_and_a_painted_gap_is_measured():
    anatomy = real_analysis(THIN).anatomy
    hu, painted = painted_out(anatomy, LEFT, 0.3, patches=2)
    before, after = shown(anatomy), shown(segmented(anatomy, hu))
    assert before[Integrity.SEEN] > 90
    assert after[Integrity.GAP] - before[Integrity.GAP] == pytest.approx(painted, abs=10)


def test_thick_noisy_slices_hide_a_fissure_but_make_no_gap():
    anatomy = real_analysis(THIN).anatomy
    changed = steadyct.segment(noisier(thicker(anatomy.scan.source)))
    before, after = shown(anatomy), shown(changed)
    assert after[Integrity.UNKNOWN] > before[Integrity.UNKNOWN] + 3
    assert after[Integrity.GAP] <= before[Integrity.GAP]


@pytest.mark.parametrize("lobe", [Lobe.RIGHT_UPPER, Lobe.RIGHT_MIDDLE, Lobe.LEFT_LOWER])
def test_a_removed_lobe_is_not_invented(lobe):
    anatomy = real_analysis(THICK).anatomy
    after = segmented(anatomy, without_lobe(anatomy, lobe))
    assert lobe.label not in [segment.name for segment in after.lobe_segments]
    assert {warning.flag for warning in after.warnings} & set(lobe_flags(lobe.lung))


@pytest.mark.parametrize("change", [cropped, shifted_in_plane, shifted_across_slices])
def test_a_small_change_keeps_every_lobe_and_its_volume(change):
    anatomy = real_analysis(THICK).anatomy
    after = steadyct.segment(change(anatomy.scan.source))
    # The middle lobe is so small that a shift can move it by over 2%, but not by 10 mL.
    within = {"rel": 1e-9} if change is cropped else {"rel": 0.02, "abs": 10}
    assert after.lobes_ml == pytest.approx(anatomy.lobes_ml, **within)
    for fissure, border in anatomy.fissures.items():
        before, now = (shares([each.areas()]) for each in (border, after.fissures[fissure]))
        assert now[Integrity.GAP] == pytest.approx(before[Integrity.GAP], abs=3)


def test_a_lobe_with_its_own_bronchus_has_a_border_where_no_fissure_shows():
    # A tumour hides the horizontal fissure.
    lobes = real_analysis("moderate-siemens").record.lobes
    assert lobes.fissure_seen_percent["right_horizontal"] < 15
    assert lobes.border_uncertain["right_horizontal"]
    assert lobes.volume_high_ml["right_middle"] > 1.1 * lobes.volume_low_ml["right_middle"]


def test_the_valve_table_has_the_diameters_that_the_airways_fit():
    analysis = real_analysis(THIN)
    row = valve_table(analysis.record).rows["Lobar bronchus, mm"]
    branches = steadyct.measure_airways(analysis).record.branches
    fitted = {branch.name: branch.lumen_diameter_mm for branch in branches}
    assert row["RUL+RML"] == f"{row['RUL']} and {row['RML']}"
    for name in ("RUL", "RML", "RLL", "LUL", "LLL"):
        assert float(row[name]) == pytest.approx(fitted[name], abs=1.5)


def test_a_rolled_patient_has_the_same_lobes():
    anatomy = real_analysis(THICK).anatomy

    def rolled(volume, order, outside):
        return np.array([ndimage.rotate(p, 35, order=order, cval=outside) for p in volume])

    image = image_of(rolled(anatomy.scan.hu, 1, -1000), anatomy.scan.spacing_mm[::-1])
    found, wanted = array(steadyct.segment(image).lobes_image), rolled(anatomy.lobes, 0, 0)
    assert min(dice(found == lobe, wanted == lobe) for lobe in FIVE_LOBES) > 0.93


@pytest.mark.parametrize("fissure", [Fissure.RIGHT_OBLIQUE, LEFT])
def test_five_unnamed_points_bring_a_wrong_border_within_3_mm(fissure):
    wrong = misdrawn(real_analysis(THICK).anatomy, fissure)
    points = np.take(POINTS[THICK, fissure], five_of(THICK, fissure), axis=0)
    mended = find_lobes(wrong, Progress(), points, mend=True)
    assert np.median(border_distances(wrong, THICK)[fissure]) > 10
    assert border_distances(mended, THICK)[fissure].max() < 3
