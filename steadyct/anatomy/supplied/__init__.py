"""Taking anatomy from the user's segmentation."""
