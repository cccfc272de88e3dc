"""Run tables, feature tables and ASlib scenarios as input to ``select``."""

import numpy as np
import pandas as pd
import pytest
import yaml

import algofit
from algofit.core.instances import assign_groups, group_instances, hash_bytes
from algofit.selection.cross_validation import _assign_folds
from algofit.selection.tables import RunsProblem
from algofit.selection.tables.duplicates import find_copies
from algofit.selection.tables.spreadsheets import read_sheet, read_sheets

DESCRIPTION = {
    "performance_measures": ["runtime"],
    "performance_type": ["runtime"],
    "maximize": [False],
    "algorithm_cutoff_time": 100,
    "feature_steps": {
        "base": {"provides": ["f"]},
        "probe": {"provides": ["g"], "requires": "base"},
    },
}
RUN_ATTRIBUTES = "algorithm runtime runstatus"
SCENARIO = {
    "algorithm_runs": (RUN_ATTRIBUTES, "i,1,a,2,ok i,1,b,100,timeout j,1,a,3,ok j,1,b,1,ok"),
    "feature_values": ("f g", "i,1,1,2 j,1,3,4"),
}
FEATURES = "instance,f i,1 j,2"


def write_scenario(directory, description=None, **files):
    """Write each ARFF file from its attributes and its rows, both separated by spaces."""
    (directory / "description.txt").write_text(yaml.safe_dump(DESCRIPTION | (description or {})))
    for stem, (attributes, rows) in (SCENARIO | files).items():
        names = ["instance_id", "repetition", *attributes.split()]
        header = [f"@attribute {name}{'' if '{' in name else ' numeric'}" for name in names]
        lines = ["@relation r", *header, "@data", *rows.split(" ")]
        (directory / f"{stem}.arff").write_text("\n".join(lines))
    return directory


def read_scenario(directory, description=None, **files):
    paths = write_scenario(directory, description, **files).iterdir()
    return RunsProblem().read_together(list(paths))


def read_performance_data(directory, description=None, **files):
    return read_scenario(directory, description, **files)[0].data.evidence


def write_tables(directory, runs, features):
    """Write two CSV files from rows that are separated by spaces. A tilde stands for a space."""
    paths = {"runs": directory / "runs.csv", "features": directory / "features.csv"}
    for path, rows in zip(paths.values(), (runs, features), strict=True):
        path.write_text(rows.replace(" ", "\n").replace("~", " "))
    return paths


def read_tables(directory, runs, features=FEATURES):
    paths = write_tables(directory, runs, features).values()
    return read_sheets(*map(read_sheet, paths), 10_000, False)


def build_copied_frames(prefix, instance_count, copy_count, noise_seed):
    """Return runs and features of random instances, each re-measured with 3% noise."""
    rng = np.random.default_rng(0)
    values = rng.uniform(1, 900, (instance_count, 4)).repeat(copy_count, axis=0)
    noise = np.random.default_rng(noise_seed).lognormal(0, 0.03, (len(values), 2))
    names = [f"{prefix}{index}" for index in range(len(values))]
    return {
        "runs": pd.DataFrame(values[:, :2] * noise, names, ["a", "b"]),
        "features": pd.DataFrame(values[:, 2:], names, ["f", "g"]),
    }


@pytest.mark.parametrize("is_timed", [True, False])
@pytest.mark.parametrize(
    ("feature_count", "level_count", "noise"),
    [(2, 10**6, 0), (2, 10**6, 0.1), (1, 10**6, 0.02), (1, 2, 0), (1, 2, 0.001)],
)
def test_find_copies_remeasured_rows_returns_each_instance(
    is_timed, feature_count, level_count, noise
):
    rng = np.random.default_rng(1)
    features = rng.integers(level_count, size=(40, feature_count)).repeat(5, axis=0).astype(float)
    scores = rng.uniform(1, 1000, (40, 3)).repeat(5, axis=0) * rng.lognormal(0, noise, (200, 3))
    actual = sorted(find_copies(features, scores, is_timed))
    assert actual == np.arange(200).reshape(40, 5).tolist()


@pytest.mark.parametrize("level_count", [1, 2, 5, 10])
@pytest.mark.parametrize("noise", [0, 0.02, 0.5])
@pytest.mark.parametrize("decimals", [0, 3])
def test_find_copies_shared_coarse_feature_returns_none(level_count, noise, decimals):
    rng = np.random.default_rng(2)
    levels = np.arange(200) % level_count
    scores = np.c_[10 + 20 * levels, 200 - 15 * levels] * rng.lognormal(0, noise, (200, 2))
    assert find_copies(levels[:, None].astype(float), scores.round(decimals), True) == []


def test_find_copies_equal_features_and_different_scores_returns_only_copies():
    features = np.arange(20.0).reshape(10, 2)[[0, 0, 0, *range(1, 10)]]
    scores = np.r_[[[10, 900], [10.5, 880], [900, 10]], np.full((9, 2), 100.0)]
    assert find_copies(features, scores, True) == [[0, 1]]


def test_select_copied_rows_are_grouped_in_split_and_later_certificates(tmp_path):
    frames = build_copied_frames("old", 30, 4, noise_seed=1)
    fit = algofit.select(**frames, time_limit=2000, jobs=1, out=tmp_path / "fit")
    assert (fit.test.groups, fit.test.instances) == (9, 36)
    assert fit.certificate.verdict != "better"

    paths = [tmp_path / "runs.csv", tmp_path / "features.csv"]
    for frame, path in zip(build_copied_frames("new", 36, 1, 2).values(), paths, strict=True):
        frame.to_csv(path)
    assert algofit.evaluate(tmp_path / "fit", paths, jobs=1).test.instances == 9 + 6


def test_read_scenario_digest_hashes_name_and_recorded_features_as_in_format_1(tmp_path):
    statuses = ("base probe", "i,1,ok,timeout j,1,crash,unknown")
    instances = read_scenario(tmp_path, feature_runstatus=statuses)
    assert instances[0].digest == hash_bytes(b"i", np.array([1.0, 2.0]).tobytes())
    expected = [[1, np.nan], [np.nan, np.nan]]
    np.testing.assert_array_equal(instances[0].data.evidence.features, expected)


def test_read_scenario_partly_computed_step_keeps_recorded_features(tmp_path):
    performance = read_performance_data(
        tmp_path,
        {"feature_steps": {"all": {"provides": ["f", "g"]}}},
        feature_values=("f g", "i,1,1,? j,1,3,4"),
        feature_runstatus=("all", "i,1,memout j,1,memout"),
    )
    np.testing.assert_array_equal(performance.features, [[1, np.nan], [np.nan, np.nan]])


@pytest.mark.parametrize("runs", ["instance,a,b i,1,2 j,3,", "id,solver,time i,a,1 i,b,2 j,a,3"])
def test_select_missing_run_raises_input_error(tmp_path, runs):
    with pytest.raises(algofit.InputError, match=r"runs\.csv: runs of b are missing, for 'j'"):
        algofit.select(**write_tables(tmp_path, runs, FEATURES), time_limit=10)


def test_select_crash_only_where_selector_deviates_is_not_better():
    kinds = np.arange(60) % 3
    runs = pd.DataFrame(
        {"a": np.where(kinds, 9.0, 900), "b": np.where(kinds, 900, 9).astype(object)}
    )
    runs.loc[57, "b"] = "crashed"
    features = pd.DataFrame({"kind": kinds, "tag": np.arange(60) % 59})
    fit = algofit.select(runs=runs, features=features, time_limit=901, split="last", jobs=1)
    assert (fit.certificate.verdict != "better", fit.keeps_baseline) == (True, True)


def test_select_data_frames_equal_csv_files(tmp_path):
    sizes = np.arange(30)
    runs = pd.DataFrame({"instance": sizes + 100, "a": sizes + 1.125, "b": 30.5 - sizes})
    features = pd.DataFrame({"size": sizes, "is_odd": sizes % 2 == 1}, runs["instance"])
    runs.to_csv(tmp_path / "runs.csv")
    features.to_csv(tmp_path / "features.csv")
    options = {"time_limit": 100, "jobs": 1}
    expected = algofit.select(
        runs=tmp_path / "runs.csv", features=tmp_path / "features.csv", **options
    )
    actual = algofit.select(runs=runs, features=features, **options)
    assert (actual.trained_on, actual.test) == (expected.trained_on, expected.test)
    assert [actual.run(features.iloc[row]).solution for row in (0, -1)] == ["a", "b"]


@pytest.mark.parametrize(
    ("runs", "features", "expected"),
    [
        ("instance,a,b I,1,2 j,3,4", FEATURES, "names 'I' and 'i' differ only in case"),
        ("instance,a,A i,1,2 j,3,4", FEATURES, "algorithm names 'a' and 'A'"),
        ("id,solver,time i,a~b,1 j,ab,2", FEATURES, "line 3: the solver names"),
        ("id,a,b \xe9,1,2", "id,f e\u0301,1", "Unicode form"),
        ("id,a,b 01,1,2 10,3,4", "id,f 1,1 10,2", "it has '1', and the runs have '01'"),
        ("i,timeout,2 j,3,4", FEATURES, "no header"),
        ("id,solver,time_ms i,a,1", FEATURES, "time_ms is not in seconds"),
        ("id,solver,time,note i,a,1,crashed", FEATURES, "column note seems to mark failed runs"),
        ("id,solver,time,timed_out i,a,1,0 j,a,1,1", FEATURES, "timed_out seems to mark"),
        ("id,solver,config,time i,a,x,1 i,a,y,2", FEATURES, "both name the algorithm"),
        ("id,a,b i,1,2 j,3,4", "id,f,feature_time i,1,5 j,2,", "feature_time is missing"),
    ],
)
def test_read_sheets_ambiguous_table_raises_input_error(tmp_path, runs, features, expected):
    with pytest.raises(algofit.InputError, match=expected):
        read_tables(tmp_path, runs, features)


@pytest.mark.parametrize(
    ("runs", "expected_names"),
    [
        ("id;a;b 007;1~500,5;2 7;3;4", ["007", "7"]),
        ('id,1,2 #1,"1,500.5",2 #2,3,4', ["#1", "#2"]),
        (",benchmark,a,b 0,i,1500.5,2 1,j,3,4", ["i", "j"]),
        ("algo,task,seed,secs a,i,0,1500.5 b,i,0,2 a,j,0,3 b,j,0,4", ["i", "j"]),
    ],
)
def test_read_sheets_unusual_table_returns_exact_values(tmp_path, runs, expected_names):
    features = " ".join(["id,f", *(f"{name},1" for name in expected_names)])
    names, performance = read_tables(tmp_path, runs, features)
    assert (names, performance.values.tolist()) == (expected_names, [[1500.5, 2], [3, 4]])


def test_read_scenario_partly_failed_repetitions_keep_expected_par10(tmp_path):
    rows = "i,1,a,2,ok i,2,a,4,ok i,3,a,100,timeout i,1,b,7,ok j,1,a,3,ok j,1,b,1,ok"
    instances = read_scenario(tmp_path, algorithm_runs=(RUN_ATTRIBUTES, rows))
    scores = instances[0].data.evidence.scores
    groups = group_instances(assign_groups(instances, None))
    actual = [scores[[row.data.number for row in group]].mean(axis=0).tolist() for group in groups]
    assert actual == [[(2 + 4 + 1000) / 3, 7], [3, 1]]


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [("ok,timeout", 50), ("ok,ok", 50), ("ok,crash", 7), ("presolved,unknown", 0)],
)
def test_read_scenario_unknown_cost_is_bounded_by_status(tmp_path, statuses, expected):
    performance = read_performance_data(
        tmp_path,
        {"features_cutoff_time": 50},
        feature_costs=("base probe", "i,1,1,7 j,1,2,?"),
        feature_runstatus=("base probe", f"i,1,ok,ok j,1,{statuses}"),
    )
    assert performance.costs.tolist() == [[1, 7], [2, expected]]


def test_read_scenario_several_measures_uses_first_with_quality_at_timeout(tmp_path):
    description = {
        "performance_measures": ["clauses", "runtime"],
        "performance_type": ["solution_quality", "runtime"],
        "maximize": [True, False],
    }
    rows = "i,1,a,2,24,ok i,1,b,100,20,timeout j,1,a,3,9,ok j,1,b,1,8,ok"
    runs = ("algorithm runtime clauses runstatus", rows)
    performance = read_performance_data(tmp_path, description, algorithm_runs=runs)
    assert (performance.scores.tolist(), performance.layout.metric.sign) == ([[24, 20], [9, 8]], 1)


@pytest.mark.parametrize(
    ("description", "files", "expected"),
    [
        ({}, {"feature_costs": ("base probe", "i,1,1,7 j,1,2,?")}, "cost of step probe is unknown"),
        ({}, {"feature_costs": ("base probe", "i,1,1,7 j,1,2,-1")}, "has the cost -1"),
        ({}, {"feature_costs": ("base probe", "i,1,1,7")}, "'j' is missing from feature_costs"),
        ({}, {"feature_costs": ("base", "i,1,1 j,1,2")}, "has no attribute probe"),
        ({}, {"feature_runstatus": ("base probe", "i,1,ok,ok j,1,ok,late")}, "status 'late'"),
        ({}, {"feature_values": ("f g", "i,1,1,2 i,1,1,3 j,1,3,4")}, "second row for repetition"),
        ({}, {"feature_values": ("f g h", "i,1,1,2,3 j,1,3,4,5")}, "no feature step provides h"),
        ({}, {"feature_values": ("f g", "{0,i}")}, "sparse and weighted rows"),
        ({}, {"cv": ("fold", "i,1,1 j,1,2 i,2,2")}, "'j' has no fold in repetition 2"),
        ({"performance_measures": ["PAR10"]}, {}, "has no attribute PAR10"),
        ({"performance_type": ["time"]}, {}, "performance_type is 'time'"),
        ({"maximize": [True]}, {}, "maximize is true for a runtime"),
        ({"maximize": [False, True]}, {}, "maximize has 2 values"),
        ({"algorithm_cutoff_time": "?"}, {}, "needs algorithm_cutoff_time"),
        ({"penalty_factor": 2}, {}, "entry penalty_factor is not in"),
        ({"default_steps": ["other"]}, {}, "default_steps names other"),
        ({"feature_steps": {"s": {"provides": ["f", "g"], "requires": ["t"]}}}, {}, "names t"),
        ({"feature_steps": {"s": {"provides": ["f", "g"], "requires": ["s"]}}}, {}, "cycle"),
    ],
)
def test_read_scenario_specification_violation_is_named(tmp_path, description, files, expected):
    with pytest.raises(algofit.InputError, match=expected):
        read_scenario(tmp_path, description, **files)


def test_select_categorical_feature_is_learned_and_stored(tmp_path):
    runs = (f"i{n},1,a{k},{10 + 20 * ((n + k) % 2)},ok" for n in range(40) for k in range(2))
    features = (f"i{n},1,{('even', 'odd')[n % 2]},{n}" for n in range(40))
    write_scenario(
        tmp_path,
        algorithm_runs=(RUN_ATTRIBUTES, " ".join(runs)),
        feature_values=("f{even,odd} g", " ".join(features)),
    )
    assert algofit.select(tmp_path, jobs=1, out=tmp_path / "fit").certificate.verdict == "better"
    fit = algofit.load(tmp_path / "fit")
    assert [fit.run({"f": level, "g": 9}).solution for level in ("even", "odd")] == ["a0", "a1"]
    with pytest.raises(algofit.InputError, match="not one of even, odd"):
        fit.run({"f": "prime", "g": 9})


def test_assign_folds_repeated_cross_validation_keeps_groups_together(tmp_path):
    performance = read_performance_data(tmp_path, cv=("fold", "i,1,1 j,1,2 i,2,2 j,2,1"))
    performance = performance.take_rows([0, 1, 1])
    assert _assign_folds(performance, ["x", "y", "x"], 0).tolist() == [[1, 2, 1], [2, 1, 2]]
