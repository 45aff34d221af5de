import pytest
import SimpleITK as sitk

import steadyct
from steadyct import InputError


@pytest.fixture
def a_full_disk():
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    return lambda full: resource.setrlimit(
        resource.RLIMIT_FSIZE, (2_000_000, limits[1]) if full else limits
    )


@pytest.mark.parametrize("suffix", [".nrrd", ".nii", ".nii.gz", ".mha"])
def test_a_full_disk_is_reported_and_keeps_the_earlier_file(a_chest, tmp_path, a_full_disk, suffix):
    path = tmp_path / f"scan{suffix}"
    path.write_text("earlier")
    a_full_disk(True)
    try:
        with pytest.raises(InputError, match="Cannot write"):
            steadyct.write_image(a_chest.image, path)
    finally:
        a_full_disk(False)
    assert [file.read_text("utf-8") for file in tmp_path.iterdir()] == ["earlier"]


def test_a_failed_save_leaves_not_even_a_folder(an_analysis, tmp_path, a_full_disk):
    a_full_disk(True)
    try:
        with pytest.raises(InputError, match="Cannot write"):
            steadyct.save_analysis(an_analysis, tmp_path / "new" / "results")
    finally:
        a_full_disk(False)
    assert not list(tmp_path.iterdir())


def test_a_file_in_the_way_of_a_folder_is_named(an_analysis, tmp_path):
    (tmp_path / "results").touch()
    with pytest.raises(InputError, match="a file, not a folder"):
        steadyct.save_analysis(an_analysis, tmp_path / "results")


def test_private_fields_are_not_written_and_stay_in_the_callers_image(a_chest, tmp_path):
    image = sitk.Image(a_chest.image[:, :, :2])
    image.SetMetaData("0010|0010", "Zebedee")
    steadyct.write_image(image, tmp_path / "scan.nrrd")
    assert b"Zebedee" not in (tmp_path / "scan.nrrd").read_bytes()
    assert image.GetMetaData("0010|0010") == "Zebedee"
