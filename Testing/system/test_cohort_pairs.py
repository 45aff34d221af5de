"""Follow-up and air trapping in a cohort."""

import datetime
import json

import pytest

import steadyct
from steadyct.cohort.case import Job
from steadyct.cohort.cases import Case
from steadyct.cohort.visits import follow_up_jobs
from Testing import changes
from Testing.cohorts import rows_of, running_cluster
from Testing.pairs.expiration import an_expiration


def test_pairs_are_compared_on_the_standard_scale_and_only_once(a_chest, tmp_path):
    scans = {
        "soft": a_chest.image[:, :, 16:26],
        "sharp": changes.edge_enhanced(a_chest.image[:, :, 16:26]),
        "out": an_expiration().image[:, :, 16:32],
    }
    for name, image in scans.items():
        steadyct.write_image(image, tmp_path / f"{name}.nrrd")
    (tmp_path / "list.csv").write_text(
        "id,scan,expiration,subject,date\n"
        "b,sharp.nrrd,soft.nrrd,s,2023-02-02\na,soft.nrrd,out.nrrd,s,2019-03-04\n"
    )
    output, options = tmp_path / "results", {"keep_resolution": True, "scores_only": True}
    with running_cluster() as (scheduler, _client):
        cohort = steadyct.run_cohort(tmp_path / "list.csv", output, scheduler=scheduler, **options)
        made = [output / "b/change.json", output / "a/air-trapping.json"]
        times = [file.stat().st_mtime_ns for file in made]
        steadyct.run_cohort(tmp_path / "list.csv", output, scheduler=scheduler, **options)
    assert [file.stat().st_mtime_ns for file in made] == times
    assert (cohort.failed, [pair.id for pair in cohort.failed_pairs]) == ((), ["b"])
    b, a = rows_of(output / "cohort.csv")
    assert (b["status"], "too little breath" in b["air_trapping_reason"]) == ("ok", True)
    expected = steadyct.air_trapping(scans["soft"], scans["out"]).record.lungs
    assert float(a["air_trapping_percent"]) == pytest.approx(expected.air_trapping_percent)
    rows = rows_of(output / "follow-up.csv")
    assert {(r["first_id"], r["verdict"]) for r in rows} == {("a", "no measurable change")}
    assert (
        json.loads((output / "b/later.json").read_text("utf-8"))["options"]["keep_resolution"]
        is False
    )
    assert not list(output.rglob("*.nrrd"))


@pytest.mark.parametrize(
    ("years", "first", "placed"),
    [
        ((2023, None, 2019), "2", {"0": True, "1": False}),
        ((2019, None, 2023), "0", {"1": True, "2": True}),
    ],
)
def test_an_undated_visit_never_reorders_the_dated_ones(tmp_path, years, first, placed):
    dates = [year and datetime.date(year, 1, 1) for year in years]
    cases = [Case(str(n), None, subject="s", date=date) for n, date in enumerate(dates)]
    pairs = follow_up_jobs([Job(case, tmp_path, {}, True, "") for case in cases], False)
    assert {pair.first.case.id for pair in pairs} == {first}
    assert {pair.second.case.id: pair.is_in_order for pair in pairs} == placed
