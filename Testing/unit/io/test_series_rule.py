"""The rule picks the thinnest axial soft-kernel series that holds the lungs."""

import numpy as np
import pytest

from steadyct import InputError
from steadyct.io.read import find_dicom_series
from Testing.dicom_files import write_series


def a_chest(step=10, breath=1.0, length=200):
    """A body with one lung, on a hollow table."""
    z, y, x = np.ogrid[-100 : length - 99 : step, -160:160:4, -160:160:4]
    lung = (z / 90) ** 2 + ((y / 70) ** 2 + (x / 100) ** 2) / breath < 1
    hu = np.where(np.hypot(y / 100, x / 140) < 1, np.where(lung, -850, 40), -1000)
    hu[:, [68, 78]] = hu[:, 68:79, [2, 78]] = 200
    return hu


def chosen(folder, *others):
    """Return the number of the chosen series. The best is written last, as series 9."""
    for number, tags in [*enumerate(others, 1), (9, {})]:
        shape = {key: tags[key] for key in ("step", "breath", "length") if key in tags}
        rest = {key: value for key, value in tags.items() if key not in shape}
        spacing = (4, 4, shape.get("step", 10))
        write_series(folder / str(number), a_chest(**shape), spacing, SeriesNumber=number, **rest)
    return find_dicom_series(folder, series="auto").name


@pytest.mark.parametrize(
    "other",
    [
        {"step": 20},
        {"step": 20, "SliceThickness": 1},
        {"step": 5, "length": 110},
        {"step": 5, "breath": 0.75},
        {
            "ImageOrientationPatient": [1, 0, 0, 0, 0, -1],
            "ImagePositionPatient": lambda i: [0, 10 * i, 0],
        },
        {"ContrastBolusAgent": "Iohexol"},
        {"ImageType": ["DERIVED", "SECONDARY"]},
        *(
            {"step": 5, "ConvolutionKernel": kernel}
            for kernel in (
                "B70f",
                "Bl57d",
                ["I50f", "3"],
                "BONEPLUS",
                "LUNG",
                "FC51",
                "YC",
                "L",
                "",
            )
        ),
    ],
)
def test_a_worse_series_loses(tmp_path, other):
    assert chosen(tmp_path, other) == "9"


@pytest.mark.parametrize("kernel", ["B35f", ["Br40d", "3"], "STANDARD", "FC08", "B"])
def test_a_thinner_soft_series_wins(tmp_path, kernel):
    assert chosen(tmp_path, {"step": 5, "ConvolutionKernel": kernel}) == "1"


@pytest.mark.parametrize("other", [{"StudyInstanceUID": "2.25.4"}, {"PatientName": "Other^One"}])
def test_no_rule_chooses_between_studies_or_patients(tmp_path, other):
    with pytest.raises(InputError, match="several studies or patients"):
        chosen(tmp_path, other)
