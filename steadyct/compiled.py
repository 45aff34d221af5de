"""How hot loops are compiled."""

from __future__ import annotations

import functools
import hashlib
import logging
from collections.abc import Callable, Iterator
from contextlib import suppress
from enum import Enum, EnumMeta
from numbers import Number
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache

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
    dispatcher = numba.njit(**_SETTINGS)(function)
    # That fails if neither the package's folder nor the user's cache can be written.
    with suppress(RuntimeError):
        dispatcher._cache = _Cache(function)
    return cast(Function, dispatcher)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels that call it, so that their loops still vectorize."""
    return cast(
        Function, numba.njit(forceinline=True, no_cpython_wrapper=True, **_SETTINGS)(function)
    )


class _Cache(FunctionCache):
    """numba's own notices a change in a kernel's file, but not in what that takes from others."""

    def _index_key(self, sig: Any, codegen: Any) -> tuple[Any, ...]:
        ingredients = repr([sorted(_FAST_MATH), *_ingredients(self._py_func, set())]).encode()
        return *super()._index_key(sig, codegen), hashlib.sha256(ingredients).hexdigest()

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk only means compiling again
            super().save_overload(sig, data)


def _ingredients(value: Any, seen: set[int]) -> Iterator[object]:
    """Yield all that compiling a value freezes: code, constants, and the helpers that it calls."""
    if hasattr(value, "py_func"):
        yield sorted((key, each) for key, each in value.targetoptions.items() if key != "fastmath")
        yield from _ingredients(value.py_func, seen)
    elif isinstance(value, FunctionType) and id(value) not in seen:
        seen.add(id(value))
        codes = _with_nested(value.__code__)
        names = sorted({name for code in codes for name in code.co_names})
        used = [value.__globals__[name] for name in names if name in value.__globals__]
        modules = [each for each in used if isinstance(each, ModuleType)]
        ours = [each for each in modules if each.__name__.startswith("steadyct")]
        used += [vars(module)[name] for module in ours for name in names if name in vars(module)]
        yield from ((code.co_code, code.co_names) for code in codes)
        yield from _ingredients((*(c.co_consts for c in codes), value.__defaults__, *used), seen)
    elif isinstance(value, tuple):
        yield from (part for each in value for part in _ingredients(each, seen))
    elif isinstance(value, np.ndarray):
        yield value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()
    elif isinstance(value, EnumMeta):
        yield value.__members__
    elif isinstance(value, Number | str | np.generic | Enum):
        yield value


def _with_nested(code: CodeType) -> list[CodeType]:
    inner = (each for each in code.co_consts if isinstance(each, CodeType))
    return [code, *(nested for each in inner for nested in _with_nested(each))]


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
