"""The names of the files that an analysis is saved as, the slowest to write first."""

RESULTS_FILE = "results.json"
LOBES_FILE = "lobes.seg.nrrd"
"""Written only if the scan has lobes."""
DICOM_FOLDER = "dicom"
SEG_FILE = "segmentation.dcm"
"""In `DICOM_FOLDER`."""
TABLE_FILES = (RESULTS_FILE, "results.csv")
ANALYSIS_FILES = (
    "report.pdf", "harmonized.nrrd", "statistic.nrrd", "anatomy.seg.nrrd", "emphysema.nrrd",
    "subtypes.nrrd", LOBES_FILE, *TABLE_FILES,
)  # fmt: skip
TEST_FILES = (
    "statistic.nrrd",
    "p_value.nrrd",
    "emphysema.nrrd",
    "subtypes.nrrd",
    "density_mask.nrrd",
    *TABLE_FILES,
)
FOLLOW_UP_FILES = ("follow-up.pdf", "change.json", "change.csv", "earlier.json", "later.json")
