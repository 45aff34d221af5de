"""A labelmap's named colours, and the legend that lists them in the slice views."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import slicer

from steadyct.io.metadata import Segment

Node = Any

# Of a view's height; enough for the text in one of four views on a laptop.
_TITLE_SHARE, _ROW_SHARE = 0.14, 0.07


def name_colours(colours: Node, segments: Sequence[Segment]) -> None:
    """Set the names and colours of a labelmap's values. The legend omits those without one."""
    with slicer.util.NodeModify(colours):
        colours.SetTypeToUser()
        colours.SetNumberOfColors(max(segment.value for segment in segments) + 1)
        colours.SetColor(0, "None", 0, 0, 0, 0)
        for segment in segments:
            colours.SetColor(segment.value, segment.name, *segment.colour, 1)
        colours.SetColorDefined(0, False)


def add_legend(volume: Node, title: str, names: int = 0) -> None:
    """Add a legend of so many colours' `names`, or else of the volume's values."""
    legend = slicer.vtkSlicerColorLogic.AddDefaultColorLegendDisplayNode(volume)
    with slicer.util.NodeModify(legend):
        legend.SetTitleText(title)
        legend.SetUseColorNamesForLabels(bool(names))
        legend.SetLabelFormat(legend.GetDefaultTextLabelFormat() if names else "%.1f")
        legend.SetPosition(0.99, 0.9)
        legend.SetSize(0.15, _TITLE_SHARE + _ROW_SHARE * (names or legend.GetNumberOfLabels()))
        # On black, so that it can be read over bone as well as over air.
        for text in (legend.GetTitleTextProperty(), legend.GetLabelTextProperty()):
            text.SetFontFamilyToArial()
            text.SetFontSize(11)
            text.ShadowOff()
            text.SetBackgroundColor(0, 0, 0)
            text.SetBackgroundOpacity(0.75)
