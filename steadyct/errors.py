"""The two ways in which a run ends early."""


class InputError(ValueError):
    """Something the user supplied cannot be used. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The user stopped the run."""
