import os
import shutil

import numpy as np
import pytest

import steadyct
from steadyct import InputError
from steadyct.io.header import Header
from steadyct.io.read import acquisition_fields, read_dicom_files
from Testing.chests import array
from Testing.dicom_files import BIRTH_DATE, PATIENT, write_enhanced, write_series

HU = np.random.default_rng(0).integers(-500, 200, (8, 24, 32)) * 2
PREAMBLE_BYTES = 132
RESCALES = [(1, -1024), (2, -1000), (0.5, -1024), (1, 0)] * 2


def test_nested_shuffled_files_with_strays_and_varying_rescale_read_true(tmp_path):
    write_series(tmp_path, HU, spacing=(0.7, 0.8, 2), rescales=RESCALES)
    (tmp_path / "README.txt").write_text("exported")
    (tmp_path / "empty").touch()
    image = steadyct.read_ct(tmp_path)
    assert np.array_equal(array(image), HU)
    assert image.GetSpacing() == pytest.approx((0.7, 0.8, 2))


def test_enhanced_multi_frame_reads_true(tmp_path):
    path = write_enhanced(tmp_path / "volume.dcm", HU, RESCALES)
    for place in (path, tmp_path):
        image = steadyct.read_ct(place)
        assert np.array_equal(array(image), HU)
        assert image.GetSpacing() == pytest.approx((0.8, 0.8, 2))


def test_a_prone_patient_keeps_patient_coordinates(tmp_path):
    write_series(tmp_path, HU, ImageOrientationPatient=[-1, 0, 0, 0, -1, 0])
    assert steadyct.read_ct(tmp_path).GetDirection() == (-1, 0, 0, 0, -1, 0, 0, 0, 1)


def test_positions_rounded_to_a_tenth_are_not_gaps(tmp_path):
    write_series(tmp_path, HU, heights=np.round(np.arange(8) * 0.625, 1))
    assert steadyct.read_ct(tmp_path).GetSpacing()[2] == pytest.approx(0.625, abs=0.01)


@pytest.mark.parametrize(
    ("heights", "cause"),
    [
        ([0, 2, 4, 8, 10, 12, 14, 16], "slice is missing"),
        ([0, 2, 4, 4, 6, 8, 10, 12], "duplicated"),
        ([0, 2, 4, 6, 8, 11, 14, 17], "uneven"),
    ],
)
def test_irregular_slices_are_refused(tmp_path, heights, cause):
    write_series(tmp_path, HU, heights=heights)
    with pytest.raises(InputError, match=cause):
        steadyct.read_ct(tmp_path)


def test_a_copied_file_is_a_duplicated_slice(tmp_path):
    shutil.copy(write_series(tmp_path, HU)[3], tmp_path / "copy")
    with pytest.raises(InputError, match="duplicated"):
        steadyct.read_ct(tmp_path)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_last_slice_cut_at_any_byte_is_named(tmp_path):
    last = write_series(tmp_path, HU[:2])[-1]
    for kept_bytes in range(last.stat().st_size - 1, PREAMBLE_BYTES, -1):
        os.truncate(last, kept_bytes)
        with pytest.raises(InputError, match=f"{last.name} is truncated or damaged"):
            steadyct.read_ct(tmp_path)


def test_mr_is_named(tmp_path):
    write_series(tmp_path, HU, Modality="MR")
    with pytest.raises(InputError, match="modality is MR"):
        steadyct.read_ct(tmp_path)


def test_no_output_names_the_patient(a_chest, tmp_path):
    write_series(tmp_path / "in", array(a_chest.image), a_chest.image.GetSpacing())
    analysis = steadyct.analyze(steadyct.read_ct(tmp_path / "in"))
    steadyct.save_analysis(analysis, tmp_path / "out")
    written = b"".join(file.read_bytes() for file in (tmp_path / "out").iterdir())
    assert analysis.results["quality"]["kernel"] == "B30f"
    assert PATIENT.split("^")[0].encode() not in written
    assert BIRTH_DATE.encode() not in written


def test_the_acquisition_is_read_and_survives_in_a_written_file(tmp_path):
    tags = {
        "Manufacturer": "ACME",
        "ManufacturerModelName": "Spiral 64",
        "KVP": 120,
        "CTDIvol": 7.5,
    }
    hu = np.zeros((3, 8, 8))
    files = write_series(
        tmp_path / "ct", hu, SliceThickness=3, XRayTubeCurrent=200, ExposureTime=500, **tags
    )
    image = read_dicom_files(files)
    steadyct.write_image(image, tmp_path / "ct.nrrd")
    expected = Header("ACME", "Spiral 64", "B30f", 120, 100, 7.5, 3)
    assert Header.of(image) == Header.of(steadyct.read_ct(tmp_path / "ct.nrrd")) == expected
    assert acquisition_fields(files) == {
        key: image.GetMetaData(key) for key in image.GetMetaDataKeys()
    }
