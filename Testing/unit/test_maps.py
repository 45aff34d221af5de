import gc
import gzip
import weakref

import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

import steadyct
from steadyct.io.nrrd import write_map
from steadyct.volume.maps import VoxelMap
from steadyct.volume.memory import Expendable
from steadyct.volume.scan import Scan
from Testing.chests import array


def a_noisy_scan(shape):
    return sitk.GetImageFromArray(np.random.default_rng(0).integers(-1000, 100, shape, np.int16))


@given(
    order=st.permutations([0, 1, 2]),
    flips=st.lists(st.booleans(), min_size=3, max_size=3),
    margins=st.lists(st.integers(0, 3), min_size=3, max_size=3),
)
def test_a_map_lies_on_the_scan_however_that_is_stored(order, flips, margins):
    padded = sitk.ConstantPad(a_noisy_scan((5, 8, 11)), margins, margins[::-1], -2000)
    image = sitk.Flip(sitk.PermuteAxes(padded, order), flips)
    scan, stored = Scan.from_image(image), array(image)
    drawn = VoxelMap.of_ct(scan, scan.hu + 1, "harmonized").image()
    assert np.array_equal(array(drawn), stored + (stored > -2000))
    box = np.s_[1:4, 2:5, 3:9]
    part = scan.to_array(VoxelMap(scan, scan.hu.__getitem__, np.int16, box=box).image())
    assert np.array_equal(part[box], scan.hu[box])
    assert np.count_nonzero(part) == np.count_nonzero(part[box])


def test_a_volume_that_is_compressed_in_pieces_is_one_sound_gzip_stream(tmp_path):
    image = a_noisy_scan((11, 512, 512))
    scan, path = Scan.from_image(image), tmp_path / "ct.nrrd"
    write_map(VoxelMap.of_ct(scan, scan.hu, "harmonized"), path)
    assert gzip.decompress(path.read_bytes().partition(b"\n\n")[2]) == array(image).tobytes()
    assert np.array_equal(array(sitk.ReadImage(path)), array(image))


@pytest.mark.parametrize(
    "padding", [-3024, 0, np.arange(-2100, -2036)], ids=["GE", "zero", "uneven"]
)
def test_an_expendable_image_is_held_once_and_gives_the_same_volumes(padding):
    y, x = np.indices((64, 64)) - 31.5
    stored = np.where(np.hypot(y, x) > 32, padding, array(a_noisy_scan((3, 64, 64)))).astype("i2")
    plain, image = sitk.GetImageFromArray(stored), Expendable(sitk.GetImageFromArray(stored))
    own = Scan.from_image(plain)
    assert np.array_equal(array(plain), stored)
    for scan in (Scan.from_image(image), Scan.from_image(image)):
        image.MakeUnique()  # as SimpleITK may at any time
        assert np.array_equal(scan.hu, own.hu)
        assert np.shares_memory(scan.hu, image.voxels) == (scan.hu.shape == stored.shape)
        assert np.array_equal(array(VoxelMap.of_ct(scan, scan.hu, "harmonized").image()), stored)


def test_an_analysis_frees_its_volumes_without_waiting_for_the_garbage_collector(a_chest, tmp_path):
    gc.disable()
    try:
        analysis = steadyct.analyze(a_chest.image[:, :, 22:32])
        steadyct.save_analysis(analysis, tmp_path, files=["emphysema.nrrd"])
        scan = weakref.ref(analysis.anatomy.scan)
        del analysis
        assert scan() is None
    finally:
        gc.enable()
