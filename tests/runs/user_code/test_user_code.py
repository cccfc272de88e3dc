"""A user's function behaves in a worker as it does in the user's own process."""

import copy
import decimal
import errno
import gc
import importlib
import logging
import math
import os
import pickle
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest

import algofit
from algofit.cli import main
from algofit.core.process_settings import reduce_gc_frequency
from algofit.runs.processes import ProcessPool
from algofit.runs.worker import ClockReading

MODULE = """\
import decimal, functools, sqlite3, threading
import algofit
import user_config

decimal.getcontext().prec = 3
LOCK, DATABASE = threading.Lock(), sqlite3.connect(":memory:")

class Strategy:
    pass

SLOW, FAST = Strategy(), Strategy()

@functools.cache
def compute_square(x):
    return x * x

def compute_base():
    import user_lazy
    with LOCK:
        (two,) = DATABASE.execute("select 2").fetchone()
    third = float(decimal.Decimal(1) / 3)
    return third + compute_square(two) + user_config.OFFSET + user_lazy.OFFSET

@algofit.family(strategy=[SLOW, FAST])
def compute_cost(instance, strategy=FAST):
    assert strategy is FAST
    return compute_base()

def make_objective(offset):
    return algofit.family(x=[1, 2])(lambda instance, x=1: compute_base() + offset)
"""

SCRIPT = """\
import decimal, functools, sqlite3, sys, threading
import algofit

with open("starts.txt", "a") as file:
    file.write("x")
decimal.getcontext().prec = 3
sys.setrecursionlimit(5000)
LOCK, DATABASE = threading.RLock(), sqlite3.connect(":memory:")

@functools.lru_cache(maxsize=None)
def count_up(n):
    return n and 1 + count_up(n - 1)

def descend(n):
    return n and descend(n - 1)

@algofit.family(x=[1, 2])
def compute_cost(instance, x=1):
    hit_count = count_up.cache_info().hits
    with LOCK:
        return float(decimal.Decimal(1) / 3) + count_up(4) + descend(3000) + 100 * hit_count

@algofit.family(x=[1, 2])
def query_cost(instance, x=1):
    return DATABASE.execute("select 2").fetchone()[0]

print([outcome.score for outcome in algofit.run(compute_cost, range(3), jobs=1).values()])
try:
    algofit.run(query_cost, [0])
except algofit.InputError as error:
    print(error)
"""


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    (tmp_path / "user_module.py").write_text(MODULE)
    (tmp_path / "user_config.py").write_text("OFFSET = 10\n")
    (tmp_path / "user_lazy.py").write_text("OFFSET = 100\n")
    monkeypatch.chdir(tmp_path)
    with decimal.localcontext():
        yield tmp_path
    if module := sys.modules.get("user_module"):
        module.DATABASE.close()
    for name in ("user_module", "user_config", "user_lazy"):
        sys.modules.pop(name, None)


def run_scores(family, instances=(0,), **arguments):
    outcomes = algofit.run(family, list(instances), jobs=1, **arguments).values()
    assert [outcome.message for outcome in outcomes] == [""] * len(outcomes)
    return [outcome.score for outcome in outcomes]


def test_file_function_gets_module_initialization_and_restores_path(project_directory):
    expected_path = sys.path.copy()
    assert run_scores("user_module.py:compute_cost") == [pytest.approx(114.333, abs=1e-9)]
    assert sys.path == expected_path


def test_imported_function_gets_initialization_and_changed_globals(project_directory, monkeypatch):
    monkeypatch.syspath_prepend(project_directory)
    module = importlib.import_module("user_module")
    module.user_config.OFFSET = 20
    assert run_scores(module.compute_cost) == [pytest.approx(124.333, abs=1e-9)]
    assert run_scores(module.make_objective(1000)) == [pytest.approx(1124.333, abs=1e-9)]
    module.user_config.OFFSET = (number for number in range(3))
    with pytest.raises(algofit.InputError, match=r"user_config\.OFFSET .* generator"):
        run_scores(module.compute_cost)


@pytest.mark.parametrize("arguments", [["job.py"], ["-c", "import job"]])
def test_script_without_guard_runs_once_and_keeps_caches(tmp_path, arguments):
    (tmp_path / "job.py").write_text(SCRIPT)
    output = subprocess.check_output([sys.executable, *arguments], cwd=tmp_path, text=True)
    scores, error = output.splitlines()
    assert scores == "[4.333, 4.333, 104.333]"
    assert "query_cost uses the variable DATABASE of type Connection" in error
    assert (tmp_path / "starts.txt").read_text() == "x"


def test_fit_typed_values_survive_save_pickle_and_deepcopy(tmp_path):
    @algofit.family(depth=[3, None], size=[1, 1.0], order=[np.float32(2), math.inf])
    def compute_cost(index, depth=3, size=1, order=2):
        return (depth is not None) + (type(size) is int) + (type(order) is np.float32)

    fit = algofit.tune(compute_cost, range(20), max_runs=150, jobs=1, out=tmp_path)
    loaded = algofit.load(tmp_path, code=compute_cost)
    for actual in (fit, loaded, pickle.loads(pickle.dumps(fit)), copy.deepcopy(loaded)):
        assert repr(actual.parameters) == "{'depth': None, 'size': 1.0, 'order': inf}"
        assert repr(actual.search.best) == repr(actual.parameters)
        assert repr(actual.baseline) == "{'depth': 3, 'size': 1, 'order': np.float32(2.0)}"
    assert pickle.loads(pickle.dumps(loaded)).run(0).score == 0
    assert run_scores(loaded, set={"size": 1, "depth": None}) == [1]


def test_crash_shows_user_frames_and_output(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").touch()
    (tmp_path / "failing.py").write_text(
        "import algofit\n"
        "@algofit.family(x=[2, 3])\n"
        "def compute_cost(path, x=2):\n"
        "    print('first', x, '\\nsecond')\n"
        "    return {}[x]\n"
    )
    assert main(["run", "failing.py:compute_cost", "a.txt", "--show-output"]) == 1
    captured = capsys.readouterr()
    assert 'failing.py", line 5, in compute_cost' in captured.out
    assert captured.out.count("File ") == 1
    assert "first 2 \nsecond\n" in captured.err
    assert not logging.getLogger("algofit").handlers


def test_worker_out_of_memory_after_earlier_calls_is_replaced():
    @algofit.family(x=[1, 2])
    def leak_memory(instance, x=1):
        if vars(sys).setdefault("first_instance", instance) != instance:
            raise MemoryError
        return os.getpid()

    assert len(set(run_scores(leak_memory, range(2)))) == 2


@pytest.mark.parametrize("failure", ["disk", "instance"])
def test_environment_failure_stops_job_without_log_entry_or_worker(tmp_path, failure):
    @algofit.family(x=[1, 2])
    def use_files(path, x=1):
        if failure == "disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        path.unlink()
        return len(path.read_text())

    (tmp_path / "a.txt").write_text("1")
    expected_children = psutil.Process().children()
    with pytest.raises(algofit.AlgofitError, match=r"No space left|a\.txt"):
        algofit.tune(use_files, tmp_path / "a.txt", max_runs=9, jobs=1, out=tmp_path / "fit")
    assert not any(path.read_text() for path in (tmp_path / "fit").glob("runs.jsonl"))
    assert psutil.Process().children() == expected_children


@pytest.mark.parametrize("executable", ["/bin/false", "/missing/python"])
def test_worker_that_cannot_start_stops_job(monkeypatch, executable):
    monkeypatch.setattr(sys, "executable", executable)
    with pytest.raises(algofit.AlgofitError, match="a worker process"):
        run_scores(algofit.family(x=[1, 2])(lambda instance, x: x))


def test_pool_reports_blocked_time_and_ends_worker_when_dropped():
    expected_children = psutil.Process().children()
    pool = ProcessPool()
    pool.submit_call(0, time.sleep, (0.2,), math.inf)
    while not (finished := pool.wait_for_result(1)):
        pass
    assert finished[1].blocked_s > 0
    assert finished[1].elapsed_s >= 0.2
    assert finished[1].startup_s > 0
    del pool
    assert psutil.Process().children() == expected_children


def test_blocked_time_excludes_cpu_and_run_queue():
    end = ClockReading(wall_s=10, cpu_s=2, thread_cpu_s=2, children_cpu_s=0, queued_s=7)
    assert end.compute_blocked_s(ClockReading(0, 0, 0, 0, 0)) == 1


def test_gc_thresholds_overlapping_jobs_are_restored():
    expected = gc.get_threshold()
    first, second = reduce_gc_frequency(), reduce_gc_frequency()
    first.__enter__()
    second.__enter__()
    first.__exit__(None, None, None)
    second.__exit__(None, None, None)
    assert gc.get_threshold() == expected
