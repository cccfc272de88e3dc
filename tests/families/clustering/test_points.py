import json

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_wine

import algofit
from algofit.cli import main
from algofit.families.clustering.linkage import Linkage
from algofit.families.clustering.readers import read_points
from algofit.jobs.sources import split_instances

TABLE = [[1.5, -2], [0.25, 4], [3, 1e-3]]


@pytest.mark.parametrize(
    ("text", "label"),
    [
        ("x,y,label\n1.5,-2,a\n0.25,4,b\n3,1e-3,a\n", None),
        ("\ufeffRun 7\r\n\r\nKind;X;Y\r\na;1,5;-2\r\n;;\r\nb;0,25;4\r\na;3;0,001\r\n", "kind"),
        (',0,1,Class\n0,1.5,-2,"a, b"\n1,0.25,4,b\n2,3,0.001,"a, b"\n', None),
        ("# saved\n1.5  -2 7 \n0.25 4 8 \n3 0.001 7 \n", "3"),
        ("sample_id,x,y,target,kind,RowID\n4,1.5,-2,0,a,1\n2,.25,4,1,b,2\n9,3,1e-3,0,a,3", "kind"),
        ("a\t1.5\t-2\nb\t0.25\t4\na\t3\t0.001\n", "1"),
    ],
)
def test_every_table_layout_gives_same_points(tmp_path, text, label):
    (tmp_path / "t.csv").write_text(text, newline="")
    points = read_points(tmp_path / "t.csv", label, ())
    assert (points.table.tolist(), points.labels.tolist()) == (TABLE, [0, 1, 0])


def test_arrays_frames_and_distances_are_read(tmp_path):
    np.save(tmp_path / "a.npy", np.c_[TABLE, [5, 6, 5]])
    np.savez(tmp_path / "b.npz", X=TABLE, y=["u", "v", "u"])
    frame = pd.DataFrame(TABLE).assign(Target=["u", "v", "u"], id=[1, 2, 3])
    for points in (
        read_points(tmp_path / "a.npy", "3", ()),
        read_points(tmp_path / "b.npz", None, ()),
        Linkage().problem.adopt(frame, "frame").data,
        Linkage(label="1", ignore=("2",))
        .problem.adopt(np.c_[[5, 6, 5], [1, 2, 3], TABLE], "a")
        .data,
    ):
        assert (points.table.tolist(), points.labels.tolist()) == (TABLE, [0, 1, 0])
    (tmp_path / "d.csv").write_text(",p,q,r\np,0,1,5\nq,1,0,4\nr,5,4,0\n")
    (outcome,) = algofit.run("linkage", tmp_path / "d.csv", clusters=2).values()
    assert outcome.solution == [0, 0, 1]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("x,y\n1,2\n3,\n5,6\n", "line 3: column y has ''; write a number"),
        ("1,,2\n3,4,5\n", "line 1: column 2 has ''; write a number"),
        ("1,NA\n3,4\n5,6\n", "line 1: column 2 has 'NA'; write a number"),
        ("x,name\n1,ann\n3,bob\n", "line 2: column name has 'ann'; name the column with `label`"),
        ("x,label\n1,a\n3,\n4,a\n", "line 3: the label is empty"),
        ("x,x\n1,2\n3,4\n", "two columns are named 'x'"),
        ("0,1,2\n1,0,3\n9,3,0\n", "looks like a matrix of distances; make it symmetric"),
        ("\n\n", "holds no table"),
    ],
)
def test_invalid_table_raises_with_location_and_hint(tmp_path, text, expected_message):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(algofit.InputError, match=expected_message):
        read_points(tmp_path / "t.csv", None, ())


def test_held_out_rows_are_disjoint_from_training_despite_duplicates():
    rng = np.random.default_rng(0)
    table = rng.integers(20, size=(600, 2))
    problem = Linkage(points=30, classes=3, tasks=50).problem
    instance = problem.adopt((table, table[:, 0] % 5), "table")
    train, test, _ = split_instances(problem, [instance], [], "random", None, 0, algofit.Progress())
    rows = [{tuple(row) for task in split for row in task.data.table} for split in (train, test)]
    assert rows[0].isdisjoint(rows[1])
    assert (len(train), len(test), len({task.group for task in train + test})) == (35, 15, 50)
    assert {(len(task.data), task.data.class_count) for task in train + test} == {(30, 3)}


def test_single_table_is_tuned_run_and_evaluated_without_training_rows(tmp_path, capsys):
    frame = load_wine(as_frame=True).frame
    frame.to_csv(tmp_path / "wine.csv", index=False)
    frame.drop(columns="target").to_csv(tmp_path / "new.csv", index=False)
    fit = algofit.tune("linkage", tmp_path / "wine.csv", tasks=40, out=tmp_path / "fit")
    assert (fit.search.exact, fit.certificate.verdict) == (True, "better")
    assert fit.parameters["rule"] == "mix"  # one column has a much larger scale
    assert "speaks only for tasks" in str(fit)

    evaluation = algofit.evaluate(tmp_path / "fit", tmp_path / "wine.csv", seed=1)
    assert "Rows excluded for being in the fit's training groups: 125." in evaluation.notes
    assert evaluation.certificate.look == 2

    paths = [str(tmp_path / name) for name in ("fit", "new.csv")]
    assert main(["run", *paths, "--json", "--solutions", str(tmp_path)]) == 0
    labels = json.loads(capsys.readouterr().out)["solution"]
    assert labels == pd.read_csv(tmp_path / "new.labels.csv").cluster.tolist()
    assert labels == fit.clusterer().fit_predict(frame.drop(columns="target")).tolist()
    assert main(["run", *paths, "--json", "--clusters", "5"]) == 0
    assert max(json.loads(capsys.readouterr().out)["solution"]) == 4
    assert main(["run", *paths, "--distance", "cosine"]) == 2


@pytest.mark.parametrize("family", ["linkage", "lloyd"])
def test_tune_without_labels_minimizes_k_means_cost(family):
    tables = list(np.random.default_rng(0).normal(size=(12, 25, 2)))
    fit = algofit.tune(family, tables, clusters=3)
    assert (fit.metric.name, fit.search.exact) == ("relative k-means cost", True)
    assert 0 < fit.train.fitted < fit.train.baseline < 1
    with pytest.raises(algofit.InputError, match="give `clusters`"):
        algofit.tune(family, tables)


def make_labelled_frame(rows=60, seed=0):
    """Return a frame of three features, sorted by its label."""
    table = np.random.default_rng(seed).normal(size=(rows, 3))
    return pd.DataFrame(table, columns=[*"abc"]).assign(label=np.arange(rows) * 3 // rows)


def test_distances_with_rounding_on_their_diagonal_are_not_features():
    distances = 1 - np.corrcoef(np.random.default_rng(0).normal(size=(30, 7)))
    assert distances.diagonal().any()
    assert Linkage().problem.adopt(distances, "a").data.columns == ()


@pytest.mark.parametrize(
    ("table", "options", "expected_message"),
    [
        (
            make_labelled_frame().assign(row=range(60)),
            {},
            "column row is a row number; name it with `ignore`",
        ),
        (make_labelled_frame(), {"ignore": ["a,b"]}, "no table has a column 'a,b'"),
        (
            make_labelled_frame(),
            {"label": "kind", "cost": "k-means", "clusters": 2},
            "a column 'kind'",
        ),
        (make_labelled_frame().replace({"label": {2: np.nan}}), {}, "row 41 has no label"),
        (
            make_labelled_frame(),
            {"test": make_labelled_frame(seed=1)[[*"abc"]]},
            "test instance 0: has no labels",
        ),
    ],
)
def test_invalid_columns_and_labels_raise(table, options, expected_message):
    with pytest.raises(algofit.InputError, match=expected_message):
        algofit.tune("linkage", table, **options)


def test_run_accepts_table_without_numbered_label_column(tmp_path):
    table = make_labelled_frame()[["label", *"abc"]].to_numpy()
    np.savetxt(tmp_path / "new.txt", table[:, 1:])
    fit = algofit.tune("linkage", table, label="1", columns="3-4", rule="mix", tasks=20)
    expected = algofit.run("linkage", table[:, 2:], clusters=3, set=fit.parameters)["instance 0"]
    assert fit.run(table).solution == fit.run(tmp_path / "new.txt").solution == expected.solution
    assert fit.clusterer().fit_predict(table[:, 1:]).tolist() == expected.solution


def test_clusterer_ignores_id_and_label_columns():
    frame = make_labelled_frame()
    fit = algofit.tune("lloyd", (frame[[*"abc"]], frame[["label"]]), tasks=20)
    wider = frame.assign(id=range(60), label=100 * frame.label)
    assert fit.clusterer().fit_predict(wider).tolist() == fit.run(frame).solution


def test_evaluate_excludes_training_data_for_any_table_count():
    tables = [make_labelled_frame(seed=seed) for seed in range(4)]
    unsampled = algofit.tune("linkage", tables, rule="mix")
    with pytest.raises(algofit.InputError, match="trained on all of these"):
        algofit.evaluate(unsampled, tables[0])
    sampled = algofit.tune("linkage", tables[0], rule="mix")
    assert "A task is to split 14 points into 3 clusters." in sampled.notes
    assert "Columns that are not features: label." in sampled.notes
    notes = algofit.evaluate(sampled, tables).notes
    assert "Rows excluded for being in the fit's training groups: 42." in notes


def test_default_cluster_count_includes_rare_training_label():
    frame = make_labelled_frame(1000).assign(label=np.arange(1000) < 12)
    fit = algofit.tune("lloyd", frame, points=10, tasks=20)
    assert set(fit.run(frame[[*"abc"]]).solution) == {0, 1}
