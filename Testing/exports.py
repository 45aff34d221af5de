"""A scan that is small enough to export many times."""

import functools

import numpy as np

import steadyct
from steadyct.anatomy.structures import FIVE_LOBES
from steadyct.volume.metadata import Segment, name_segments
from Testing.chests import a_small_chest, array, like


@functools.cache
def a_chest_with_lobes():
    """Its slices do not fill a whole number of bytes, as frames of a SEG need not."""
    image = a_small_chest().image[30:353, 40:251, 20:32]
    image.SetOrigin((0, 0, 0))
    lungs = array(steadyct.segment(image).image)
    front_to_back = np.indices(lungs.shape)[1]
    right, left = np.digitize(front_to_back, [85, 115]) + 1, np.digitize(front_to_back, [100]) + 4
    lobes = np.select([lungs == 1, lungs == 2], [right, left]).astype(np.uint8)
    return image, name_segments(
        like(image, lobes), [Segment(lobe.label, lobe.value) for lobe in FIVE_LOBES]
    )
