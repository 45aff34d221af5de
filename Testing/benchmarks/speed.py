"""Every feature's time and peak memory, beside SimpleITK's median filter. Linux only.

With SLICER_EXECUTABLE set and a display, the modules are timed in that application too.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from steadyct.parallel import thread_count
from Testing.benchmarks.common import begin
from Testing.benchmarks.timing import REPEATS
from Testing.chests import array
from Testing.dicom_files import write_series
from Testing.real_data import DATA, at_hand, real_scan, scan_path

USUAL = "chest-ge-standard"
SCREENING = "lidc-0306"
COMMANDS = {
    "stabilize": "out.nrrd",
    "segment": "out.nrrd",
    "harmonize": "out.nrrd",
    "analyze": "out",
}
CASES = 8


def timed(feature, path):
    output = subprocess.check_output(
        [sys.executable, "-m", "Testing.benchmarks.timing", feature, path]
    )
    return json.loads(output.splitlines()[-1])


def command(*arguments, **environment):
    start = time.perf_counter()
    subprocess.check_call(
        [sys.executable, "-m", "steadyct", *arguments],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        env={**os.environ, **environment},
    )
    return time.perf_counter() - start


def best_command(*arguments):
    return min(command(*arguments) for _ in range(REPEATS))


def write_large(path):
    """Repeat each slice ten times, at a tenth of the spacing."""
    usual = real_scan(USUAL)
    large = sitk.GetImageFromArray(array(usual).repeat(10, axis=0))
    large.SetSpacing(np.divide(usual.GetSpacing(), (1, 1, 10)))
    sitk.WriteImage(large, path)


def features(table, inputs, folder):
    """Return the seconds and megabytes by input, then by feature and interface."""
    found = {}
    for name, path in inputs.items():
        own = found[name] = {("median", "in memory"): timed("median", path)}
        for feature, output in COMMANDS.items():
            own[feature, "in memory"] = timed(feature, path)
            own[feature, "command"] = {
                "seconds": best_command(feature, path, "-o", folder / output)
            }
    rows = [[*key, *(own[key]["seconds"] for own in found.values())] for key in found["DICOM"]]
    table(f"Seconds, {thread_count()} threads", ["Feature", "Through", *inputs], rows)
    return found


def cohort_seconds(scan, folder):
    """Return what each further case takes, on all cores together."""
    taken = []
    for count in (thread_count(), thread_count() + CASES):
        listing = folder / f"{count}.csv"
        listing.write_text("id,scan\n" + "".join(f"{case},{scan}\n" for case in range(count)))
        taken.append(command("cohort", listing, "-o", folder / f"cohort{count}", "--scores-only"))
    return (taken[1] - taken[0]) / CASES


def main(folder):
    table, usual = begin("speed"), real_scan(USUAL)
    dicom, one_slice, large = folder / "dicom", folder / "slice.nrrd", folder / "large.nrrd"
    write_series(dicom, array(usual), usual.GetSpacing())
    flat = folder / "flat"
    flat.mkdir()
    for number, file in enumerate(filter(Path.is_file, sorted(dicom.rglob("*")))):
        (flat / str(number)).hardlink_to(file)
    sitk.WriteImage(usual[:, :, 170:171], one_slice)
    inputs = {"DICOM": dicom, "One slice": one_slice}
    inputs.update({name: scan_path(name) for name in at_hand([SCREENING])})
    own = features(table, inputs, folder)["DICOM"]
    taken = {key: run["seconds"] for key, run in own.items()}
    median, analyze = taken["median", "in memory"], own["analyze", "in memory"]
    whole = taken["analyze", "command"]
    write_large(large)
    tenfold = timed("analyze", large)
    readers = {"plain": timed("read", flat), "JPEG-LS": timed("read", DATA / "series/moderate-ge")}
    cold, warm = (
        command("analyze", dicom, "-o", folder / "out", NUMBA_CACHE_DIR=str(folder / "cache"))
        for _ in range(2)
    )
    ratios = {
        **{
            f"{' '.join(key)}, times as fast as the median": median / taken[key]
            for key in (
                ("stabilize", "in memory"),
                ("analyze", "in memory"),
                ("analyze", "command"),
            )
        },
        "analyze command from NRRD, s": best_command(
            "analyze", scan_path(USUAL), "-o", folder / "out"
        ),
        **{
            f"Reading {kind} DICOM, over SimpleITK": times["ours"] / times["SimpleITK"]
            for kind, times in readers.items()
        },
        "A cohort's case, over analyze in memory": cohort_seconds(dicom, folder)
        / analyze["seconds"],
        "follow-up, over the analyze command": best_command(
            "follow-up", dicom, dicom, "-o", folder / "change"
        )
        / whole,
        "--dicom, over the analyze command": best_command(
            "analyze", dicom, "-o", folder / "out", "--dicom"
        )
        / whole,
        "analyze, peak bytes a voxel": analyze["mb"] * 2**20 / usual.GetNumberOfPixels(),
        **{
            f"Ten times the voxels, times the {k}": tenfold[k] / analyze[k]
            for k in ("seconds", "mb")
        },
        "steadyct --help, s": best_command("--help"),
        "First compilation, s": cold - warm,
    }
    table(f"On {USUAL}", ["Measure", "Value"], ratios.items())
    slab, sharp = scan_path("pair-ge-soft"), scan_path("pair-ge-sharp")
    tools = {"emphysema": [slab], "noise": [slab], "compare": [slab, sharp], "demo": []}
    rows = [[name, command(name, *scans, "-o", folder / name)] for name, scans in tools.items()]
    rows.append(["simulate", command("simulate", slab, "-o", folder / "out.nrrd")])
    table("The other commands, on the 64-slice GE pair", ["Command", "Seconds"], rows)
    if os.environ.get("SLICER_EXECUTABLE"):
        subprocess.check_call([sys.executable, "-m", "Testing.desktop.speed"])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
