import json
import logging
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import algofit
from algofit.cli import main
from algofit.core.errors import InputError
from algofit.privacy.mechanism import UTILITY_UNIT


@pytest.fixture(autouse=True)
def _use_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def recorded_totals(monkeypatch):
    """Make every draw return index 1, and return the list of the totals passed to each draw."""
    totals_list = []
    monkeypatch.setattr(
        "algofit.privacy.pipeline.create_mechanism",
        lambda epsilon: lambda totals: totals_list.append(totals / UTILITY_UNIT) or 1,
    )
    return totals_list


def generate_instances(kind, directory="data", count=3, size=12, seed=0):
    assert (
        main(f"generate {kind} {directory} --count {count} --size {size} --seed {seed}".split())
        == 0
    )
    return directory


def read_files(directory):
    return {str(p.relative_to(directory)): p.read_bytes() for p in Path(directory).rglob("*.*")}


def test_output_with_same_draw_is_independent_of_data(recorded_totals, capfd, caplog):
    caplog.set_level(logging.DEBUG, "algofit")
    Path("few").mkdir()
    Path("few/secret.csv").write_text("auction,bid,remark\n1,5,x\n1,7,y\n")  # causes a warning
    Path("few/stray.pdf").write_text("")
    outputs = []
    for data in ("few", generate_instances("bids", "many", count=2, size=40)):
        capfd.readouterr()
        assert main(f"tune reserve {data} --highest 1000 --epsilon 1 --jobs 1".split()) == 0
        (directory,) = Path().glob("algofit-*")
        outputs.append((capfd.readouterr(), directory.name, read_files(directory)))
        shutil.rmtree(directory)
    assert outputs[0] == outputs[1]
    assert recorded_totals[0].tolist() != recorded_totals[1].tolist()
    assert outputs[0][2].keys() == {"fit.json", "job.json", "report.html"}
    assert not caplog.records


@pytest.mark.parametrize(
    ("family", "kind", "options"),
    [
        ("knapsack", "knapsack", {}),
        ("mwis", "random-graph", {}),
        ("reserve", "bids", {"highest": 400, "bidders": ("E",)}),
        ("prices", "values", {"highest": 400}),
        ("tariff", "demands", {"highest": 400}),
        ("voting", "election", {}),
        ("sdp-rounding", "spin-glass", {"rounding": "outward"}),
        ("linkage", "rings", {"rule": "single-complete", "pruning": "cut"}),
    ],
)
def test_private_totals_equal_utilities_of_individual_runs(family, kind, options, monkeypatch):
    data = generate_instances(kind, size=16, count=1 if "highest" in options else 3)
    grids, totals_list = [], []
    from_space = algofit.privacy.pipeline.ConfigurationGrid.from_space
    monkeypatch.setattr(
        "algofit.privacy.pipeline.ConfigurationGrid.from_space",
        lambda *arguments: grids.append(from_space(*arguments)) or grids[0],
    )
    monkeypatch.setattr(
        "algofit.privacy.pipeline.create_mechanism",
        lambda _: lambda totals: totals_list.append(totals) or 0,
    )
    fit = algofit.tune(family, data, epsilon=1, grid=25, jobs=1, **options)
    assert fit.privacy.settings == len(grids[0]) >= 12
    for point, total in list(zip(grids[0].points, totals_list[0], strict=True))[::3]:
        outcomes = algofit.run(
            fit, data, set=grids[0].space.build_configuration(point), jobs=1
        ).values()
        utilities = np.array([o.score / (o.ceiling or options.get("highest", 1)) for o in outcomes])
        utilities = 1 - utilities if family == "linkage" else utilities
        assert total / UTILITY_UNIT == pytest.approx(utilities.sum(), abs=1e-6)


def test_large_epsilon_returns_loadable_fit_with_best_configuration():
    algofit.tune("prices", [4.0] * 50 + [9.0] * 5, highest=10, epsilon=1e5, jobs=1, out="fit")
    fit, record = algofit.load("fit"), json.loads(Path("fit/fit.json").read_text())
    assert (fit.parameters, fit.run(5.0).score, fit.runs) == ({"price": 4.0}, 4.0, [])
    assert (record["format"], record["trained_on"]) == (1, [])
    assert record["train"] is record["test"] is record["certificate"] is None
    for text in (" ".join(str(fit).split()), Path("fit/report.html").read_text()):
        assert "epsilon is 100000, for adding, removing or replacing one group" in text
        assert "101 configurations, evenly spaced over price from 0 to 10" in text

    before = read_files("fit")
    evaluated = algofit.evaluate("fit", [5.0] * 20, jobs=1)
    assert evaluated.test.fitted == pytest.approx(4)
    assert "not private" in str(evaluated)
    assert read_files("fit") == before


def test_same_seed_gives_different_draws():
    fits = [algofit.tune("prices", [1.0], highest=1, epsilon=0.01, seed=3) for _ in range(8)]
    assert len({fit.parameters["price"] for fit in fits}) > 1


def test_existing_draw_is_not_repeated_or_overwritten(recorded_totals, monkeypatch):
    job = {"highest": 10, "epsilon": 1, "jobs": 1}
    first, before = algofit.tune("prices", [4.0], out="fit", **job), read_files("fit")
    for values in ([4.0], [5.0]):
        with pytest.raises(InputError, match="holds a private draw already"):
            algofit.tune("prices", values, out="fit", **job)
    assert len(recorded_totals) == 1
    for changed in ({"epsilon": 2}, {"epsilon": None}):
        with pytest.raises(InputError, match="belongs to a job that differs"):
            algofit.tune("prices", [4.0], out="fit", **job | changed)
    monkeypatch.setattr("algofit.privacy.pipeline.create_mechanism", lambda _: lambda totals: 2)
    with pytest.raises(InputError, match="differs in its draw"):
        algofit.tune("prices", [4.0], **job).save("fit")
    first.save("copy")
    assert read_files("fit") == before


def test_duplicate_instance_does_not_merge_groups(recorded_totals):
    Path("data").mkdir()
    for source, name in zip(
        sorted(Path(generate_instances("knapsack", "k", 2)).iterdir()), "ab", strict=True
    ):
        shutil.copy(source, f"data/{name}1{source.suffix}")
        shutil.copy(source, f"{name}{source.suffix}")
    algofit.tune("knapsack", "data", group="^.", epsilon=1, jobs=1)
    for number, copy in enumerate(Path().glob("[ab].*")):
        shutil.copy(copy, f"data/c{number}{copy.suffix}")
    algofit.tune("knapsack", "data", group="^.", epsilon=1, jobs=1)
    assert recorded_totals[1] == pytest.approx(1.5 * recorded_totals[0])


def test_elections_from_one_file_form_one_group(recorded_totals):
    algofit.tune(
        "voting", generate_instances("election", count=2, size=200), voters=5, epsilon=1, grid=9
    )
    assert 0.5 < recorded_totals[0].max() <= 2


def test_function_failures_have_zero_utility_and_print_nothing(recorded_totals, capfd, caplog):
    @algofit.family(x=(0.0, 1.0), maximize=True, bounds=(-1, 1))
    def score(instance, x=0.0):
        print("secret", instance)
        return {"high": 1e9, "fine": x}[instance]

    fit = algofit.tune(score, ["fine", "high", "absent"], epsilon=1, grid=3, jobs=1)
    assert recorded_totals[0].tolist() == [0.5, 0.75, 1]
    assert (fit.parameters, *capfd.readouterr(), caplog.text) == ({"x": 0.5}, "", "", "")


def test_command_scores_are_clipped_and_wrong_answers_have_zero_utility(recorded_totals):
    Path("one").write_text("")
    Path("solve").write_text('[ "$1" = 4 ] && echo answer no || echo answer yes\necho score $1\n')
    command = {"command": "sh solve {x} {instance}", "space": {"x": (0, 4)}, "set": {"x": 0}}
    job = {"answer_pattern": r"answer (\w+)", "epsilon": 1, "jobs": 1, **command}
    scored = {"score_pattern": r"score (\d)", "maximize": True, "score_bounds": (0, 2)}
    algofit.tune("command", "one", **job, **scored)
    assert recorded_totals[0].tolist() == [0, 0.5, 1, 1, 0]
    algofit.tune("command", "one", time_limit=60, **job)
    assert recorded_totals[1] == pytest.approx([1, 1, 1, 1, 0], abs=0.1)


@pytest.mark.parametrize(
    ("family", "arguments", "expected_message"),
    [
        ("knapsack", {"epsilon": 0}, "`epsilon=0` is not allowed"),
        ("knapsack", {"epsilon": float("nan")}, "`epsilon=nan` is not allowed"),
        ("knapsack", {"epsilon": None, "grid": 5}, "add `epsilon`"),
        ("knapsack", {"grid": 1}, "`grid=1` is not allowed"),
        ("knapsack", {"score_bounds": (1, 1)}, "the lower first"),
        ("knapsack", {"budget": "1m"}, "limit the work with `grid`"),
        ("knapsack", {"test": "data"}, "holds nothing out"),
        ("knapsack", {"objective": "geometric"}, "adds up utilities"),
        ("knapsack", {}, "absent: no such file"),
        ("reserve", {}, "give `highest`"),
        ("reserve", {"score_bounds": (0, 1)}, "needs public ranges"),
        ("scip", {}, "give `time_limit`"),
        ("command", {"scenario": "scenario.txt"}, "use `command` and `space`"),
    ],
)
def test_unsupported_private_arguments_raise_input_error(family, arguments, expected_message):
    with pytest.raises(InputError, match=expected_message):
        algofit.tune(family, "absent", **{"epsilon": 1} | arguments)


def test_tasks_sampled_from_table_are_rejected():
    with pytest.raises(InputError, match="give several tables"):
        algofit.tune("linkage", generate_instances("rings", count=1, size=40), epsilon=1)


@pytest.mark.parametrize("arguments", [{"highest": 9}, {"highest": 999, "group": "^x"}])
def test_errors_name_no_instance(arguments):
    Path("data").mkdir()
    Path("data/secret.csv").write_text("auction,bidder,bid\n1,a,777\n")
    with pytest.raises(InputError) as error:
        algofit.tune("reserve", "data", epsilon=1, **arguments)
    assert "secret" not in str(error.value)
    assert "777" not in str(error.value)


def test_missing_opendp_error_gives_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "opendp", None)
    with pytest.raises(InputError, match=r"pip install 'algofit\[private\]'"):
        algofit.tune("prices", [1.0], highest=1, epsilon=1)


def test_privacy_docs_example_runs():
    text = (Path(__file__).parents[2] / "docs" / "privacy.md").read_text()
    exec(text.split("```python\n")[1].split("```")[0], namespace := {})
    assert 20 < namespace["fit"].parameters["price"] < 80
