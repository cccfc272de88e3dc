"""Instances of three kinds, each with a planted best configuration."""

import json
from dataclasses import dataclass, replace
from typing import ClassVar

import networkx as nx
import pytest

import algofit
from algofit.cli import main
from algofit.core.metric import Metric
from algofit.core.outcome import Outcome
from algofit.core.space import Choice, Space
from algofit.problems.anything import AnyObject
from algofit.search.racing import RacingSearch
from algofit.search.task import SearchDetails, SearchResult
from algofit.selection.hydra import Hydra

INSTANCES = [(number % 3, number) for number in range(45)]
BEST_CONFIGURATIONS = [{"a": "q", "b": "s"}, {"a": "r", "b": "q"}, {"a": "s", "b": "r"}]


@dataclass(frozen=True)
class PlantedSolver:
    """Reports 1 s for the best configuration, doubled for each parameter that differs from it."""

    name: ClassVar = "planted"
    problem: ClassVar = AnyObject()
    metric: ClassVar = Metric("time", "minimize", "geometric", "time")
    space: ClassVar = Space(Choice("a", tuple("pqrs")), Choice("b", tuple("pqrs")))
    demo: ClassVar = None

    def run(self, data, setting, seed, time_limit_s):
        seconds = 2.0 ** sum(
            setting[name] != value for name, value in BEST_CONFIGURATIONS[data[0]].items()
        )
        status = "ok" if seconds <= time_limit_s else "timeout"
        return Outcome(min(seconds, time_limit_s), status, min(seconds, time_limit_s))


@algofit.family(x=(0.0, 1.0))
def distance(instance, x=0.0):
    return abs(x - (0.1, 0.5, 0.9)[instance[0]])


def get_kind_feature(instance):
    return {"kind": instance[0]}


def tune_planted(**overrides):
    job = {"portfolio": 3, "features": get_kind_feature, "max_runs": 600, "jobs": 1} | overrides
    return algofit.tune(PlantedSolver(), INSTANCES, **job)


def list_configurations(fit):
    return sorted((member.setting for member in fit.algorithm.members), key=str)


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return tune_planted(out=tmp_path_factory.mktemp("planted"))


def test_tune_portfolio_finds_best_configuration_for_each_kind(fit):
    assert list_configurations(fit) == BEST_CONFIGURATIONS
    assert (fit.test.baseline, fit.test.fitted) == pytest.approx((4, 1), rel=0.05)
    assert fit.certificate.verdict == "better"
    assert fit.search.runs <= 600


def test_tune_portfolio_later_rounds_cap_runs_at_portfolio_time(fit):
    plan = json.loads((fit.folder / "portfolio.json").read_text())
    to_beat = plan["rounds"][2]["to_beat"]
    third = [run for run in fit.runs if run.round == 3 and run.digest in to_beat]
    assert third
    assert all(run.cap_s <= to_beat[run.digest] for run in third)


def test_tune_portfolio_uses_held_out_instances_only_in_test():
    seen = set()

    def record_features(instance):
        seen.add(instance)
        return get_kind_feature(instance)

    class StageObserver(algofit.Progress):
        def stage(self, text):
            if text.startswith("Testing"):
                self.before_test = set(seen)

    observer, held_out = StageObserver(), INSTANCES[:12]
    fit = tune_planted(features=record_features, test=held_out, progress=observer)
    assert observer.before_test == set(INSTANCES[12:])
    tested = {run.digest for run in fit.runs if run.stage == "test"}
    assert len(tested) == 12
    assert not tested & {*fit.trained_on, *(r.digest for r in fit.runs if r.stage != "test")}


def test_tune_portfolio_computes_training_features_once():
    seen = []
    tune_planted(
        features=lambda i: seen.append(i) or get_kind_feature(i), test=INSTANCES[:12], max_runs=200
    )
    assert {seen.count(instance) for instance in INSTANCES[12:]} == {1}


def test_tune_portfolio_constant_features_finds_all_configurations():
    fit = tune_planted(features=lambda _: {"same": 1}, max_runs=2000)
    assert list_configurations(fit) == BEST_CONFIGURATIONS


def test_tune_portfolio_homogeneous_instances_returns_single_configuration():
    instances = [(0, number) for number in range(30)]
    fit = algofit.tune(PlantedSolver(), instances, portfolio=3, features=list, max_runs=600, jobs=1)
    assert (fit.family, fit.parameters) == ("planted", BEST_CONFIGURATIONS[0])
    assert fit.certificate.verdict == "better"
    assert any("configurations found: 1 of 3" in note for note in fit.notes)


class HangingSolver(PlantedSolver):
    """Every tuned configuration times out on instances of kind 3, which the baseline solves."""

    def run(self, data, setting, seed, time_limit_s):
        if data[0] < 3:
            return super().run(data, setting, seed, time_limit_s)
        if setting == self.space.build_configuration():
            return Outcome(1.0, "ok", 1.0)
        return Outcome(time_limit_s, "timeout", time_limit_s)


@pytest.mark.parametrize("names", [["setting 1"], ["setting 1", "setting 2"]])
def test_tune_portfolio_training_regression_keeps_baseline(monkeypatch, names):
    monkeypatch.setattr(Hydra, "run_rounds", lambda *_: None)
    monkeypatch.setattr(
        Hydra, "configurations", dict(zip(names, BEST_CONFIGURATIONS, strict=False))
    )
    monkeypatch.setattr(
        Hydra,
        "get_first_result",
        lambda _: SearchResult((*BEST_CONFIGURATIONS[0].items(),), SearchDetails("racing")),
    )
    options = {"test": INSTANCES[:12], "max_runs": 600, "time_limit": 100, "jobs": 1}
    fit = algofit.tune(
        HangingSolver(),
        [*INSTANCES[12:], (3, 0)],
        portfolio=2,
        features=get_kind_feature,
        **options,
    )
    assert (fit.family, fit.parameters) == ("planted", {"a": "p", "b": "p"})
    assert any("rejected: it fails" in note for note in fit.notes)


class CrashingSolver(PlantedSolver):
    """The best configuration for kind 0 crashes on one training instance of that kind."""

    def run(self, data, setting, seed, time_limit_s):
        if data == (0, 30) and setting == BEST_CONFIGURATIONS[0]:
            return Outcome(None, "crashed")
        return super().run(data, setting, seed, time_limit_s)


def test_tune_portfolio_selected_member_crashes_in_training_keeps_baseline(monkeypatch):
    monkeypatch.setattr(Hydra, "run_rounds", lambda *_: None)
    monkeypatch.setattr(
        Hydra,
        "configurations",
        {"setting 1": BEST_CONFIGURATIONS[0], "setting 2": BEST_CONFIGURATIONS[1]},
    )
    instances = [(number % 2, number) for number in range(12, 92)]
    options = {"test": INSTANCES[:12], "max_runs": 600, "time_limit": 5, "jobs": 1}
    fit = algofit.tune(
        CrashingSolver(), instances, portfolio=2, features=get_kind_feature, **options
    )
    assert fit.run((0, 30)).status == "ok"


def test_tune_portfolio_single_member_reports_training_score_and_round_notes(monkeypatch):
    get_result = RacingSearch.get_result
    monkeypatch.setattr(
        RacingSearch, "get_result", lambda search: replace(get_result(search), notes=["Reverted."])
    )
    instances = [(0, number) for number in range(30)]
    fit = algofit.tune(
        PlantedSolver(), instances, portfolio=2, features=get_kind_feature, max_runs=300, jobs=1
    )
    assert (fit.train.baseline, fit.train.fitted) == pytest.approx((4, 1))
    assert "Round 1: Reverted." in str(fit)


def test_tune_portfolio_mixed_clusters_finds_exact_optima():
    fit = algofit.tune(
        distance, INSTANCES, portfolio=3, features=lambda i: [i[0], i[1] % 7], jobs=1
    )
    assert [configuration["x"] for configuration in list_configurations(fit)] == pytest.approx(
        [0.1, 0.5, 0.9]
    )
    assert fit.test.fitted == pytest.approx(0, abs=1e-6)


def test_tune_portfolio_exact_family_with_built_in_features_round_trips(tmp_path):
    graphs = [nx.gnp_random_graph(30, (0.1, 0.5)[seed % 2], seed) for seed in range(24)]
    for graph in graphs:
        nx.set_node_attributes(graph, {v: 1 + v % 7 for v in graph}, "weight")
    fit = algofit.tune("mwis", graphs, portfolio=2, jobs=1, out=tmp_path)
    assert not any(run.stage == "race" for run in fit.runs)
    assert algofit.load(tmp_path).run(graphs[0]).score == fit.run(graphs[0]).score


@pytest.mark.parametrize("stop", ["Tuning setting 1", "Tuning setting 2", "Running every"])
def test_tune_portfolio_interrupted_resumes_to_same_portfolio(fit, tmp_path, stop):
    class InterruptingProgress(algofit.Progress):
        ticks = None

        def note(self, text):
            self.ticks = 10 if text.startswith(stop) else self.ticks

        stage = note

        def tick(self, runs, used_s, budget_s):
            if self.ticks == 0:
                raise KeyboardInterrupt
            self.ticks = self.ticks and self.ticks - 1

    with pytest.raises(algofit.Interrupted):
        tune_planted(out=tmp_path, progress=InterruptingProgress())
    resumed = tune_planted(out=tmp_path)
    assert list_configurations(resumed) == list_configurations(fit)
    assert len(resumed.runs) == len(fit.runs)


def test_cli_portfolio_of_command_on_cnf_files_beats_baseline(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in").mkdir()
    for number in range(24):
        clause = ("1 2 0\n", "1 2 3 0\n")[number % 2]
        (tmp_path / f"in/{number}.cnf").write_text(f"c {number}\np cnf 3 1\n{clause}")
    (tmp_path / "space.pcs").write_text("width {1, 2, 3} [1]\n")
    (tmp_path / "solve.sh").write_text('grep -c "$2 0" "$1"; true\n')
    arguments = ["tune", "command", "in", "--command", "sh solve.sh {instance} {width}"]
    arguments += [
        "--space",
        "space.pcs",
        "--score-pattern",
        r"(\d+)",
        "--maximize",
        "--portfolio",
        "2",
    ]
    assert main([*arguments, "--max-runs=200", "--jobs=1", "--json"]) == 0
    record = json.loads(capsys.readouterr().out)
    assert (record["test"]["baseline"], record["test"]["fitted"]) == (0, 1)


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ({"features": None}, "give `features"),
        ({"features": lambda _: 1 / 0}, "fails on every instance"),
        ({"portfolio": 1}, "`portfolio=1`"),
        ({"portfolio": None}, "add `portfolio"),
        ({"epsilon": 1.0}, "omit `portfolio`"),
        ({"max_runs": 10}, "too few"),
    ],
)
def test_tune_portfolio_invalid_arguments_raise_before_any_run(
    tmp_path, arguments, expected_message
):
    with pytest.raises(algofit.InputError, match=expected_message):
        tune_planted(out=tmp_path, **arguments)
    assert not (tmp_path / "runs.jsonl").exists()


def test_load_portfolio_with_user_code_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(
        "import algofit\n"
        "@algofit.family(x=(0.0, 1.0))\n"
        "def miss(instance, x=0.0):\n"
        "    return abs(x - (0.25, 0.75)[instance % 2])\n"
        "def parity(instance):\n"
        "    return [instance % 2]\n"
    )
    code_references, out = ["mine.py:miss", "mine.py:parity"], tmp_path / "fit"
    algofit.tune(
        code_references[0], range(30), portfolio=2, features=code_references[1], jobs=1, out=out
    )
    assert algofit.load(out, code=code_references).run(101).score == pytest.approx(0, abs=1e-6)
