"""Checks of the whole: what no chest has is refused, and what few have is flagged."""

from collections.abc import Collection, Iterator
from typing import NoReturn

import numpy as np

from steadyct.anatomy.aeration import aeration_notices
from steadyct.anatomy.finding.body import Body
from steadyct.anatomy.finding.orientation import is_mirrored
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure, is_lung
from steadyct.arrays import Bytes, Indices
from steadyct.errors import InputError
from steadyct.flags import Notice
from steadyct.parallel import spread_over
from steadyct.volume.hounsfield import AERATED_BELOW_HU
from steadyct.volume.morphology import between, dilate, erode
from steadyct.volume.padding import PADDING, is_noisy
from steadyct.volume.scan import Scan

_MASKED_SHARE = 0.3
"""The corners around a round field of view are a smaller share of its square, 21%. And a section
of the leanest chest holds a larger share of tissue, about 40%."""

_POSSIBLE_ML, _POSSIBLE_MM = 13000, 460
"""About half as much again as the largest lungs in the development scans, 7.9 L and 320 mm."""
_USUAL_ML = (1000, 10000)
"""From a small adult's residual volume to a tall man's lungs in severe emphysema."""
_USUAL_WIDTH_MM = (185, 380)
"""A fifth beyond the development scans' 230 to 320 mm."""
_USUAL_HEIGHTS = (0.42, 1.6)
"""Of whole lungs, as a share of their width. A spacing that is wrong twofold falls outside."""
_USUAL_SMALLER_SHARE = 0.4
"""A lung that has lost one lobe keeps more than this share of the other's volume."""


def check_body(scan: Scan) -> None:
    """Refuse a CT masked to its lungs, as in public sets: one value has replaced the body."""
    levels = np.arange(len(scan.hu))[scan.mid_chest[0]]
    hu = scan.hu[levels[spread_over(len(levels), 7)]]
    flat = erode(hu == np.roll(hu, 1, axis=2), 2)
    filled = dilate(flat, 3)
    kept, dense = hu[~filled], hu > AERATED_BELOW_HU
    # Padding and clipped air are flat in any scan, but tissue that reaches the image's edge is not.
    flat_tissue = np.count_nonzero(filled & dense) * (filled & dense)[:, [0, -1]].any()
    share = max(np.mean(filled), flat_tissue / (np.count_nonzero(dense) or 1))
    if share < _MASKED_SHARE or not is_noisy(kept[None]):
        return
    fills = hu[flat & (hu != PADDING)]
    if fills.size and np.mean(fills == np.median(fills)) < 0.8:
        return  # a drawn chest, whose air and tissues each have a value of their own
    # A generous mask keeps some wall, but still lacks what lies between the lungs.
    gap_share = min(np.count_nonzero(filled & between(~filled, 2)) / kept.size, _MASKED_SHARE)
    # The room's air around a small patient does not count against the body.
    section = ~filled & between(dense.max(axis=0), 1)
    if np.count_nonzero(dense & section) <= (_MASKED_SHARE + gap_share) * section.sum():
        raise InputError(
            "The body is missing: one value has replaced all but the lungs. Without the chest "
            "wall, the trachea and the air around them, there is nothing to calibrate on. Use the "
            "scan as it was reconstructed, and give the lung mask as its segmentation."
        )


def checked_whole(anatomy: Anatomy, body: Body, chest: Bytes) -> tuple[Notice, ...]:
    """Refuse anatomy that is impossible, and return warnings of what is missing or unusual.

    `chest` holds the labels of the whole chest on the coarse grid.
    """
    if not anatomy.slices_with(*LUNGS):
        raise InputError(f"No lungs were found. {_why_no_lungs(anatomy)}")
    coarse = anatomy.scan.coarse
    by_column = is_lung(body.frame.upright(chest)[coarse.every(1, 3, 1)]).sum(axis=(0, 1))
    width_mm = _extent(by_column) * coarse.spacing_mm[2]
    return (
        *_missing(anatomy),
        *_sizes(anatomy, width_mm),
        *aeration_notices(anatomy, chest, width_mm),
        *_sides(anatomy, body, chest),
    )


def orientation_notices(
    scan: Scan, fault: str | None, supplied: Collection[Structure]
) -> tuple[Notice, ...]:
    """Refuse a scan that seems turned, or only warn if the user's own lungs are scored."""
    if fault is None:
        return ()
    if _has_default_geometry(scan) or not all(side in supplied for side in LUNGS):
        _refuse_geometry(scan, fault)
    text = (
        f"It seems that {fault}. Your lungs are scored as drawn, but if the header is wrong, "
        "so are the scores of their thirds and lobes."
    )
    return (AnatomyFlag.ORIENTATION_IN_DOUBT.notice(text),)


def _refuse_geometry(scan: Scan, fault: str) -> NoReturn:
    """Give the likely cause of the fault."""
    if _has_default_geometry(scan):
        raise InputError(
            f"The scan has lost its geometry: {fault}. Its spacing is exactly 1 mm and its origin "
            "0, as when an array is saved with an identity affine. Convert the original again, "
            "keeping its spacing and orientation."
        )
    raise InputError(
        f"The scan's geometry is wrong: {fault}. Correct the orientation and spacing in its "
        "header, or convert the original again."
    )


def _has_default_geometry(scan: Scan) -> bool:
    """Whether the spacing and origin are those of an array that was saved without any."""
    return scan.source.GetSpacing() == (1, 1, 1) and not any(scan.source.GetOrigin())


def _why_no_lungs(anatomy: Anatomy) -> str:
    hu = anatomy.scan.coarse.hu[~anatomy.scan.coarse.padded]
    if hu.size and (hu.min() > -800 or np.percentile(hu, 99) > 3071):
        return (
            f"Values run from about {hu.min()} to {hu.max()}, but a chest has air near -1000 HU "
            "and bone near 1000. The scan may be clipped to a display window, or its rescale "
            "slope may be wrong."
        )
    return "If this is a chest CT, supply them as labels 1 (right) and 2 (left) of a segmentation."


def _missing(anatomy: Anatomy) -> Iterator[Notice]:
    for structure in Structure:
        if structure != Structure.AIRWAYS and not anatomy.has(structure):
            yield AnatomyFlag[f"NO_{structure.name}"].notice(
                f"The {structure.label.lower()} was not found. If the scan shows it, supply it as "
                f'label {structure.value}, or a segment named "{structure.label}", of a '
                "segmentation."
            )
    if anatomy.incomplete:
        yield AnatomyFlag.LUNGS_CUT_OFF.notice(
            f"The scan cuts off the lungs at the {' and '.join(anatomy.incomplete)}. "
            "Scores describe only the part that it shows."
        )


def _sizes(anatomy: Anatomy, width_mm: float) -> Iterator[Notice]:
    scan, volume_ml = anatomy.scan, anatomy.counts[:, LUNGS].sum() * anatomy.scan.voxel_ml
    height_mm = _extent(anatomy.counts[:, LUNGS].sum(axis=1)) * scan.spacing_mm[0]
    measures = (
        f"the lungs hold {volume_ml:,.0f} mL, and are {width_mm:.0f} mm wide and "
        f"{height_mm:.0f} mm high"
    )
    # A user may have drawn only the part of the lungs that interests them.
    whole = not (anatomy.incomplete or anatomy.supplied & {*LUNGS}) and all(map(anatomy.has, LUNGS))
    shape = height_mm / max(width_mm, 1)
    limits = {_USUAL_ML: volume_ml, _USUAL_WIDTH_MM: width_mm, _USUAL_HEIGHTS: shape}
    unusual = whole and not all(low <= size <= high for (low, high), size in limits.items())
    unusual |= volume_ml > _USUAL_ML[1] or width_mm > _USUAL_WIDTH_MM[1]
    if volume_ml > _POSSIBLE_ML or max(width_mm, height_mm) > _POSSIBLE_MM:
        _refuse_geometry(scan, f"{measures}, which no chest has")
    if _has_default_geometry(scan):
        if unusual:
            _refuse_geometry(scan, measures)
        if scan.source.GetSize()[:2] == (512, 512):
            _refuse_geometry(scan, "512 pixels of 1 mm are no scanner's field of view")
        yield AnatomyFlag.DEFAULT_GEOMETRY.notice(
            "The spacing is exactly 1 mm and the origin 0, as when an array is saved without its "
            "geometry. Unless the scan was resampled to 1 mm, volumes and scores are wrong."
        )
    if unusual:
        yield AnatomyFlag.UNUSUAL_LUNG_SIZE.notice(
            f"{measures[0].upper()}{measures[1:]}, which is unusual in an adult. Check the voxel "
            "spacing. The thresholds for emphysema are not meant for children."
        )


def _sides(anatomy: Anatomy, body: Body, chest: Bytes) -> Iterator[Notice]:
    volumes = anatomy.counts[:, LUNGS].sum(axis=0) * anatomy.scan.voxel_ml
    if not anatomy.incomplete and 0 < volumes.min() < _USUAL_SMALLER_SHARE * volumes.max():
        yield AnatomyFlag.UNEQUAL_LUNGS.notice(
            f"The right lung holds {volumes[0]:,.0f} mL and the left {volumes[1]:,.0f} mL. Unless "
            "collapse or surgery explains that, check the mask."
        )
    if is_mirrored(anatomy.scan.coarse, body, chest):
        yield AnatomyFlag.MIRRORED.notice(
            "The heart and the descending aorta lie on the patient's right. Unless this is situs "
            "inversus, the scan is mirrored, and the scores of right and left are swapped."
        )


def _extent(profile: Indices) -> int:
    """Return the length that holds all but a few stray voxels."""
    held = np.flatnonzero(profile > 0.01 * profile.max())
    return int(np.ptp(held)) + 1 if held.size else 0
