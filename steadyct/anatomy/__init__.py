"""Lungs, airways and the descending aorta, found in a scan or taken from the user."""
