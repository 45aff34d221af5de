"""Putting the later scan on the earlier one's scale, by the tissues that both hold.

Each scan was calibrated on whichever anchors it had, so their errors would add. Here both
calibrations are undone. What then differs in the same air, fat, muscle and blood is explained by
an offset, a gain and a share of scatter, in a Bayesian linear fit. The later scan loses that
difference, and gets the earlier one's calibration.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import ndimage

from steadyct.analysis.findings import Findings
from steadyct.anatomy.structures import LUNGS, Structure
from steadyct.arrays import Doubles, Floats, Mask
from steadyct.options import METHOD
from steadyct.registration.field import Field
from steadyct.registration.lattice import Lattice, resample
from steadyct.volume.hounsfield import AIR_HU
from steadyct.volume.padding import PADDING

# Between the radius of the trachea and that of a lung. Its quarter is the step of all sampling.
_HALO_MM = 24.0
# Standard deviations between two scanners: any offset in HU, and 2% of gain and of scatter.
_PRIOR_SDS = (100, 0.02, 0.02)
# The HU of outer air, of fat, and of muscle and blood; and by how much each differs between
# visits on its own, as with the tube's voltage. The trachea is air too.
_AIR, _FAT, _MUSCLE = (-1100, -950, 2), (-150, -50, 5), (10, 90, 5)


@dataclass(frozen=True, eq=False)
class PairCalibration:
    """On the earlier scan's scale, later HU are `gain` times their own, plus `shift`."""

    lattice: Lattice
    gain: Floats
    shift: Floats
    uncertainty_hu: float
    """The standard error that this leaves in the lungs' change."""

    @classmethod
    def of(cls, earlier: Findings, later: Findings, field: Field) -> Self:
        """Fit the difference. `field` takes the earlier scan's millimetres to the later one's."""
        before, after = _Unscaled.of(earlier), _Unscaled.of(later)
        points = before.lattice.points()
        hu, later_hu = before.hu_at(points), after.hu_at(places := field.at(points))
        their_gain, their_shift = (after.at(each, places) for each in (after.gain, after.shift))
        sigmas = _HALO_MM / before.lattice.step * (0, 1, 1)
        around = ndimage.gaussian_filter(np.fmax(hu, AIR_HU).clip(max=-AIR_HU), sigmas)

        def terms(own_hu: Floats, around_hu: Floats) -> Doubles:
            return np.array([1, np.mean(own_hu) - AIR_HU, np.mean(around_hu - own_hu)])

        z, y, x = Lattice.of(earlier.anatomy.scan).nearest(before.lattice.axes)
        lungs = np.array([earlier.anatomy.lungs(index)[y][:, x] for index in z])
        outside = np.minimum(before.clear_air, after.at(after.clear_air, places)) > 0.5
        is_near = np.isin(z, earlier.anatomy.slices_with(*LUNGS))[:, None, None] & ~lungs
        # Tissues are told on the standard scale, by both scans alike so that noise favours neither.
        level = (hu * before.gain + before.shift + later_hu * their_gain + their_shift) / 2
        anchors = [
            (hu[own], later_hu[own], around[own], error_hu)
            for (low, high, error_hu), where in ((_AIR, outside), (_FAT, True), (_MUSCLE, True))
            for own in [is_near & where & (low < level) & (level < high)]
        ]
        if trachea := list(_trachea(earlier, later, field)):
            own, theirs = np.concatenate(trachea, axis=2)
            anchors += [(before.hu_at(own), after.hu_at(theirs), before.at(around, own), _AIR[2])]

        precision, pull = np.diag(np.power(_PRIOR_SDS, -2.0)), np.zeros(3)
        for own_hu, their_hu, around_hu, error_hu in anchors:
            if len(own_hu) >= 10:
                low, middle, high = np.nanpercentile(their_hu - own_hu, [25, 50, 75])
                # Neighbours share their noise, and a streak or a fold of clothing covers many.
                independent = min(len(own_hu) / 10, 50)
                variance = error_hu**2 + (high - low) ** 2 / independent
                row = terms(own_hu, around_hu)
                precision += np.outer(row, row) / variance
                pull += row * middle / variance
        covariance = np.linalg.inv(precision)
        offset, slope, scatter = covariance @ pull
        in_lungs = terms(hu[lungs], around[lungs]) if lungs.any() else np.ones(3)

        # later = earlier + offset + slope (earlier - air) + scatter (around - earlier)
        added, factor = offset - slope * AIR_HU + scatter * around, 1 + slope - scatter
        gain = before.gain / (their_gain * factor)
        shift = before.shift - gain * (their_shift + their_gain * added)
        uncertainty_hu = float(np.sqrt(in_lungs @ covariance @ in_lungs))
        return cls(before.lattice, gain.astype("f4"), shift.astype("f4"), uncertainty_hu)

    def on(self, lattice: Lattice) -> tuple[Floats, Floats]:
        """Return the gain and the shift at other points of the earlier scan."""
        gain, shift = (resample(each, self.lattice, lattice) for each in (self.gain, self.shift))
        return gain, shift


@dataclass(frozen=True, eq=False)
class _Unscaled:
    """A standard scan, and the gain and shift that its own calibration gave it."""

    findings: Findings
    lattice: Lattice
    gain: Floats
    shift: Floats
    clear_air: Floats
    """1 where the scan has real air outside the body: no cloth, and no fill around its view."""

    @classmethod
    def of(cls, findings: Findings) -> Self:
        voxels = Lattice.of(findings.anatomy.scan)
        strides = np.ceil(_HALO_MM / 4 / voxels.step).astype(int)
        shape = tuple((-(-np.array(voxels.shape) // strides)).tolist())
        gain, (shift, air) = np.ones(shape, np.float32), np.zeros((2, *shape), np.float32)
        _, rows, columns = (findings.acquisition.outer_air.centres // strides).T
        air[:, rows, columns] = 1
        # The published method has no model of scatter, and its scan is taken as it is.
        if findings.options[METHOD.name] == METHOD.default:
            for level in range(shape[0]):
                gain[level], plane = findings.acquisition.scale_in(level * strides[0])
                shift[level] = plane[:: strides[1], :: strides[2]]
        return cls(findings, Lattice(voxels.first, voxels.step * strides, shape), gain, shift, air)

    def at(self, values: Floats, points: Floats) -> Floats:
        indices = self.lattice.index_of(points)
        return ndimage.map_coordinates(values, indices, order=1, mode="nearest")

    def hu_at(self, points: Floats) -> Floats:
        """Return the HU before calibration, and NaN beyond the scan."""
        indices = np.rint(Lattice.of(self.findings.anatomy.scan).index_of(points))
        hu = ndimage.map_coordinates(self.findings.standard_hu, indices, order=0, cval=PADDING)
        own = (hu - self.at(self.shift, points)) / self.at(self.gain, points)
        return np.where(hu == PADDING, np.nan, own)


def _trachea(earlier: Findings, later: Findings, field: Field) -> Iterator[Floats]:
    """Yield the same points of the trachea's core in both scans, slice by slice.

    The field matches the lungs, so it gives the level. The trachea's own centre gives the rest.
    """

    def core(findings: Findings, index: int) -> tuple[Mask, Floats]:
        mask = findings.anatomy.reference_mask(Structure.TRACHEA, index)
        voxels = np.insert(np.divmod(np.flatnonzero(mask), mask.shape[1]), 0, index, axis=0).T
        return mask, np.asarray(voxels * findings.anatomy.scan.spacing_mm, np.float32).T

    levels = set(later.anatomy.slices_with(Structure.TRACHEA))
    for index in earlier.anatomy.slices_with(Structure.TRACHEA):
        _, own = core(earlier, index)
        if not own.size:
            continue
        centre = own.mean(axis=1, keepdims=True)
        level = round(float(field.at(centre)[0, 0]) / later.anatomy.scan.spacing_mm[0])
        if level in levels:
            mask, theirs = core(later, level)
            theirs = own - centre + (theirs if theirs.size else own).mean(axis=1, keepdims=True)
            pixels = np.rint(theirs[1:].T / later.anatomy.scan.pixel_mm).T
            is_shared = ndimage.map_coordinates(mask, pixels, order=0)
            yield np.array([own, theirs])[..., is_shared]
