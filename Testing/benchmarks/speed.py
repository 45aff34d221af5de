"""Every feature's time and peak memory through each interface, beside its peers. Linux only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from skimage.restoration import denoise_nl_means

import steadyct
from steadyct.parallel import map_in_threads, thread_count
from Testing.benchmarks.common import begin
from Testing.benchmarks.timing import LOGICS, REPEATS, seconds
from Testing.chests import array
from Testing.oracle import oracle_for
from Testing.real_data import real_scan, scan_path

USUAL = "chest-ge-standard"
COMMANDS = {
    "stabilize": "out.nrrd",
    "segment": "out.nrrd",
    "harmonize": "out.nrrd",
    "analyze": "out",
}


def timed(interface, feature, path, threads=0):
    arguments = [interface, feature, path, str(threads or thread_count())]
    output = subprocess.check_output(
        [sys.executable, "-m", "Testing.benchmarks.timing", *arguments], stderr=subprocess.DEVNULL
    )
    return json.loads(output.splitlines()[-1])


def command(*arguments, **environment):
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "steadyct", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment},
    )
    _, process.returncode, usage = os.wait4(process.pid, 0)
    assert process.returncode == 0
    return {"seconds": time.perf_counter() - start, "mb": usage.ru_maxrss / 1024}


def slow_peers():
    """Time slice-by-slice peers on a few slices, with the same threads, and scale to the scan."""
    hu = array(real_scan(USUAL))
    planes, mixture = (
        list(hu[20::60][:4]),
        steadyct.stabilize(real_scan(USUAL)[:, :, 130:131]).mixture,
    )
    peers = {
        "non-local means": lambda plane: denoise_nl_means(
            plane.astype(np.float32), 5, 6, 18, sigma=22
        ),
        "the NumPy oracle": lambda plane: oracle_for(plane, mixture),
    }
    return {
        name: seconds(lambda peer=peer: map_in_threads(peer, planes), 2) * len(hu) / len(planes)
        for name, peer in peers.items()
    }


def write_large(path):
    """Repeat each slice ten times, at a tenth of the spacing."""
    usual = real_scan(USUAL)
    large = sitk.GetImageFromArray(array(usual).repeat(10, axis=0))
    large.SetSpacing(np.divide(usual.GetSpacing(), (1, 1, 10)))
    sitk.WriteImage(large, path)


def main(folder):
    table = begin("speed")
    one_slice, large = folder / "slice.nrrd", folder / "large.nrrd"
    sitk.WriteImage(real_scan(USUAL)[:, :, 170:171], one_slice)
    first, second = (
        command("analyze", one_slice, "-o", folder / "out", NUMBA_CACHE_DIR=str(folder / "cache"))
        for _ in range(2)
    )
    inputs = {
        USUAL: scan_path(USUAL),
        "one slice": one_slice,
        "thick: pair-philips-soft": scan_path("pair-philips-soft"),
        "sharp: pair-ge-sharp": scan_path("pair-ge-sharp"),
    }
    times = {}
    for name, path in inputs.items():
        own = times[name] = {("median", "package"): timed("package", "median", path)}
        for feature, output in COMMANDS.items():
            own[feature, "package"] = timed("package", feature, path)
            own[feature, "command"] = min(
                (command(feature, path, "-o", folder / output) for _ in range(REPEATS)),
                key=lambda run: run["seconds"],
            )
            if feature in LOGICS:
                own[feature, "slicer"] = timed("slicer", feature, path)
    cells = [
        [*key, *(f"{own[key]['seconds']:.2f} s, {own[key]['mb']:.0f} MB" for own in times.values())]
        for key in times[USUAL]
    ]
    table(f"Time and peak memory, {thread_count()} threads", ["Feature", "Through", *inputs], cells)
    slab = scan_path("pair-ge-soft")
    tools = {
        "emphysema": [slab],
        "noise": [slab],
        "compare": [slab, scan_path("pair-ge-sharp")],
        "demo": [],
    }
    rows = [
        [name, *command(name, *scans, "-o", folder / name).values()]
        for name, scans in tools.items()
    ]
    rows.append(["simulate", *command("simulate", slab, "-o", folder / "out.nrrd").values()])
    table("The other commands, on the 64-slice GE pair", ["Command", "Seconds", "MB"], rows)

    usual = times[USUAL]
    stabilize, analyze, median = (
        usual[feature, "package"] for feature in ("stabilize", "analyze", "median")
    )
    write_large(large)
    tenfold, voxels = timed("package", "analyze", large), real_scan(USUAL).GetNumberOfPixels()
    peers = {"the 3 x 3 x 3 median": median["seconds"], **slow_peers()}
    in_slicer = {**usual["stabilize", "slicer"], **usual["analyze", "slicer"]}
    ratios = [
        *(
            [f"stabilize, times as fast as {name}", taken / stabilize["seconds"]]
            for name, taken in peers.items()
        ),
        ["analyze, times as fast as the median", median["seconds"] / analyze["seconds"]],
        *(
            [
                f"analyze through the {way}, over in memory",
                usual["analyze", way]["seconds"] / analyze["seconds"],
            ]
            for way in ("command", "slicer")
        ),
        *(
            [
                f"{name}, all threads against one",
                timed("package", name, inputs[USUAL], 1)["seconds"]
                / usual[name, "package"]["seconds"],
            ]
            for name in ("stabilize", "analyze")
        ),
        ["analyze, peak bytes a voxel", analyze["mb"] * 2**20 / voxels],
        *(
            [f"Ten times the voxels, times the {key}", tenfold[key] / analyze[key]]
            for key in ("seconds", "mb")
        ),
        *(
            [f"{name}, s", in_slicer[name]]
            for name in ("Slice preview", "Change of significance", "Cancel")
        ),
        ["steadyct --help, s", min(command("--help")["seconds"] for _ in range(3))],
        ["First compilation, s", first["seconds"] - second["seconds"]],
    ]
    table(f"Ratios on {USUAL}", ["Measure", "Value"], ratios)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
