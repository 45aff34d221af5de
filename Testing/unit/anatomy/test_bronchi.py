import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage, sparse

from steadyct.anatomy.lobes.bronchi import trace_bronchi
from steadyct.anatomy.lobes.lung import patient_axes
from steadyct.anatomy.paths import PathTree
from steadyct.anatomy.structures import FIVE_LOBES, Lobe, Structure
from steadyct.volume.coarse import Coarse

MM, SHAPE = 1.5, (100, 90, 110)
# Up, back and left of the carina, in mm: each bronchus's start, end and radius.
TRUNKS = [
    ((35, 0, 0), (0, 0, 0), 8),
    ((0, 0, 0), (-48, 4, -30), 5.5),
    ((0, 0, 0), (-30, 4, 42), 5.5),
]
LOBAR = {
    Lobe.RIGHT_UPPER: ((-16, 1, -10), (-2, -6, -45), 3.5),
    Lobe.RIGHT_MIDDLE: ((-48, 4, -30), (-58, -28, -42), 2.8),
    Lobe.RIGHT_LOWER: ((-48, 4, -30), (-95, 25, -45), 3.5),
    Lobe.LEFT_UPPER: ((-30, 4, 42), (-16, -20, 64), 3.5),
    Lobe.LEFT_LOWER: ((-30, 4, 42), (-85, 28, 55), 3.5),
}


def traced(lobes, roll):
    """Draw a tree in lung, and return the points of each named bronchus in the drawing's axes."""
    axes, carina = patient_axes(roll), np.array([110, 60, 82])
    places = ((np.moveaxis(np.indices(SHAPE, np.float32), 0, -1) + 0.5) * MM - carina) @ axes.T
    depth = np.full(SHAPE, -np.inf)
    for start, end, radius in [*TRUNKS, *map(LOBAR.get, lobes)]:
        course, offsets = np.subtract(end, start), places - start
        along = (offsets @ course / (course @ course)).clip(0, 1)
        depth = np.maximum(
            depth, radius - np.linalg.norm(offsets - along[..., None] * course, axis=-1)
        )
    lungs = (np.abs(places[..., 2]) > 32) & (depth < -2)
    hu = ndimage.gaussian_filter(np.select([depth > 0, lungs], [-1000.0, -860], 30), 0.5).astype(
        np.int16
    )
    labels = lungs * np.where(places[..., 2] < 0, 1, 2).astype(np.uint8)
    labels[(depth > 3) & (places[..., 0] > 12)] = Structure.TRACHEA
    coarse = Coarse(hu, hu, hu < -2000, (1, 1, 1), (MM,) * 3, SHAPE, -1000, 1.0)
    tree = trace_bronchi(coarse, labels, axes)
    return {lobe: (own - carina) @ axes.T for lobe in FIVE_LOBES if len(own := tree.of(lobe))}


@pytest.mark.parametrize(("removed", "roll"), [(None, 0), (None, 35), (Lobe.RIGHT_UPPER, 0)])
def test_each_lobar_bronchus_is_named_and_no_other(removed, roll):
    lobes = [lobe for lobe in FIVE_LOBES if lobe is not removed]
    named = traced(lobes, roll)
    assert list(named) == lobes
    for lobe, points in named.items():
        ends = {each: np.linalg.norm(points - LOBAR[each][1], axis=1).min() for each in lobes}
        assert min(ends, key=ends.get) is lobe
        assert ends[lobe] < 8


@given(st.integers(0, 999))
def test_paths_are_as_cheap_as_dijkstras(seed):
    costs = np.pad(np.random.default_rng(seed).integers(1, 200, (1, 7, 7), np.uint8), 1)
    root, flat = np.ravel_multi_index((1, 4, 4), costs.shape), costs.ravel().astype(float)
    tree = PathTree.grow(np.array([root]), costs, (1, 1, 1))
    inside = np.flatnonzero(flat)
    graph = np.isin(np.abs(inside[:, None] - inside), (1, 9)) * flat[inside]
    cheapest = sparse.csgraph.dijkstra(graph, indices=np.searchsorted(inside, root))
    found = [flat[tree.voxels[tree.path_to(node)[1:]]].sum() for node in np.argsort(tree.voxels)]
    assert found == cheapest.tolist()
    assert tree.downstream_sum(np.ones(len(inside)))[0] == len(inside)
