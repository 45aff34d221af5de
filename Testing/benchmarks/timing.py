"""One measurement in a process of its own, so that its peak memory is its own too."""

import json
import resource
import sys
import threading
import time

import SimpleITK as sitk

import steadyct

# The quickest run counts, since other work on a computer can only slow one down.
REPEATS = 4
LOGICS = {
    "stabilize": "NoiseStabilization",
    "harmonize": "CTHarmonization",
    "analyze": "EmphysemaTest",
}


def seconds(work, repeats=1):
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def peak_mb():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def in_memory(feature, image):
    def run(part):
        if feature == "median":
            return sitk.Median(part)
        result = getattr(steadyct, feature)(part)
        return getattr(result, "image", result)

    # A first call loads the compiled kernels.
    middle = image.GetSize()[2] // 2
    run(image[:, :, middle : middle + 1])
    repeats = REPEATS if image.GetNumberOfPixels() < 1e8 else 1
    return {"seconds": seconds(lambda: run(image), repeats)}


def in_slicer(feature, image):
    from Testing.host.application import start

    start()
    import slicer

    from steadyct.mrml.selftest import add_volume

    logic, volume = slicer.util.getModuleWidget(LOGICS[feature]).logic, add_volume(image, "Scan")
    times = {"seconds": seconds(lambda: logic.process(volume), REPEATS)}
    if feature == "stabilize":
        times["Slice preview"] = seconds(lambda: logic.preview(volume), 2)
    if feature == "analyze":
        times["Change of significance"] = seconds(lambda: logic.setSignificance(0.01), 2)
        delays = []
        for share in (0.1, 0.3, 0.6):
            progress, wait = steadyct.Progress(), share * times["seconds"]
            threading.Timer(wait, progress.cancel).start()
            start_time = time.perf_counter()
            try:
                logic.process(volume, progress=progress)
            except steadyct.Cancelled:
                delays.append(time.perf_counter() - start_time - wait)
        times["Cancel"] = max(delays)
    return times


if __name__ == "__main__":
    interface, feature, path, threads = sys.argv[1:]
    steadyct.set_threads(int(threads))
    sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(int(threads))
    measure = in_slicer if interface == "slicer" else in_memory
    print(json.dumps({**measure(feature, steadyct.read_ct(path)), "mb": peak_mb()}))
