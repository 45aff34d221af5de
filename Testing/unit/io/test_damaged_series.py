"""A file that changes a scan is named, and one that does not is no obstacle."""

import os

import numpy as np
import pytest
import SimpleITK as sitk

import steadyct
from steadyct import InputError
from steadyct.volume.header import Header
from Testing.chests import a_small_chest, array
from Testing.dicom_files import write_series

needs_links = pytest.mark.skipif(os.name == "nt", reason="links need a privilege")


@pytest.fixture(scope="module")
def hu():
    return array(a_small_chest().image)[24:30, ::2, ::2]


def flags_of(image):
    return [notice.flag.code for notice in Header.of(image).notices]


@pytest.mark.parametrize("index", [0, 3, 5])
@pytest.mark.parametrize(
    ("keyword", "usual", "wrong"),
    [
        ("RescaleIntercept", -1024, 0),
        ("RescaleIntercept", -1024, -1000),
        ("RescaleIntercept", -1024, -8192),
        ("RescaleSlope", 1, 2),
        ("RescaleSlope", 1, 0.5),
    ],
)
def test_one_slice_with_a_wrong_rescale_tag_is_named(hu, tmp_path, keyword, usual, wrong, index):
    files = write_series(tmp_path, hu, **{keyword: lambda i: wrong if i == index else usual})
    with pytest.raises(InputError, match=f"{keyword} tag of .*{files[index].name} is wrong"):
        steadyct.read_ct(tmp_path)


def test_rescale_tags_that_vary_and_are_right_are_read(hu, tmp_path):
    write_series(tmp_path, hu, rescales=[(1, -1024), (1, -1000), (1, -1012), (0.5, 0)] * 2)
    assert np.array_equal(array(steadyct.read_ct(tmp_path)), hu)


def test_a_slice_that_was_stored_with_another_offset_is_named(hu, tmp_path):
    files = write_series(tmp_path, hu + 1024 * (np.arange(6) == 2)[:, None, None])
    with pytest.raises(InputError, match=rf"\+102\d HU from .* to .*{files[2].name}"):
        steadyct.read_ct(tmp_path)


@pytest.mark.parametrize("content", [b"", bytes(100), bytes(5000), b"<html>Not found</html>"])
@pytest.mark.parametrize("name", ["IM{}", "{:04}.dcm", "1.2.840.{}", "CT.{}.IMA"])
def test_an_end_file_that_a_copy_left_empty_is_named(hu, tmp_path, name, content):
    files = [f.rename(tmp_path / name.format(i)) for i, f in enumerate(write_series(tmp_path, hu))]
    files[-1].write_bytes(content)
    with pytest.raises(InputError, match=f"{files[-1].name} is truncated or damaged"):
        steadyct.read_ct(tmp_path)


def test_an_empty_file_stops_only_the_series_whose_folder_it_is_in(hu, tmp_path):
    write_series(tmp_path / "a", hu)
    write_series(tmp_path / "b", hu, SeriesNumber=5)[0].write_bytes(b"")
    assert not flags_of(steadyct.read_ct(tmp_path, series="4"))
    with pytest.raises(InputError, match="truncated or damaged"):
        steadyct.read_ct(tmp_path, series="5")


def test_files_of_zeros_are_left_out_at_an_end_and_named_within(hu, tmp_path):
    def blank(index):
        return np.where((np.arange(6) == index)[:, None, None], -1024, hu)

    write_series(tmp_path / "end", blank(5))
    image = steadyct.read_ct(tmp_path / "end")
    assert (flags_of(image), array(image)[5].max()) == (["blank_slices_left_out"], -2048)
    files = write_series(tmp_path / "within", blank(2))
    with pytest.raises(InputError, match=f"{files[2].name} holds only zeros"):
        steadyct.read_ct(tmp_path / "within")


@needs_links
def test_linked_subfolders_are_read_but_no_link_leads_up_or_round(hu, tmp_path):
    write_series(tmp_path / "store", hu)
    write_series(tmp_path / "another patient", hu, SeriesNumber=5)
    (case := tmp_path / "case").mkdir()
    for name, target in {"ct": "store", "again": "store", "up": ".", "self": "case"}.items():
        (case / name).symlink_to(tmp_path / target)
    (case / "notes").symlink_to(tmp_path / "nowhere")
    assert np.array_equal(array(steadyct.read_ct(case)), hu)
    (tmp_path / "store/part0/IM6").symlink_to(tmp_path / "nowhere")
    with pytest.raises(InputError, match="IM6 is a link that leads nowhere"):
        steadyct.read_ct(case)


def test_what_simpleitk_writes_is_read(hu, tmp_path):
    image = sitk.GetImageFromArray(hu)
    image.SetSpacing((0.7, 0.8, 2))
    image.SetMetaData("0008|0060", "CT")
    sitk.WriteImage(image, tmp_path / "volume.dcm")
    (tmp_path / "series").mkdir()
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    for index in range(len(hu)):
        plane = image[:, :, index]
        tags = {"0008|0060": "CT", "0020|000e": "2.25.7", "0020|0032": rf"0\0\{2 * index}"}
        for key, value in tags.items():
            plane.SetMetaData(key, value)
        writer.SetFileName(tmp_path / f"series/{index}.dcm")
        writer.Execute(plane)
    for name in ("volume.dcm", "series"):
        read = steadyct.read_ct(tmp_path / name)
        assert np.array_equal(array(read), hu)
        assert read.GetSpacing() == pytest.approx(image.GetSpacing())


@pytest.mark.parametrize(
    "tags",
    [
        {"ImageType": ["DERIVED", "PRIMARY", "AXIAL", "MAT_REMOVED"], "RescaleType": "HU_MOD"},
        {"ImageType": ["DERIVED", "SECONDARY", "AXIAL", "VNC"]},
        {"SeriesDescription": "Chest VUE 1.25"},
    ],
)
def test_a_virtual_non_contrast_scan_is_flagged_and_comes_second(hu, tmp_path, tags):
    write_series(tmp_path / "virtual", hu, SeriesNumber=3, **tags)
    assert flags_of(steadyct.read_ct(tmp_path)) == ["virtual_non_contrast"]
    write_series(tmp_path / "plain", hu)
    assert not flags_of(steadyct.read_ct(tmp_path))


def test_a_description_cannot_steer_the_terminal(hu, tmp_path):
    for number in (1, 2):
        description = b"a\x1b[2J\x07\nseries 9"
        write_series(tmp_path / str(number), hu, SeriesNumber=number, SeriesDescription=description)
    with pytest.raises(InputError, match="2 CT series") as refusal:
        steadyct.read_ct(tmp_path)
    lines = str(refusal.value).split("\n")
    assert (len(lines), all(map(str.isprintable, lines))) == (3, True)
