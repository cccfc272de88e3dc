"""Cross-checking the answers of the algorithms that ``select`` runs."""

import shutil
from dataclasses import dataclass, replace
from typing import ClassVar

import pytest

import algofit
from algofit.core.metric import Metric
from algofit.core.outcome import Answer, Outcome
from algofit.core.space import Real, Space
from algofit.problems.anything import AnyFile


@dataclass(frozen=True)
class Solver:
    """Reports one time for small instances and another for large ones, and may answer wrongly."""

    small_s: float
    large_s: float
    wrong_from: int = 1000
    is_implicit: bool = False

    name: ClassVar = "solver"
    problem: ClassVar = AnyFile()
    metric: ClassVar = Metric("time", "minimize", "par10", "time")
    space: ClassVar = Space(Real("unused", 0, 1, 0))
    demo: ClassVar = None

    def run(self, data, setting, seed, time_limit_s):
        size = int(data.read_text())
        seconds = self.small_s if size % 2 else self.large_s
        claim = "UNSAT" if size >= self.wrong_from else "SAT"
        answer = Answer("unknown", claim=claim, is_implicit=self.is_implicit)
        return Outcome(seconds, seconds=seconds, answer=answer)


SOLVERS = {"a": Solver(1, 5), "b": Solver(6, 1), "unsound": Solver(0.1, 0.1, wrong_from=9)}


@pytest.fixture
def instances(tmp_path):
    (directory := tmp_path / "data").mkdir()
    for size in range(16):
        (directory / f"{size}.txt").write_text(str(size))
    return directory


def select_solver(instances, solvers, **options):
    options |= {"split": "last", "time_limit": 10, "jobs": 1}
    return algofit.select(
        instances, algorithm=solvers, features=lambda path: [int(path.read_text()) % 2], **options
    )


@pytest.mark.parametrize("order", [("unsound", "a", "b"), ("b", "a", "unsound")])
def test_select_outvoted_algorithm_is_excluded_in_any_order(instances, order):
    fit = select_solver(instances, {name: SOLVERS[name] for name in order})
    assert fit.selection.rule.algorithms == ["a", "b"]
    assert any("unsound is never selected" in note for note in fit.notes)
    assert fit.run(instances / "15.txt").answer.claim == "SAT"


@pytest.mark.parametrize(
    ("solvers", "options", "expected"),
    [
        ({name: SOLVERS[name] for name in ("unsound", "a")}, {}, "no strict majority"),
        ({name: SOLVERS[name] for name in ("a", "unsound")}, {}, "no strict majority"),
        (SOLVERS, {"set": {"algorithm": "unsound"}}, "the baseline unsound gives a wrong answer"),
        ({"a": Solver(1, 5, wrong_from=11), "b": Solver(6, 1)}, {}, "no strict majority"),
        ({name: Solver(1, 5, is_implicit=True) for name in "ab"}, {}, "may exit early"),
    ],
    ids=["wrong first", "wrong last", "wrong baseline", "wrong only held out", "constant output"],
)
def test_select_undecidable_answers_raise_input_error(instances, solvers, options, expected):
    with pytest.raises(algofit.InputError, match=expected):
        select_solver(instances, solvers, **options)


class CensoredSolver(Solver):
    metric: ClassVar = Metric("cost", "minimize", worst=None)

    def run(self, data, setting, seed, time_limit_s):
        outcome = super().run(data, setting, seed, time_limit_s)
        return replace(outcome, score=None, status="timeout") if outcome.score == 5 else outcome


def test_select_quality_censored_by_automatic_limit_raises_input_error(instances):
    solvers = {"a": CensoredSolver(1, 5), "b": CensoredSolver(6, 1)}
    with pytest.raises(algofit.InputError, match="a has no score within the automatic time limit"):
        algofit.select(instances, algorithm=solvers, features=lambda _: [1], jobs=1)


@pytest.mark.skipif(not shutil.which("sh"), reason="needs a shell")
def test_select_command_members_agree_across_answer_aliases_and_store_no_secret(
    instances, tmp_path
):
    (tmp_path / "space.pcs").write_text("x categorical {1, 2} [1]")
    commands = {}
    for name, word in (("short", "SAT"), ("long", "SATISFIABLE")):
        (script := tmp_path / f"{name}.sh").write_text(f"echo s {word}")
        commands[name] = f"sh {script} {{instance}} {{x}} --api-key=k3y0123456789abc"
        options = {"command": commands[name], "answer_pattern": r"^s (\w+)", "max_runs": 6}
        options |= {"space": tmp_path / "space.pcs", "out": tmp_path / name, "time_limit": 10}
        algofit.tune("command", instances / "1.txt", jobs=1, **options)
    members, codes = [tmp_path / name for name in commands], list(commands.values())
    fit = select_solver(instances, members, code=codes, out=tmp_path / "fit")
    assert [algorithm.crashes for algorithm in fit.selection.algorithms] == [0, 0]
    assert not [path for path in fit.folder.iterdir() if b"k3y0123456789abc" in path.read_bytes()]

    (tmp_path / "long.sh").write_text("echo s SAT")
    with pytest.raises(algofit.InputError, match="another"):
        select_solver(instances, members, code=codes, out=tmp_path / "fit")
