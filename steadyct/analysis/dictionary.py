"""The unit and meaning of each value in the results."""

from __future__ import annotations

from steadyct.densitometry.histogram import HIGH_ATTENUATION_HU, LOW_ATTENUATION_HU, PERCENTILES
from steadyct.emphysema.legend import SUBTYPES

_DENSITY_SCORES = {
    **{f"laa{-hu}_percent": ("%", f"Share below {hu} HU") for hu in LOW_ATTENUATION_HU},
    **{f"haa{-hu}_percent": ("%", f"Share above {hu} HU") for hu in HIGH_ATTENUATION_HU},
    **{f"perc{p}_hu": ("HU", f"{p}th percentile") for p in PERCENTILES},
    "adjusted_perc15_hu": ("HU", "15th percentile at the reference lung volume, if one was given"),
    "median_hu": ("HU", "Median"),
    "mean_hu": ("HU", "Mean"),
    "sd_hu": ("HU", "Standard deviation"),
    "mass_g": ("g", "Mass"),
}

REGION_SCORES = {
    "volume_ml": ("mL", "Volume"),
    "affected_percent": ("%", "Share where the test finds emphysema"),
    **{
        f"subtype_percent_{code}": ("%", f"Share with this subtype: {name.lower()}")
        for code, name in list(SUBTYPES.items())[1:]
    },
    **{
        f"{version}_{key}": (unit, f"{meaning}, on the {version} scan")
        for version in ("original", "harmonized")
        for key, (unit, meaning) in _DENSITY_SCORES.items()
    },
}
"""By key in a flattened region."""

SCAN_VALUES = {
    "quality_noise_hu": ("HU", "Standard deviation of the noise in uniform soft tissue"),
    "quality_edge_width_mm": ("mm", "Distance over which the pleura rises from 10% to 90%"),
    "quality_sharpness": ("", "sharp, standard, softer than the reference, or unknown"),
    "quality_slice_spacing_mm": ("mm", "Distance between axial slices"),
    "quality_pixel_mm": ("mm", "Pixel size in an axial slice"),
    "quality_clipped_percent": ("%", "Share of the lungs on the scanner's lowest value"),
    "quality_kernel": ("", "The kernel's name in the DICOM header"),
    "quality_lungs_cut_off": ("", "Where the scan cuts off the lungs: top, bottom or side"),
    "calibration_air_hu": ("HU", "Trachea before calibration"),
    "calibration_blood_hu": ("HU", "Descending aorta before calibration"),
    "calibration_external_air_hu": ("HU", "Air around the patient before calibration"),
    "calibration_contrast": ("", "Whether contrast fills the aorta"),
    "calibration_threshold_hu": ("HU", "Value on the harmonized scan that matches -950 HU"),
    "warnings": ("", "What limits the result"),
    "product_version": ("", "The version of SteadyCT that made the result"),
}
"""By key in the flattened results."""
