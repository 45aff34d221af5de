"""The two ways in which a run ends early."""

from collections.abc import Iterator
from contextlib import contextmanager


class InputError(ValueError):
    """Something the user supplied cannot be used. The message names the cause and the remedy."""


class PrivateInputError(InputError):
    """Its message quotes text that can hold a name; `anonymous` is the one to put in a file."""

    def __init__(self, message: str, anonymous: str = "") -> None:
        super().__init__(message)
        self.anonymous = anonymous


class Cancelled(Exception):
    """The user stopped the run."""


def printable(text: str) -> str:
    r"""Spell out the bytes of a file name that are not UTF-8.

    >>> print(printable("M\udcfcller"))
    M\xfcller
    """
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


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
