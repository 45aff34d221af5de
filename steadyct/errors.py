"""The two ways in which a run ends early."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user supplied cannot be used. The message names the cause and the remedy."""


class Cancelled(Exception):
    """The user stopped the run."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Turn a failed import of an optional library into a message that says what to install."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(
            f"This needs {error.name}, from SteadyCT's '{extra}' extra. In the SteadyCT folder, "
            f'run: pip install ".[{extra}]"'
        ) from error
