"""Context managers for process-wide settings, which are safe for jobs in concurrent threads."""

import gc
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import wraps
from typing import Any

_MIN_GENERATION_0_THRESHOLD = 200_000
_MIN_GENERATION_1_THRESHOLD = 100


def make_reference_counted(
    change_setting: Callable[[], AbstractContextManager[Any]],
) -> Callable[[], Any]:
    """Return a context manager that enters `change_setting` once for all overlapping uses.

    The first use to begin enters it, and the last use to end exits it. Otherwise a later use
    would save the changed setting, and restore that.
    """
    lock, stack, use_count = threading.RLock(), ExitStack(), 0

    @contextmanager
    @wraps(change_setting)
    def use_setting() -> Iterator[None]:
        nonlocal use_count
        with lock:
            if use_count == 0:
                stack.enter_context(change_setting())
            use_count += 1
        try:
            yield
        finally:
            with lock:
                use_count -= 1
                if use_count == 0:
                    stack.close()

    return use_setting


@make_reference_counted
def limit_native_threads() -> AbstractContextManager[Any]:
    """Limit the BLAS and OpenMP libraries that are loaded to one thread."""
    from threadpoolctl import threadpool_limits

    limits: AbstractContextManager[Any] = threadpool_limits(1)
    return limits


@make_reference_counted
@contextmanager
def reduce_gc_frequency() -> Iterator[None]:
    """Raise the GC thresholds, to avoid rescanning large libraries or millions of instances."""
    threshold_0, threshold_1, threshold_2 = gc.get_threshold()
    raised_0 = (
        max(threshold_0, _MIN_GENERATION_0_THRESHOLD) if threshold_0 else 0
    )  # 0 means disabled
    gc.set_threshold(raised_0, max(threshold_1, _MIN_GENERATION_1_THRESHOLD), threshold_2)
    try:
        yield
    finally:
        gc.set_threshold(threshold_0, threshold_1, threshold_2)
