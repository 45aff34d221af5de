"""Coronal and axial views of the lungs with an overlay, in radiological orientation."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steadyct.analysis.analyze import Analysis
from steadyct.anatomy.structures import LUNGS
from steadyct.io.metadata import Segment
from steadyct.io.padding import bounding_box
from steadyct.io.scan import Place
from steadyct.parallel import spread_over

LabelsIn = Callable[[Place], NDArray[np.uint8]]

_LUNG_WINDOW_HU = (-1100, 200)
_OPACITY = 0.45
_MARGIN_MM = 20


@dataclass(frozen=True)
class View:
    """A plane of the scan. Its first row is the lowest (coronal) or the frontmost (axial)."""

    cut: Place
    pixel_mm: tuple[float, float]
    coronal: bool

    def picture(
        self, hu: NDArray[np.int16], labels_in: LabelsIn, segments: Sequence[Segment]
    ) -> NDArray[np.uint8]:
        """Return the plane in a lung window as RGB, top row first, with the labels tinted."""
        grey = np.interp(hu[self.cut], _LUNG_WINDOW_HU, (0, 1))
        picture, labels = np.repeat(grey[..., None], 3, axis=2), labels_in(self.cut)
        for segment in segments:
            tinted = labels == segment.value
            picture[tinted] += _OPACITY * (segment.colour - picture[tinted])
        return np.rint(255 * (picture[::-1] if self.coronal else picture)).astype(np.uint8)

    def draw(
        self,
        axes: Any,
        hu: NDArray[np.int16],
        labels_in: LabelsIn,
        segments: Sequence[Segment],
    ) -> None:
        """Show `picture` on matplotlib axes, true to scale, with the patient's sides marked."""
        aspect = self.pixel_mm[0] / self.pixel_mm[1]
        axes.imshow(self.picture(hu, labels_in, segments), aspect=aspect, interpolation="none")
        axes.set_axis_off()
        for x, side in ((0.03, "R"), (0.97, "L")):
            box = {"facecolor": "black", "alpha": 0.6, "pad": 1.5, "linewidth": 0}
            axes.text(
                x, 0.5, side, transform=axes.transAxes, color="white", size=7, ha="center", bbox=box
            )


def choose_views(analysis: Analysis) -> tuple[View, View]:
    """Return the coronal plane with the most lung, and the axial one with the most emphysema."""
    anatomy = analysis.anatomy
    dz, dy, dx = anatomy.scan.spacing_mm
    levels = anatomy.slices_with(*LUNGS)
    sample = [levels[index] for index in spread_over(len(levels), 24)]
    lungs = np.array([anatomy.lungs(index) for index in sample])
    _, rows, columns = bounding_box(lungs, round(_MARGIN_MM / dx))
    affected = (analysis.emphysema.steps[sample] >= analysis.emphysema.critical_steps[0]).sum(
        axis=(1, 2)
    )
    level = sample[int(np.argmax(affected + 0.02 * lungs.sum(axis=(1, 2))))]
    margin = round(_MARGIN_MM / 2 / dz)
    heights = slice(max(levels[0] - margin, 0), levels[-1] + 1 + margin)
    return (
        View((heights, int(lungs.sum(axis=(0, 2)).argmax()), columns), (dz, dx), coronal=True),
        View((level, rows, columns), (dy, dx), coronal=False),
    )
