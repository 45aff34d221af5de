"""What must be ready before a scene is opened, even if no SteadyCT module ever is."""

from steadyct.mrml.scene.upkeep import start_upkeep
from steadyct.mrml.views.layouts import offer_pair_layout


def start_up() -> None:
    """Each module calls this once Slicer has started."""
    offer_pair_layout()
    start_upkeep()
