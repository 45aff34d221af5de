"""What a reader hands back: our own anatomy, edited or not, and a region to leave out."""

import functools

import numpy as np
import pytest
import SimpleITK as sitk

import steadyct
from steadyct import InputError
from steadyct.anatomy.structures import LUNGS, Lobe, Structure
from steadyct.volume.metadata import Segment, is_exclusion, name_segments, segments_of
from steadyct.volume.morphology import bounding_box
from Testing.chests import a_small_chest, array, like
from Testing.lobed_chest import a_lobed_chest, as_image


@functools.cache
def a_slab():
    """Through the emphysema, with its analysis."""
    image = a_small_chest().image[:, :, 22:32]
    return image, steadyct.analyze(image)


def named(image, values, *segments):
    return name_segments(like(image, values.astype(np.uint8)), [Segment(*s) for s in segments])


def the_lesions():
    """A box around all that the map marks in the right lung."""
    _, clean = a_slab()
    marked = np.argwhere((array(clean.emphysema.image) > 0) & (clean.anatomy.labels == 1))
    region = np.zeros(clean.anatomy.labels.shape, bool)
    region[*map(slice, marked.min(axis=0), marked.max(axis=0) + 1)] = True
    return region


def exclusion(how):
    image, clean = a_slab()
    region, labels = the_lesions(), clean.anatomy.labels
    own = [(each.name, each.value) for each in clean.anatomy.segments]
    if how == "alone":
        return named(image, region, ("Exclude", 1))
    if how == "painted over the anatomy":
        return named(image, np.where(region, 9, labels), *own, ("exclude", 9))
    if how == "beside numbered lungs":
        values = np.where(region, 3, labels * (labels < 3))
        return named(image, values, ("Segment_1", 1), ("Segment_2", 2), ("Exclude", 3))
    layers = sitk.Compose([like(image, each.astype(np.uint8)) for each in (labels, region)])
    return name_segments(layers, [*clean.anatomy.segments, Segment("Exclude_1", 1, layer=1)])


@pytest.mark.parametrize(
    "how", ["alone", "painted over the anatomy", "beside numbered lungs", "in a layer of its own"]
)
def test_an_excluded_region_is_in_no_score_and_not_in_the_map(how):
    (image, clean), region = a_slab(), the_lesions()
    analysis = steadyct.analyze(image, segmentation=exclusion(how))
    lungs, voxel_ml = np.isin(clean.anatomy.labels, LUNGS), clean.anatomy.scan.voxel_ml
    assert (lungs & region).sum() > 1000
    assert analysis.results["excluded_ml"] == pytest.approx((lungs & region).sum() * voxel_ml)
    whole = analysis.regions["whole_lung"]
    assert whole["volume_ml"] == pytest.approx((lungs & ~region).sum() * voxel_ml)
    assert whole["original"]["mean_hu"] == pytest.approx(array(image)[lungs & ~region].mean())
    assert not array(analysis.emphysema.image)[region].any()
    assert "mask_disagrees" not in analysis.results["flags"]
    assert analysis.results["anatomy"]["right_lung"] == "found"


def test_the_saved_anatomy_keeps_the_excluded_region(tmp_path):
    image, _ = a_slab()
    sitk.WriteImage(like(image, the_lesions().astype(np.uint8)), tmp_path / "exclude.nii")
    first = steadyct.segment(
        image, segmentation=steadyct.read_segmentation(tmp_path / "exclude.nii")
    )
    assert segments_of(first.image)[-1].name == "Exclude"
    again = steadyct.segment(image, segmentation=first.image)
    assert again.excluded_ml == first.excluded_ml > 0
    assert np.array_equal(again.labels, first.labels)


def test_an_empty_region_changes_nothing_and_a_whole_chest_is_refused():
    image, clean = a_slab()
    none = np.zeros(clean.anatomy.labels.shape)
    assert steadyct.analyze(image, segmentation=named(image, none, ("Exclude", 1))).results == (
        clean.results
    )
    with pytest.raises(InputError, match="leaves no lung to score"):
        steadyct.segment(image, segmentation=named(image, none + 1, ("Exclude", 1)))


def test_names_that_exclude():
    assert all(map(is_exclusion, ("Exclude", "EXCLUDED", "exclude_2", "Exclusion: tumour")))
    assert not any(map(is_exclusion, ("Lungs exclude GTV", "Exclusive", "Right lung")))


def test_our_own_anatomy_gives_every_number_and_warning_again():
    image, clean = a_slab()
    assert steadyct.analyze(image, segmentation=clean.anatomy.image).results == clean.results


@functools.cache
def a_chest_with_a_faint_fissure():
    image = as_image(a_lobed_chest(lines=("oblique",)).hu)
    return image, steadyct.segment(image)


def as_slicer_edits_it(anatomy):
    values = np.where(anatomy.lobes > 0, anatomy.lobes + 5, anatomy.labels)
    segments = [(each.label, each.value) for each in Structure if (values == each).any()]
    return values, [*segments, *((each.name, each.value + 5) for each in anatomy.lobe_segments)]


def test_our_own_lobes_count_as_found_until_a_voxel_is_edited():
    image, found = a_chest_with_a_faint_fissure()
    values, segments = as_slicer_edits_it(found)
    again = steadyct.segment(image, segmentation=named(image, values, *segments))
    assert found.warnings
    assert (again.warnings, again.lobe_sources) == (found.warnings, found.lobe_sources)
    assert not again.supplied
    values[*np.argwhere(values == Lobe.LEFT_UPPER + 5)[1000]] = Lobe.LEFT_LOWER + 5
    edited = steadyct.segment(image, segmentation=named(image, values, *segments))
    assert edited.lobe_sources == {LUNGS[0]: "found", LUNGS[1]: "supplied"}
    assert np.count_nonzero(edited.lobes != found.lobes) == 1


def test_an_excluded_region_moves_no_border_between_lobes():
    image, found = a_chest_with_a_faint_fissure()
    region = np.zeros(found.labels.shape, bool)
    region[: len(region) // 2, region.shape[1] // 2 :] = True
    anatomy = steadyct.segment(image, segmentation=named(image, region, ("Exclude", 1)))
    assert np.array_equal(anatomy.lobes, found.lobes * ~region)


@pytest.mark.parametrize("island_hu", [-1000, -880, -700], ids=["air", "clothes", "foam"])
def test_an_island_outside_the_body_is_never_scored(island_hu):
    image, clean = a_slab()
    hu, labels = array(image), clean.anatomy.labels * (clean.anatomy.labels < 3)
    island = np.s_[1:8, 3:17, 41:120]
    hu[1:8:2, :20, 20:140] += island_hu + 1000
    labels[island] = 1
    anatomy = steadyct.segment(like(image, hu), segmentation=like(image, labels))
    assert not anatomy.labels[island].any()
    assert "left out of the scores" in str(anatomy.warnings)


@pytest.mark.parametrize(
    ("fill", "margin", "sides"),
    [
        (-1000, 0, 2),
        (0, 0, 2),
        (-1024, 6, 2),
        (-3024, 0, 2),
        (-2000, 12, 2),
        (170, 3, 2),
        (0, 0, 1),
    ],
)
def test_a_scan_that_was_masked_to_its_lungs_is_refused(fill, margin, sides):
    image, clean = a_slab()
    mask = like(image, clean.anatomy.labels * (clean.anatomy.labels <= sides))
    kept = array(sitk.BinaryDilate(mask > 0, (margin, margin, 0)))
    masked = like(image, np.where(kept, array(image), np.int16(fill)))
    for segmentation in (mask, None):
        with pytest.raises(InputError, match="body is missing"):
            steadyct.analyze(masked, segmentation=segmentation)


def test_lungs_that_were_masked_generously_and_then_cropped_are_refused():
    image, clean = a_slab()
    lungs = clean.anatomy.lungs(slice(None))
    kept = array(sitk.BinaryDilate(like(image, lungs.astype(np.uint8)), (12, 12, 0)))
    masked = like(image, np.where(kept, array(image), np.int16(170)))[bounding_box(lungs)[::-1]]
    with pytest.raises(InputError, match="body is missing"):
        steadyct.segment(masked)


def test_a_small_patient_in_a_wide_and_padded_view_has_a_body():
    image, clean = a_slab()
    margin = ((0, 0), (200, 200), (200, 200))
    room = np.random.default_rng(0).normal(-1000, 12, np.pad(array(image), margin).shape)
    room[:, 200:-200, 200:-200] = array(image)
    # A square view that was turned upright.
    y, x = np.ix_(*(np.linspace(-1, 1, length) for length in room.shape[1:]))
    hu = np.where(abs(y) + abs(x) < 1, room, -3024).astype(np.int16)
    anatomy = steadyct.segment(as_image(hu, image.GetSpacing()))
    assert anatomy.counts[:, LUNGS].sum() == pytest.approx(
        clean.anatomy.counts[:, LUNGS].sum(), rel=0.01
    )


def test_a_chest_without_noise_has_a_body(a_chest):
    assert steadyct.segment(a_chest.truth[:, :, 22:32]).has(Structure.TRACHEA)


@pytest.mark.parametrize("fill", [-1000, -3024])
def test_a_scan_that_was_masked_to_its_body_keeps_its_lungs(fill):
    image, clean = a_slab()
    coarse, outer_air = clean.anatomy.scan.coarse, clean.anatomy.outer_air
    outside = np.array([coarse.enlarge(outer_air, z) for z in range(image.GetDepth())])
    anatomy = steadyct.segment(like(image, np.where(outside, np.int16(fill), array(image))))
    assert anatomy.counts[:, LUNGS].sum() == pytest.approx(
        clean.anatomy.counts[:, LUNGS].sum(), rel=0.01
    )
