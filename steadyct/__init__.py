"""Lung density and emphysema scores that do not depend on a CT scan's kernel or dose.

For research, not for diagnosis. Images are `SimpleITK.Image`, in Hounsfield units (HU).
"""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steadyct.errors import Cancelled, InputError
from steadyct.parallel import set_threads
from steadyct.progress import Progress

if TYPE_CHECKING:
    from steadyct.analysis.air_trapping import air_trapping
    from steadyct.analysis.analyze import analyze
    from steadyct.analysis.follow_up import follow_up
    from steadyct.analysis.mend import mend_lobes
    from steadyct.analysis.steps import detect_emphysema, harmonize
    from steadyct.anatomy.segment import segment
    from steadyct.cohort.run import run_cohort
    from steadyct.evaluation.chest import generate_chest
    from steadyct.evaluation.compare import compare
    from steadyct.evaluation.noise_analysis import analyze_noise
    from steadyct.evaluation.simulate import simulate
    from steadyct.export.save import save_dicom
    from steadyct.io.markups import read_markups
    from steadyct.io.read import read_ct, read_segmentation
    from steadyct.io.write import write_image
    from steadyct.noise.stabilize import stabilize
    from steadyct.patches.classify import classify_patches
    from steadyct.registration.register import register
    from steadyct.report.pairs.save import save_air_trapping, save_follow_up
    from steadyct.report.save import save_analysis

__version__ = "0.3.0"

__all__ = [
    "Cancelled",
    "InputError",
    "Progress",
    "air_trapping",
    "analyze",
    "analyze_noise",
    "classify_patches",
    "compare",
    "detect_emphysema",
    "follow_up",
    "generate_chest",
    "harmonize",
    "mend_lobes",
    "read_ct",
    "read_markups",
    "read_segmentation",
    "register",
    "run_cohort",
    "save_air_trapping",
    "save_analysis",
    "save_dicom",
    "save_follow_up",
    "segment",
    "set_threads",
    "simulate",
    "stabilize",
    "write_image",
]

# Imported on first use: `steadyct --help` stays quick, and Slicer starts before numba is installed.
_HOMES = {
    "air_trapping": "analysis.air_trapping",
    "analyze": "analysis.analyze",
    "analyze_noise": "evaluation.noise_analysis",
    "classify_patches": "patches.classify",
    "compare": "evaluation.compare",
    "detect_emphysema": "analysis.steps",
    "follow_up": "analysis.follow_up",
    "generate_chest": "evaluation.chest",
    "harmonize": "analysis.steps",
    "mend_lobes": "analysis.mend",
    "read_markups": "io.markups",
    "read_ct": "io.read",
    "read_segmentation": "io.read",
    "register": "registration.register",
    "run_cohort": "cohort.run",
    "save_air_trapping": "report.pairs.save",
    "save_analysis": "report.save",
    "save_dicom": "export.save",
    "save_follow_up": "report.pairs.save",
    "segment": "anatomy.segment",
    "simulate": "evaluation.simulate",
    "stabilize": "noise.stabilize",
    "write_image": "io.write",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steadyct' has no attribute {name!r}")
    return getattr(import_module(f"steadyct.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
