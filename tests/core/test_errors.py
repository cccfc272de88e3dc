import pickle

import pytest

import algofit
from algofit import InputError
from algofit.cli import main
from algofit.cli.display import MessagePrinter
from algofit.core.instances import Instance
from algofit.runs.calls import execute_call
from algofit.runs.dispatch import make_instance_error, to_outcome


def raise_error(error):
    raise error


def test_error_names_argument_in_python_and_flag_on_command_line(tmp_path, capsys):
    (path,) = algofit.generate("knapsack", tmp_path, count=1)
    with pytest.raises(InputError, match=r"^`time_limit=soon` is not") as caught:
        algofit.run("knapsack", path, time_limit="soon")
    assert (caught.value.argument, caught.value.hint) == ("time_limit", "write 90s, 10m or 1h30m")

    assert main(["run", "knapsack", str(path), "--time-limit", "soon"]) == 2
    assert "algofit: --time-limit soon is not" in capsys.readouterr().err

    MessagePrinter().warn(
        "Give `score_pattern`, `forget=True` or `audit=False`, but not `unknown`."
    )
    expected = "Give --score-pattern, --forget or --no-audit, but not `unknown`.\n"
    assert capsys.readouterr().err == expected


@pytest.mark.parametrize("error", [InputError("a", "b; c"), InputError("a; b; c")])
def test_error_pickle_keeps_cause_and_hint(error):
    actual = pickle.loads(pickle.dumps(error))
    assert (str(actual), actual.cause, actual.hint) == ("a; b; c", "a", "b; c")


@pytest.mark.parametrize(
    ("hint", "expected"), [("give `label`", "give `label`"), ("", "repair or remove it")]
)
def test_make_instance_error_keeps_hint_or_adds_default(hint, expected):
    call_result = execute_call(raise_error, (InputError("no labels", hint),))
    error = make_instance_error(Instance("a; b.csv", None, "0"), call_result)
    assert (error.cause, error.hint) == ("a; b.csv: no labels", expected)


def test_to_outcome_input_error_names_flags():
    call_result = execute_call(raise_error, (InputError("no labels", "give `label`"),))
    assert to_outcome(call_result).message == "no labels; give --label"
