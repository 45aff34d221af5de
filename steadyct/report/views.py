"""Views of the lungs with an overlay, in radiological orientation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import SimpleITK as sitk
from numpy.typing import NDArray
from scipy import ndimage

from steadyct.analysis.findings import Findings
from steadyct.anatomy.record import Anatomy
from steadyct.anatomy.regions import Third, main_regions
from steadyct.anatomy.structures import LUNGS
from steadyct.parallel import spread_over
from steadyct.volume.filters import enlarge
from steadyct.volume.metadata import Segment
from steadyct.volume.morphology import bounding_box, dilate
from steadyct.volume.scan import Place

LabelsIn = Callable[[Place], NDArray[np.uint8]]

# The narrow window in which radiologists look for emphysema.
_LUNG_WINDOW_HU = (-1050, -250)
# A line of one such pixel can be seen in print, and leaves a 3 mm hole open.
_PICTURE_MM = 0.55
# By eye: the lung shows through a tint, and the chest wall around it.
_OPACITY = 0.55
_MARGIN_MM = 20
# A small lesion's width.
_LESION_MM = 4
# A plane's lung counts as if this share of it were marked, so a few stray marks choose no plane.
_LUNG_WEIGHT = 0.003
_BORDER_COLOUR = (90, 235, 170)


@dataclass(frozen=True)
class View:
    """A plane of the scan. Its first row is the frontmost if it is axial, and else the lowest."""

    cut: Place
    pixel_mm: tuple[float, float]
    plane: str
    """One of "axial", "coronal" and "sagittal"."""
    number: int
    count: int

    def picture(
        self,
        hu: NDArray[np.int16],
        labels_in: LabelsIn,
        segments: Sequence[Segment],
        lobes: NDArray[np.uint8] | None = None,
        *,
        outlined: bool = False,
        opacity: float = _OPACITY,
    ) -> NDArray[np.uint8]:
        """Return the plane in a lung window as RGB, top row first, with square pixels.

        Labels are tinted or, `outlined`, have a line of their own colour just outside them.
        """
        zoom, plane = np.divide(self.pixel_mm, _PICTURE_MM), hu[self.cut]
        shape = tuple(np.maximum(np.rint(zoom * plane.shape), 1).astype(int))
        nearest = np.ix_(
            *(
                ((np.arange(length) + 0.5) * own / length).astype(int)
                for length, own in zip(shape, plane.shape, strict=True)
            )
        )
        grey = np.interp(plane, _LUNG_WINDOW_HU, (0, 255))
        picture = enlarge(grey, tuple(zoom), shape).astype(np.uint8)[..., None].repeat(3, axis=2)
        if lobes is not None:
            picture[_borders(lobes[self.cut][nearest])] = _BORDER_COLOUR
        labels = labels_in(self.cut)[nearest]
        labels *= np.isin(np.arange(256), [segment.value for segment in segments])[labels]
        if outlined:
            labels = dilate(labels, 1, (0, 1)) * (labels == 0)
        for segment in segments:
            own, share = labels == segment.value, 1 if outlined else opacity
            colour = 255 * np.array(segment.colour)
            picture[own] = np.rint(share * colour + (1 - share) * picture[own])
        return picture if self.plane == "axial" else picture[::-1]

    @property
    def caption(self) -> str:
        """Which plane this is. Axial slices count from the feet, coronal ones from the front."""
        return f"{self.plane.capitalize()} slice {self.number} of {self.count}"

    def draw(
        self,
        axes: Any,
        hu: NDArray[np.int16],
        labels_in: LabelsIn,
        segments: Sequence[Segment],
        lobes: NDArray[np.uint8] | None = None,
        *,
        outlined: bool = False,
        opacity: float = _OPACITY,
    ) -> None:
        """Show `picture` on matplotlib axes, true to scale, with sides and lobar borders marked."""
        picture = self.picture(hu, labels_in, segments, lobes, outlined=outlined, opacity=opacity)
        axes.imshow(picture, interpolation="none")
        axes.set_axis_off()
        for x, side in zip((0.03, 0.97), "AP" if self.plane == "sagittal" else "RL", strict=True):
            box = {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "linewidth": 0}
            axes.text(
                x, 0.5, side, transform=axes.transAxes, color="white", size=7, ha="center", bbox=box
            )


class Views:
    """The planes through one scan's lungs, each cut to the box around them."""

    def __init__(self, anatomy: Anatomy) -> None:
        self._scan, levels = anatomy.scan, anatomy.slices_with(*LUNGS)
        dz, _, dx = self._scan.spacing_mm
        self._shape = (
            replace(self._scan, box=(slice(None),) * 3)
            .view_of(sitk.GetArrayViewFromImage(self._scan.source))
            .shape
        )
        lungs = np.array([anatomy.lungs(levels[index]) for index in spread_over(len(levels), 24)])
        _, self._rows, self._columns = bounding_box(lungs, round(_MARGIN_MM / dx))
        margin = round(_MARGIN_MM / 2 / dz)
        self._heights = slice(max(levels[0] - margin, 0), levels[-1] + 1 + margin)
        self.lung_by_row = lungs.sum(axis=(0, 2))

    def axial(self, level: int) -> View:
        """Return one axial slice."""
        cut = (level, self._rows, self._columns)
        return View(cut, self._scan.pixel_mm, "axial", *self._number(0, level))

    def coronal(self, row: int) -> View:
        """Return one coronal plane."""
        cut = (self._heights, row, self._columns)
        return View(cut, self._scan.spacing_mm[::2], "coronal", *self._number(1, row))

    def sagittal(self, column: int) -> View:
        """Return one sagittal plane."""
        cut = (self._heights, self._rows, column)
        return View(cut, self._scan.spacing_mm[:2], "sagittal", *self._number(2, column))

    def _number(self, axis: int, index: int) -> tuple[int, int]:
        return self._scan.box[axis].start + index + 1, self._shape[axis]


def choose_views(findings: Findings) -> tuple[View, View]:
    """Return the coronal and the axial plane with the most sure marks or, without any, lung.

    Only the marks of the worst lobe or third count, so that the pictures show what the text names.
    """
    anatomy, emphysema, views = findings.anatomy, findings.emphysema, Views(findings.anatomy)
    marks, scores = np.zeros(anatomy.labels.shape[:2]), findings.record.regions
    parts = [region for region in main_regions(scores) if not region.is_whole]
    worst = max(parts, key=lambda region: scores[region].affected_percent)
    thirds = Third.by_slice(anatomy.counts[:, worst.lungs].sum(axis=1))
    labels, value = anatomy.labels, worst.lungs[0].value
    if anatomy.lobes is not None and worst.lobes:
        labels, value = anatomy.lobes, worst.lobes[0].value
    for place in emphysema.boxes:
        if worst.third in (None, thirds[place[0]]):
            sure = emphysema.steps[place] >= emphysema.critical_steps[1]
            marks[place[:2]] = np.count_nonzero(sure & (labels[place] == value), 1)

    def best(marked: NDArray[Any], lung: NDArray[Any], step_mm: float) -> int:
        # Smoothed, so that a lesion counts for more than a streak in one slice.
        around = ndimage.gaussian_filter1d(marked, _LESION_MM / step_mm)
        return int(
            np.argmax((around + _LUNG_WEIGHT * lung * anatomy_voxels / lung.sum()) * (lung > 0))
        )

    by_level, (dz, dy, _) = anatomy.counts[:, LUNGS].sum(axis=1), anatomy.scan.spacing_mm
    anatomy_voxels = by_level.sum()
    return (
        views.coronal(best(marks.sum(axis=0), views.lung_by_row, dy)),
        views.axial(best(marks.sum(axis=1), by_level, dz)),
    )


def _borders(lobes: NDArray[np.uint8]) -> NDArray[np.bool_]:
    """Return the pixels at which one lobe meets another."""
    border = np.zeros(lobes.shape, bool)
    for own, other in ((np.s_[1:], np.s_[:-1]), (np.s_[:, 1:], np.s_[:, :-1])):
        border[own] |= (lobes[own] != lobes[other]) & (np.minimum(lobes[own], lobes[other]) > 0)
    return border
