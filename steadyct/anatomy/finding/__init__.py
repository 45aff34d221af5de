"""Finding the lungs, airways and aorta unaided."""
