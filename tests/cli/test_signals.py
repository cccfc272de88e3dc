"""SIGINT and SIGKILL, sent to a real job."""

import json
import random
import signal
import subprocess
import sys
import time

import psutil
import pytest
from misbehaving import wait_for_exit

import algofit


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_signaled_job_leaves_no_process_and_resumes(signal_number, tmp_path):
    algofit.generate("auction", tmp_path / "in", count=10, size=25)
    command = [
        sys.executable,
        "-m",
        "algofit",
        *["tune", "scip", "in", "--max-runs", "120", "--out", "fit", "--json"],
    ]
    log = tmp_path / "fit/runs.jsonl"
    with subprocess.Popen(
        command,
        cwd=tmp_path,
        stdout=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    ) as job:
        while not (log.exists() and log.read_text().count("\n") >= 30):
            assert job.poll() is None
            time.sleep(0.01)
        workers = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(signal_number)
        printed = job.communicate()[0]
    assert workers
    assert all(wait_for_exit(worker.pid) for worker in workers)
    if signal_number == signal.SIGINT:
        assert job.returncode == 130
        assert json.loads(printed)["job"]["interrupted"]
        assert (tmp_path / "fit/scip.set").exists()

    before = log.read_text()
    resumed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert "Resuming" in resumed.stderr
    assert log.read_text().startswith(before[: before.rfind("\n")])
    fit = json.loads(resumed.stdout)
    assert (fit["job"]["interrupted"], fit["test"]["instances"]) == (False, 5)
    assert fit["search"]["runs"] <= 120


TARGET = """
import time, zlib, algofit

@algofit.family(x=(0.0, 1.0), n=(1, 50), kind=["a", "b", "c"])
def cost(path, seed, x=0.1, n=3, kind="a"):
    time.sleep(0.003)
    noise = zlib.crc32(repr((path.name, seed, x, n, kind)).encode()) / 2**32
    return (x - 0.7) ** 2 + abs(n - 20) / 50 + 0.2 * (kind != "c") + 0.1 * noise
"""


def test_job_killed_twenty_times_matches_uninterrupted_job(tmp_path):
    (tmp_path / "target.py").write_text(TARGET)
    (tmp_path / "in").mkdir()
    for number in range(40):
        (tmp_path / f"in/{number}").write_text(str(number))
    command = [sys.executable, "-m", "algofit", "tune", "target.py:cost", "in", "--jobs", "1"]
    command += ["--max-runs", "150", "--out"]
    subprocess.run([*command, "uninterrupted"], cwd=tmp_path, capture_output=True, check=True)
    uninterrupted, log = algofit.load(tmp_path / "uninterrupted"), tmp_path / "killed/runs.jsonl"
    for line_count in sorted(random.Random(0).sample(range(1, len(uninterrupted.runs)), 20)):
        with subprocess.Popen([*command, "killed"], cwd=tmp_path, stderr=subprocess.DEVNULL) as job:
            while job.poll() is None and not (
                log.exists() and log.read_text().count("\n") >= line_count
            ):
                time.sleep(0.001)
            job.kill()
    subprocess.run([*command, "killed"], cwd=tmp_path, capture_output=True, check=True)
    resumed_fit = algofit.load(tmp_path / "killed")
    assert (resumed_fit.parameters, resumed_fit.certificate) == (
        uninterrupted.parameters,
        uninterrupted.certificate,
    )
    assert [(r.changes, r.seed) for r in resumed_fit.runs] == [
        (r.changes, r.seed) for r in uninterrupted.runs
    ]
