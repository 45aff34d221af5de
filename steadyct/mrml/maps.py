"""An analysis as nodes: its maps, its surfaces, its scores and its histogram."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from steadyct.analysis.analyze import Analysis
from steadyct.analysis.findings import Findings
from steadyct.analysis.stored import kept_images
from steadyct.emphysema.legend import DENSITY_MASK_SEGMENTS, level_segments, subtype_segments
from steadyct.io.metadata import Segment
from steadyct.mrml.images import Voxels
from steadyct.mrml.legends import add_legend, name_colours
from steadyct.mrml.outputs import adding_outputs
from steadyct.mrml.saved import keep
from steadyct.mrml.scene import RECORD, RESULTS_CHANGED, record_of
from steadyct.mrml.scores import fill_scores
from steadyct.mrml.segments import draw_anatomy
from steadyct.mrml.survey import Survey
from steadyct.mrml.tables import Series
from steadyct.mrml.views import LUNG_WINDOW
from steadyct.progress import Progress

Node = Any

_STATISTIC_WINDOWS = {"adaptive": (0, 6), "published": (-975, -945)}
_FINE_MM, _COARSE_MM = 2.5, 5.0
_LUNG_COLOUR, _EMPHYSEMA_COLOUR = (0.95, 0.95, 1.0), (0.95, 0.55, 0.2)


@dataclass(frozen=True, eq=False)
class Drawing:
    """What takes time, and needs no scene: any thread may make it."""

    analysis: Analysis
    layers: dict[str, Voxels]
    kept: dict[str, Voxels]
    anatomy_segments: list[Segment]
    survey: Survey
    surfaces: tuple[Any, Any]

    @classmethod
    def of(cls, analysis: Analysis, progress: Progress) -> Drawing:
        """Draw the maps straight into VTK's memory."""
        test, scan = analysis.emphysema, analysis.anatomy.scan
        maps = {
            "emphysema": (test.levels_in, "uint8"),
            "subtypes": (test.subtypes_in, "uint8"),
            "density mask": (test.density_mask_in, "uint8"),
            "statistic": (test.statistic_in, "float32"),
        }
        layers = {}
        for role, (values_in, kind) in maps.items():
            layers[role] = Voxels.blank(scan.source, kind)
            test.paint(values_in, layers[role].array)
            progress.report(0.15 * len(layers))
        layers["harmonized scan"] = Voxels.empty(scan.source, "int16")
        scan.store(analysis.harmonization.hu, layers["harmonized scan"].array, restore_padding=True)
        layers["anatomy map"], segments = draw_anatomy(analysis.anatomy)
        coarse, fine = _surveys(layers)
        surfaces = coarse.lung_surface(), fine.emphysema_surface()
        kept = {name: Voxels.of(image) for name, image in kept_images(analysis).items()}
        return cls(analysis, layers, kept, segments, coarse, surfaces)

    def add_to_scene(self, scan: Node) -> dict[str, Node]:
        """Return the new nodes by role."""
        analysis, test = self.analysis, self.analysis.emphysema
        labelmaps = {
            "emphysema": (level_segments(test.significance, test.null_model), _("Certainty")),
            "subtypes": (list(map(_abbreviated, subtype_segments())), _("Subtype")),
            "density mask": (DENSITY_MASK_SEGMENTS, _("Density mask")),
            "anatomy map": (self.anatomy_segments, _("Anatomy")),
        }
        lungs = analysis.counts["whole_lung"]
        series = [
            Series(_("As scanned"), *lungs.original.curve()),
            Series(_("Harmonized"), *lungs.harmonized.curve()),
        ]
        with adding_outputs(scan, {"options": analysis.options}) as outputs:
            for role, (segments, title) in labelmaps.items():
                outputs.labelmap(role, self.layers[role], segments, title)
            window = _STATISTIC_WINDOWS[test.null_model]
            add_legend(
                outputs.volume("statistic", self.layers["statistic"], window), _("Statistic")
            )
            outputs.volume("harmonized scan", self.layers["harmonized scan"], LUNG_WINDOW)
            outputs.model("lung surface", self.surfaces[0], _LUNG_COLOUR, 0.25)
            outputs.model("emphysema surface", self.surfaces[1], _EMPHYSEMA_COLOUR, 1)
            fill_scores(outputs.table("scores", []), analysis, self.survey)
            keep(outputs.nodes["scores"], self.kept)
            outputs.chart("lung histogram", ("HU", _("% of voxels")), series)
        return outputs.nodes


def redraw(nodes: Mapping[str, Node], analysis: Findings) -> None:
    """Bring a run's outputs up to date with the same analysis at another significance."""
    test = analysis.emphysema
    for role, values_in in (("emphysema", test.levels_in), ("subtypes", test.subtypes_in)):
        test.paint(values_in, slicer.util.arrayFromVolume(nodes[role]))
        nodes[role].StorableModified()
        slicer.util.arrayFromVolumeModified(nodes[role])
    name_colours(
        nodes["emphysema"].GetDisplayNode().GetColorNode(),
        level_segments(test.significance, test.null_model),
    )
    coarse, fine = _surveys(
        {role: Voxels.held_by(nodes[role]) for role in ("emphysema", "anatomy map")}
    )
    if "emphysema surface" in nodes:
        nodes["emphysema surface"].SetAndObservePolyData(fine.emphysema_surface())
    for node in nodes.values():
        node.SetAttribute(RECORD, json.dumps({**record_of(node), "options": analysis.options}))
    fill_scores(nodes["scores"], analysis, coarse)
    slicer.mrmlScene.InvokeEvent(RESULTS_CHANGED)


def _abbreviated(subtype: Segment) -> Segment:
    """Shorten a name as radiologists do, so that its legend leaves the lungs in sight."""
    return replace(subtype, name=subtype.name.replace("Centrilobular", "CLE"))


def _surveys(layers: Mapping[str, Voxels]) -> list[Survey]:
    return [
        Survey.of(layers["anatomy map"], layers["emphysema"], spacing)
        for spacing in (_COARSE_MM, _FINE_MM)
    ]
