"""Other programs accept our DICOM results, and read from them what we wrote."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import steadyct
from Testing.chests import array
from Testing.dicom_files import write_series
from Testing.exports import a_chest_with_lobes
from Testing.real_data import unavailable


def program(name):
    return (
        shutil.which(name, path=Path(sys.executable).parent)
        or shutil.which(name)
        or unavailable(f"{name} is not installed")
    )


@pytest.fixture(scope="module", params=["plain", "tilted, with odd tags"])
def exported(request, tmp_path_factory):
    folder, (image, lobes) = tmp_path_factory.mktemp("export"), a_chest_with_lobes()
    step = image.GetSpacing()[2]
    odd = {
        "ImagePositionPatient": lambda index: [0, round(0.3 * index, 1), step * index],
        "PatientSex": "U",
        "StudyDate": b"2021-03-04",
        "StudyTime": b"noon",
        "FrameOfReferenceUID": None,
    }
    write_series(
        folder / "ct", array(image), image.GetSpacing(), **({} if request.param == "plain" else odd)
    )
    analysis = steadyct.analyze(steadyct.read_ct(folder / "ct"), segmentation=lobes)
    return analysis, folder / "dicom", steadyct.save_dicom(analysis, folder / "ct", folder)


def test_dciodvfy_finds_no_error(exported):
    _, _, files = exported
    assert len(files) == 3 + a_chest_with_lobes()[0].GetDepth()
    for file in files:
        done = subprocess.run([program("dciodvfy"), file], capture_output=True, text=True)
        assert (done.returncode, "Error" in done.stderr) == (0, False), done.stderr


def test_dcmqi_reads_the_same_masks(exported, tmp_path):
    analysis, folder, _ = exported
    arguments = ["--inputDICOM", folder / "segmentation.dcm", "--outputDirectory", tmp_path]
    subprocess.run([program("segimage2itkimage"), *arguments], check=True, capture_output=True)
    anatomy = analysis.anatomy
    expected = {
        "Emphysema": array(analysis.emphysema.image) > 0,
        **{s.name: array(anatomy.image) == s.value for s in anatomy.segments if "lung" in s.name},
        **{s.name: array(anatomy.lobes_image) == s.value for s in anatomy.lobe_segments},
    }
    layers = json.loads((tmp_path / "meta.json").read_text())["segmentAttributes"]
    found = {}
    for number, layer in enumerate(layers, 1):
        labels = sitk.ReadImage(tmp_path / f"{number}.nrrd")
        labels = sitk.Resample(labels, anatomy.image, sitk.Transform(), sitk.sitkNearestNeighbor)
        found.update({each["SegmentLabel"]: array(labels) == each["labelID"] for each in layer})
    assert len(found) == len(expected) == 8
    for name, mask in expected.items():
        assert mask.any()
        assert np.array_equal(found[name], mask), name


def test_dcmqi_reads_the_same_numbers(exported, tmp_path):
    analysis, folder, _ = exported
    arguments = [
        "--inputDICOM",
        folder / "measurements.dcm",
        "--outputMetadata",
        tmp_path / "sr.json",
    ]
    subprocess.run([program("tid1500reader"), *arguments], check=True, capture_output=True)
    groups = {
        group["TrackingIdentifier"]: {
            item["quantity"]["CodeMeaning"]: float(item["value"])
            for item in group["measurementItems"]
        }
        for group in json.loads((tmp_path / "sr.json").read_text())["Measurements"]
    }
    regions = {
        "Both lungs": "whole_lung",
        "Left lung": "left_lung",
        "Right middle lobe": "right_middle_lobe",
    }
    for name, key in regions.items():
        scores = analysis.regions[key]
        for meaning, value in {
            "Volume": scores["volume_ml"],
            "Emphysema extent": scores["affected_percent"],
            "LAA-950, harmonized": scores["harmonized"]["laa950_percent"],
            "Perc15, original": scores["original"]["perc15_hu"],
        }.items():
            assert groups[name][meaning] == pytest.approx(value, abs=1e-5)
    marked = np.count_nonzero(array(analysis.emphysema.image)) * analysis.anatomy.scan.voxel_ml
    assert groups["Emphysema"]["Volume"] == pytest.approx(marked)
