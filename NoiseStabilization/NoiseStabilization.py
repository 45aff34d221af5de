"""The Noise Stabilization module: the same noise everywhere in a CT, at a chosen level."""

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
from steadyct.errors import InputError
from steadyct.mrml.anatomy import segment_id, segment_names
from steadyct.mrml.background import run_in_background
from steadyct.mrml.controls import check_control, node_control
from steadyct.mrml.dependencies import ensure_libraries
from steadyct.mrml.panel import SUMMARY, Panel
from steadyct.mrml.views import current_slice, show_side_by_side
from steadyct.options import STABILIZE_OPTIONS, checked
from steadyct.progress import Progress

Node = Any

_EXTRAS = ("signal", "noiseMap", "posteriors")
_PLOTTED_WINDOWS = 300


class NoiseStabilization(ScriptedLoadableModule):
    def __init__(self, parent: Any) -> None:
        ScriptedLoadableModule.__init__(self, parent)
        parent.title = _("Noise Stabilization")
        parent.categories = [translate("qSlicerAbstractCoreModule", "SteadyCT")]
        parent.contributors = ["The SteadyCT developers"]
        parent.helpText = _(
            "Gives a CT the same noise everywhere, at a level that you choose. Choose a scan and "
            "press Apply. For research, not for diagnosis.<p>Method: Vegas-Sánchez-Ferrero et al., "
            "<i>Statistical characterization of noise for spatial standardization of CT scans: "
            "Enabling comparison with multiple kernels and doses</i>, 2017."
        )
        parent.acknowledgementText = ""


class NoiseStabilizationLogic(ScriptedLoadableModuleLogic):
    """Each method returns the nodes that it made, by role. Options are `steadyct.stabilize`'s."""

    def process(
        self,
        volume: Node,
        *,
        signal: bool = False,
        noiseMap: bool = False,
        posteriors: bool = False,
        progress: Progress | None = None,
        **options: Any,
    ) -> dict[str, Node]:
        """Stabilize a volume, and if asked add its signal, noise map and tissue posteriors."""
        ensure_libraries()
        from steadyct.mrml.images import Voxels, image_of
        from steadyct.mrml.outputs import adding_outputs
        from steadyct.mrml.tables import Series
        from steadyct.noise.global_fit import TISSUE_MEANS_HU
        from steadyct.noise.texture import measure_noise

        image = image_of(volume)
        tissues = list(TISSUE_MEANS_HU) if posteriors else []

        def work(progress: Progress) -> tuple[Any, dict[str, Any]]:
            step = 1 / (1 + len(tissues))
            result = steadyct.stabilize(image, progress=progress.part(0, step), **options)
            made: dict[str, Any] = {"stabilized": (Voxels.of(result.image), None)}
            if signal:
                made["signal"] = Voxels.of(result.signal), None
            if noiseMap:
                made["noise map"] = (
                    Voxels.of(result.noise),
                    (0, 3 * max(result.measured_noise_hu, 1)),
                )
            for done, tissue in enumerate(tissues, 1):
                part = progress.part(done * step, (done + 1) * step, _("Mapping the tissues"))
                made[f"{tissue} posterior"] = Voxels.of(result.posterior(tissue, part)), (0, 1)
            return (
                result.measured_noise_hu,
                measure_noise(result.hu).sd_hu,
                result.noise_histograms(),
            ), made

        (before, after, (levels, *shares)), made = run_in_background(work, progress)
        with adding_outputs(
            volume, image, {"options": checked(STABILIZE_OPTIONS, options)}
        ) as outputs:
            for role, (voxels, window) in made.items():
                outputs.volume(role, voxels, window)
            rows = [
                {"Scan": "Original", "Noise, HU": round(before, 1)},
                {"Scan": "Stabilized", "Noise, HU": round(after, 1)},
            ]
            table = outputs.table(
                "noise", rows, {"Noise, HU": ("HU", "Standard deviation in uniform soft tissue")}
            )
            table.SetAttribute(SUMMARY, _("Left: the original. Right: the stabilized scan."))
            series = [
                Series(row["Scan"], levels, share) for row, share in zip(rows, shares, strict=True)
            ]
            outputs.chart("noise histogram", (_("Local noise, HU"), _("% of voxels")), series)
        return outputs.nodes

    def preview(
        self, volume: Node, *, progress: Progress | None = None, **options: Any
    ) -> dict[str, Node]:
        """Stabilize only the axial slice at the red view's position."""
        ensure_libraries()
        from steadyct.mrml.images import Voxels, image_of
        from steadyct.mrml.outputs import adding_outputs

        image = image_of(volume, current_slice(volume))
        result = run_in_background(
            lambda part: steadyct.stabilize(image, progress=part, **options), progress
        )
        with adding_outputs(
            volume, image, {"options": checked(STABILIZE_OPTIONS, options)}
        ) as outputs:
            outputs.volume("preview", Voxels.of(result.image))
        return outputs.nodes

    def measureNoise(
        self,
        volume: Node,
        segmentation: Node = None,
        segments: list[str] | None = None,
        *,
        progress: Progress | None = None,
    ) -> dict[str, Node]:
        """Describe the noise in `segments` (IDs or names), all segments or uniform regions."""
        ensure_libraries()
        from steadyct.mrml.images import image_of, segments_image
        from steadyct.mrml.outputs import adding_outputs
        from steadyct.mrml.tables import Series

        image = image_of(volume)
        labels: list[Any] = [None]
        if segmentation is not None:
            keys = [
                segment_id(segmentation, key) for key in segments or segment_names(segmentation)
            ]
            if not keys:
                raise InputError(_('"{name}" has no segments.').format(name=segmentation.GetName()))
            # One at a time, since segments may overlap.
            labels = [segments_image(segmentation, {key: ""}, volume) for key in keys]

        def work(part: Progress) -> list[Any]:
            return [
                steadyct.analyze_noise(image, segmentation=each, progress=part) for each in labels
            ]

        analyses = run_in_background(work, progress)
        measured = [segment for analysis in analyses for segment in analysis.segments]

        def points(x: str, y: str) -> list[Series]:
            shown = [(s, slice(None, None, 1 + len(s.means) // _PLOTTED_WINDOWS)) for s in measured]
            return [
                Series(s.row["segment"], getattr(s, x)[some], getattr(s, y)[some], True)
                for s, some in shown
            ]

        skewness = [step / 10 for step in range(21)]
        gamma = Series("Gamma", skewness, [3 + 1.5 * value**2 for value in skewness])
        with adding_outputs(volume, image, {}) as outputs:
            table = outputs.table("noise by segment", [segment.row for segment in measured])
            if (width := analyses[0].edge_width_mm) is not None:
                table.SetAttribute(
                    SUMMARY, _("Edges rise from 10% to 90% in {width} mm.").format(width=width)
                )
            outputs.chart(
                "variance against mean", ("HU", _("Variance")), points("means", "variances")
            )
            outputs.chart(
                "kurtosis against skewness",
                (_("Skewness"), _("Kurtosis")),
                [*points("skewness", "kurtosis"), gamma],
            )
        return outputs.nodes


class NoiseStabilizationWidget(Panel):
    logicClass = NoiseStabilizationLogic
    options = STABILIZE_OPTIONS

    def setupModule(self) -> None:
        for name in _EXTRAS:
            self.controls[name] = check_control(getattr(self.ui, name))
        self.controls["segmentation"] = node_control(self.ui.segmentationSelector)
        self.ui.segmentationSelector.connect(
            "currentNodeChanged(vtkMRMLNode*)", self.ui.segmentsSelector.setCurrentNode
        )
        self.addAction(self.ui.previewButton, self.preview)
        self.addAction(self.ui.measureButton, self.measure)

    def apply(self, progress: Progress) -> None:
        volume, extras = self.value("input"), {name: self.value(name) for name in _EXTRAS}
        nodes = self.logic.process(volume, progress=progress, **extras, **self.optionValues())
        self.showResults(nodes)
        show_side_by_side(volume, nodes["stabilized"])

    def preview(self, progress: Progress) -> None:
        volume = self.value("input")
        show_side_by_side(
            volume, self.logic.preview(volume, progress=progress, **self.optionValues())["preview"]
        )

    def measure(self, progress: Progress) -> None:
        segmentation = self.value("segmentation")
        present = segment_names(segmentation) if segmentation else {}
        segments = [key for key in self.ui.segmentsSelector.selectedSegmentIDs() if key in present]
        self.showResults(
            self.logic.measureNoise(self.value("input"), segmentation, segments, progress=progress)
        )


class NoiseStabilizationTest(ScriptedLoadableModuleTest):
    def test_noise_becomes_the_chosen_level_in_every_tissue(self) -> None:
        from steadyct.mrml.selftest import open_with_chest, output

        widget, chest, volume = open_with_chest("NoiseStabilization")
        widget.ui.noise_level.value = 25
        widget.ui.applyButton.click()
        before, after = map(slicer.util.arrayFromVolume, (volume, output("stabilized")))
        for tissue in ("air", "lung", "fat", "blood"):
            core = chest.core(tissue)
            self.assertAlmostEqual(after[core].std(), 25, delta=2.5)
            self.assertAlmostEqual(after[core].mean(), before[core].mean(), delta=2)

    def test_preview_and_noise_table(self) -> None:
        from steadyct.mrml.selftest import column, open_with_chest, output

        widget, _chest, _volume = open_with_chest("NoiseStabilization", noise=20)
        widget.ui.previewButton.click()
        self.assertEqual(output("preview").GetImageData().GetDimensions(), (384, 288, 1))
        widget.ui.measureButton.click()
        means = column(output("noise by segment"), "mean_hu")
        self.assertEqual([round(mean, -1) for mean in means[1:4]], [-860, -90, 50])
