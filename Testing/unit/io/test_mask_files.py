"""A mask gives the same voxels in every format."""

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path as Outline
from skimage.measure import find_contours

import steadyct
from steadyct import InputError
from steadyct.io.dicom.contours import filled
from steadyct.io.read import Source, find_dicom_series, read_source
from steadyct.volume.metadata import segments_of
from Testing.chests import array, dice, image_of, like
from Testing.dicom_files import write_rtstruct, write_series

NAMES = ("Right lung", "Left lung")
EMPTY_TAGS = dict.fromkeys(
    ["PatientID", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"], ""
)
needs_pydicom_3 = pytest.mark.skipif(
    pydicom.__version__ < "3", reason="Slicer 5.10 reads SEG itself"
)


@pytest.fixture(scope="module")
def drawn(a_chest, tmp_path_factory):
    """A DICOM scan's folder, the scan, and lungs with holes in them, and none in one slice."""
    folder, slab = tmp_path_factory.mktemp("ct"), a_chest.image[:, :, 24:30]
    write_series(folder, array(slab), slab.GetSpacing(), **EMPTY_TAGS)
    source = read_source(folder)
    labels = array(steadyct.segment(source.image).image)
    labels[(labels > 2) | (array(slab) > -300)] = 0
    labels[3] = 0
    return folder, source, labels


def masks_in(segmentation, scan):
    layers = array(sitk.Resample(segmentation, scan, sitk.Transform(), sitk.sitkNearestNeighbor))
    layers = layers.reshape(*layers.shape[:3], -1)
    return {s.name: layers[..., s.layer] == s.value for s in segments_of(segmentation)}


def assert_holds_the_lungs(segmentation, scan, labels, names=NAMES):
    masks = masks_in(segmentation, scan)
    for value, name in enumerate(names, 1):
        assert np.array_equal(masks[name], labels == value)


def contours_of(mask, image):
    return [
        [image.TransformContinuousIndexToPhysicalPoint((x, y, z)) for y, x in ring]
        for z, plane in enumerate(mask)
        for ring in find_contours(plane, 0.5)
    ]


@pytest.fixture(scope="module")
def an_rtstruct(drawn, tmp_path_factory):
    _, source, labels = drawn
    contours = {name: contours_of(labels == i, source.image) for i, name in enumerate(NAMES, 1)}
    contours = {"Body": contours[NAMES[0]][:1], **contours, "Lung planned": []}
    return write_rtstruct(tmp_path_factory.mktemp("rt") / "rs.dcm", contours)


def write_seg(path, source, pixels, labels, kind="BINARY"):
    import highdicom
    from pydicom.sr.codedict import codes

    slices = [pydicom.dcmread(frame.path) for frame in source.series.frames]
    slices.sort(key=lambda file: file.ImagePositionPatient[2])
    segments = [
        highdicom.seg.SegmentDescription(number, label, codes.SCT.Organ, codes.SCT.Lung, "MANUAL")
        for number, label in enumerate(labels, 1)
    ]
    for segment, side in zip(segments, (codes.SCT.Right, codes.SCT.Left), strict=False):
        code = segment.SegmentedPropertyTypeCodeSequence[0]
        code.SegmentedPropertyTypeModifierCodeSequence = [highdicom.sr.CodedConcept.from_code(side)]
    highdicom.seg.Segmentation(
        slices, pixels, kind, segments, "2.25.5", 9, "2.25.6", 1, "none", "none", "1", "1"
    ).save_as(path)
    return path


@needs_pydicom_3
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_dicom_seg_gives_its_voxels(drawn, tmp_path, kind):
    _, source, labels = drawn
    write_seg(tmp_path / "seg.dcm", source, labels, NAMES, kind)
    for place in (tmp_path, tmp_path / "seg.dcm"):
        assert_holds_the_lungs(steadyct.read_segmentation(place), source.image, labels)


@needs_pydicom_3
def test_a_segs_codes_name_what_its_labels_do_not_and_overlaps_stay(drawn, tmp_path):
    _, source, labels = drawn
    pixels = np.stack([labels == 1, labels == 2, labels > 0, labels == 1], axis=-1)
    path = write_seg(tmp_path / "seg.dcm", source, pixels, ["Segment_1", "Lung", "Lungs", "Tumour"])
    segmentation = steadyct.read_segmentation(path)
    assert_holds_the_lungs(segmentation, source.image, labels, ["Lung Right", "Lung Left"])
    assert np.array_equal(masks_in(segmentation, source.image)["Lungs"], labels > 0)
    assert len(segments_of(segmentation)) == 3
    path.write_bytes(path.read_bytes()[:-5000])
    with pytest.raises(InputError, match="truncated"):
        steadyct.read_segmentation(path)


@needs_pydicom_3
@pytest.mark.parametrize(
    ("heights", "tilt"),
    [([0, 2, 4, 6, 8, 10, 12, 14], 0.8), ([0, 2, 4, 6, 8, 12, 16, 20], 0),
     ([0.05, 1.95, 4.05, 5.95, 8.05, 9.95, 12.05, 13.95], 0), ([0], 0)],
    ids=["tilted", "uneven", "rounded", "one slice"],
)  # fmt: skip
def test_a_seg_lies_on_its_scan_wherever_the_slices_are(tmp_path, heights, tilt):
    labels = np.zeros((len(heights), 30, 30), np.uint8)
    for z in {0, 2, 5, 6} & {*range(len(heights))}:
        labels[z, 5 + z : 15 + z, 4:12], labels[z, 8:20, 15 + z : 22 + z] = 1, 2
    write_series(
        tmp_path / "ct",
        np.array([0, -900, -800])[labels],
        ImagePositionPatient=lambda z: [0, round(z * tilt, 4), heights[z]],
        **EMPTY_TAGS,
    )
    source = read_source(tmp_path / "ct")
    path = write_seg(tmp_path / "seg.dcm", source, labels, NAMES)
    expected = (array(source.image) == -900) + 2 * (array(source.image) == -800)
    assert_holds_the_lungs(steadyct.read_segmentation(path, scan=source), source.image, expected)


UNEVEN = {
    "a thick section": [0, 1, 2, 3, 4, 5, 6, 8, 10, 12, 14],
    "two thick slices": [0, 1, 2, 3, 5, 7, 8, 9, 10, 11, 12],
    "every third dropped": [0, 1, 3, 4, 6, 7, 9, 10, 12],
    "thick throughout": [0, 3, 6, 9, 12],
}


@needs_pydicom_3
@pytest.mark.parametrize("kind", UNEVEN)
def test_a_mask_drawn_on_other_slices_leaves_no_gap_in_the_lung(tmp_path, kind):
    heights = UNEVEN[kind]
    labels = np.zeros((heights[-1] + 1, 30, 30), np.uint8)
    labels[:, 5:15, 4:12], labels[:, 8:20, 15:22] = 1, 2
    hu, tags = np.array([0, -900, -800])[labels], {"SpacingBetweenSlices": 1, **EMPTY_TAGS}
    write_series(tmp_path / "thin", hu, (0.8, 0.8, 1), **tags)
    write_series(tmp_path / "drawn", hu[heights], heights=heights, **tags)
    thin = read_source(tmp_path / "thin")
    drawn_on = Source(thin.image, find_dicom_series(tmp_path / "drawn"))
    contours = {name: contours_of(labels == i, thin.image) for i, name in enumerate(NAMES, 1)}
    contours = {n: [r for r in rings if r[0][2] in heights] for n, rings in contours.items()}
    for path in (
        write_seg(tmp_path / "seg.dcm", drawn_on, labels[heights], NAMES),
        write_rtstruct(tmp_path / "rs.dcm", contours),
    ):
        for scan in (thin, thin.image):
            assert_holds_the_lungs(steadyct.read_segmentation(path, scan=scan), thin.image, labels)


@pytest.mark.parametrize("far", [2e4, 1e30])
def test_contours_with_a_huge_extent_are_refused(drawn, tmp_path, far):
    path = write_rtstruct(tmp_path / "rs", {"Lung": [[[0, 0, 0], [far, 0, 0], [0, far, 0]]]})
    for scan in (None, drawn[1]):
        with pytest.raises(InputError, match="extent"):
            steadyct.read_segmentation(path, scan=scan)


@pytest.mark.parametrize("orientation", ["LPS", "RAI", "ASL"])
def test_an_rtstruct_gives_its_voxels_however_the_scan_is_stored(drawn, an_rtstruct, orientation):
    _, source, labels = drawn
    scan = sitk.DICOMOrient(source.image, orientation)
    assert_holds_the_lungs(steadyct.read_segmentation(an_rtstruct, scan=scan), source.image, labels)


def test_an_rtstruct_is_read_without_its_scan_too(drawn, an_rtstruct):
    _, source, labels = drawn
    masks = masks_in(steadyct.read_segmentation(an_rtstruct), source.image)
    assert dice(masks[NAMES[0]], labels == 1) > 0.995


def test_a_truncated_rtstruct_loses_no_contour_silently(an_rtstruct, tmp_path):
    whole = an_rtstruct.read_bytes()
    for kept_bytes in range(len(whole) // 20, len(whole), len(whole) // 20 + 1):
        (tmp_path / "rs").write_bytes(whole[:kept_bytes])
        with pytest.raises(InputError, match="truncated"):
            steadyct.read_segmentation(tmp_path / "rs")


def test_contours_of_another_scan_or_with_no_lung_are_refused(drawn, tmp_path):
    folder, source, _ = drawn
    ring = [[[0, 0, 0], [50, 0, 0], [0, 50, 0]]]
    for path, cause in (
        (write_rtstruct(tmp_path / "a", {"Lung": ring}, "2.25.9"), "drawn on another scan"),
        (write_rtstruct(tmp_path / "b", {"GTV": ring}), 'found "GTV"'),
        (tmp_path, "2 DICOM segmentations"),
        (folder, "neither a SEG nor an RTSTRUCT"),
    ):
        with pytest.raises(InputError, match=cause):
            steadyct.read_segmentation(path, scan=source)


@given(st.integers(0, 1000), st.integers(3, 9))
def test_filling_agrees_with_matplotlib(seed, corners):
    rng = np.random.default_rng(seed)
    angles, radii = np.sort(rng.uniform(0, 2 * np.pi, corners)), rng.uniform(2, 18, corners)
    ring = np.column_stack([10 + radii * np.cos(angles), 10 + radii * np.sin(angles)])
    mask = filled([np.pad(ring, [(0, 0), (0, 1)])], image_of(np.zeros((1, 20, 24)), (1, 1, 1)))
    centres = np.indices((20, 24))[::-1].reshape(2, -1).T
    assert np.array_equal(mask.ravel(), Outline(ring).contains_points(centres))


def test_a_folder_of_masks_may_have_macos_files_and_rescaled_values(drawn, tmp_path):
    _, source, labels = drawn
    for value, name in enumerate(NAMES, 1):
        mask = (labels == value) * 1.00002 + 1e-5
        sitk.WriteImage(like(source.image, mask.astype(np.float32)), tmp_path / f"{name}.nii")
        (tmp_path / f"._{name}.nii").write_bytes(b"\x00\x05\x16\x07" + bytes(4092))
    assert_holds_the_lungs(steadyct.read_segmentation(tmp_path), source.image, labels)
