"""The function family, on functions with known optima."""

import math
import os
import subprocess
import sys

import numpy as np
import pytest

import algofit
from algofit.cli import main

SCRIPT = """\
import algofit

def compute_error(target, x):
    return (float(target.read_text()) - x) ** 2

@algofit.family(x=(0.0, 10.0))
def score_estimate(instance, x=0.0):
    return compute_error(instance, x)
"""


def test_tune_optimizes_each_parameter_type_and_passes_only_active_ones():
    @algofit.family(
        rate=(1e-5, 1.0, "log"),
        depth=(1, 20),
        shape=[abs, np.square],
        power=(0.0, 1.0),
        when={"power": {"shape": np.square}},
        forbidden=[{"depth": 12}],
        maximize=True,
    )
    def compute_quality(instance, rate=0.5, depth=3, shape=abs, power=None):
        assert type(depth) is int
        assert depth != 12
        assert (power is None) == (shape is abs)
        return instance - abs(math.log10(rate) + 3) - abs(depth - 12) / 4 + (shape is np.square)

    fit = algofit.tune(compute_quality, range(20), max_runs=900, jobs=1)
    assert not any(run.status != "ok" for run in fit.runs)
    assert fit.parameters["rate"] == pytest.approx(1e-3, rel=0.5)
    assert (fit.parameters["depth"] in (11, 13), fit.parameters["shape"]) == (True, "square")
    assert fit.baseline == {"rate": 0.5, "depth": 3, "shape": "abs"}
    assert fit.run(100).score > compute_quality(100) + 4


def test_cli_tunes_function_file_and_fit_requires_code_argument(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "target.py").write_text(SCRIPT)
    (tmp_path / "in").mkdir()
    for number in range(20):
        (tmp_path / "in" / str(number)).write_text(str(6 + number / 100))
    command = [
        "tune",
        "target.py:score_estimate",
        "in",
        "--max-runs",
        "300",
        "--jobs",
        "1",
        "--out",
        "fit",
    ]
    assert main(command) == 0
    assert algofit.load("fit").parameters["x"] == pytest.approx(6.1, abs=0.3)
    assert main(["run", "fit", "in/0"]) == 2
    assert main(["run", "fit", "in/0", "--code", "target.py:score_estimate"]) == 0
    assert main(["evaluate", "fit", "in", "--code", "target.py:score_estimate"]) == 0
    assert (
        algofit.run(algofit.load("fit"), "in/0", code="target.py:score_estimate")["in/0"].status
        == "ok"
    )
    (tmp_path / "target.py").write_text(
        SCRIPT.replace("compute_error(instance, x)", "-compute_error(instance, x)")
    )
    capsys.readouterr()
    assert main(command) == 2
    assert "differs in its code" in capsys.readouterr().err


def test_tune_bounded_score_on_string_instances_gives_proved_interval():
    @algofit.family(cut=(0, 9), maximize=True, bounds=(0, 10))
    def count_suffix_characters(word, cut=9):
        return len(word[cut:])

    fit = algofit.tune(
        count_suffix_characters, [f"word{n:06}" for n in range(300)], max_runs=60, jobs=1
    )
    utility = fit.certificate.utility
    assert 0 < utility.lower < fit.certificate.gain / 10 <= utility.upper


def test_tune_unbounded_score_penalizes_crashing_configuration():
    @algofit.family(may_crash=[False, True])
    def compute_cost(instance, may_crash=False):
        return 1000 * instance / (instance % 4 if may_crash else 1)

    fit = algofit.tune(compute_cost, range(1, 40), max_runs=80, jobs=1)
    assert fit.parameters == {"may_crash": False}
    assert any("ZeroDivisionError" in run.message for run in fit.runs)


def test_run_passes_seed_and_enforces_time_limit():
    @algofit.family(forever=[False, True])
    def loop_or_return_seed(instance, seed, forever=False):
        while forever:
            pass
        return seed

    results = [
        algofit.run(loop_or_return_seed, [0], set={"forever": f}, time_limit=0.05, seed=7)
        for f in (0, 1)
    ]
    assert [(o.status, o.score) for e in results for o in e.values()] == [
        ("ok", 7),
        ("timeout", None),
    ]


@pytest.mark.parametrize(
    ("domains", "message"),
    [
        ({"x": (2.0, 3.0)}, "x=1 is not allowed"),
        ({"x": ("a", "b")}, "two finite bounds"),
        ({"x": (1, 2, 3)}, "not a range"),
        ({"y": (1, 2)}, "cannot be called"),
    ],
)
def test_family_invalid_domain_raises_input_error(domains, message):
    with pytest.raises(algofit.InputError, match=message):
        algofit.tune(algofit.family(**domains)(lambda instance, x=1: x), range(9))


def test_run_space_argument_keeps_function_defaults_and_passes_none():
    decorated = algofit.family()(lambda instance, k=2, depth=None: k * (depth is None))
    (outcome,) = algofit.run(decorated, [0], space={"k": (1, 99), "depth": [3, None]}).values()
    assert outcome.score == 2


def test_adopt_object_with_set_has_same_digest_for_any_hash_seed():
    line = "from algofit.problems.anything import *; print(AnyObject().adopt([set('abcd')], ''))"
    environments = (os.environ | {"PYTHONHASHSEED": seed} for seed in "12")
    assert (
        len({subprocess.check_output([sys.executable, "-c", line], env=e) for e in environments})
        == 1
    )
