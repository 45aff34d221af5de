"""The names and colours of the emphysema labelmaps, which colour-blind readers can tell apart."""

from __future__ import annotations

from steadyct.io.metadata import Segment

LEVEL_DIVISORS = (1, 5, 50)
"""The levels of the overlay are the significance divided by these."""

SUBTYPES = {
    "NT": "Normal",
    "PS": "Paraseptal",
    "PL": "Panlobular",
    "CL1": "Centrilobular, mild",
    "CL2": "Centrilobular, moderate",
    "CL3": "Centrilobular, severe",
}
"""In the order of their values in the subtype labelmap."""

# From the plasma scale, which rises steadily in lightness.
_LEVEL_COLOURS = ((0.49, 0.01, 0.66), (0.88, 0.39, 0.38), (0.99, 0.81, 0.15))
_SUBTYPE_COLOURS = (
    (0.0, 0.45, 0.7), (0.8, 0.47, 0.65), (0.94, 0.89, 0.26), (0.9, 0.62, 0.0), (0.84, 0.37, 0.0)
)  # fmt: skip

DENSITY_MASK_SEGMENTS = [Segment("Below -950 HU", 1, (0.34, 0.71, 0.91))]


def level_segments(significance: float, null_model: str) -> list[Segment]:
    """Name the levels; q is a false discovery rate and p a plain p-value."""
    symbol = "q" if null_model == "adaptive" else "p"
    return [
        Segment(f"{symbol} < {significance / divisor:.2g}", level, colour)
        for level, (divisor, colour) in enumerate(
            zip(LEVEL_DIVISORS, _LEVEL_COLOURS, strict=True), 1
        )
    ]


def subtype_segments() -> list[Segment]:
    """Name the subtypes of emphysema."""
    names = list(SUBTYPES.values())[1:]
    return [
        Segment(name, value, colour)
        for value, (name, colour) in enumerate(zip(names, _SUBTYPE_COLOURS, strict=True), 1)
    ]
