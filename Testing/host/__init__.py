"""A strict stand-in for the Slicer application, on its real MRML and on real Qt."""
