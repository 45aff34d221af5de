"""Registration error and time, beside elastix.

elastix is no dependency of SteadyCT: without `pip install itk-elastix`, its columns stay empty.
The arguments, if any, name the pairs to measure.
"""

import functools
import importlib.util
import sys
import time

import numpy as np
import SimpleITK as sitk

import steadyct
from Testing.benchmarks.common import begin
from Testing.pairs import landmarks
from Testing.pairs.expiration import a_real_expiration

SIMULATED = {"chest-ge-standard": 0.45, "moderate-ge": 0.4, "emphysema-siemens-contrast": 0.3}
MASK_MARGIN_MM = 10


def pairs():
    found = {
        name: lambda name=name, lost=lost: a_real_expiration(name, lost).pair(noise_hu=40)
        for name, lost in SIMULATED.items()
    }
    if (landmarks.MORE_SCANS / "two-visits").exists():
        found["two-visits"] = landmarks.two_visits
    for folder in sorted(landmarks.MORE_SCANS.glob("dirlab-copd/copd*")):
        found[folder.name] = functools.partial(landmarks.dirlab, folder.name)
    return found


def lungs_of(image):
    labels = steadyct.segment(image).image
    return (labels == 1) | (labels == 2)


def timed(work):
    wall, cpu = time.perf_counter(), time.process_time()
    return work(), time.perf_counter() - wall, time.process_time() - cpu


def elastix(pair, *, blanked):
    """Return the error and times of affine, then 10 mm B-splines, on correlation in a lung mask.

    For a deep breath all else is `blanked`, or the ribs would hold the lungs back. The masks are
    SteadyCT's, and their time is not counted.
    """
    import itk

    def converted(image, kind):
        result = itk.image_from_array(sitk.GetArrayFromImage(image).astype(kind))
        result.SetSpacing(image.GetSpacing())
        result.SetOrigin(image.GetOrigin())
        return result

    def widened(mask, mm):
        return sitk.BinaryDilate(
            mask, [round(mm / step) for step in mask.GetSpacing()], sitk.sitkBox
        )

    images, lungs = [pair.fixed, pair.moving], lungs_of(pair.fixed)
    if blanked:
        masks = lungs, lungs_of(pair.moving)
        images = [
            sitk.Mask(image, widened(mask, 2)) for image, mask in zip(images, masks, strict=True)
        ]
    stages = itk.ParameterObject.New()
    for name in ("affine", "bspline"):
        stage = stages.GetDefaultParameterMap(name, 4, 10.0)
        stage["Metric"] = ["AdvancedNormalizedCorrelation", *stage["Metric"][1:]]
        stage["AutomaticTransformInitialization"], stage["WriteResultImage"] = ["true"], ["false"]
        stages.AddParameterMap(stage)
    # ITK does not keep the arrays of these alive.
    inputs = [converted(image, np.float32) for image in images]
    mask = converted(widened(lungs, MASK_MARGIN_MM if blanked else 3), np.uint8)
    method = itk.ElastixRegistrationMethod.New(*inputs)
    method.SetFixedMask(mask)
    method.SetParameterObject(stages)
    method.SetLogToConsole(False)
    _, *times = timed(method.Update)
    return [float(pair.errors(method.GetCombinationTransform()).mean()), *times]


def row(name, pair):
    transform, *times = timed(lambda: steadyct.register(pair.fixed, pair.moving))
    smallest = landmarks.volume_ratios(transform, lungs_of(pair.fixed)).min()
    errors = [float(pair.errors(each).mean()) for each in (sitk.Transform(), transform)]
    rival = ["", "", ""]
    if importlib.util.find_spec("itk"):
        rival = elastix(pair, blanked=name != "two-visits")
    print(name, *errors, smallest, *times, *rival, file=sys.stderr)
    return [name, *errors, float(smallest), *times, *rival]


def main(*chosen):
    chest = steadyct.generate_chest(slices=20).image
    steadyct.register(chest, chest)  # which loads the compiled kernels
    headings = ["Pair", "Before, mm", "After, mm", "Smallest Jacobian", "Seconds", "CPU seconds"]
    begin("registration")(
        "Mean landmark error",
        [*headings, "elastix, mm", "Its seconds", "Its CPU seconds"],
        [row(name, pairs()[name]()) for name in chosen or pairs()],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
