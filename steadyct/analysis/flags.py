"""The warnings that come from the options of an analysis."""

from steadyct.flags import Flag


class AnalysisFlag(Flag):
    """An option that does not suit the scan."""

    FAR_FROM_REFERENCE_VOLUME = "The lungs' volume is far from the reference volume"
