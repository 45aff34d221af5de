"""The unit and meaning of each value in the results."""

from __future__ import annotations

from steadyct.analysis.flags import AnalysisFlag
from steadyct.analysis.results import NEIGHBOUR_SCORES, NEIGHBOURS
from steadyct.anatomy.flags import AnatomyFlag
from steadyct.anatomy.structures import FISSURES, LUNGS
from steadyct.densitometry.histogram import HIGH_ATTENUATION_HU, LOW_ATTENUATION_HU, PERCENTILES
from steadyct.emphysema.detect import EmphysemaFlag
from steadyct.emphysema.legend import SUBTYPES
from steadyct.flags import Flag
from steadyct.harmonization.flags import AcquisitionFlag
from steadyct.volume.flags import InputFlag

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
    "affected_percent": ("%", "Share that the emphysema map marks as destroyed"),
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

ACQUISITION_VALUES = {
    "acquisition_manufacturer": ("", "The scanner's maker, from the header"),
    "acquisition_model": ("", "The scanner's model, from the header"),
    "acquisition_kernel": ("", "The kernel's name, from the header"),
    "acquisition_kvp": ("kV", "Tube voltage"),
    "acquisition_exposure_mas": ("mAs", "Mean exposure"),
    "acquisition_ctdi_vol_mgy": ("mGy", "Mean CTDIvol"),
    "acquisition_slice_thickness_mm": ("mm", "Slice thickness"),
    "acquisition_thickness_source": (
        "",
        "Where the thickness is from: header, spacing or measured",
    ),
    "quality_noise_hu": ("HU", "Standard deviation of the noise in uniform soft tissue"),
    "quality_edge_width_mm": ("mm", "Distance over which the pleura rises from 10% to 90%"),
    "quality_sharpness": ("", "sharp, standard, softer than the reference, or unknown"),
    "quality_slice_spacing_mm": ("mm", "Distance between slices"),
    "quality_pixel_mm": ("mm", "Pixel size"),
    "quality_clipped_percent": ("%", "Share of the lungs on the scanner's lowest value"),
    "quality_kernel": ("", "The kernel that the sharpness belongs to"),
    "quality_lungs_cut_off": ("", "Where the scan cuts off the lungs: top, bottom or side"),
    "calibration_air_hu": ("HU", "Trachea before calibration"),
    "calibration_blood_hu": ("HU", "Descending aorta before calibration"),
    "calibration_external_air_hu": ("HU", "Air around the patient before calibration"),
    "calibration_contrast": ("", "Whether contrast fills the aorta"),
    "calibration_uncertainty_hu": ("HU", "Standard error that calibration leaves in the lungs"),
}
"""By key in the flattened results: how the scan was made."""

SCAN_VALUES = {
    **ACQUISITION_VALUES,
    "pleural_air_ml": ("mL", "Air in the pleural space, which is not scored"),
    **{
        f"lobes_{lung.name.lower()}": ("", f"{lung.label}'s lobes: found, supplied or missing")
        for lung in LUNGS
    },
    **{
        f"lobes_fissure_seen_percent_{name}": (
            "%",
            f"Share of the {name.replace('_', ' ')} fissure that the scan shows",
        )
        for name in FISSURES
    },
    **{
        f"lobe_differences_{upper.name}_minus_{lower.name}_{key}".lower(): (
            _DENSITY_SCORES[key][0].replace("%", "points"),
            f"{upper.label} less {lower.label.lower()}, harmonized: {_DENSITY_SCORES[key][1]}",
        )
        for upper, lower in NEIGHBOURS
        for key in NEIGHBOUR_SCORES
    },
    "warnings": ("", "What limits the result"),
    "product_version": ("", "The version of SteadyCT that made the result"),
}
"""By key in the flattened results: all that holds for the whole scan."""

FLAGS: tuple[Flag, ...] = (
    *InputFlag,
    *AnatomyFlag,
    *AcquisitionFlag,
    *EmphysemaFlag,
    *AnalysisFlag,
)
"""Every kind of warning that an analysis can give."""
