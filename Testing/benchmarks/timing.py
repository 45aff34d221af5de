"""One measurement in a process of its own, so that its peak memory is its own too."""

import json
import resource
import sys
import time

import SimpleITK as sitk

import steadyct

# The quickest run counts, since other work on a computer can only slow one down.
REPEATS = 3


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def in_memory(feature, image):
    def run(part):
        if feature == "median":
            return sitk.Median(part)
        result = getattr(steadyct, feature)(*[part] * (2 if feature == "follow_up" else 1))
        return getattr(result, "image", result)

    # A first call loads the compiled kernels.
    middle = image.GetSize()[2] // 2
    run(image[:, :, middle : middle + 1])
    repeats = 0 if feature == "median" or image.GetNumberOfPixels() > 1e8 else REPEATS
    first, mb = (
        seconds(lambda: run(image)),
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024,
    )
    return {
        "seconds": min([first, *(seconds(lambda: run(image)) for _ in range(repeats))]),
        "mb": mb,
    }


def reading(folder):
    def with_simpleitk():
        return sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(folder))

    readers = {"ours": lambda: steadyct.read_ct(folder), "SimpleITK": with_simpleitk}
    return {name: seconds(read, REPEATS) for name, read in readers.items()}


if __name__ == "__main__":
    feature, path = sys.argv[1:]
    measured = reading(path) if feature == "read" else in_memory(feature, steadyct.read_ct(path))
    print(json.dumps(measured))
