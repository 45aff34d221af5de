"""One check of the whole: what no chest has is refused, and what few have is flagged."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.finding.body import Body
from steadyct.anatomy.finding.orientation import is_mirrored
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.geometry import has_default_geometry, refuse_geometry
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.structures import LUNGS, Structure, is_lung
from steadyct.errors import InputError
from steadyct.flags import Notice
from steadyct.volume.first_look import AIR_HU

_POSSIBLE_ML, _POSSIBLE_MM = 13000, 460
"""About half as much again as the largest lungs in the development scans, 7.9 L and 320 mm."""
_USUAL_ML = (1000, 10000)
"""From a small adult's residual volume to a tall man's lungs in severe emphysema."""
_USUAL_WIDTH_MM = (185, 380)
"""A fifth beyond the development scans' 230 to 320 mm."""
_USUAL_HEIGHTS = (0.42, 1.6)
"""Of whole lungs, as a share of their width. A spacing that is wrong twofold falls outside."""
_USUAL_HU = (-975, -580)
"""A lung's median, from the most severe emphysema to a full expiration."""
_USUAL_SMALLER_SHARE = 0.4
"""A lung that has lost one lobe keeps more than this share of the other's volume."""
_DENSE_SHARE = 0.03
"""Of the lungs. Hila, scars and the diaphragm's slips make up less in the development scans."""
_FULL_BREATH_HU, _FULL_BREATH_MM = -860, 57
"""The medians over the development scans of the lungs' median density, and of the volume of their
gas divided by the square of their width."""
_SHALLOW_SHARE = 0.72
"""Of a full breath's gas. Losing a third of the lungs' volume, as in an expiration, leaves less."""


def checked_whole(anatomy: Anatomy, body: Body, chest: NDArray[np.uint8]) -> tuple[Notice, ...]:
    """Refuse anatomy that is impossible, and return warnings of what is missing or unusual.

    `chest` holds the labels of the whole chest on the coarse grid.
    """
    if not anatomy.slices_with(*LUNGS):
        raise InputError(f"No lungs were found. {_why_no_lungs(anatomy)}")
    coarse = anatomy.scan.coarse
    sparse, hu = body.frame.upright(chest)[:, ::3], body.frame.upright(coarse.levelled)[:, ::3]
    width_mm = _extent(is_lung(sparse).sum(axis=(0, 1))) * coarse.spacing_mm[2]
    by_lung = {side: hu[sparse == side.value][::3] for side in LUNGS}
    return (
        *_missing(anatomy),
        *_sizes(anatomy, width_mm),
        *_contents(anatomy, by_lung),
        *_breath(anatomy, by_lung, width_mm),
        *_sides(anatomy, body, chest),
    )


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


def _chest_ml(anatomy: Anatomy, by_lung: dict[Structure, NDArray[np.int16]]) -> float:
    return 9 * sum(map(len, by_lung.values())) * anatomy.scan.coarse.voxel_ml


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
    usual = (_USUAL_ML, _USUAL_WIDTH_MM, _USUAL_HEIGHTS)
    unusual = whole and not all(map(_within, (volume_ml, width_mm, shape), usual))
    unusual |= volume_ml > _USUAL_ML[1] or width_mm > _USUAL_WIDTH_MM[1]
    if volume_ml > _POSSIBLE_ML or max(width_mm, height_mm) > _POSSIBLE_MM:
        refuse_geometry(scan, f"{measures}, which no chest has")
    if has_default_geometry(scan):
        if unusual:
            refuse_geometry(scan, measures)
        if scan.source.GetSize()[:2] == (512, 512):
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


def _contents(anatomy: Anatomy, by_lung: dict[Structure, NDArray[np.int16]]) -> Iterator[Notice]:
    if anatomy.pleural_air_ml:
        scored = "Lungs that you supply are scored as drawn." if anatomy.supplied & {*LUNGS} else (
            "It is left out of the scores. Check the mask: a large bulla can look the same."
        )  # fmt: skip
        yield AnatomyFlag.PLEURAL_AIR.notice(
            f"About {anatomy.pleural_air_ml:,.0f} mL of air lies between lung and chest wall, as "
            f"in a pneumothorax. {scored}"
        )
    if anatomy.dense_lung_ml > _DENSE_SHARE * _chest_ml(anatomy, by_lung):
        yield AnatomyFlag.DENSE_LUNG.notice(
            f"About {anatomy.dense_lung_ml:,.0f} mL of the lungs is dense, as in consolidation, "
            "collapse, a mass or an effusion. Emphysema cannot be judged there, and "
            + (
                "what your mask holds of it lowers the scores."
                if anatomy.supplied & {*LUNGS}
                else "most of it is left out of the mask and the scores."
            )
        )
    for side, hu in by_lung.items():
        if anatomy.has(side) and hu.size and not _within(median := float(np.median(hu)), _USUAL_HU):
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


def _breath(
    anatomy: Anatomy, by_lung: dict[Structure, NDArray[np.int16]], width_mm: float
) -> Iterator[Notice]:
    """Breathing out takes gas from the lungs, but neither tissue nor much of the chest's width.

    So the gas for each part of tissue, and for the chest's size, each tell the breath's depth.
    """
    hu = np.concatenate(list(by_lung.values()))
    if not hu.size:
        return
    median = float(np.median(hu))
    by_density = median / max(median - AIR_HU, 1) / (_FULL_BREATH_HU / (_FULL_BREATH_HU - AIR_HU))
    gas_mm3 = 1000 * _chest_ml(anatomy, by_lung) * hu.mean() / AIR_HU
    by_size = gas_mm3 / max(width_mm, 1) ** 2 / anatomy.scan.coarse.scale / _FULL_BREATH_MM
    # Small lungs of a usual density are a matter of build or surgery, and the size of a part of
    # the lungs tells nothing. Density alone must show the half of a full breath that rest leaves.
    is_whole = not anatomy.incomplete and all(each.size for each in by_lung.values())
    is_small = is_whole and by_density < 0.8 and by_density * by_size < _SHALLOW_SHARE**2
    if is_small or by_density < 0.5:
        yield AnatomyFlag.SHALLOW_BREATH.notice(
            f"The lungs are poorly inflated, with a median of about {round(median, -1):.0f} HU, as "
            "in a shallow breath or an expiration. That hides emphysema, so the scores are too low."
        )


def _sides(anatomy: Anatomy, body: Body, chest: NDArray[np.uint8]) -> Iterator[Notice]:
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


def _extent(profile: NDArray[np.intp]) -> int:
    """Return the length that holds all but a few stray voxels."""
    held = np.flatnonzero(profile > 0.01 * profile.max())
    return int(np.ptp(held)) + 1 if held.size else 0


def _within(value: float, limits: tuple[float, float]) -> bool:
    return limits[0] <= value <= limits[1]
