"""Finding the spinal canal: soft tissue in a ring of bone, between the backs of the lungs."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from steadyct.anatomy.finding.tracks import best_track, ring_steps
from steadyct.volume.filters import Floats

_RINGS_MM = np.arange(7.0, 15.1, 2.0)
_CORE_MM = np.array([0.0, 3.5])
_CORD_HU = (-40, 90)
_BONE_HU = (90, 220)
_MIN_RING = 0.4
_CLEAR_GAIN = 0.2
_AHEAD_MM, _BEHIND_MM, _ASIDE_MM = 70, 25, 25
_USUALLY_AHEAD_MM = 8


def find_canal(
    slabs: Floats, pixel_mm: tuple[float, ...], lungs_by_row: NDArray[np.intp], midline: float
) -> NDArray[np.float64] | None:
    """Return the canal's row and column in each slab; None if it does not show."""
    gains, rows, columns = _ring_gains(slabs, pixel_mm, lungs_by_row, midline)
    track = np.array(best_track(gains, max(round(2 / pixel_mm[1]), 1)))
    if len(track) < len(slabs) / 4 or gains[*track.T].mean() < _CLEAR_GAIN:
        return None
    found = (rows[track[:, 1]], columns[track[:, 2]])
    return np.transpose([np.interp(range(len(slabs)), track[:, 0], at) for at in found])


def usual_canal_row(lungs_by_row: NDArray[np.intp], pixel_mm: float) -> float:
    """Return the row in which the canal lies in most chests."""
    return _back(lungs_by_row) - _USUALLY_AHEAD_MM / pixel_mm


def canal_evidence(
    planes: Floats, pixel_mm: tuple[float, ...], lungs_by_row: NDArray[np.intp], midline: float
) -> float:
    """Return how clearly slices show a canal behind the lungs, from 0 or less to 0.6."""
    return float(_ring_gains(planes, pixel_mm, lungs_by_row, midline)[0].max(axis=(1, 2)).mean())


def _back(lungs_by_row: NDArray[np.intp]) -> int:
    return int(np.flatnonzero(lungs_by_row >= 0.2 * lungs_by_row.max())[-1])


def _ring_gains(
    slabs: Floats, pixel_mm: tuple[float, ...], lungs_by_row: NDArray[np.intp], midline: float
) -> tuple[Floats, NDArray[np.intp], NDArray[np.intp]]:
    """Score the pixels near the canal's usual place, and return their rows and columns too."""
    dy, dx = pixel_mm
    lungs_back = _back(lungs_by_row)
    _, height, width = slabs.shape
    rows = np.arange(round(lungs_back - _AHEAD_MM / dy), round(lungs_back + _BEHIND_MM / dy))
    columns = np.arange(round(midline - _ASIDE_MM / dx), round(midline + _ASIDE_MM / dx) + 1)
    rings, core = ring_steps(_RINGS_MM, pixel_mm), ring_steps(_CORE_MM, pixel_mm)[:, :, ::4]
    margin = int(np.abs(rings).max())
    wide = [np.arange(at[0] - margin, at[-1] + margin + 1) for at in (rows, columns)]
    patch = slabs[:, wide[0].clip(0, height - 1)][:, :, wide[1].clip(0, width - 1)]

    def shifted(down: int, across: int) -> Floats:
        return patch[:, margin + down :, margin + across :][:, : len(rows), : len(columns)]

    bone = np.zeros((len(slabs), len(rows), len(columns)), np.float32)
    for ray in rings.transpose(2, 1, 0):
        brightest = np.max([shifted(*step) for step in ray], axis=0)
        bone += ((brightest - _BONE_HU[0]) / np.float32(np.ptp(_BONE_HU))).clip(0, 1)
    inside = [shifted(*step) for step in core.reshape(2, -1).T[3:]]
    soft = (np.min(inside, axis=0) > _CORD_HU[0]) & (np.max(inside, axis=0) < _CORD_HU[1])
    return np.where(soft, bone / rings.shape[2] - _MIN_RING, -_MIN_RING), rows, columns
