from types import SimpleNamespace

import psutil
from misbehaving import FaultyFamily, wait_for_exit

import algofit
from algofit.runs import processes


def run_faulty_family(*orders, **arguments):
    wrapped = [SimpleNamespace(order=order) for order in orders]
    return list(algofit.run(FaultyFamily(), wrapped, jobs=1, **arguments).values())


def test_process_pool_crash_fails_only_one_run():
    *crashes, success = run_faulty_family("segfault", "exit", "memory", "fine")
    assert [crash.status for crash in crashes] == ["crashed"] * 3
    assert "Segmentation fault" in crashes[0].message
    assert "exit code 3 (licence expired)" in crashes[1].message
    assert "MemoryError" in crashes[2].message
    assert success.status == "ok"


def test_process_pool_timeout_kills_solver_and_children(tmp_path):
    before = psutil.Process().children()
    outcomes = run_faulty_family("spin", f"hang {tmp_path}/pid", "fine", time_limit=0.1)
    assert [outcome.status for outcome in outcomes] == ["timeout", "timeout", "ok"]
    assert wait_for_exit(int((tmp_path / "pid").read_text()))
    assert psutil.Process().children() == before


def test_process_pool_low_memory_kills_largest_worker(monkeypatch):
    monkeypatch.setattr(
        processes.psutil, "virtual_memory", lambda: SimpleNamespace(available=1, total=10**9)
    )
    (outcome,) = run_faulty_family("spin")
    assert (outcome.status, outcome.message) == ("crashed", "out of memory")
