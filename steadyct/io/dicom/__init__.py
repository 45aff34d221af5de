"""Reading CT series and masks from DICOM files."""
