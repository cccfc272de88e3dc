import io
import json
import math
import runpy
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import algofit
from algofit.cli import main
from algofit.core.registry import make_family
from algofit.online_tuning.feedback import _find_enclosing_piece
from algofit.online_tuning.learner import Learner
from algofit.pieces.sweep import sweep_parameter
from algofit.testing import check_family

FEEDBACKS = ["full", "semi-bandit", "bandit"]


def generate_knapsacks(count, seed=0):
    rng = np.random.default_rng(seed)
    return [algofit.Knapsack(rng.random(15), 1 + 9 * rng.random(15), 20) for _ in range(count)]


def generate_auctions(count, seed=0):
    return np.random.default_rng(seed).uniform(0, 100, (count, 2)).round(2).tolist()


@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize(
    ("family", "generate_instances"),
    [("knapsack", generate_knapsacks), ("reserve", generate_auctions)],
)
def test_summary_totals_match_direct_runs_and_regret_is_within_bound(
    family, generate_instances, feedback
):
    stream, tuner = generate_instances(150), algofit.online(family, feedback=feedback, audit=True)
    played = [(tuner.suggest(), tuner.run(instance).score) for instance in stream]
    summary = tuner.summary()

    def compute_total(configuration):
        return sum(o.score for o in algofit.run(family, stream, set=configuration, jobs=1).values())

    for (configuration, score), instance in list(zip(played, stream, strict=True))[::30]:
        assert [o.score for o in algofit.run(family, [instance], set=configuration).values()] == [
            score
        ]
    assert summary.total == pytest.approx(sum(score for _, score in played))
    assert summary.baseline_total == pytest.approx(compute_total({}))
    assert summary.best_fixed_total == pytest.approx(compute_total(summary.best_fixed))
    offline = algofit.tune(family, stream, test=generate_instances(1, seed=1))
    assert summary.best_fixed_total == pytest.approx(150 * offline.train.fitted)
    assert summary.regret == pytest.approx(summary.best_fixed_total - summary.total)
    assert summary.history[-1][1] == pytest.approx(summary.regret)
    assert summary.regret < summary.dispersion.bound


def test_dispersion_counts_rounds_with_discontinuity_near_optimum():
    stream, family = generate_knapsacks(80), make_family("knapsack")
    summary = algofit.online("knapsack", stream).summary()
    jumps = [sweep_parameter(family, data, {}, family.space["rho"]).edges[1:-1] for data in stream]
    for dispersion in summary.dispersions:
        assert dispersion.k == sum(
            any(abs(edges - summary.best_fixed["rho"]) <= dispersion.w) for edges in jumps
        )


def test_find_enclosing_piece_matches_full_sweep():
    family, rng = make_family("knapsack"), np.random.default_rng(0)
    for data in generate_knapsacks(40):
        point, rho = rng.uniform(0, 3), family.space["rho"]
        expected = sweep_parameter(family, data, {}, rho).get_piece(point)
        assert (
            _find_enclosing_piece(family, data, {"rho": point}, rho).edges.tolist()
            == expected.edges.tolist()
        )


@pytest.mark.parametrize("forget", [False, True])
@pytest.mark.parametrize("feedback", FEEDBACKS)
@pytest.mark.parametrize(
    ("family", "generate_instances"),
    [("knapsack", generate_knapsacks), ("reserve", generate_auctions)],
)
def test_tuner_restored_continues_identically(
    tmp_path, family, generate_instances, feedback, forget
):
    stream, options = (
        generate_instances(60),
        {"feedback": feedback, "forget": forget, "audit": True},
    )
    uninterrupted = algofit.online(family, stream, **options)
    first = algofit.online(family, stream[:25], **options)
    first.suggest()
    first.folder = tmp_path
    first.run(stream[25])
    second = algofit.Tuner.load(tmp_path)
    for instance in stream[26:]:
        second.run(instance)
    assert second.suggest() == uninterrupted.suggest()
    assert second.summary().model_dump_json() == uninterrupted.summary().model_dump_json()


def play_peaked_rounds(tuner, round_count, peak, rng):
    """Reward 1 on a random interval around `peak`; return the mean reward of the last third."""
    rewards = []
    for _ in range(round_count):
        low, high = peak + rng.uniform([-0.15, 0.05], [-0.05, 0.15])
        rewards.append(float(low <= tuner.suggest()["p"] < high))
        tuner.observe(rewards[-1], landscape=([0, low, high, 1], [0, 1, 0]))
    return np.mean(rewards[-round_count // 3 :])


@pytest.mark.parametrize("feedback", FEEDBACKS)
def test_tuner_forgetting_after_shift_beats_best_fixed_configuration(feedback):
    regrets, rng = [], np.random.default_rng(0)
    for forget in (False, True):
        tuner = algofit.online(
            space={"p": (0.0, 1.0)}, maximize=True, feedback=feedback, forget=forget, audit=True
        )
        assert play_peaked_rounds(tuner, 700, 0.2, rng) > 0.6
        play_peaked_rounds(tuner, 700, 0.8, rng)
        regrets.append(tuner.summary().regret)
    assert regrets[1] < min(regrets[0], -200)


def test_tuner_bandit_feedback_learns_mixed_parameter_types():
    space = {"x": (0.0, 1.0), "n": (1, 200), "kind": ["a", "b", "c"]}
    tuner = algofit.online(space=space)
    for _ in range(1500):
        configuration = tuner.suggest()
        assert type(configuration["n"]) is int
        tuner.observe(
            abs(configuration["x"] - 0.9)
            + abs(configuration["n"] - 30) / 200
            + (configuration["kind"] != "c")
        )
    actual = tuner.parameters
    assert (actual["x"], actual["n"]) == (pytest.approx(0.9, abs=0.15), pytest.approx(30, abs=30))
    assert actual["kind"] == "c"
    assert "for each parameter separately" in str(tuner)


@pytest.mark.parametrize("feedback", FEEDBACKS[:2])
def test_tuner_traced_quadratic_function_learns_both_parameters(feedback):
    @algofit.family(a=(0.0, 2.0), b=(0.0, 2.0))
    def loss(target, a=0.1, b=1.9):
        return (a - target) ** 2 + (0 if abs(b - 0.5) < 0.2 * target else 1)

    targets = np.random.default_rng(0).uniform(1.2, 1.4, 150).tolist()
    actual = algofit.online(loss, targets, feedback=feedback).parameters
    assert (actual["a"], actual["b"]) == pytest.approx((1.3, 0.5), abs=0.25)


def test_tuner_untraceable_function_uses_bandit_feedback():
    @algofit.family(a=(0.0, 2.0))
    def loss(target, a=0.1):
        return math.sin(a) * target

    assert algofit.online(loss, [1, 2]).summary().feedback == "bandit"
    with algofit.online(loss) as served:  # tracing is first tried in round 1
        served.run(1)
        served.run(2)
    assert served.suggest() == algofit.online(loss, [1, 2]).suggest()
    assert served.summary().feedback == "bandit"
    with pytest.raises(algofit.InputError, match=r"no full feedback: test_tuner.py, line"):
        algofit.online(loss, [1, 2], feedback="full")


def test_tuner_avoids_configurations_on_which_command_fails(tmp_path):
    script = tmp_path / "target.sh"
    script.write_text('#!/bin/sh\n[ "$1" = bad ] && exit 1\n[ "$1" = good ] && echo 1 || echo 2\n')
    script.chmod(0o755)
    options = {"command": f"{script} {{mode}} {{instance}}", "score_pattern": r"(\d)"}
    space = {"mode": ["default", "bad", "good"]}
    summary = algofit.online("command", [script] * 60, space=space, **options).summary()
    assert (summary.rounds, summary.baseline_total) == (60, 120)
    assert summary.parameters == {"mode": "good"}
    assert 0 < summary.failures < 15


def test_tuner_choices_with_one_real_match_offline_optimum(tmp_path):
    rings = algofit.generate("rings", tmp_path, count=13, size=40)
    summary = algofit.online("linkage", rings[1:]).summary()
    offline = algofit.tune("linkage", rings[1:], test=rings[:1])
    assert summary.best_fixed_total == pytest.approx(12 * offline.train.fitted)


def test_command_replays_resumes_and_reads_stdin(tmp_path, capsys, monkeypatch):
    paths = list(map(str, algofit.generate("knapsack", tmp_path / "in", count=12)))

    def run_command(*arguments, code=0):
        assert (
            main(["online", "knapsack", *arguments, "--json", "--out", str(tmp_path / "out")])
            == code
        )
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    assert run_command(*paths[:5])[0]["rounds"] == 5
    assert run_command(*paths[:8])[0]["rounds"] == 8
    monkeypatch.setattr(sys, "stdin", io.StringIO("\n".join(["missing", "", *paths[8:]])))
    *lines, summary = run_command("--each", code=2)
    assert [line["instance"] for line in lines] == paths[8:]
    assert summary == algofit.online("knapsack", paths).summary().model_dump(mode="json")
    assert (tmp_path / "out/report.html").read_text().count("<svg") == 3
    assert run_command(*paths, "--forget", code=2) == run_command(*paths, "--each", code=2) == []


def test_replay_repeated_or_extended_counts_each_instance_once(tmp_path):
    stream = generate_knapsacks(12)
    for low, high, rounds in [(0, 4, 4), (4, 6, 6), (4, 9, 9), (4, 9, 9), (0, 4, 9), (0, 12, 12)]:
        tuner = algofit.online("knapsack", stream[low:high], out=tmp_path)
        assert tuner.rounds == rounds
    assert tuner.summary() == algofit.online("knapsack", stream).summary()


def test_tuner_sigint_during_update_finishes_round(tmp_path, monkeypatch):
    stream, learn = generate_auctions(12), Learner.update_full

    def interrupted(self, landscapes):
        learn(self, landscapes)
        if self.forecaster.state.rounds == 5:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(Learner, "update_full", interrupted)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job ignores SIGINT
    with pytest.raises(KeyboardInterrupt):
        algofit.online("reserve", stream, out=tmp_path)
    monkeypatch.undo()
    resumed, uninterrupted = (
        algofit.online("reserve", stream, out=out) for out in (tmp_path, None)
    )
    assert resumed.summary().model_dump_json() == uninterrupted.summary().model_dump_json()


def test_tuner_idle_saves_buffered_rounds(tmp_path):
    with algofit.online("knapsack", out=tmp_path) as tuner:
        for instance in generate_knapsacks(5):
            tuner.run(instance)
        deadline = time.monotonic() + 30
        while algofit.Tuner.load(tmp_path).rounds < 5 and time.monotonic() < deadline:
            time.sleep(0.1)
        assert algofit.Tuner.load(tmp_path).rounds == 5


def test_summary_bound_above_worst_regret_is_reported_as_vacuous():
    few = algofit.online("reserve", generate_auctions(10), highest=100, feedback="bandit")
    many = algofit.online("reserve", generate_auctions(200), highest=100)
    assert "vacuous" in str(few)
    assert "vacuous" not in str(many)
    assert many.summary().worst_regret == pytest.approx(many.summary().best_fixed_total)


def test_summary_without_audit_has_no_regret():
    assert algofit.online("knapsack", generate_knapsacks(3), audit=False).summary().regret is None


def test_tuner_failures_before_first_score_count_as_unscored():
    tuner = algofit.online(space={"p": (0.0, 1.0)}, feedback="semi-bandit")
    for score in [math.nan, math.nan, 1000, 1000, math.nan, 1000, 1000]:
        tuner.suggest()
        tuner.observe(score, interval=(0, 1))
    assert (tuner.summary().total, tuner.summary().unscored_count) == (4 * 1000, 3)
    assert 0 < tuner.parameters["p"] < 1


def test_summary_choice_failing_in_first_round_is_not_best():
    @algofit.family(mode=["fine", "bad"])
    def cost(size, mode="fine"):
        return size / (mode == "fine")

    for seed in range(3):
        tuner = algofit.online(cost, [1000], feedback="full", seed=seed)
        summary = tuner.summary()
        assert "Dispersion" not in str(tuner)
        assert (summary.best_fixed, summary.baseline_total) == ({"mode": "fine"}, 1000)


def test_tuner_caller_landscapes_learn_three_parameters():
    tuner = algofit.online(space=dict.fromkeys("abc", (0.0, 1.0)), maximize=True, feedback="full")
    for _ in range(30):
        gains = {name: float(value >= 0.9) for name, value in tuner.suggest().items()}
        total = sum(gains.values())
        lines = {n: ([0, 0.9, 1], [total - gain, total - gain + 1]) for n, gain in gains.items()}
        tuner.observe(total, landscape=lines)
    assert min(tuner.parameters.values()) >= 0.9


def test_online_ineffective_arguments_are_rejected():
    space = {"p": (0.0, 1.0), "kind": ["a", "b"]}
    with pytest.raises(algofit.InputError, match="name a family"):
        algofit.online(None, [1, 2], space=space)
    tuner = algofit.online(space=space, feedback="full")
    tuner.suggest()
    with pytest.raises(algofit.InputError, match="other values of kind"):
        tuner.observe(1, landscape=([0, 1], [1]))


def test_tuner_directory_with_rounds_of_other_tuner_is_rejected(tmp_path):
    one, other = (algofit.online("knapsack", out=tmp_path) for _ in range(2))
    one.run(generate_knapsacks(1)[0])
    with pytest.raises(algofit.AlgofitError, match="rounds of another tuner"):
        other.run(generate_knapsacks(1)[0])


@pytest.mark.parametrize(
    ("feedback", "arguments", "expected"),
    [
        ("full", {}, "and landscape= or instance="),
        ("full", {"landscape": ([0, 0.5], [1])}, "increasing edges from 0 to 1"),
        ("semi-bandit", {"interval": (2, 3)}, "\\(low, high\\) around"),
        ("semi-bandit", {"interval": {"q": (0, 1)}}, "incomplete for p"),
        ("bandit", {"ceiling": math.nan}, "positive, finite"),
    ],
)
def test_observe_invalid_feedback_is_rejected_without_state_change(feedback, arguments, expected):
    tuner = algofit.online(space={"p": (0.0, 1.0)}, feedback=feedback)
    configuration = tuner.suggest()
    with pytest.raises(algofit.InputError, match=expected):
        tuner.observe(1.0, **arguments)
    assert (tuner.rounds, tuner.suggest()) == (0, configuration)


@pytest.mark.parametrize("options", [{}, {"unit_demand": True, "items": ("X", "Y", "Z")}])
def test_prices_landscape_matches_direct_runs(tmp_path, options):
    path = algofit.generate("values", tmp_path, count=1, size=6)
    family = make_family("prices", options)
    for instance in family.problem.read(path[0]):
        configuration = dict.fromkeys((p.name for p in family.space), 12.0)
        for name in configuration:
            landscape = family.landscape(instance.data, configuration, name, 2.0, 90.0)
            for price in [*landscape.edges, *np.arange(2.005, 90)]:
                sold = family.run(instance.data, configuration | {name: price}, 0, math.inf).score
                assert landscape(price) == pytest.approx(sold)
    check_family(family, path, settings=1)


@pytest.mark.parametrize("name", ["online-steps", "online-slopes"])
def test_tuner_format_1_state_loads_and_continues(tmp_path, name):
    shutil.copytree(Path(__file__).parents[1] / "api" / "format-1" / name, tmp_path / name)
    stored = json.loads((tmp_path / name / "online.json").read_text())
    tuner = algofit.Tuner.load(tmp_path / name)
    assert tuner.summary().regret == pytest.approx(stored["regret"])
    assert tuner.parameters == pytest.approx(stored["parameters"])
    tuner.run((generate_knapsacks if "steps" in name else generate_auctions)(1, seed=5)[0])
    assert tuner.save(tmp_path / name).rounds == stored["rounds"] + 1


@pytest.mark.parametrize("feedback", [None, "semi-bandit"])
def test_tuner_supports_traceable_plugin_without_piece_method(feedback, tmp_path):
    manual = (Path(__file__).parents[2] / "docs/plugins.md").read_text()
    (tmp_path / "cutoffs.py").write_text(manual.split("```python\n")[1].partition("```")[0])
    family = runpy.run_path(tmp_path / "cutoffs.py")["Cutoff"]()
    (tmp_path / "day.txt").write_text("0.1 0\n0.2 1\n0.9 1\n")
    summary = algofit.online(family, [tmp_path / "day.txt"] * 5, feedback=feedback).summary()
    assert (summary.feedback, summary.best_fixed_total) == (feedback or "full", 0)
