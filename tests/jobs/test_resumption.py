import errno
import itertools
import json
import os
from pathlib import Path

import numpy as np
import pytest

import algofit
from algofit import InputError
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.jobs.monitors import find_mismatch
from algofit.runs.log import LogEntry, read_entries

QUALITY = Metric("score", "minimize", worst=None)
TIME = Metric("CPU time", "minimize", "par10", "time")


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").mkdir()
    for index in range(8):
        Path(f"data/{index}.txt").write_text(str(index))
    Path("optimum.cfg").write_text("3")


def tune_script(script, arguments="", max_runs=6):
    Path("target.sh").write_text(script)
    return algofit.tune(
        "command",
        "data",
        command=f"sh -e target.sh {{instance}} {{x}} {arguments}",
        space={"x": [1, 3, 7]},
        score_pattern=r"cost: (\d+)",
        max_runs=max_runs,
        jobs=1,
        out="fit",
    )


def run_at_call(call_number, statement):
    """Return a script that runs `statement` in one call, and scores its instance's content."""
    condition = f'[ "$(wc -l < calls)" -eq {call_number} ]'
    return f'echo >> calls; if {condition}; then {statement}; fi; echo "cost: $(cat "$1")"'


READ_OPTIMUM = 'n=$(($2 - $(cat optimum.cfg))); echo "cost: $((n * n))"'


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("--config=optimum.cfg", "current content of optimum.cfg"), ("", "runs are out of date")],
)
def test_tune_changed_input_file_rejects_logged_runs(arguments, expected, caplog):
    first = tune_script(READ_OPTIMUM, arguments)
    assert tune_script(READ_OPTIMUM, arguments).runs == first.runs
    assert "Returning the stored fit in fit" in caplog.text
    Path("optimum.cfg").write_text("7")
    for max_runs in (6, 12):
        with pytest.raises(InputError, match=expected):
            tune_script(READ_OPTIMUM, arguments, max_runs)


@pytest.mark.parametrize("is_present", [False, True])
def test_tune_command_with_output_file_resumes(is_present):
    if is_present:
        Path("solver.log").write_text("old")
    script = f"echo $$ >> solver.log; {READ_OPTIMUM}"
    first = tune_script(script, "--log=solver.log")
    second = tune_script(script, "--log=solver.log", max_runs=12)
    assert second.runs[: len(first.runs)] == first.runs


def test_tune_named_file_changed_during_job_raises():
    with pytest.raises(InputError, match=r"optimum\.cfg: .* changed during the job"):
        tune_script(run_at_call(3, "echo 7 > optimum.cfg"), "optimum.cfg")
    assert len(read_entries(Path("fit/runs.jsonl"))) == 2


@pytest.mark.parametrize("statement", ['echo 1000 > "$1"', 'rm "$1"'])
def test_tune_instance_changed_during_job_raises_and_drops_run(statement):
    with pytest.raises(algofit.AlgofitError, match=r"data/\d\.txt: .*; restore"):
        tune_script(run_at_call(3, statement))
    assert len(read_entries(Path("fit/runs.jsonl"))) == 2


def test_tune_instance_touched_during_job_succeeds():
    assert tune_script(run_at_call(3, "touch data/*")).runs


def test_evaluate_in_memory_instance_changed_during_job_raises():
    paths = algofit.generate("knapsack", "items", count=20, size=5)
    fit = algofit.tune("knapsack", paths[:10], jobs=1)

    class EditingProgress(algofit.Progress):
        def stage(self, text):
            if text.startswith("Testing"):
                paths[-1].write_text(paths[0].read_text())

    with pytest.raises(InputError, match=f"{paths[-1].name}: changed"):
        algofit.evaluate(fit, paths[10:], jobs=1, progress=EditingProgress())


def test_tune_changed_method_of_instance_rejects_logged_runs():
    class Task:
        def __init__(self, size):
            self.size = size

    @algofit.family(x=[1, 3])
    def compute_cost(task, x=1):
        return x

    tasks = [Task(size) for size in range(3)]
    algofit.tune(compute_cost, tasks, max_runs=2, jobs=1, out="fit")
    Task.get_size = lambda task: task.size
    with pytest.raises(InputError, match="differs in its instances' code"):
        algofit.tune(compute_cost, tasks, max_runs=2, jobs=1, out="fit")


def test_tune_unverifiable_key_of_old_release_names_cause():
    tune_script(READ_OPTIMUM)
    marker = json.loads(Path("fit/job.json").read_text())
    old_marker = {"format": 1, "job": marker["job"] | {"code": "0" * 20}}
    Path("fit/job.json").write_text(json.dumps(old_marker))
    with pytest.raises(InputError, match=r"written by algofit 0\.4\.0"):
        tune_script(READ_OPTIMUM)


def make_entries(scores):
    common = {"stage": "race", "seed": 0, "metric": "", "status": "ok", "at_s": 0, "wall_s": 0.01}
    return [
        LogEntry(instance="a", digest="a", changes={"x": x}, score=score, seconds=score, **common)
        for x, score in enumerate(scores)
    ]


@pytest.mark.parametrize(
    ("metric", "repeated_scores", "is_mismatch"),
    [
        (QUALITY, [1.0], False),
        (QUALITY, [1.001], True),
        (QUALITY, [2.0, 2.01], False),
        (QUALITY, [100.0, 101.0], True),
        (TIME, [2.5], False),
        (TIME, [20.0, 20.0, 20.0, 1.0, 1.0, 1.0], False),
        (TIME, [0.1, 0.11], True),
    ],
)
def test_find_mismatch_distinguishes_change_from_noise(metric, repeated_scores, is_mismatch):
    scores = itertools.cycle(repeated_scores)
    actual = find_mismatch(make_entries([1.0] * 3), metric, lambda _: Outcome(next(scores)))
    assert (actual is not None) == is_mismatch


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "poisson"])
def test_find_mismatch_unchanged_random_target_is_rarely_rejected(distribution):
    draw = getattr(np.random.default_rng(0), distribution)
    results = [
        find_mismatch(make_entries(draw(size=3)), QUALITY, lambda _: Outcome(float(draw())))
        for _ in range(200)
    ]
    assert results.count(None) >= 198


def test_run_name_of_both_family_and_fit_raises():
    algofit.generate("knapsack", "items", count=10, size=5)
    fit = algofit.tune("knapsack", "items", jobs=1, out="knapsack")
    with pytest.raises(InputError, match=r"both a family and a fit's directory; write \./knapsack"):
        algofit.run("knapsack", "items")
    assert len(algofit.run(fit.usage("knapsack")["Shell"].split()[2], "items", jobs=1)) == 10


def test_tune_read_only_run_log_error_has_hint(monkeypatch):
    tune_script(READ_OPTIMUM)
    open_path = Path.open

    def open_read_only(path, mode="r", *arguments, **options):
        if path.parent.name == "fit" and mode not in ("r", "rb"):
            raise PermissionError(errno.EACCES, "Permission denied", str(path))
        return open_path(path, mode, *arguments, **options)

    monkeypatch.setattr(Path, "open", open_read_only)  # root ignores permission bits
    with pytest.raises(InputError, match=r"runs\.jsonl: cannot be written .* grant"):
        tune_script(READ_OPTIMUM, max_runs=12)


def test_tune_non_utf8_file_names_are_escaped():
    for path in list(Path("data").iterdir()):
        path.rename(os.fsdecode(b"data/caf\xe9" + path.name.encode()))
    tune_script(READ_OPTIMUM)
    assert algofit.load("fit").runs[0].instance.startswith(r"data/caf\xe9")


def test_tune_non_utf8_command_raises():
    with pytest.raises(InputError, match="not UTF-8"):
        tune_script(READ_OPTIMUM, os.fsdecode(b"caf\xe9.cfg"))
