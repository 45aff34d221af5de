"""What the user chose in the scene, as the package takes it: scans, segments and visits."""
