import numpy as np
import pytest
import SimpleITK as sitk

import steadyct
from steadyct.io.scan import same_grid
from Testing.chests import array


def test_two_series_are_listed_and_never_mixed(real_data):
    folder = real_data / "dicom" / "two-series"
    with pytest.raises(
        steadyct.InputError, match=r'(?s)"5mm", kernel L, 4 slices.*"5mm", kernel B, 4 slices'
    ):
        steadyct.read_ct(folder)
    expected = sitk.ReadImage(sorted(folder.glob("a*.dcm")))
    for choice in ("3", "b"):
        chosen = steadyct.read_ct(folder, series=choice)
        assert same_grid(chosen, expected)
        assert np.array_equal(array(chosen), array(expected))


def test_compressed_slices_are_read_without_the_scout(real_data):
    folder = real_data / "dicom" / "jpeg-lossless-with-scout"
    assert np.array_equal(
        array(steadyct.read_ct(folder)), array(sitk.ReadImage(sorted(folder.glob("s0*.dcm"))))
    )


def test_a_truncated_compressed_slice_is_named(real_data, tmp_path):
    whole = (real_data / "dicom" / "jpeg-lossless-with-scout").glob("s0*.dcm")
    (tmp_path / "cut.dcm").write_bytes(min(whole).read_bytes()[:-1000])
    with pytest.raises(steadyct.InputError, match=r"cut\.dcm is truncated"):
        steadyct.read_ct(tmp_path)


def test_gantry_tilt_is_named(real_data):
    with pytest.raises(steadyct.InputError, match=r"tilt of 18\.5 degrees"):
        steadyct.read_ct(real_data / "dicom" / "gantry-tilt")


def test_padding_is_recognised_despite_its_tag(real_data):
    image = steadyct.read_ct(real_data / "dicom" / "wrong-padding-tag")
    assert np.array_equal(array(steadyct.stabilize(image).image) == -2048, array(image) == -2048)
