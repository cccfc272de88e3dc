import csv
import json
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.tree import ExtraTreeRegressor

import algofit
from algofit.cli import main
from algofit.selection import cross_validation, trees
from algofit.selection.members import FeatureFunction
from algofit.selection.portfolio import Portfolio
from algofit.selection.tables import Group, Layout, PerformanceData, Plans, RunsProblem
from algofit.selection.tables.sheets import create_table_metric
from algofit.storage.section import format_interval

TIME_LIMIT_S = 100


def generate_planted_data(count=150, seed=0):
    """Return names, features and times. Feature 0 decides between a and b; c solves only 10%."""
    rng = np.random.default_rng(seed)
    features, fast = rng.normal(size=(count, 3)).round(4), rng.uniform(1, 9, count).round(2)
    kind, easy = features[:, 0] > 0, rng.random(count) < 0.1
    times = np.c_[
        np.where(kind, fast, TIME_LIMIT_S),
        np.where(kind, 8 * fast, fast),
        np.where(easy, 0.05, TIME_LIMIT_S),
    ]
    return [f"i{seed}-{k}" for k in range(count)], features, times


def write_csv(path, rows, **options):
    with path.open("w", newline="") as file:
        csv.writer(file, **options).writerows(rows)
    return path


def write_tables(directory, count=150, seed=0):
    names, features, times = generate_planted_data(count, seed)
    cells = [
        [name, *(seconds if seconds < TIME_LIMIT_S else "timeout" for seconds in row)]
        for name, row in zip(names, times, strict=True)
    ]
    return {
        "runs": write_csv(directory / f"runs{seed}.csv", [["instance", *"abc"], *cells]),
        "features": write_csv(
            directory / f"features{seed}.csv", [["instance", *"xyz"], *np.c_[names, features]]
        ),
    }


def write_scenario(directory, needs_expensive_step):
    """Write an ASlib scenario. If `needs_expensive_step`, the cheap step has only noise."""
    names, features, times = generate_planted_data()
    cheap, expensive = ("y, z", "x") if needs_expensive_step else ("x, y", "z")
    directory.mkdir()
    (directory / "description.txt").write_text(
        f"performance_measures: [runtime]\nmaximize: [false]\nperformance_type: [runtime]\n"
        f"algorithm_cutoff_time: {TIME_LIMIT_S}\nfeature_steps:\n"
        f"  expensive: {{provides: [{expensive}], requires: [cheap]}}\n"
        f"  cheap: {{provides: [{cheap}]}}\n"
    )

    def write_arff(stem, columns, rows):
        header = "".join(
            f"@ATTRIBUTE {column} STRING\n" for column in ["instance_id", "repetition", *columns]
        )
        body = "".join(f"'{row[0]}',1,{','.join(map(str, row[1:]))}\n" for row in rows)
        (directory / f"{stem}.arff").write_text(f"@RELATION r\n% a remark\n{header}@DATA\n{body}")

    runs = [
        (name, solver, time, "ok" if time < TIME_LIMIT_S else "timeout")
        for name, row in zip(names, times, strict=True)
        for solver, time in zip("abc", row, strict=True)
    ]
    write_arff("algorithm_runs", ["algorithm", "runtime", "runstatus"], runs)
    write_arff("feature_values", "xyz", [[names[0], *"???"], *np.c_[names, features][1:]])
    write_arff("feature_costs", ["cheap", "expensive"], [(name, 0.1, 5) for name in names])
    write_arff("cv", ["fold"], [(name, k % 3 + 1) for k, name in enumerate(names)])
    return directory


@settings(max_examples=60)
@given(st.integers(0, 2**32))
def test_simulate_plans_matches_stepwise_reference(seed):
    rng = np.random.default_rng(seed)
    values, statuses = rng.integers(1, 14, (6, 3)) - 0.5, rng.choice([0, 0, 0, 1, 2, 3], (6, 3))
    costs, presolved = rng.integers(3, size=(6, 2)), rng.random((6, 2)) < 0.2
    layout = Layout(
        (*"abc",), (), (Group("g", ()), Group("h", ())), create_table_metric(True, False), 10
    )
    performance = PerformanceData(
        layout, values, statuses, np.empty((6, 0)), costs, presolved, np.zeros(6)
    )
    schedule = [(rng.integers(3), 1), (rng.integers(3), 2)]
    plan = (rng.integers(3), rng.integers(4), 2)
    actual = performance.simulate_plans(schedule, [0, 1], Plans(*map(np.atleast_1d, plan)))[:, 0]
    for row, score in enumerate(actual):
        needs = [
            v if s == 0 and v <= 10 else np.inf
            for v, s in zip(values[row], statuses[row], strict=True)
        ]
        probes = [
            (c if p and min(needs) < np.inf else np.inf, c)
            for c, p in zip(costs[row], presolved[row], strict=True)
        ]
        steps = [
            *((needs[a], t) for a, t in schedule),
            *probes,
            (needs[plan[0]], plan[1]),
            (needs[2], np.inf),
        ]
        elapsed_s = 0
        for needed, allowed in steps:
            elapsed_s += min(needed, allowed)
            if needed <= allowed:
                break
        assert score == (elapsed_s if elapsed_s <= 10 else 100)


def test_grow_forest_predictions_match_scikit_learn(monkeypatch):
    predictions, rng = [], np.random.default_rng(0)

    class Spy(ExtraTreeRegressor):
        def fit(self, ranks, targets, **options):
            predictions.append(super().fit(ranks, targets, **options).predict(ranks))
            return self

    monkeypatch.setattr(trees, "ExtraTreeRegressor", Spy)
    features = np.c_[rng.lognormal(0, 9, 200), rng.integers(3, size=200), np.full(200, np.nan)]
    features[rng.random(features.shape) < 0.2] = np.nan
    targets = rng.normal(size=(200, 2))
    forest, importances = trees.grow_forest(features, targets, 20, 0)
    assert trees.predict_costs(forest, targets, features) == pytest.approx(
        np.mean(predictions, axis=0)
    )
    assert importances[2] == 0


def test_select_planted_rule_is_learned_saved_and_applied_to_new_tables(tmp_path, capsys):
    fit = algofit.select(
        **write_tables(tmp_path), time_limit=TIME_LIMIT_S, cv=True, out=tmp_path / "fit"
    )
    times = generate_planted_data()[2]
    par10 = np.where(times < TIME_LIMIT_S, times, 10 * TIME_LIMIT_S)
    validated = fit.cross_validation
    assert validated.single_best == pytest.approx(par10.mean(axis=0).min())
    assert validated.virtual_best == pytest.approx(par10.min(axis=1).mean())
    assert (validated.gap_closed > 0.6, fit.certificate.verdict) == (True, "better")
    assert (fit.selection.rule.single_best, next(iter(fit.selection.importances))) == ("b", "x")
    assert "Solved instances over time" in (tmp_path / "fit/report.html").read_text()

    new, loaded = write_tables(tmp_path, seed=1), algofit.load(tmp_path / "fit")
    assert [loaded.run({"x": x, "y": 0, "z": 0}).solution for x in (-1, 1)] == ["b", "a"]
    assert main(["run", str(tmp_path / "fit"), str(new["features"]), "--json"]) == 0
    chosen = np.array(
        [json.loads(line)["solution"] for line in capsys.readouterr().out.splitlines()]
    )
    assert np.mean((chosen == "a") == (generate_planted_data(seed=1)[1][:, 0] > 0)) > 0.85
    assert algofit.evaluate(loaded, list(new.values())).certificate.verdict == "better"
    assert algofit.evaluate(loaded, list(write_tables(tmp_path).values())).test.instances == 45


def test_select_long_and_wide_tables_return_same_fit(tmp_path):
    names, features, times = generate_planted_data()
    runs = [
        (solver, name, str(time).replace(".", ","), "OK" if time < TIME_LIMIT_S else "TIMEOUT")
        for name, row in zip(names, times, strict=True)
        for solver, time in zip("abc", row, strict=True)
    ]
    values = [
        (n, f, v)
        for n, row in zip(names, features, strict=True)
        for f, v in zip("xyz", row, strict=True)
    ]
    long = {
        "runs": write_csv(
            tmp_path / "r.csv", [["Solver", "Instance", "Runtime", "Status"], *runs], delimiter=";"
        ),
        "features": write_csv(
            tmp_path / "f.csv", [["instance", "feature", "value"], *values[::-1]]
        ),
    }
    fits = [
        algofit.select(**paths, time_limit=TIME_LIMIT_S) for paths in (long, write_tables(tmp_path))
    ]
    assert fits[0].test.baseline == fits[1].test.baseline
    assert fits[0].selection.solved["virtual best"] == fits[1].selection.solved["virtual best"]
    assert fits[0].test.fitted == pytest.approx(fits[1].test.fitted, rel=0.2)


def test_select_quality_table_with_failures_counts_them(tmp_path):
    names, features, _ = generate_planted_data()
    rows = [[name, x, -x] for name, x in zip(names, features[:, 0], strict=True)]
    for row in rows[:20]:
        row[1:] = "crashed", "timeout"
    runs = write_csv(tmp_path / "q.csv", [["instance", "a", "b"], *rows])
    feature_path = write_csv(
        tmp_path / "f.csv", [["instance", "x"], *np.c_[names, features[:, 0]][:-10]]
    )
    fit = algofit.select(runs=runs, features=feature_path, maximize=True, split="last")
    counts = {
        summary.name: (summary.crashes, summary.timeouts) for summary in fit.selection.algorithms
    }
    assert (counts, fit.certificate.verdict) == ({"a": (20, 0), "b": (0, 20)}, "better")
    assert fit.run({"x": np.nan}).solution == fit.selection.rule.backup


@pytest.mark.parametrize(("needed", "groups"), [(True, ["cheap", "expensive"]), (False, ["cheap"])])
def test_select_expensive_feature_step_is_used_only_if_informative(tmp_path, needed, groups):
    fit = algofit.select(write_scenario(tmp_path / "scenario", needed))
    assert fit.selection.rule.groups == groups
    assert [name for name, _ in fit.selection.rule.presolving] == ["c"]


def test_cross_validate_excludes_test_fold_from_training(tmp_path, monkeypatch):
    seen, learn = [], cross_validation.learn_selector

    def spy(performance, *rest):
        seen.append(set(performance.folds.tolist()))
        return learn(performance, *rest)

    monkeypatch.setattr(cross_validation, "learn_selector", spy)
    assert (
        algofit.select(write_scenario(tmp_path / "s", False), cv=True).cross_validation.folds == 3
    )
    assert seen == [{2, 3}, {1, 3}, {1, 2}]


def test_select_dominant_algorithm_keeps_baseline(tmp_path):
    paths = write_tables(tmp_path)
    write_csv(
        paths["runs"],
        [["instance", "a", "b"], *([name, 2, 1] for name in generate_planted_data()[0])],
    )
    fit = algofit.select(**paths, time_limit=TIME_LIMIT_S, out=tmp_path / "fit")
    assert (fit.keeps_baseline, algofit.load(fit.folder).run({}).solution) == (True, "b")


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        ({"time_limit": None}, "give their cutoff as `time_limit`"),
        ({"runs": [["instance", "a", "b"], ["i0-1", 1, "soon"]]}, "line 2: column b has 'soon'"),
        ({"runs": [["instance", "a", "b"], ["i0-1", 1, -1]]}, "line 2: column b has the time -1"),
        ({"runs": [["i0-1", 1, 2], ["i0-2", 2, 1]]}, "line 1: no header"),
        ({"features": [["instance", *"abc"], ["i0-1", 1, 2, 3]]}, "has no column of features"),
        ({"features": [["instance", "x"], ["other", 1]]}, "shares no instance name with the runs"),
        ({"features": [["instance", "x"], ["i0-1", 1], ["i0-2", "big"]]}, "line 3: column x"),
    ],
)
def test_select_invalid_table_error_names_location_and_cause(tmp_path, change, expected_message):
    changed = {key: rows and write_csv(tmp_path / "bad.csv", rows) for key, rows in change.items()}
    with pytest.raises(algofit.InputError, match=expected_message):
        algofit.select(**write_tables(tmp_path) | {"time_limit": TIME_LIMIT_S} | changed)


def select_from_cells(directory, cells, header=("a", "b"), **options):
    """Return the selection fit for 20 rows of runs that cycle through `cells`."""
    paths = write_tables(directory, 20)
    rows = [[name, *cells[k % len(cells)]] for k, name in enumerate(generate_planted_data(20)[0])]
    write_csv(paths["runs"], [["instance", *header], *rows])
    return algofit.select(**paths, jobs=1, **options)


def test_select_time_equal_to_cutoff_counts_as_timeout(tmp_path):
    fit = select_from_cells(tmp_path, [(TIME_LIMIT_S, 0)], time_limit=TIME_LIMIT_S)
    assert [(summary.score, summary.timeouts) for summary in fit.selection.algorithms] == [
        (0, 0),
        (10 * TIME_LIMIT_S, fit.train.instances),
    ]


def test_select_all_zero_times_emits_no_warning(tmp_path, recwarn):
    assert select_from_cells(tmp_path, [(0, 0)], time_limit=TIME_LIMIT_S).keeps_baseline
    assert not [warning for warning in recwarn if warning.category is RuntimeWarning]


def test_select_index_and_seed_columns_are_not_algorithms(tmp_path):
    paths = write_tables(tmp_path, 20)
    rows = [[k, name, 1, 5, 6] for k, name in enumerate(generate_planted_data(20)[0])]
    write_csv(paths["runs"], [["", "instance", "Seed", "a", "b"], *rows])
    fit = algofit.select(**paths, time_limit=TIME_LIMIT_S)
    assert fit.selection.rule.algorithms == ["a", "b"]


@pytest.mark.parametrize("sign", [1, -1])
def test_select_frequent_crashes_outweigh_slightly_better_quality(tmp_path, sign):
    cells = [(0.9 + sign / 100, 0.9), ("crashed", 0.9)]
    fit = select_from_cells(tmp_path, cells, maximize=sign > 0, minimize=sign < 0)
    assert fit.selection.rule.single_best == "b"


def test_select_changed_runs_in_same_directory_raises_input_error(tmp_path):
    options = {"time_limit": TIME_LIMIT_S, "out": tmp_path / "fit"}
    for _ in range(2):
        assert select_from_cells(tmp_path, [(1, 2)], **options).selection.rule.single_best == "a"
    with pytest.raises(algofit.InputError, match="another directory"):
        select_from_cells(tmp_path, [(2, 1)], **options)


def test_select_cross_validation_excludes_explicit_test_tables(tmp_path):
    test = list(write_tables(tmp_path, 30, seed=1).values())
    fit = select_from_cells(
        tmp_path, [(1, 2, 3)], "abc", time_limit=TIME_LIMIT_S, test=test, cv=True
    )
    assert (fit.cross_validation.instances, fit.test.instances) == (20, 30)


def test_format_interval_unbounded_speedup_ends_with_or_more(tmp_path):
    fit = algofit.select(**write_tables(tmp_path), time_limit=TIME_LIMIT_S)
    unbounded = fit.certificate.model_copy(update={"upper": fit.test.baseline})
    assert format_interval(fit.test, unbounded).endswith("x or more)")


def test_portfolio_user_feature_cost_includes_waiting_time():
    family = Portfolio(
        feature_function=FeatureFunction.from_code(lambda _: time.sleep(0.05) or [1])
    )
    assert family.describe(None)[0][2] >= 0.05


CODE = """
import algofit

@algofit.family(gain=(0.0, 2.0), maximize=True)
def up(path, gain=1.0):
    return gain * float(path.read_text())

@algofit.family(gain=(0.0, 2.0), maximize=True)
def down(path, gain=1.0):
    return -gain * float(path.read_text())

def describe(path):
    return {"value": float(path.read_text())}
"""


def test_select_user_code_members_require_code_after_loading(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("user.py").write_text(CODE)
    Path("in").mkdir()
    for number, value in enumerate(np.random.default_rng(0).normal(size=40)):
        Path(f"in/{number}.txt").write_text(str(value))
    algofit.tune("user.py:up", "in", out="tuned", jobs=1)
    arguments = [
        "select",
        "in",
        "--algorithm",
        "tuned",
        "--algorithm",
        "user.py:down",
        "--out",
        "fit",
    ]
    arguments += ["--features", "user.py:describe", "--jobs", "1"]
    assert (main(arguments), main([*arguments, "--code", "user.py:up"])) == (2, 0)
    Path("new.txt").write_text("-3")
    with pytest.raises(algofit.InputError, match=r"--code user\.py:up --code user\.py:down --code"):
        algofit.load("fit").run("new.txt")
    outcome = algofit.load("fit", code=["user.py:up", "user.py:down", "user.py:describe"]).run(
        "new.txt"
    )
    assert (outcome.score, outcome.message) == (3, "ran down")


def test_read_scenario_single_and_virtual_best_match_published_values(data):
    performance = (
        RunsProblem().read_together([*(data / "aslib/MAXSAT12-PMS").iterdir()])[0].data.evidence
    )
    assert (round(performance.scores.mean(0).min()), round(performance.scores.min(1).mean())) == (
        4893,
        3127,
    )


def test_load_format_1_selectors_run_unless_truncated(tmp_path):
    shutil.copytree(Path(__file__).parents[1] / "api" / "format-1", tmp_path, dirs_exist_ok=True)
    assert algofit.load(tmp_path / "selector").run({"x": 2, "y": 0, "z": 0}).solution == "a"
    path = algofit.generate("random-graph", tmp_path, count=1, size=30)[0]
    assert algofit.load(tmp_path / "portfolio").run(path).score > 0
    (tmp_path / "selector/model.npz").write_bytes(b"PK")
    with pytest.raises(algofit.InputError, match=r"model\.npz: damaged"):
        algofit.load(tmp_path / "selector")
