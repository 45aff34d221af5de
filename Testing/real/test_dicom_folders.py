import numpy as np
import pytest
import SimpleITK as sitk

import steadyct
from steadyct.volume.header import Header
from steadyct.volume.scan import same_grid
from Testing.chests import array


def test_two_series_are_listed_and_never_mixed(real_data):
    folder = real_data / "dicom" / "two-series"
    with pytest.raises(
        steadyct.InputError, match=r'(?s)(?=.*"5mm", kernel L, 4 slices).*"5mm", kernel B, 4 slices'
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


def test_each_tilted_slice_keeps_its_place_in_the_patient(real_data):
    folder = real_data / "dicom" / "gantry-tilt"
    image = steadyct.read_ct(folder)
    assert [notice.flag.code for notice in Header.of(image).notices] == ["tilt_resampled"]
    for file in folder.iterdir():
        original = sitk.ReadImage(file, sitk.sitkFloat32)
        original.SetSpacing((*original.GetSpacing()[:2], 0.01))
        back = sitk.Resample(
            image, original, sitk.Transform(), sitk.sitkBSpline, 0, sitk.sitkFloat32
        )
        assert np.abs(array(back) - array(original))[0, 20:-20, 20:-20].mean() < 1


def test_a_series_reads_as_simpleitk_reads_it(real_data):
    folder = real_data / "series" / "moderate-siemens"
    expected = sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)))
    image = steadyct.read_ct(folder)
    assert same_grid(image, expected, 1e-6)
    assert np.array_equal(array(image), array(expected))
    header = Header.of(image)
    assert (header.model, header.kvp, header.slice_thickness_mm) == ("Sensation 16", 120, 3)


def test_padding_is_recognised_despite_its_tag(real_data):
    image = steadyct.read_ct(real_data / "dicom" / "wrong-padding-tag")
    assert np.array_equal(array(steadyct.stabilize(image).image) == -2048, array(image) == -2048)
