"""One check of the whole: what no chest has is refused, and what few have is flagged."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NoReturn

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.finding.body import Body
from steadyct.anatomy.finding.orientation import is_mirrored
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure, is_lung
from steadyct.errors import InputError
from steadyct.flags import Notice
from steadyct.volume.scan import Scan

_POSSIBLE_ML = 13000
_POSSIBLE_MM = 460
_USUAL_ML = (1000, 10000)
_USUAL_WIDTH_MM = (185, 380)
_USUAL_HEIGHTS = (0.42, 1.6)
"""Of whole lungs, as a share of their width."""
_USUAL_HU = (-975, -580)
_USUAL_SMALLER_SHARE = 0.4
_USUAL_OVERLAP = 0.8
_HIGHEST_AIR_HU = -800
_HIGHEST_BONE_HU = 3071
_CT_MATRIX = (512, 512)


def refuse_geometry(scan: Scan, fault: str) -> NoReturn:
    """Refuse a scan whose anatomy contradicts its header."""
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


def checked_whole(anatomy: Anatomy, body: Body) -> tuple[Notice, ...]:
    """Refuse anatomy that is impossible, and return warnings of what is missing or unusual."""
    if not anatomy.slices_with(*LUNGS):
        raise InputError(f"No lungs were found. {_why_no_lungs(anatomy)}")
    labels = anatomy.scan.coarse.sample(anatomy.labels)
    found = anatomy.scan.coarse.sample(anatomy.chest_labels)
    return (
        *_missing(anatomy),
        *_sizes(anatomy, labels),
        *_contents(anatomy, labels, found),
        *_sides(anatomy, body, found),
    )


def _why_no_lungs(anatomy: Anatomy) -> str:
    hu = anatomy.scan.coarse.hu[~anatomy.scan.coarse.padded]
    if hu.size and (hu.min() > _HIGHEST_AIR_HU or np.percentile(hu, 99) > _HIGHEST_BONE_HU):
        return (
            f"Values run from about {hu.min()} to {hu.max()}, but a chest has air near -1000 HU "
            "and bone near 1000. The scan may be clipped to a display window, or its rescale "
            "slope may be wrong."
        )
    return "If this is a chest CT, supply them as labels 1 (right) and 2 (left) of a segmentation."


def _has_default_geometry(scan: Scan) -> bool:
    return scan.source.GetSpacing() == (1, 1, 1) and not any(scan.source.GetOrigin())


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


def _sizes(anatomy: Anatomy, labels: NDArray[np.uint8]) -> Iterator[Notice]:
    scan, lungs = anatomy.scan, is_lung(labels)
    volume_ml = anatomy.counts[:, LUNGS].sum() * scan.voxel_ml
    height_mm = _extent(anatomy.counts[:, LUNGS].sum(axis=1)) * scan.spacing_mm[0]
    width_mm = _extent(lungs.sum(axis=(0, 1))) * anatomy.scan.coarse.spacing_mm[2]
    measures = (
        f"the lungs hold {volume_ml:,.0f} mL, and are {width_mm:.0f} mm wide and "
        f"{height_mm:.0f} mm high"
    )
    # A user may have drawn only the part of the lungs that interests them.
    whole = not (anatomy.incomplete or anatomy.supplied & {*LUNGS}) and all(map(anatomy.has, LUNGS))
    shape = height_mm / max(width_mm, 1)
    usual = (_USUAL_ML, _USUAL_WIDTH_MM, _USUAL_HEIGHTS)
    unusual = whole and not all(map(_within, (volume_ml, width_mm, shape), usual))
    unusual |= volume_ml > _USUAL_ML[1] or width_mm > _USUAL_WIDTH_MM[1]
    if volume_ml > _POSSIBLE_ML or max(width_mm, height_mm) > _POSSIBLE_MM:
        refuse_geometry(scan, f"{measures}, which no chest has")
    if _has_default_geometry(scan):
        if unusual:
            refuse_geometry(scan, measures)
        if scan.source.GetSize()[:2] == _CT_MATRIX:
            refuse_geometry(scan, "512 pixels of 1 mm are no scanner's field of view")
        yield AnatomyFlag.DEFAULT_GEOMETRY.notice(
            "The spacing is exactly 1 mm and the origin 0, as when an array is saved without its "
            "geometry. Unless the scan was resampled to 1 mm, volumes and scores are wrong."
        )
    if unusual:
        yield AnatomyFlag.UNUSUAL_LUNG_SIZE.notice(
            f"{measures[0].upper()}{measures[1:]}, which is unusual in an adult. Check the voxel "
            "spacing. The thresholds for emphysema are not meant for children."
        )


def _contents(
    anatomy: Anatomy, labels: NDArray[np.uint8], found: NDArray[np.uint8]
) -> Iterator[Notice]:
    if anatomy.pleural_air_ml:
        scored = "Lungs that you supply are scored as drawn." if anatomy.supplied & {*LUNGS} else (
            "It is left out of the scores. Check the mask: a large bulla can look the same."
        )  # fmt: skip
        yield AnatomyFlag.PLEURAL_AIR.notice(
            f"About {anatomy.pleural_air_ml:,.0f} mL of air lies between lung and chest wall, as "
            f"in a pneumothorax. {scored}"
        )
    for side in LUNGS:
        hu = anatomy.scan.coarse.levelled[labels == side.value][::7]
        if hu.size and not _within(median := float(np.median(hu)), _USUAL_HU):
            causes = (
                "It holds next to no tissue, as in a phantom, a giant bulla or a pneumothorax."
                if median < _USUAL_HU[0]
                else "It is barely aerated, as in expiration, collapse or consolidation, and "
                "its densest parts may be missing from the mask."
            )
            yield AnatomyFlag.UNUSUAL_LUNG_DENSITY.notice(
                f"The {side.label.lower()} has a median of about {round(median, -1):.0f} HU. "
                + causes
            )
    drawn = [side.value for side in LUNGS if side in anatomy.supplied and anatomy.has(side)]
    theirs, ours = np.isin(labels, drawn), np.isin(found, drawn)
    if ours.any() and theirs.any():
        shared = np.count_nonzero(theirs & ours)
        covered, aerated = shared / np.count_nonzero(ours), shared / np.count_nonzero(theirs)
        if min(covered, aerated) < _USUAL_OVERLAP:
            yield AnatomyFlag.MASK_DISAGREES.notice(
                f"The supplied lungs cover {covered:.0%} of the aerated lung in the scan, and "
                f"{1 - aerated:.0%} of them is something else. They are scored as drawn: check "
                "that the segmentation belongs to this scan."
            )


def _sides(anatomy: Anatomy, body: Body, found: NDArray[np.uint8]) -> Iterator[Notice]:
    volumes = anatomy.counts[:, LUNGS].sum(axis=0) * anatomy.scan.voxel_ml
    if not anatomy.incomplete and 0 < volumes.min() < _USUAL_SMALLER_SHARE * volumes.max():
        yield AnatomyFlag.UNEQUAL_LUNGS.notice(
            f"The right lung holds {volumes[0]:,.0f} mL and the left {volumes[1]:,.0f} mL. Unless "
            "collapse or surgery explains that, check the mask."
        )
    if is_mirrored(anatomy.scan.coarse, body, found):
        yield AnatomyFlag.MIRRORED.notice(
            "The heart and the descending aorta lie on the patient's right. Unless this is situs "
            "inversus, the scan is mirrored, and the scores of right and left are swapped."
        )


def _extent(profile: NDArray[np.intp]) -> int:
    """Return the length that holds all but a few stray voxels."""
    held = np.flatnonzero(profile > 0.01 * profile.max())
    return int(np.ptp(held)) + 1 if held.size else 0


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]
