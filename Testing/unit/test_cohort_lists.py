import pytest
from hypothesis import given
from hypothesis import strategies as st

from steadyct import InputError
from steadyct.cohort.cases import Case, read_cases


def cases_in(tmp_path, content):
    (tmp_path / "list.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_cases(tmp_path / "list.csv", tmp_path / "out")


@pytest.mark.parametrize(
    "content",
    [
        "id,scan\n007,scans/a.nrrd\nJosé,b\n",
        "\ufeffID;Scan\r\n007;scans/a.nrrd\r\nJosé;b\r\n",
        "Study; spring, 2026\n\n Scan \t ID\tNotes\nscans\\a.nrrd\t007 \tx\n\t\t\nb\tJosé\n\n",
        'sep=,\r"id", "scan",,\r"007", "scans/a.nrrd",,\rid,scan,,\rJosé,b,,',
    ],
)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, content):
    assert cases_in(tmp_path, content) == [
        Case("007", tmp_path / "scans/a.nrrd"),
        Case("José", tmp_path / "b"),
    ]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("id,scan\na,x\nb,y\nA,z\n", '"A" is a duplicate: see line 2 and line 4'),
        ("name,file\na,x\n", "no header row with the columns id and scan"),
        ("id,scan\n,x\n", "Line 2 .* no ID"),
        ("id,scan\n", "no rows"),
        ("id,scan,scan\na,x,y\n", 'columns named "scan"'),
        ("id,scan\na,Smith, J/x\n", "Line 2 .* more cells"),
        ("id,scan\nJosé,x\n".encode("cp1252"), "UTF-8"),
        ("id,scan\na,x\n".encode("utf-16"), "UTF-8"),
    ],
)
def test_an_ambiguous_list_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(InputError, match=cause):
        cases_in(tmp_path, content)


@given(
    st.text(min_size=1)
    | st.sampled_from(["..", "../a", "/etc", "C:\\a", "NUL", "cohort.csv", "a" * 300])
)
def test_any_id_gets_one_plain_folder_name(identifier):
    name = Case(identifier, None).folder_name
    assert not set(name) & set('/\\:*?"<>|\0')
    assert not name.startswith(".")
    assert name.lower() not in ("nul", "cohort.csv")
    assert len(name.encode()) < 255


def test_a_folder_of_cases(tmp_path):
    for name in (
        "a.nrrd",
        "a.seg.nrrd",
        "b/ct.nii.gz",
        "c/1/IM0",
        "notes.txt",
        ".hidden/x",
        "out/a/results.json",
    ):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    assert read_cases(tmp_path, tmp_path / "out") == [
        Case("a", tmp_path / "a.nrrd", tmp_path / "a.seg.nrrd"),
        Case("b", tmp_path / "b/ct.nii.gz"),
        Case("c", tmp_path / "c"),
    ]
