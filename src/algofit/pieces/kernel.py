"""The numba decorators with which algofit compiles functions."""

from collections.abc import Callable
from typing import Any, cast

import numba
from numba.core import event

from algofit.core.progress import notify_compilation


class _CompilationListener(event.Listener):  # type: ignore[misc]
    """Reports each compilation of an algofit function. Loading a cached kernel is no event."""

    def on_start(self, event: Any) -> None:
        if event.data["dispatcher"].py_func.__module__.startswith("algofit."):
            notify_compilation()

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompilationListener())


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on first use, without the GIL, and cache it on disk if possible."""
    options = {"nogil": True, "error_model": "numpy"}
    try:
        return cast(Function, numba.njit(cache=True, **options)(function))
    except RuntimeError:
        return cast(Function, numba.njit(**options)(function))


def inlined[Function: Callable[..., Any]](function: Function) -> Function:
    """Make LLVM inline `function`, which must not allocate, and omit its reference counting."""
    return cast(Function, numba.njit(forceinline=True, error_model="numpy", _nrt=False)(function))


def non_allocating[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function`, a kernel helper that must not allocate, without reference counting."""
    return cast(Function, numba.njit(error_model="numpy", _nrt=False)(function))


def inlined_in_ir[Function: Callable[..., Any]](function: Function) -> Function:
    """Inline `function` into its callers' numba IR, so that it can return a slice of an array."""
    return cast(Function, numba.njit(inline="always")(function))
