"""Outliers, replays, persistence and reopening of online tuners."""

import gc
import json
import math
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import algofit
from algofit.cli import main
from algofit.core.outcome import Outcome
from algofit.families.align import Align
from algofit.families.knapsack import GreedyKnapsack
from algofit.online_tuning import creation
from algofit.online_tuning.feedback import FamilyFeedback
from algofit.online_tuning.replays import extend_chain

SPACE = {"x": (0.0, 1.0)}
EDGES = [0.0, 0.25, 0.5, 0.75, 1.0]


def play_rounds(tuner, costs_by_round):
    """Report the cost of the suggested quarter in each round, and return the chosen quarters."""
    quarters = []
    for costs in costs_by_round:
        quarters.append(min(int(4 * tuner.suggest()["x"]), 3))
        tuner.observe(costs[quarters[-1]], landscape=(EDGES, costs))
    return np.array(quarters)


def generate_costs(round_count, best_quarter):
    costs = np.random.default_rng(0).uniform(2.0, 2.5, (round_count, 4))
    costs[:, best_quarter] -= 1
    return costs


@pytest.mark.parametrize("feedback", ["full", "semi-bandit", "bandit"])
@pytest.mark.parametrize(
    ("round_index", "outlier"), [(0, 1e200), (1, -1e6), (100, 1e6), (100, -1e18)]
)
def test_tuner_single_outlier_keeps_choosing_optimum(feedback, round_index, outlier):
    tuner = algofit.online(space=SPACE, feedback=feedback, audit=False)
    costs = generate_costs(400, best_quarter=3)
    play_rounds(tuner, costs[:round_index])
    # Under full feedback, the outlier favors the wrong quarters. Otherwise every quarter has it, so
    # that the tuner observes it.
    is_outlier = [outlier < 0] * 3 + [outlier > 0] if feedback == "full" else True
    play_rounds(tuner, [np.where(is_outlier, outlier, costs[round_index])])
    assert np.mean(play_rounds(tuner, costs[round_index + 1 :])[-100:] == 3) > 0.8


@pytest.mark.parametrize("round_index", [0, 100])
def test_tuner_outlier_ceiling_keeps_choosing_optimum(round_index):
    tuner, quarters = algofit.online(space=SPACE), []
    for index, costs in enumerate(generate_costs(400, best_quarter=3)):
        quarters.append(int(4 * tuner.suggest()["x"]))
        scale = 1e9 if index == round_index else 1
        tuner.observe(scale * costs[quarters[-1]], ceiling=3.0 * scale)
    assert quarters[-100:].count(3) > 80


@pytest.mark.parametrize("feedback", ["full", "bandit"])
def test_tuner_lasting_scale_change_follows_new_optimum(feedback):
    tuner = algofit.online(space=SPACE, feedback=feedback, audit=False)
    play_rounds(tuner, generate_costs(100, best_quarter=3))
    assert np.mean(play_rounds(tuner, 1e4 * generate_costs(500, best_quarter=0))[-100:] == 0) > 0.7


def test_tuner_recurring_rare_cost_minimizes_mean_within_bound():
    tuner, costs = algofit.online(space=SPACE, feedback="full"), generate_costs(300, best_quarter=3)
    costs[20::20, 3] = 200
    assert 3 not in play_rounds(tuner, costs)[-50:]
    assert tuner.summary().regret <= tuner.summary().dispersion.bound


def write_auctions(directory, bids_by_name):
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for name, bid in bids_by_name.items():
        (directory / f"{name}.csv").write_text(f"auction,bid\nlot,{bid}\nlot,1\n")


def replay_auctions(tmp_path, bids_by_name, **arguments):
    write_auctions(tmp_path / "data", bids_by_name)
    return algofit.online(
        "reserve", tmp_path / "data", highest=100, out=tmp_path / "out", **arguments
    )


def convert_to_legacy_state(tuner, tmp_path):
    """Rewrite a state as 0.4.0 stored it, with a hash chain in place of the instance keys."""
    path = tmp_path / "out/state.npz"
    with np.load(path) as stored:
        arrays = {name: stored[name] for name in stored if name != "instance keys"}
    header = json.loads(arrays["header"].tobytes())
    for instance in tuner.read(tmp_path / "data"):
        header["tally"]["chain"] = extend_chain(header["tally"]["chain"], instance.digest)
    for name in ("given_options", "narrowed_names", "code_version", "is_limit_automatic"):
        del header["plan"][name]
    np.savez(path, **arrays | {"header": np.frombuffer(json.dumps(header).encode(), "B")})


@pytest.mark.parametrize("is_legacy", [False, True])
@pytest.mark.parametrize(
    ("bids_by_name", "expected"),
    [
        pytest.param({"c": 12, "d": 13}, 3, id="removed"),
        pytest.param({"a": 20, "b": 11, "c": 12, "d": 13}, 4, id="inserted"),
        pytest.param({"x": 13, "y": 11, "z": 12}, 3, id="renamed and reordered"),
        pytest.param({"b": 11, "c": 40, "d": 13}, 4, id="edited"),
        pytest.param({"b": 11, "c": 12, "d": 13, "e": 11}, 4, id="repeated"),
    ],
)
def test_replay_changed_directory_counts_each_instance_once(
    tmp_path, bids_by_name, expected, is_legacy, monkeypatch
):
    monkeypatch.setattr("algofit.online_tuning.html_report.render_report", lambda summary: "")
    tuner = replay_auctions(tmp_path, {"b": 11, "c": 12, "d": 13})
    if is_legacy:
        convert_to_legacy_state(tuner, tmp_path)
    assert [replay_auctions(tmp_path, bids_by_name).rounds for _ in range(2)] == [expected] * 2


def test_replay_unaudited_legacy_state_requires_original_instances_once(tmp_path):
    convert_to_legacy_state(replay_auctions(tmp_path, {"a": 11, "b": 12}, audit=False), tmp_path)
    with pytest.raises(algofit.InputError, match="original order"):
        replay_auctions(tmp_path, {"b": 12})
    assert replay_auctions(tmp_path, {"a": 11, "b": 12}).rounds == 2
    assert replay_auctions(tmp_path, {"b": 12, "c": 13}).rounds == 3


def test_replay_anonymous_draws_with_equal_values_keeps_new_ones(tmp_path, monkeypatch):
    monkeypatch.setattr("algofit.online_tuning.html_report.render_report", lambda summary: "")
    draws = np.random.default_rng(0).integers(1, 6, (130, 1)).tolist()
    batches = [draws[:60], draws[:60][::-1], draws[60:120], draws[90:]]
    options = {"highest": 10, "set": {"reserve": 1}, "feedback": "bandit", "audit": False}
    actual = [algofit.online("reserve", batch, out=tmp_path, **options).rounds for batch in batches]
    assert actual == [60, 60, 120, 130]


def observe_rounds(tuner, round_count):
    for _ in range(round_count):
        tuner.observe(tuner.suggest()["x"])


def test_tuner_uncaught_exception_without_close_stores_all_rounds(tmp_path):
    script = (
        "import algofit, os\n"
        "tuner = algofit.online(space={'x': (0.0, 1.0)}, out='out')\n"
        "os.chdir('..')\n"
        "for _ in range(20): tuner.observe(tuner.suggest()['x'])\n"
        "raise KeyError('expected')"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert result.stderr.splitlines()[-1] == "KeyError: 'expected'"
    assert algofit.Tuner.load(tmp_path / "out").rounds == 20


def test_tuner_collected_loaded_or_replaced_stores_all_rounds(tmp_path):
    handlers = [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]
    observe_rounds(algofit.online(space=SPACE, out=tmp_path), 10)
    gc.collect()
    with np.load(tmp_path / "state.npz") as arrays:
        assert len(arrays["instance keys"]) == 10
    with algofit.Tuner.load(tmp_path) as tuner:
        observe_rounds(tuner, 10)
    observe_rounds(tuner, 10)
    assert algofit.online(space=SPACE, out=tmp_path).rounds == 30
    assert handlers == [signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGHUP)]


@pytest.mark.parametrize("signal_number", [signal.SIGHUP, signal.SIGTERM])
def test_command_signal_stores_all_rounds(tmp_path, monkeypatch, signal_number):
    write_auctions(tmp_path / "data", {"a": 11, "b": 12, "c": 13})

    class InterruptedInput:
        isatty = bool

        def __iter__(self):
            yield str(tmp_path / "data")
            signal.raise_signal(signal_number)

    monkeypatch.setattr(sys, "stdin", InterruptedInput())
    previous = signal.signal(signal_number, lambda *_: None)
    try:
        assert main(["online", "reserve", "--highest", "100", "--out", str(tmp_path / "out")])
    finally:
        signal.signal(signal_number, previous)
    assert json.loads((tmp_path / "out/online.json").read_text())["rounds"] == 3


def test_command_several_jobs_is_rejected(capsys):
    assert main(["online", "knapsack", "--jobs", "2"]) == 2
    assert "--jobs 2" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("changed", "expected"),
    [
        ({"range": {"x": (0.2, 0.6)}}, r"its range \(x\);"),
        ({"space": {"x": (0.0, 2.0), "y": (0.0, 1.0)}}, r"its space \(x\);"),
        ({"set": {"x": 0.1}}, r"its set \(x\);"),
        ({"fix": {"y": 0.1}}, r"its fix \(y\);"),
        ({"forget": True}, "its forget;"),
        ({"feedback": "full"}, "its feedback;"),
        ({"maximize": True}, "its maximize;"),
        ({"seed": 1}, "its seed;"),
        ({"audit": True}, "audit=True"),
        ({"time_limit": 5}, "time_limit"),
    ],
)
def test_online_reopened_with_changed_argument_names_it(tmp_path, changed, expected):
    arguments = {"space": SPACE | {"y": (0.0, 1.0)}, "out": tmp_path}
    observe_rounds(algofit.online(**arguments), 1)
    with pytest.raises(algofit.InputError, match=expected):
        algofit.online(**arguments | changed)
    assert algofit.online(**arguments, feedback="bandit", maximize=False).rounds == 1


def test_observe_audit_without_landscape_is_rejected():
    with pytest.raises(algofit.InputError, match="audit=True needs"):
        observe_rounds(algofit.online(space=SPACE, audit=True), 1)


def test_online_edited_script_is_rejected_and_secret_is_not_stored(tmp_path):
    script, output_directory = tmp_path / "target.sh", tmp_path / "out"
    script.write_text("echo 3\n")
    command = f"sh {script} {{instance}} {{x}} --api-key=k3y0123456789abc"
    options = {"space": SPACE, "command": command, "score_pattern": r"(\d+)"}
    algofit.online("command", [Path(__file__)], out=output_directory, **options)
    assert not any(b"k3y0123456789abc" in path.read_bytes() for path in output_directory.iterdir())
    assert algofit.Tuner.load(output_directory, code=command).rounds == 1
    script.write_text("echo 7\n")
    with pytest.raises(algofit.InputError, match="its code;"):
        algofit.online("command", out=output_directory, **options)
    with pytest.raises(algofit.InputError, match="its code;"):
        algofit.Tuner.load(output_directory, code=command)


def test_tuner_object_choices_keep_type_through_save(tmp_path):
    space = {"x": [None, (2, 2), 1, 1.0, math.inf]}
    with algofit.online(space=space, out=tmp_path) as tuner:
        suggested = set()
        for _ in range(60):
            suggested.add(repr(value := tuner.suggest()["x"]))
            tuner.observe(value != (2, 2))
    assert suggested == set(map(repr, space["x"]))
    assert algofit.online(space=space, out=tmp_path).summary().parameters == {"x": (2, 2)}
    assert algofit.Tuner.load(tmp_path).summary().baseline == {"x": None}


def test_summary_failed_run_has_no_score_and_no_comparison():
    tuner = algofit.online(space=SPACE, feedback="full")
    for score in (5.0, math.nan, 5.0):
        tuner.suggest()
        tuner.observe(score, landscape=([0, 1], [5]))
    summary = tuner.summary()
    assert (summary.total, summary.baseline_total, summary.baseline_regret) == (10, 15, 0)
    assert summary.regret is None
    assert "better" not in str(summary)


def test_tuner_full_feedback_without_landscapes_learns_from_scores(monkeypatch):
    monkeypatch.setattr(FamilyFeedback, "compute_landscape", lambda *_: None)
    tuner = algofit.online("reserve", [[80, 1]] * 200, highest=100, set={"reserve": 0})
    assert 40 < tuner.parameters["reserve"] <= 80


def test_tuner_automatic_limit_censoring_baseline_is_raised(monkeypatch):
    class SlowKnapsack(GreedyKnapsack):
        metric = algofit.runs.user_family.PAR10_CPU_TIME

        def run(self, data, setting, seed, time_limit_s):
            return Outcome(min(time_limit_s, 100), "ok" if time_limit_s > 100 else "timeout")

    monkeypatch.setattr(creation, "_INITIAL_TIME_LIMIT_S", 30.0)
    tuner = algofit.online(SlowKnapsack(), feedback="bandit")
    assert tuner.run(algofit.Knapsack([1], [1], 1)).status == "ok"
    assert tuner.summary().total == 100


def test_tuner_answer_contradicting_baseline_is_wrong(tmp_path):
    script = tmp_path / "target.sh"
    script.write_text('[ "$1" = full ] && echo SAT || echo UNSAT\n')
    options = {"space": {"mode": ["full", "none"]}, "command": f"sh {script} {{mode}} {{instance}}"}
    with pytest.raises(algofit.InputError, match="`answer_pattern`"):
        algofit.online("command", **options)
    with algofit.online("command", answer_pattern="^(UN)?SAT", **options) as tuner:
        actual = {(tuner.suggest()["mode"], tuner.run(script).status) for _ in range(8)}
    assert actual == {("full", "ok"), ("none", "wrong")}


def test_online_highs_never_tunes_unportable_option_and_reopens(tmp_path):
    algofit.online("highs", out=tmp_path).close()
    tuner = algofit.online("highs", out=tmp_path)
    free_names = {parameter.name for parameter in tuner._checkpointer.stream.space.free}
    assert "mip_find_analytic_centre" not in free_names
    assert "mip_allow_restart" in free_names


def test_online_local_alignment_range_excludes_nonlocal_gap_costs():
    ranges = Align(mode="local", alphabet="protein").ranges()
    # Under BLOSUM62, BLAST offers no gap costs whose first letter costs less than 8.
    assert ranges["gap_open"][0] + ranges["gap_extend"][0] >= 8
    assert ranges["gap_open"][0] <= 11
