"""Finding the descending aorta: a uniform disc of blood that runs on from slice to slice."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.body import Body
from steadyct.anatomy.coarse import Coarse, Mask
from steadyct.filters import Floats, gaussian_taps, masked_mean
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress

_RADII_MM = np.arange(8.0, 20.1, 1.5)
_DIRECTIONS = 16
_STEP_MM = 5.0
_ACROSS_MM = (-35, 70)
_LUNG_AREA_MM2 = 1000
_BLOOD_HU = (15, 700)
_BRIGHT_HU = 120
_EDGE_HU = 50
_MIN_SCORE = 0.42
_CORE = 0.62


def find_aorta(coarse: Coarse, body: Body, progress: Progress) -> Mask:
    """Return the core of the descending aorta, clear of its wall; empty if there is none."""
    lungs, midline = body.inner_air, body.midline
    aorta = np.zeros_like(lungs)
    dz, dy, dx = coarse.spacing_mm
    by_row = np.count_nonzero(lungs, axis=2)
    levels = np.flatnonzero(by_row.sum(axis=1) * coarse.pixel_mm2 > _LUNG_AREA_MM2)
    rows = np.flatnonzero(by_row.sum(axis=0) > 0.05 * by_row.sum(axis=0).max())
    if not levels.size:
        return aorta
    # It lies in the back half of the chest, beside or in front of the spine.
    top, bottom = int(rows[0] + 0.4 * np.ptp(rows)), int(rows[-1]) + 1
    left, right = (int(np.clip(midline + mm / dx, 0, lungs.shape[2])) for mm in _ACROSS_MM)
    step = max(round(_STEP_MM / dz), 1)
    slabs = range(levels[0], levels[-1] + 1, step)

    def score(first: int) -> tuple[Floats, Floats]:
        plane = coarse.hu[first : first + step].mean(axis=0, dtype=np.float32)
        return _disc_scores(plane, np.s_[top:bottom, left:right], (dy, dx))

    scores, radii = map(np.array, zip(*map_in_threads(score, slabs, progress), strict=True))
    # The superior vena cava is as round, but lies both to the right and further forward.
    forward = (0.62 - (np.arange(top, bottom) - rows[0]) / max(np.ptp(rows), 1)) / 0.1
    rightward = (midline - np.arange(left, right)) * dx / 10
    scores -= np.outer(forward.clip(0, 1), (rightward + 0.5).clip(0, 1))
    gains, reach = scores - _MIN_SCORE, max(round(0.5 * step * dz / dx), 1)
    track = _best_track(gains, reach)
    # A bright disc is the aorta with contrast, or a vertebra if another runs just in front of it.
    if (
        track
        and np.median([coarse.hu[slabs[s], top + r, left + c] for s, r, c in track]) > _BRIGHT_HU
    ):
        _, row, column = np.median(track, axis=0)
        down, across = np.ogrid[: gains.shape[1], : gains.shape[2]]
        distance = np.hypot((down - row) * dy, (across - column) * dx)
        beside = (down <= row) & (distance > _RADII_MM[-1]) & (distance < 3 * _RADII_MM[-1])
        rival = _best_track(np.where(beside, gains, -1), reach)
        central = abs(left + column - midline) * dx < _RADII_MM[0] * 1.5
        if central and sum(gains[p] for p in rival) > 0.4 * sum(gains[p] for p in track):
            track = rival
    if len(track) < min(3, len(slabs)):
        return aorta
    y, x = np.ogrid[: lungs.shape[1], : lungs.shape[2]]
    radius = ndimage.median_filter([radii[place] for place in track], 5, mode="nearest")
    for (slab, row, column), size in zip(track, radius, strict=True):
        distance = np.hypot((y - top - row) * dy, (x - left - column) * dx)
        aorta[slabs[slab] : slabs[slab] + step] = distance < _CORE * size
    return aorta


def _disc_scores(
    plane: Floats, region: tuple[slice, slice], pixel_mm: tuple[float, float]
) -> tuple[Floats, Floats]:
    """Score each pixel of the region as the centre of a disc, and give the best radius."""
    margin = int((_RADII_MM[-1] + 4) / min(pixel_mm)) + 1
    padded = np.pad(plane.clip(-200, 1000), margin, mode="edge")
    patch = padded[tuple(slice(part.start, part.stop + 2 * margin) for part in region)]
    everywhere = np.ones(patch.shape, bool)
    fine, broad = (masked_mean(patch, everywhere, *[gaussian_taps(s)] * 2) for s in (0.7, 2.0))
    windows = np.lib.stride_tricks.sliding_window_view(fine, np.subtract(fine.shape, 2 * margin))
    angles = np.linspace(0, 2 * np.pi, _DIRECTIONS, endpoint=False)

    def ring(radius_mm: float) -> Floats:
        down, across = (
            radius_mm * np.sin(angles) / pixel_mm[0],
            radius_mm * np.cos(angles) / pixel_mm[1],
        )
        return windows[margin + down.round().astype(int), margin + across.round().astype(int)]

    blood = broad[margin:-margin, margin:-margin]
    tolerance = 25 + 0.12 * np.maximum(blood - 50, 0)
    rings = [ring(radius) for radius in np.arange(_RADII_MM[0] - 4.5, _RADII_MM[-1] + 3.1, 1.5)]
    unevenness = [
        np.minimum(np.abs(samples - blood) / tolerance, 2).mean(axis=0) for samples in rings
    ]
    scores = []
    for index in range(len(_RADII_MM)):
        # Rings index + 2 and index + 4 lie just inside and just outside this radius.
        outside = np.minimum(rings[index + 4], rings[index + 5])
        edge = ((np.minimum(rings[index + 2], blood) - outside) / _EDGE_HU).clip(0, 1).mean(axis=0)
        scores.append(edge - 0.5 * np.mean(unevenness[: index + 2], axis=0))
    is_blood = (blood > _BLOOD_HU[0]) & (blood < _BLOOD_HU[1])
    return np.where(is_blood, np.max(scores, axis=0), -1), _RADII_MM[np.argmax(scores, axis=0)]


def _best_track(gains: NDArray[np.floating], reach: int) -> list[tuple[int, int, int]]:
    """Return the run of centres, one a slab and each near the last, with the largest total gain."""
    if not gains.size:
        return []
    totals = gains.copy()
    for slab in range(1, len(totals)):
        totals[slab] += ndimage.maximum_filter(totals[slab - 1], 2 * reach + 1).clip(0)
    slab, row, column = map(int, np.unravel_index(totals.argmax(), totals.shape))
    track = []
    while slab >= 0 and totals[slab, row, column] > 0:
        track.append((slab, row, column))
        slab -= 1
        top, left = max(row - reach, 0), max(column - reach, 0)
        near = totals[slab, top : row + reach + 1, left : column + reach + 1]
        down, across = np.unravel_index(near.argmax(), near.shape)
        row, column = top + int(down), left + int(across)
    return track[::-1]
