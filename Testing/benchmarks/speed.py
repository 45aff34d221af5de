"""Every feature's time and peak memory, beside SimpleITK's median filter. Linux only.

Name any of headline, release, features, large and application to run only those. Run nothing else
meanwhile. release needs a checkout of an earlier release in STEADYCT_RELEASE, and application needs
SLICER_EXECUTABLE and a display.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk

import steadyct
from steadyct.parallel import thread_count
from Testing.benchmarks.common import begin
from Testing.chests import array
from Testing.desktop import SLICER, run_in_slicer
from Testing.dicom_files import write_series
from Testing.pairs.expiration import breathe_out
from Testing.real_data import DATA, at_hand, real_scan, scan_path

USUAL, NOISY = "chest-ge-standard", "lidc-0350"
CASES = 4
VOLUME_FEATURES = ("stabilize", "segment", "harmonize")


def measured(kind, repeats, *arguments, **environment):
    output = subprocess.check_output(
        [sys.executable, "-m", "Testing.benchmarks.timing", kind, *map(str, (repeats, *arguments))],
        env={**os.environ, **environment},
    )
    return json.loads(output.splitlines()[-1])


def in_memory(feature, *paths, repeats=2):
    return measured("in_memory", 0 if feature == "median" else repeats, feature, *paths)


def command(*arguments, repeats=2, cores=None, **environment):
    return measured("command", repeats, cores or thread_count(), *arguments, **environment)


def usual_dicom(folder):
    """Return the usual scan as one flat folder of DICOM files."""
    flat, usual = folder / "dicom", real_scan(USUAL)
    if not flat.exists():
        write_series(folder / "nested", array(usual), usual.GetSpacing())
        flat.mkdir()
        for number, file in enumerate(filter(Path.is_file, sorted(folder.glob("nested/**/*")))):
            file.rename(flat / str(number))
    return flat


def expiration_of(name, folder):
    if not (path := folder / f"{name}-expiration.nrrd").exists():
        anatomy = steadyct.segment(real_scan(name))
        sitk.WriteImage(breathe_out(anatomy.scan, anatomy.lungs(slice(None))).image, path)
    return path


def whole_scans(folder):
    return {USUAL: usual_dicom(folder)} | {name: scan_path(name) for name in at_hand([NOISY])}


def one_slice(folder):
    sitk.WriteImage(real_scan(USUAL)[:, :, 170:171], path := folder / "slice.nrrd")
    return path


def repeated(image, times, path):
    """Write an image with each slice so many times, as much closer together."""
    larger = sitk.GetImageFromArray(array(image).repeat(times, axis=0))
    larger.SetSpacing(np.divide(image.GetSpacing(), (1, 1, times)))
    sitk.WriteImage(larger, path)
    return path


def jobs_for(scan, expiration=None):
    """Return each feature's inputs. Without an expiration, only those that suit one slice."""
    jobs = {feature: [scan] for feature in (*VOLUME_FEATURES, "analyze")}
    if expiration:
        jobs |= {"measure_airways": [scan], "follow_up": [scan, scan]}
        jobs["air_trapping"] = [scan, expiration]
    return jobs


def feature_command(feature, paths, folder, repeats):
    output = folder / (feature + ".nrrd" * (feature in VOLUME_FEATURES))
    name = feature.removeprefix("measure_").replace("_", "-")
    return command(name, *paths, "-o", output, repeats=repeats)


def release(table, folder):
    """The two versions take turns, so that both meet the same state of the computer."""
    if not (earlier := os.environ.get("STEADYCT_RELEASE")):
        return
    dicom, out, rows = usual_dicom(folder), folder / "out", []
    jobs = {"analyze": [dicom], "follow-up": [dicom, dicom]}
    jobs["air-trapping"] = [scan_path(USUAL), expiration_of(USUAL, folder)]
    for name, paths in jobs.items():
        turns = [
            [command(name, *paths, "-o", out, repeats=1, CHECKOUT=c) for c in (earlier, ".")]
            for _ in range(3)
        ]
        then, now = np.min([[run["seconds"] for run in turn] for turn in turns], axis=0)
        rows.append([name, then, now, now / then, *(round(run["mb"]) for run in turns[-1])])
    table("Beside the release", ["Command", "Then, s", "Now, s", "Ratio", "Then, MB", "Now"], rows)


def headline(table, folder):
    scans, columns = whole_scans(folder), []
    for name, path in scans.items():
        median, cores = in_memory("median", path)["seconds"], thread_count()
        whole, alone = (
            command("analyze", path, "-o", folder / "out", repeats=repeats, cores=count)
            for count, repeats in ((cores, 3), (1, 2))
        )
        timed = {
            "stabilize, in memory": in_memory("stabilize", path),
            "analyze, in memory": in_memory("analyze", path),
            "analyze command": whole,
        }
        # Karp and Flatt, "Measuring parallel processor performance", 1990.
        serial = (cores * whole["seconds"] / alone["seconds"] - 1) / max(cores - 1, 1)
        columns.append(
            {
                "Median filter, s": median,
                **{f"{key}, s": run["seconds"] for key, run in timed.items()},
                **{f"{key}, times as fast": median / run["seconds"] for key, run in timed.items()},
                "The command on one core, s": alone["seconds"],
                "Its serial share": serial,
                "Its peak, bytes a voxel": whole["mb"] * 2**20 / array(real_scan(name)).size,
            }
        )
    rows = [[key, *(column[key] for column in columns)] for key in columns[0]]
    table(f"Beside the median filter, on {thread_count()} cores", ["Measure", *scans], rows)


def features(table, folder):
    dicom, out = usual_dicom(folder), folder / "out"
    jobs = {
        name: jobs_for(path, expiration_of(name, folder))
        for name, path in whole_scans(folder).items()
    }
    rows, commands = [], {}
    for name, own_jobs in (jobs | {"One slice": jobs_for(one_slice(folder))}).items():
        for feature, paths in own_jobs.items():
            own = commands[feature, name] = feature_command(feature, paths, folder, 2)
            package = in_memory(feature, *paths, repeats=1)
            rows.append([feature, name, package["seconds"], own["seconds"], round(own["mb"])])
    table("Each feature", ["Feature", "Scan", "In memory, s", "Command, s", "Command, MB"], rows)

    whole = commands["analyze", USUAL]["seconds"]
    readers = {"plain": dicom, "JPEG-LS": DATA / "series/moderate-ge"}
    readers = {kind: measured("reading", 2, path) for kind, path in readers.items()}
    cold = command("analyze", dicom, "-o", out, repeats=1, NUMBA_CACHE_DIR=str(folder / "cache"))
    with_dicom = command("analyze", dicom, "-o", out, "--dicom")
    others = {
        **{
            f"Reading {kind} DICOM, over SimpleITK": times["ours"] / times["SimpleITK"]
            for kind, times in readers.items()
        },
        "Each further case of a cohort, s": cohort_seconds(dicom, folder),
        "--dicom, over the analyze command": with_dicom["seconds"] / whole,
        "steadyct --help, s": command("--help")["seconds"],
        "First compilation, s": cold["seconds"] - whole,
    }
    table(f"On {USUAL}", ["Measure", "Value"], others.items())


def cohort_seconds(scan, folder):
    """Return what each further case takes, on all cores together."""
    taken = []
    for count in (thread_count(), thread_count() + CASES):
        listing, output = folder / f"{count}.csv", folder / f"cohort{count}"
        listing.write_text("id,scan\n" + "".join(f"{case},{scan}\n" for case in range(count)))
        taken.append(command("cohort", listing, "-o", output, "--scores-only", repeats=1))
    return (taken[1]["seconds"] - taken[0]["seconds"]) / CASES


def large(table, folder):
    images, runs = (real_scan(USUAL), sitk.ReadImage(expiration_of(USUAL, folder))), {}
    for times in (1, 10):
        pair = [repeated(image, times, folder / f"{n}.nrrd") for n, image in enumerate(images)]
        for feature, paths in jobs_for(*pair).items():
            runs.setdefault(feature, []).extend(feature_command(feature, paths, folder, 1).values())
    headings = ["Feature", "Usual, s", "Usual, MB", "Tenfold, s", "Tenfold, MB"]
    table("The commands on ten times the slices", headings, [[f, *own] for f, own in runs.items()])


def application(table, folder):
    if not SLICER:
        return
    # The repeats, the scan, and any expiration.
    scans = {n: (2, scan_path(n), expiration_of(n, folder)) for n in at_hand([USUAL, NOISY])}
    scans["One slice"] = 2, one_slice(folder)
    scans["Tenfold"] = 1, repeated(real_scan(USUAL), 10, folder / "tenfold.nrrd")
    for name, arguments in scans.items():
        run_in_slicer("time_the_modules", result := folder / "seconds.json", *arguments)
        table(f"In Slicer: {name}", ["", "Seconds"], json.loads(result.read_bytes()).items())


if __name__ == "__main__":
    add_table = begin("speed")
    with tempfile.TemporaryDirectory() as temporary:
        for part in (headline, release, features, large, application):
            if part.__name__ in (sys.argv[1:] or [part.__name__]):
                part(add_table, Path(temporary))
