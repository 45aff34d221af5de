"""The CT Harmonization module: a chest CT that reads alike at any kernel and dose."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import slicer
from slicer.i18n import tr as _
from slicer.i18n import translate
from slicer.ScriptedLoadableModule import (
    ScriptedLoadableModule,
    ScriptedLoadableModuleLogic,
    ScriptedLoadableModuleTest,
)

# A built extension has the package beside this file; a checkout has it one folder up.
if (Path(__file__).parents[1] / "steadyct").is_dir():
    sys.path.append(str(Path(__file__).parents[1]))

import steadyct
from steadyct.anatomy.structures import Structure
from steadyct.mrml.anatomy import anatomy_roles, named_as
from steadyct.mrml.background import run_in_background
from steadyct.mrml.controls import node_control, segment_control
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.panel import SUMMARY, Panel
from steadyct.mrml.views import show_side_by_side
from steadyct.options import HARMONIZE_OPTIONS, checked
from steadyct.progress import Progress

Node = Any

_REFERENCES = {"trachea": Structure.TRACHEA, "aorta": Structure.AORTA}
_AGREEMENT = {
    "Concordance in the lungs": "concordance",
    "Similar neighbourhoods, %": "similar_percent",
    "LAA-950 difference, points": "laa950_percent_difference",
    "Perc15 difference, HU": "perc15_hu_difference",
}


class CTHarmonization(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("CT Harmonization")
        parent.categories = [translate("qSlicerAbstractCoreModule", "SteadyCT")]
        parent.contributors = ["The SteadyCT developers"]
        parent.helpText = _(
            "Makes a chest CT read as it would with any other kernel or dose. Choose a scan and "
            "press Apply. For research, not for diagnosis.<p>Method: Vegas-Sánchez-Ferrero et al., "
            "<i>Harmonization of chest CT scans for different doses and reconstruction "
            "methods</i>, 2019."
        )
        parent.acknowledgementText = ""


class CTHarmonizationLogic(ScriptedLoadableModuleLogic):
    """Each method returns the nodes that it made, by role."""

    def process(
        self,
        volume: Node,
        segmentation: Node = None,
        *,
        trachea: str = "",
        aorta: str = "",
        progress: Progress | None = None,
        **options: Any,
    ) -> dict[str, Node]:
        """Harmonize a volume, with `steadyct.harmonize`'s options.

        `trachea` and `aorta` are IDs or names of segments. Other segments count by their names,
        and whatever the segmentation lacks is found.
        """
        ensure_libraries()
        from steadyct.analysis.dictionary import SCAN_VALUES
        from steadyct.analysis.results import measurements_of
        from steadyct.mrml.images import Voxels, image_of, segments_image
        from steadyct.mrml.outputs import adding_outputs
        from steadyct.mrml.tables import Series
        from steadyct.report.table import flattened
        from steadyct.report.wording import quality_lines

        image, roles = image_of(volume), anatomy_roles(segmentation, trachea, aorta)
        labels = segments_image(segmentation, roles, volume) if roles else None

        def work(part: Progress) -> tuple[Any, Any, Any]:
            result = steadyct.harmonize(image, segmentation=labels, progress=part, **options)
            return result, measurements_of(result), Voxels.of(result.image)

        result, measurements, voxels = run_in_background(work, progress)
        values = flattened(measurements)
        rows = [
            {"Measurement": meaning, "Value": round(values[key], 2), "Unit": unit}
            for key, (unit, meaning) in SCAN_VALUES.items()
            if unit and values[key] is not None
        ]
        summary = [f"{topic}: {line}" for topic, line in quality_lines(measurements).items()]
        variance, before, after = result.air_against_noise()
        with adding_outputs(
            volume, image, {"options": checked(HARMONIZE_OPTIONS, options), **measurements}
        ) as outputs:
            outputs.volume("harmonized", voxels)
            outputs.table("calibration", rows).SetAttribute(
                SUMMARY, "\n".join([*summary, *result.warnings])
            )
            series = [
                Series(_("Before"), variance, before, True),
                Series(_("After"), variance, after, True),
            ]
            outputs.chart("air against noise", (_("Variance of the noise"), _("Air, HU")), series)
        return outputs.nodes

    def findAnatomy(self, volume: Node, *, progress: Progress | None = None) -> dict[str, Node]:
        """Find lungs, airways and aorta, as segments that can be corrected and used again."""
        ensure_libraries()
        from steadyct.mrml.images import Voxels, image_of
        from steadyct.mrml.outputs import adding_outputs

        image = image_of(volume)
        anatomy = run_in_background(lambda part: steadyct.segment(image, progress=part), progress)
        with adding_outputs(volume, image, {"warnings": anatomy.warnings}) as outputs:
            outputs.segmentation("anatomy", Voxels.of(anatomy.image), anatomy.segments)
        return outputs.nodes

    def compare(
        self, first: Node, second: Node, *, progress: Progress | None = None
    ) -> dict[str, Node]:
        """Measure how well two scans of one patient agree, before and after harmonization."""
        ensure_libraries()
        from steadyct.mrml.images import image_of, moved_to
        from steadyct.mrml.outputs import adding_outputs

        image = image_of(first)
        scans = {
            f"1: {first.GetName()}": image,
            f"2: {second.GetName()}": moved_to(image_of(second), second, first),
        }
        pairs = run_in_background(
            lambda part: steadyct.compare(scans, progress=part).pairs, progress
        )
        rows = [
            {
                "Measure": name,
                **{
                    pair["version"].capitalize(): pair[key] and round(pair[key], 3)
                    for pair in pairs
                },
            }
            for name, key in _AGREEMENT.items()
        ]
        with adding_outputs(first, image, {}) as outputs:
            summary = _('Differences are "{second}" minus "{first}".').format(
                first=first.GetName(), second=second.GetName()
            )
            outputs.table("comparison", rows).SetAttribute(SUMMARY, summary)
        return outputs.nodes


class CTHarmonizationWidget(Panel):
    logicClass = CTHarmonizationLogic
    options = HARMONIZE_OPTIONS

    def setupModule(self) -> None:
        segmentation = self.controls["segmentation"] = node_control(self.ui.segmentationSelector)
        for name in _REFERENCES:
            self.controls[name] = segment_control(getattr(self.ui, f"{name}Selector"), segmentation)
        self.controls["other"] = node_control(self.ui.otherSelector)
        self.ui.segmentationSelector.connect(segmentation.signal, self.chooseSegmentsByName)
        self.addAction(self.ui.findButton, self.find)
        self.addAction(self.ui.compareButton, self.compare, self.whyNotCompare)

    def chooseSegmentsByName(self, segmentation: Node) -> None:
        # Left alone, both selectors would take the first segment.
        with self.changingControls():
            for name, structure in _REFERENCES.items():
                self.controls[name].set(named_as(segmentation, structure))

    def whyNotCompare(self) -> str:
        if self.value("other") in (None, self.value("input")):
            return _("Choose a second scan of the same patient.")
        return ""

    def apply(self, progress: Progress) -> None:
        volume, segments = self.value("input"), {name: self.value(name) for name in _REFERENCES}
        nodes = self.logic.process(
            volume, self.value("segmentation"), progress=progress, **segments, **self.optionValues()
        )
        self.showResults(nodes)
        show_side_by_side(volume, nodes["harmonized"])

    def find(self, progress: Progress) -> None:
        found = self.logic.findAnatomy(self.value("input"), progress=progress)["anatomy"]
        self.controls["segmentation"].set(found)
        missing = [
            structure.label for name, structure in _REFERENCES.items() if not self.value(name)
        ]
        if missing:
            note = _("Not found: {names}. You can draw it in the Segment Editor.")
            self.ui.statusLabel.text = note.format(names=", ".join(missing))

    def compare(self, progress: Progress) -> None:
        self.showResults(
            self.logic.compare(self.value("input"), self.value("other"), progress=progress)
        )


class CTHarmonizationTest(ScriptedLoadableModuleTest):
    def test_a_miscalibrated_scan_reads_true_with_the_found_segments(self) -> None:
        from steadyct.mrml.selftest import open_with_chest, output

        widget, chest, volume = open_with_chest("CTHarmonization", noise=10)
        slicer.util.arrayFromVolume(volume)[:] += 20
        slicer.util.arrayFromVolumeModified(volume)
        widget.ui.findButton.click()
        segments = output("anatomy").GetSegmentation()
        self.assertEqual(segments.GetSegment(widget.value("trachea")).GetName(), "Trachea")
        self.assertEqual(segments.GetSegment(widget.value("aorta")).GetName(), "Descending aorta")
        widget.ui.applyButton.click()
        harmonized = slicer.util.arrayFromVolume(output("harmonized"))
        for tissue, hu in (("air", -1000), ("lung", -860), ("blood", 50)):
            self.assertAlmostEqual(harmonized[chest.core(tissue)].mean(), hu, delta=3)
        self.assertIn("the aorta reads 70 HU", widget.ui.summaryLabel.text)
