"""Finding the descending aorta: a uniform disc of blood that runs down beside the spine."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.anatomy.finding.body import Body
from steadyct.anatomy.finding.spine import find_canal, usual_canal_row
from steadyct.anatomy.finding.tracks import Track, best_track, ring_steps
from steadyct.compiled import kernel
from steadyct.parallel import map_in_threads
from steadyct.progress import Progress
from steadyct.volume.blocks import block_means
from steadyct.volume.coarse import Coarse
from steadyct.volume.filters import Floats, filter_plane, gaussian_taps
from steadyct.volume.morphology import Mask, dilate

_RINGS_MM = np.arange(3.5, 23.1, 1.5)
_FIRST_RADIUS = 3
_STEP_MM = 5.0
_ACROSS_MM = 70
_ARCH_BELOW_APEX_MM = 25
_BLOOD_HU = (-25, 700)
_EVEN_HU = 25.0
_NOISE_SLACK = 3
_EDGE_HU = 50
_BONE_HU = 60
_BONE_SHARE = 0.35
_MIN_SCORE = 0.42
_MIN_GAIN = 0.15
_MIN_BRIGHT_GAIN = 0.35
_BRIGHT_HU = 80
_FOREIGN_HU = 80
_CORE = 0.62
_VERTEBRA_AHEAD_MM = 21
_VERTEBRA_MM = 14
_NEAR_VERTEBRA_MM = 42
_RIGHT_SIDE_COST = 0.15
_MAX_SWING_HU = 25


def find_aorta(coarse: Coarse, body: Body, progress: Progress) -> Mask:
    """Return the core of the descending aorta, clear of its wall; empty if there is none."""
    aorta = np.zeros_like(body.inner_air)
    dz, dy, dx = coarse.adult_mm
    levels, by_row, midline = body.lung_levels, body.footprint.sum(axis=1), body.frame.column
    if not levels.size:
        return aorta
    step = max(round(_STEP_MM / dz), 1)
    has_apex = levels[-1] < len(aorta) - 1 and np.ptp(levels) * dz > _ARCH_BELOW_APEX_MM
    firsts = range(levels[0], levels[-1] + 1 - has_apex * int(_ARCH_BELOW_APEX_MM / dz), step)
    left, right = (max(round(midline + k * (_ACROSS_MM + 25) / dx), 0) for k in (-1, 1))

    def averaged(first: int) -> tuple[Floats, Floats]:
        planes = body.frame.upright(coarse.levelled[first : first + step])[..., left : right + 1]
        slab = block_means(planes, (len(planes), 1, 1))[0].clip(-200, 1000)
        return slab, _smoothed(slab, 0.7)

    slabs, fine = map(np.array, zip(*map_in_threads(averaged, firsts), strict=True))
    canal = find_canal(fine, (dy, dx), by_row, midline - left)
    if canal is None:
        # Between two lungs the spine's place is known well enough; beside one, it is not.
        if not body.has_lung_on_both_sides:
            return aorta
        canal = np.tile((usual_canal_row(by_row, dy), midline - left), (len(slabs), 1))
    rings = ring_steps(_RINGS_MM, (dy, dx))

    def score(index: int) -> tuple[Floats, Floats, Floats]:
        blood = _smoothed(slabs[index], 2.0)
        gains = _place_gains(blood.shape, canal[index], dy, dx)
        radii = np.zeros_like(gains)
        soft = (blood > _BLOOD_HU[0]) & (blood < _BRIGHT_HU)
        noise = float(np.median(np.abs(fine[index] - blood)[soft])) if soft.any() else 0.0
        slack = max(_EVEN_HU, _NOISE_SLACK * noise)
        _add_disc_scores(fine[index], blood, rings, slack, gains, radii)
        return gains, radii, blood

    scored = map_in_threads(score, range(len(slabs)), progress)
    gains, radii, blood = map(np.array, zip(*scored, strict=True))
    track = best_track(gains, max(round(0.5 * step * dz / dx), 1))
    if len(track) < min(max(3, len(slabs) // 6), len(slabs)) or not _is_blood(track, gains, blood):
        return aorta
    track = _up_to_the_arch(track, gains, radii)
    y, x = np.ogrid[: fine.shape[1], : fine.shape[2]]
    radius = ndimage.median_filter([radii[place] for place in track], 5, mode="nearest")
    usual = np.median([blood[place] for place in track])
    for (slab, row, column), size in zip(track, radius, strict=True):
        # Above the arch, a track can run on into a vertebra.
        if abs(blood[slab, row, column] - usual) > _EVEN_HU + abs(usual) / 3:
            continue
        distance = np.hypot((y - row) * dy, (x - column) * dx)
        level = blood[slab, row, column]
        # Plaque, bone and streaks are not blood.
        foreign = dilate(np.abs(fine[slab] - level) > _FOREIGN_HU + level / 4, 1, (0, 1))
        core = (distance < _CORE * size) & ~foreign
        aorta[firsts[slab] : firsts[slab] + step, :, left : right + 1] = core
    return body.frame.as_scanned(aorta)


def _smoothed(plane: Floats, sigma: float) -> Floats:
    taps = gaussian_taps(sigma)
    return np.ascontiguousarray(filter_plane(plane, taps, taps))


def _place_gains(shape: tuple[int, ...], canal: Floats, dy: float, dx: float) -> Floats:
    """Favour the vertebra's left front. The vertebra itself is as round, and often as bright."""
    ahead = (canal[0] - np.arange(shape[0])[:, None]) * dy - _VERTEBRA_AHEAD_MM
    leftward = (np.arange(shape[1]) - canal[1]) * dx
    away = (np.hypot(ahead, leftward) - _NEAR_VERTEBRA_MM).clip(0)
    gains = -_MIN_SCORE - away / 40 - _RIGHT_SIDE_COST * (-leftward / 15).clip(0, 1)
    in_spine = (np.hypot(ahead.clip(0), leftward) < _VERTEBRA_MM) | (ahead < -_VERTEBRA_MM)
    return np.where(in_spine, -1, gains).astype(np.float32)


def _up_to_the_arch(track: Track, gains: Floats, radii: Floats) -> Track:
    """Drop the end of a track that has run on into the oesophagus or an artery of the neck.

    The aorta widens up to its arch, and whatever lies above that is narrower or fainter.
    """
    gain, radius = (np.array([values[place] for place in track]) for values in (gains, radii))
    support = np.where(radius > 0.8 * np.median(radius), gain - _MIN_GAIN / 2, -_MIN_GAIN)
    return track[: int(support.cumsum().argmax()) + 1]


def _is_blood(track: Track, gains: Floats, blood: Floats) -> bool:
    """Blood is alike from level to level, whereas discs interrupt the vertebrae."""
    along = np.array([blood[place] for place in track])
    swing = np.mean(np.abs(along - ndimage.median_filter(along, 7, mode="mirror")))
    # Contrast makes an aorta plain to see, so a faint bright disc is bone.
    least = _MIN_GAIN if np.median(along) < _BRIGHT_HU else _MIN_BRIGHT_GAIN
    return bool(sum(gains[place] for place in track) > least and swing < _MAX_SWING_HU)


@kernel
def _add_disc_scores(
    fine: Floats, blood: Floats, rings: NDArray[np.intp], slack_hu: float, gains: Floats,
    radii: Floats,
) -> None:  # fmt: skip
    """Score each pixel as the centre of an even disc with a darker surround; note its radius."""
    _, count, directions = rings.shape
    height, width = fine.shape
    samples = np.empty((count, directions), np.float32)
    brightest = np.empty(directions, np.float32)
    for y in range(height):
        for x in range(width):
            centre = blood[y, x]
            if gains[y, x] <= -1 or not _BLOOD_HU[0] < centre < _BLOOD_HU[1]:
                gains[y, x] = -1
                continue
            for ring in range(count):
                for k in range(directions):
                    row = min(max(y + rings[0, ring, k], 0), height - 1)
                    samples[ring, k] = fine[row, min(max(x + rings[1, ring, k], 0), width - 1)]
            tolerance = slack_hu + 0.12 * max(centre - 50, 0)
            best, unevenness = -1.0, 0.0
            brightest[:] = centre
            # Rings `ring - 1` and `ring + 1` lie just inside and just outside this radius.
            for ring in range(2, count - 2):
                edge = bone = 0.0
                for k in range(directions):
                    unevenness += min(abs(samples[ring - 2, k] - centre) / tolerance, 2)
                    outside = min(samples[ring + 1, k], samples[ring + 2, k])
                    drop = min(samples[ring - 1, k], centre) - outside
                    edge += min(max(drop / _EDGE_HU, 0), 1)
                    brightest[k] = max(brightest[k], samples[ring, k], samples[ring + 2, k])
                    bone += brightest[k] > centre + _BONE_HU + tolerance
                # The aorta rests against the spine, so bone on one side is an edge too.
                edge += min(0.5 * bone, 2 * (_BONE_SHARE * directions - bone))
                score = (edge - 0.5 * unevenness / (ring - 1)) / directions
                if ring >= _FIRST_RADIUS and score > best:
                    best, radii[y, x] = score, _RINGS_MM[ring]
            gains[y, x] += best
