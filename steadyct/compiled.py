"""How hot loops are compiled."""

from __future__ import annotations

import functools
import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
from numba.core import event

Function = TypeVar("Function", bound=Callable[..., Any])

# These let loops vectorize, while NaN and infinity keep their meaning.
_FAST_MATH = {"reassoc", "contract", "arcp", "nsz", "afn"}
_SETTINGS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": _FAST_MATH,
    "no_cfunc_wrapper": True,
}


def kernel(function: Function) -> Function:
    """Compile a loop that releases the GIL, once, and keep it on disk."""
    try:
        return cast(Function, numba.njit(cache=True, **_SETTINGS)(function))
    except RuntimeError:  # neither the package's folder nor the user's cache can be written
        return cast(Function, numba.njit(**_SETTINGS)(function))


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that their loops still vectorize."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_SETTINGS)(function)
    )


@functools.cache
def _announce_compilation() -> None:
    logging.getLogger("steadyct").info("Compiling for this computer. This happens only once.")


class _CompilationListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"].py_func.__module__.startswith("steadyct."):
            _announce_compilation()

    def on_end(self, ended: event.Event) -> None:
        """Nothing is said when compilation ends."""


event.register("numba:compile", _CompilationListener())
