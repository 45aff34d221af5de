"""Results as DICOM, in the study that the scan came from. Only these files name the patient."""
