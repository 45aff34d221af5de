"""Times the modules in SLICER_EXECUTABLE: python -m Testing.desktop.speed [SCAN]

SCAN is a volume file or a DICOM folder. Run nothing else meanwhile.
"""

import json
import sys
import tempfile
from pathlib import Path

from Testing.desktop import run_in_slicer
from Testing.real_data import scan_path

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder, "seconds.json")
        run_in_slicer(
            "time_the_modules", (sys.argv[1:] or [scan_path("chest-ge-standard")])[0], result
        )
        times = json.loads(result.read_text("utf-8"))
    print("| | Seconds | CPU seconds | Times as fast as the median |\n|---|---|---|---|")
    for name, (wall, cpu) in times.items():
        print(f"| {name} | {wall:.2f} | {cpu:.2f} | {times['Median 3 x 3 x 3'][0] / wall:.1f} |")
