"""The names of the files that an analysis is saved as, the slowest to write first."""

RESULTS_FILE = "results.json"
LOBES_FILE = "lobes.seg.nrrd"
FISSURES_FILE = "fissures.seg.nrrd"
LOBE_PAGE_FILE = "lobes.pdf"
"""These three are written only if the scan has lobes."""
DICOM_FOLDER = "dicom"
SEG_FILE = "segmentation.dcm"
"""In `DICOM_FOLDER`."""
TABLE_FILES = (RESULTS_FILE, "results.csv")
ANALYSIS_FILES = (
    "harmonized.nrrd", "report.pdf", LOBE_PAGE_FILE, "statistic.nrrd", "anatomy.seg.nrrd",
    "emphysema.nrrd", "subtypes.nrrd", LOBES_FILE, FISSURES_FILE, *TABLE_FILES,
)  # fmt: skip
TEST_FILES = (
    "statistic.nrrd",
    "p_value.nrrd",
    "emphysema.nrrd",
    "subtypes.nrrd",
    "density_mask.nrrd",
    *TABLE_FILES,
)
AIRWAY_FILES = ("airways.pdf", "airways.seg.nrrd", "segments.seg.nrrd", "airways.json")
"""The segments are written only if a lobe is divided."""
CHANGE_FILE, TRAPPING_FILE = "change.json", "air-trapping.json"
FOLLOW_UP_FILES = (
    "follow-up.pdf", "change.nrrd", "holes.nrrd", CHANGE_FILE, "change.csv", "earlier.json",
    "later.json",
)  # fmt: skip
COURSE_FILES = ("course.pdf", "course.json", "course.csv")
TRANSFORM_FILES = ("transform.h5", "jacobian.nrrd")
TRAPPING_FILES = ("air-trapping.pdf", "air-trapping.nrrd", TRAPPING_FILE, "air-trapping.csv")
