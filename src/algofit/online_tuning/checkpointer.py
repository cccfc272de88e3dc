"""Checkpoints of a stream: when they are written, and the atomically replaced state file."""

import json
import math
import sys
import threading
import time
import weakref
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from algofit.core.errors import AlgofitError, InputError
from algofit.online_tuning.clipping import ClippingRange
from algofit.online_tuning.forecaster import restore_density
from algofit.online_tuning.hindsight import LandscapeHistory
from algofit.online_tuning.record import TunerState
from algofit.online_tuning.replays import create_legacy_keys
from algofit.online_tuning.stream import Stream, defer_signals
from algofit.pieces.landscape import Floats, Landscape
from algofit.storage.arrays import read_arrays, write_arrays
from algofit.storage.directory import STATE_FILE, lock_directory

_MIN_SAVE_INTERVAL_S, _MAX_SAVE_TIME_FRACTION = 1.0, 0.05
_LEGACY_STD_COUNT = 3  # standard deviations that estimate the range of gains in a 0.4.0 state


class Checkpointer:
    """Saves a stream, and never overwrites rounds that another tuner has written.

    Attributes
    ----------
    lock
        Must be held to modify or save the stream, because a timer thread may save it.
    """

    def __init__(self, stream: Stream, identity: dict[str, str]) -> None:
        self.stream, self.identity, self.lock = stream, identity, threading.RLock()
        self._stamps: dict[Path, tuple[int, int] | None] = {}
        self._next_save_s = 0.0
        self._pending_directory: Path | None = None
        self._timer: threading.Thread | None = None

    @classmethod
    def load(cls, directory: Path) -> Checkpointer:
        """Return a checkpointer for `directory`, after flushing this process's buffered rounds."""
        for reference in _PENDING.valuerefs():
            if (other := reference()) and other._pending_directory == directory.resolve():
                other.flush()
        file_stamp = read_file_stamp(directory)
        checkpointer = cls(*read_state(directory))
        checkpointer._stamps[directory.resolve()] = file_stamp
        return checkpointer

    def save(self, directory: Path) -> None:
        """Write the state to `directory` now."""
        with self.lock, lock_directory(directory, self.identity), defer_signals():
            if read_file_stamp(directory) not in (None, self._stamps.get(directory.resolve())):
                raise AlgofitError(
                    f"{directory}: contains rounds of another tuner; use another output directory"
                )
            write_state(directory, self.stream, self.identity)
            self._stamps[directory.resolve()] = read_file_stamp(directory)
            if self._pending_directory == directory.resolve():
                self._pending_directory = None

    def schedule_save(self, directory: Path) -> None:
        """Write the state to the resolved `directory` when that is due, or when Python exits."""
        self._pending_directory, _PENDING[id(self)] = directory, self
        if (
            delay_s := self._next_save_s - time.monotonic()
        ) <= 0 or not threading.main_thread().is_alive():
            self._save_pending(directory)
        elif self._timer is None:
            self._timer = threading.Thread(target=self._flush_later, args=[delay_s], daemon=False)
            self._timer.start()

    def flush(self) -> None:
        """Write any buffered rounds now, unless their directory has been deleted."""
        with self.lock:
            if self._pending_directory and self._pending_directory.exists():
                self._save_pending(self._pending_directory)

    def flush_in_background(self) -> None:
        """Call :meth:`flush` where no caller could handle an error, and print any error."""
        try:
            self.flush()
        except AlgofitError as error:
            print(f"algofit: the latest online rounds are not saved: {error}", file=sys.stderr)

    def _save_pending(self, directory: Path) -> None:
        start = time.monotonic()
        self.save(directory)
        self._next_save_s = start + max(
            _MIN_SAVE_INTERVAL_S, (time.monotonic() - start) / _MAX_SAVE_TIME_FRACTION
        )

    def _flush_later(self, delay_s: float) -> None:
        # At shutdown, Python marks the main thread as finished and then waits for this thread. That
        # also happens in a `multiprocessing` child, which drops inherited `atexit` handlers.
        threading.main_thread().join(delay_s)
        with self.lock:
            self._timer = None
            self.flush_in_background()


_PENDING = weakref.WeakValueDictionary[int, Checkpointer]()
"""The checkpointers that may have buffered rounds, by their `id`."""


def write_state(directory: Path, stream: Stream, identity: dict[str, str]) -> None:
    """Write `stream` and its `identity` to `directory`, which the caller must have locked."""
    forecaster_states = [learner.forecaster.state for learner in stream.learners]
    rng = dict(stream.rng.bit_generator.state)
    state = TunerState(
        identity=identity,
        plan=stream.plan,
        stats=stream.stats,
        forecaster_states=forecaster_states,
        rng=rng,
    )
    arrays: dict[str, np.ndarray] = {"header": np.frombuffer(state.model_dump_json().encode(), "B")}
    for index, learner in enumerate(stream.learners):
        arrays[f"density {index}"] = learner.forecaster.density.array
    for index, landscapes in enumerate(stream.landscape_history or []):
        history = LandscapeHistory.from_landscapes(landscapes)
        arrays |= {f"landscapes {index}": history.table, f"counts {index}": history.counts}
    arrays["instance keys"] = np.array(stream.instance_keys, np.uint64)
    write_arrays(directory / STATE_FILE, arrays)


def read_state(directory: Path) -> tuple[Stream, dict[str, str]]:
    """Return the stream stored in `directory`, and the identity of its job."""
    path = directory / STATE_FILE
    if not path.is_file():
        raise InputError(f"{directory}: has no {STATE_FILE}; pass an online tuner's directory")
    return read_arrays(path, lambda arrays: _restore_state(path, arrays))


def _restore_state(path: Path, arrays: Mapping[str, np.ndarray]) -> tuple[Stream, dict[str, str]]:
    header = arrays["header"].tobytes()
    if (format_version := json.loads(header)["format"]) != 1:
        raise InputError(f"{path}: has format {format_version}; upgrade algofit")
    state = TunerState.model_validate_json(header)
    stream = Stream(state.plan)
    stream.stats, stream.rng.bit_generator.state = state.stats, state.rng
    for index, (learner, forecaster_state) in enumerate(
        zip(stream.learners, state.forecaster_states, strict=True)
    ):
        density = restore_density(arrays[f"density {index}"], forecaster_state.rate)
        _require_sorted(density.get_pieces().edges)
        learner.forecaster.state, learner.forecaster.density = forecaster_state, density
    indices = range(len(stream.landscape_history or []) if "counts 0" in arrays else 0)
    tables = (LandscapeHistory(arrays[f"landscapes {n}"], arrays[f"counts {n}"]) for n in indices)
    stream.landscape_history = [_restore_landscapes(table) for table in tables] or None
    if "instance keys" in arrays:
        stream.instance_keys = arrays["instance keys"].reshape(state.stats.rounds).tolist()
    else:
        _upgrade_legacy_state(stream)
    return stream, state.identity


def _upgrade_legacy_state(stream: Stream) -> None:
    """Derive the state that 0.4.0 did not store from the state that it did."""
    stats = stream.stats
    stream.instance_keys = create_legacy_keys(stats)
    if margin := _LEGACY_STD_COUNT * math.sqrt(stats.level.variance):
        limits = [stats.level.mean - margin, stats.level.mean + margin]
        stats.gain_range = ClippingRange(limits, is_checked=True)
    if stream.plan.metric.ceiling and (max_magnitude := max(map(abs, stats.scores or [0.0]))):
        stats.ceiling_range = ClippingRange([0.0, max_magnitude], is_checked=True)
    for learner in stream.learners:
        if spread := learner.forecaster.estimate_spread():
            learner.forecaster.state.spread_range = ClippingRange([0.0, spread], is_checked=True)


def _restore_landscapes(history: LandscapeHistory) -> list[Landscape]:
    table, counts = history.table, history.counts
    if table.shape not in [(counts.sum(), width) for width in (3, 4, 5)] or (counts < 1).any():
        raise ValueError("the edge counts do not match the landscape table")
    _require_sorted(table[:, 0], counts.cumsum()[:-1] - 1)
    return history.to_landscapes()


def _require_sorted(edges: Floats, last_indices: ArrayLike = ()) -> None:
    """Raise ValueError unless `edges` are finite and decrease only after `last_indices`."""
    descents = np.flatnonzero(edges[1:] < edges[:-1])
    if not (np.isfinite(edges).all() and np.isin(descents, last_indices).all()):
        raise ValueError("the edges are out of order")


def read_file_stamp(directory: Path) -> tuple[int, int] | None:
    """Return the inode and modification time of the state file, or None if there is none."""
    status = (directory / STATE_FILE).stat() if (directory / STATE_FILE).exists() else None
    return (status.st_ino, status.st_mtime_ns) if status else None
