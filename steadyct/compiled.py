"""How hot loops are compiled.

numba's cache notices a change only in a kernel's own file. So a kernel keeps its helpers and
constants in that file, and takes anything else as an argument. A test holds every kernel to this.
"""

import functools
import logging
import os
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from steadyct.parallel import thread_count
from steadyct.precompile import start_compiling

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
    """Compile a loop that Python calls, once, and keep it on disk. It releases the GIL."""
    # numba writes its index before the machine code, and reuses file names. With a name for each
    # version of the source, an interrupted write cannot leave the index pointing at older code.
    function.__qualname__ += f"_{_checksum(function.__code__.co_filename)}"
    compiled = _with_cache(function)

    @functools.wraps(function)
    def run(*arguments: Any) -> Any:
        nonlocal compiled
        tried = compiled
        try:
            return tried(*arguments)
        except Exception as error:
            has_run = tuple(map(numba.typeof, arguments)) in tried.signatures
            if not tried.stats.cache_path or (has_run and not isinstance(error, OSError)):
                raise
        # The cache is damaged, or its disk is full.
        for file in Path(tried.stats.cache_path).glob(f"*.{function.__qualname__}-*"):
            with suppress(OSError):
                file.unlink()
        if compiled is tried:
            compiled = numba.njit(**_SETTINGS)(function)
        return compiled(*arguments)

    run.dispatcher = compiled  # type: ignore[attr-defined]
    return cast(Function, run)


def inlined(function: Function) -> Function:
    """Compile a helper into the kernels of its own file, so that their loops still vectorize."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_SETTINGS)(function)


def _with_cache(function: Callable[..., Any]) -> Any:
    """numba keeps machine code beside the package or in the home. Both may be read-only."""
    with suppress(RuntimeError):
        return numba.njit(cache=True, **_SETTINGS)(function)
    configured = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = str(_private_temporary_folder())
        return numba.njit(cache=True, **_SETTINGS)(function)
    except (OSError, RuntimeError):
        return numba.njit(**_SETTINGS)(function)
    finally:
        numba.config.CACHE_DIR = configured


def _private_temporary_folder() -> Path:
    """Machine code is run as it is found, so no other user may have been able to write it."""
    # On Windows, each user has a temporary folder of their own.
    user = os.getuid() if hasattr(os, "getuid") else None
    folder = Path(tempfile.gettempdir(), f"steadyct-cache-{user or 0}")
    folder.mkdir(0o700, exist_ok=True)
    status = folder.lstat()
    if user is not None and (status.st_uid != user or status.st_mode & 0o077):
        raise PermissionError(folder)
    return folder


@functools.cache
def _checksum(source_file: str) -> str:
    with suppress(OSError):  # a kernel typed at the console has no file
        return f"{zlib.crc32(Path(source_file).read_bytes() + Path(__file__).read_bytes()):08x}"
    return ""


@functools.cache
def _on_first_compilation(is_kept: bool) -> None:
    if is_kept and thread_count() > 1:
        start_compiling()
    logging.getLogger("steadyct").info(
        "Compiling for this computer. Each step needs this only once."
        if is_kept
        else "Compiling for this computer, with nowhere to keep the result. So that later runs "
        "need not, set NUMBA_CACHE_DIR to a folder that only you can write to."
    )


class _CompilationListener(event.Listener):
    def on_start(self, started: event.Event) -> None:
        loop = started.data["dispatcher"]
        is_ours = loop.py_func.__module__.startswith("steadyct.")
        if is_ours and not loop.targetoptions.get("forceinline"):
            _on_first_compilation(bool(loop.stats.cache_path))

    def on_end(self, ended: event.Event) -> None:
        """Nothing is said when compilation ends."""


event.register("numba:compile", _CompilationListener())
