"""A real scheduler and workers on loopback."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from dask_jobqueue import SLURMCluster
from distributed import Client, LocalCluster
from misbehaving import wait_for_exit

import algofit
from algofit.cli import main

LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
# Dask leaves some sockets and pipes to the garbage collector.
pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture(scope="module")
def client():
    cluster = LocalCluster(n_workers=2, threads_per_worker=1, silence_logs=50, **LOOPBACK)
    with cluster, cluster.get_client() as client:
        yield client


def test_tune_killed_dask_worker_repeats_run_without_failure(client, tmp_path):
    @algofit.family(x=(0, 9))
    def compute_distance(instance, x=0):
        if x and not (tmp_path / "killed").exists():
            (tmp_path / "killed").write_text(str(os.getppid()))
            os.kill(os.getppid(), signal.SIGKILL)
            time.sleep(600)
        return abs(x - 6) + instance

    workers = set(client.run(os.getpid).values())
    fit = algofit.tune(compute_distance, range(20), max_runs=150, cluster=client)
    assert int((tmp_path / "killed").read_text()) in workers
    assert {run.status for run in fit.runs} == {"ok"}
    assert (fit.parameters, fit.job.jobs) == ({"x": 6}, 2)


def test_exact_search_with_scheduler_address_equals_local_result(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algofit.generate("knapsack", "in", count=10)
    starts, start = [], Client.start
    monkeypatch.setattr(
        Client,
        "start",
        lambda client_instance, **options: starts.append(start(client_instance, **options)),
    )
    assert main(f"tune knapsack in --out fit --cluster {client.scheduler.address}".split()) == 0
    assert len(starts) == 1
    assert algofit.load("fit").test == algofit.tune("knapsack", "in").test


def test_cluster_killed_job_terminates_its_run(client, tmp_path):
    (tmp_path / "space.pcs").write_text("x {1} [1]")
    command = "sh -c 'echo $$ > pid; exec sleep 600' {x} {instance}"
    flags = ["--space", "space.pcs", "--command", command, "--cluster", client.scheduler.address]
    words = [sys.executable, "-m", "algofit", "run", "command", "space.pcs", *flags]
    with subprocess.Popen(words, cwd=tmp_path) as job:
        while job.poll() is None and not (tmp_path / "pid").exists():
            time.sleep(0.1)
        job.kill()
    assert wait_for_exit(int((tmp_path / "pid").read_text()))


def test_documented_example_creates_slurm_job_script(monkeypatch):

    manual = (Path(__file__).parents[2] / "docs/cluster.md").read_text()
    scripts = []
    monkeypatch.setattr(SLURMCluster, "scale", lambda *_, **__: None)
    monkeypatch.setattr(
        algofit,
        "tune",
        lambda *_, cluster, **__: scripts.append(cluster.job_script()),
        raising=False,
    )
    example = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
    loopback = f"SLURMCluster(scheduler_options={LOOPBACK}, "
    exec(example.replace("SLURMCluster(", loopback), {})
    assert "#SBATCH --cpus-per-task=16" in scripts[0]
    assert "--nthreads 16" in scripts[0]


def test_cluster_later_job_imports_edited_module(client, tmp_path, monkeypatch):
    @algofit.family(x=(0, 1))
    def get_level(instance, x=0):
        import edited

        return edited.LEVEL

    monkeypatch.syspath_prepend(tmp_path)
    for value in (1, 2000):
        (tmp_path / "edited.py").write_text(f"LEVEL = {value}")
        outcomes = algofit.run(get_level, range(6), cluster=client).values()
        assert {outcome.score for outcome in outcomes} == {value}
