"""Measuring and killing process trees."""

import contextlib
import ctypes
import resource
import sys

import psutil

STALLED_CPU_FRACTION = 0.05
"""The fraction of one core below which a run that is past its time limit counts as hung."""

_SET_CHILD_SUBREAPER = 36


def enable_subreaper() -> None:
    """Become the parent of orphaned descendants, so that they can still be measured and killed."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def list_descendants(process: psutil.Process) -> list[psutil.Process]:
    """Return the children of `process`, recursively."""
    with contextlib.suppress(psutil.Error):
        return process.children(recursive=True)
    return []


def measure_cpu_time(processes: list[psutil.Process]) -> float:
    """Return the CPU seconds of `processes`, including the children that they have reaped."""
    total = 0.0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += sum(process.cpu_times()[:4])
    return total


def measure_reaped_cpu_time() -> float:
    """Return the CPU seconds of the children that this process has reaped."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure_descendant_cpu_time() -> float:
    """Return the CPU seconds of this process's descendants, both running and reaped."""
    return measure_reaped_cpu_time() + measure_cpu_time(list_descendants(psutil.Process()))


def measure_resident_bytes(processes: list[psutil.Process]) -> int:
    """Return the total resident memory of `processes`."""
    total = 0
    for process in processes:
        with contextlib.suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def kill_descendants(process: psutil.Process) -> None:
    """Kill the descendants of `process`, including any that they start meanwhile."""
    killed: set[psutil.Process] = set()
    while new_descendants := set(list_descendants(process)) - killed:
        for child in new_descendants:
            with contextlib.suppress(psutil.Error):
                child.kill()
        killed |= new_descendants
