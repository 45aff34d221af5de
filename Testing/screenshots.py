"""Retakes the manual's pictures in SLICER_EXECUTABLE: python -m Testing.screenshots

It needs a screen of at least 1366 x 768. The scan is CC BY.
"""

from Testing.desktop import run_in_slicer
from Testing.real_data import REPOSITORY, scan_path

if __name__ == "__main__":
    folder = REPOSITORY / "Resources" / "Screenshots"
    run_in_slicer("take_pictures", scan_path("emphysema-siemens-contrast"), folder)
