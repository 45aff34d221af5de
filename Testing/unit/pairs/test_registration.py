import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

import steadyct
from steadyct.registration.field import Field
from steadyct.registration.lattice import Lattice, resample
from steadyct.registration.lung import match_lung
from steadyct.registration.pattern import LungImage
from steadyct.volume.scan import Scan
from Testing.chests import array, like
from Testing.pairs.expiration import an_expiration
from Testing.pairs.landmarks import Pair, volume_ratios

steps = st.tuples(*[st.floats(0.5, 5)] * 3).map(np.array)


def lung_points(chest):
    return np.argwhere(np.isin(array(chest.anatomy), (1, 2)))[::2000, ::-1].tolist()


def test_a_full_breath_is_followed_without_folding(a_chest):
    pair = an_expiration().pair()
    transform = steadyct.register(pair.fixed, pair.moving)
    assert pair.errors(sitk.Transform()).mean() > 10
    assert pair.errors(transform).mean() < 1
    ratios = volume_ratios(transform, (a_chest.anatomy == 1) | (a_chest.anatomy == 2))
    assert ratios.min() > 0
    assert ratios.mean() == pytest.approx(0.65, abs=0.03)


def test_points_are_physical_however_the_scans_are_stored(a_chest):
    fixed = sitk.DICOMOrient(a_chest.image, "ASR")
    moving = sitk.Image(a_chest.image)
    turn = sitk.Euler3DTransform((0, 0, 0), 0.3, -0.1, 0.2, (400, -30, -900))
    moving.SetDirection(turn.GetMatrix())
    moving.SetOrigin(turn.GetTranslation())
    points = [
        np.array([image.TransformIndexToPhysicalPoint(index) for index in lung_points(a_chest)])
        for image in (a_chest.image, moving)
    ]
    # The header turns the patient with the axes, which no scanner does: only the place counts.
    moving = sitk.DICOMOrient(sitk.ConstantPad(moving, (9, 4, 0), (0, 0, 0), -3024), "RPI")
    assert Pair(fixed, moving, *points).errors(steadyct.register(fixed, moving)).mean() < 0.5


def test_scans_cut_off_at_opposite_ends_are_not_stretched(a_chest):
    fixed, moving = a_chest.image[:, :, :28], a_chest.image[:, :, 10:]
    held = [index for index in lung_points(a_chest) if 10 <= index[2] < 28]
    points = np.array([a_chest.image.TransformIndexToPhysicalPoint(index) for index in held])
    moving.SetOrigin(np.add(moving.GetOrigin(), (0, 0, 70)).tolist())
    pair = Pair(fixed, moving, points, np.add(points, (0, 0, 70)))
    assert pair.errors(steadyct.register(fixed, moving)).mean() < 0.5


def test_scans_that_are_both_stored_upside_down_are_registered(a_chest):
    fixed, moving = (like(a_chest.image, array(a_chest.image)[::-1]) for _ in range(2))
    moving.SetOrigin((10, 0, 0))
    moved = steadyct.register(fixed, moving).TransformPoint((90, 110, 80))
    assert moved == pytest.approx((100, 110, 80), abs=0.5)


def test_an_error_names_the_scan(a_chest):
    solid = like(a_chest.image, array(a_chest.image).clip(-350))
    with pytest.raises(steadyct.InputError, match="The moving scan: No lungs"):
        steadyct.register(a_chest.image, solid)


@given(st.sampled_from(["LPS", "RAI", "PIL", "SRA"]), st.integers(0, 5))
def test_a_scans_placement_is_its_images(orientation, padding):
    hu = np.random.default_rng(0).integers(-1000, 100, (5, 16, 17), np.int16)
    image = sitk.GetImageFromArray(hu)
    image.SetSpacing((0.7, 0.8, 2))
    image = sitk.DICOMOrient(
        sitk.ConstantPad(image, (padding, 1, 2), (0, 3, 0), -3024), orientation
    )
    scan = Scan.from_image(image)
    point = scan.placement @ [*np.multiply((1, 2, 3), scan.spacing_mm), 1]
    assert image[image.TransformPhysicalPointToIndex(point.tolist())] == scan.hu[1, 2, 3]


@given(steps, st.floats(0.5, 6), st.sampled_from([0, 2.0]))
def test_resampling_moves_nothing(step, new_step, blur):
    source = Lattice(np.array([5.0, -3, 0]), step, tuple(np.ceil(40 / step).astype(int)))
    target = source.with_step(new_step)
    ramp = resample(source.points().sum(axis=0), source, target, blur_mm=blur)
    middle = tuple(length // 2 for length in target.shape)
    assert ramp[middle] == pytest.approx(target.points().sum(axis=0)[middle], abs=0.2 * step.sum())


@given(steps, st.integers(0, 99))
def test_values_are_pulled_as_scipy_interpolates_them(step, seed):
    random = np.random.default_rng(seed)
    source, values = Lattice(np.zeros(3), step, (9, 9, 9)), random.random((9, 9, 9), np.float32)
    field = Field(source, source.points() + random.normal(0, 1, (3, 9, 9, 9)).astype(np.float32))
    target = source[(slice(1, 8),) * 3].with_step(2.0)[(slice(1, -1),) * 3]
    indices = source.index_of(field.at(target.points()))
    expected = ndimage.map_coordinates(values, indices, order=1, mode="nearest")
    expected[(np.abs(indices - 4) > 4.5).any(axis=0)] = np.nan
    np.testing.assert_allclose(field.pull(values, source, target.axes), expected, atol=1e-4)


@given(steps, st.lists(st.tuples(*[st.integers(1, 12)] * 3), min_size=2, max_size=2))
def test_specks_and_single_slices_give_a_finite_field(step, shapes):
    def image_of(shape):
        hu = np.random.default_rng(0).integers(-1000, -700, shape, np.int16)
        voxels, box = Lattice(np.zeros(3), step, shape), tuple(slice(0, n) for n in shape)
        return LungImage.of(hu, (hu < -900).view(np.uint8), 1, box, voxels)

    match = match_lung(*map(image_of, shapes), np.eye(3), steadyct.Progress())
    assert np.isfinite(match.field.places).all()
    assert -1 <= match.likeness() <= 1


@given(st.integers(0, 99))
def test_a_fold_is_smoothed_away_and_the_rest_is_left(seed):
    nodes = Lattice(np.zeros(3), np.full(3, 4.0), (24, 12, 12))
    places = nodes.points()
    places[:, 3:6, 4:7, 4:7] += np.random.default_rng(seed).normal(0, 12, (3, 3, 3, 3))
    folded = Field(nodes, places)
    unfolded = folded.unfolded(np.ones(nodes.shape, bool))
    assert folded.volume_ratio().min() < 0 < unfolded.volume_ratio().min()
    assert np.abs(unfolded.moves[:, 18:]).max() < 1e-4
