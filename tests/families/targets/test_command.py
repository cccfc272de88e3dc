"""The command family, with small shell scripts as targets."""

import json

import psutil
import pytest
from misbehaving import wait_for_exit

import algofit
from algofit.cli import main

SPACE = """\
mode {plain, fancy} [plain]
level [1, 9] [2]i
extra {a, b} [a]
extra | mode in {fancy}
{mode=fancy, extra=a}
"""
# Logs its arguments, and prints the cost (level - 7)^2, minus 3 if the mode is fancy.
SCORING_SCRIPT = """\
printf '%s|' "$@" >> "$0.log"; echo >> "$0.log"
level=${2#--level=}; cost=$(( (level - 7) * (level - 7) ))
[ "$1" = --mode=fancy ] && cost=$((cost - 3))
echo "cost: $cost"
"""


@pytest.fixture
def write_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "space.pcs").write_text(SPACE)
    (tmp_path / "in").mkdir()
    for number in range(20):
        (tmp_path / "in" / f"{number}.txt").write_text(str(number))

    def write_target(script, **options):
        (tmp_path / "target").write_text("#!/bin/sh\n" + script)
        (tmp_path / "target").chmod(0o755)
        return {"command": "./target {parameters} {instance}", "space": "space.pcs"} | options

    return write_target


def run_once(path="in/0.txt", **arguments):
    (outcome,) = algofit.run("command", path, **arguments).values()
    return outcome


def test_tune_finds_optimum_without_forbidden_or_inactive_arguments(write_target, tmp_path):
    options = write_target(SCORING_SCRIPT, score_pattern=r"cost: (\S+)")
    (tmp_path / "space.pcs").write_text(SPACE.replace("extra {a, b} [a]", "extra {a, b} [b]"))
    fit = algofit.tune("command", "in", max_runs=250, jobs=2, **options)
    assert fit.parameters == {"mode": "fancy", "level": 7, "extra": "b"}
    assert (fit.test.baseline, fit.test.fitted) == (25, -3)
    calls = (tmp_path / "target.log").read_text().splitlines()
    assert len(calls) == len(fit.runs)
    assert all(("--extra=b" in call) == ("fancy" in call) for call in calls)
    assert not any("--extra=a" in call for call in calls)


def test_stored_fit_runs_only_with_code_argument(write_target, tmp_path, capsys):
    options = write_target(SCORING_SCRIPT, score_pattern=r"cost: (\S+)")
    algofit.tune("command", "in", max_runs=40, out="fit", **options)
    (tmp_path / "space.pcs").unlink()
    (tmp_path / "target.log").unlink()
    assert main(["run", "fit", "in/0.txt"]) == 2
    assert "--code './target {parameters} {instance}'" in capsys.readouterr().err
    algofit.load("fit").save("copy")
    assert not (tmp_path / "target.log").exists()
    assert main(["run", "copy", "in/0.txt", "--code", options["command"], "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["score"] == algofit.load("fit").test.fitted


@pytest.mark.parametrize("name", ["with space.txt", 'it\'s "quoted"', "-rf", "$(x);{seed}"])
def test_run_special_characters_in_path_give_one_argument(name, write_target, tmp_path):
    (tmp_path / name).write_text("42")
    options = write_target('shift 2; [ $# = 1 ] && cat "$1"', score_pattern=r"\d+")
    assert run_once(tmp_path / name, **options).score == 42


def test_run_substitutes_placeholders_format_and_seed(write_target, tmp_path):
    command = "./target --extra {extra} -l{level} {parameters} {seed} {instance}"
    options = write_target(
        SCORING_SCRIPT.splitlines()[0], command=command, format="-{name} {value}"
    )
    run_once(seed=5, **options)
    run_once(set={"mode": "fancy", "extra": "b", "level": "3"}, **options)
    calls = [line.split("|")[:-2] for line in (tmp_path / "target.log").read_text().splitlines()]
    assert calls == [["-l2", "-mode", "plain", "5"], ["--extra", "b", "-l3", "-mode", "fancy", "0"]]


BUSY_LOOP = "while :; do :; done"


@pytest.mark.parametrize(
    "script",
    [
        "echo $$ > pid; exec sleep 600",
        f"echo $$ > pid; {BUSY_LOOP}",
        f"({BUSY_LOOP}) & echo $! > pid; wait",
        f"(setsid sh -c 'echo $$ > pid; {BUSY_LOOP}' &); sleep 600",
    ],
    ids=["sleeps", "spins", "forks", "escapes"],
)
def test_run_timeout_kills_target_and_descendants(script, write_target, tmp_path):
    before = psutil.Process().children()
    outcome = run_once(time_limit=0.2, **write_target(script))
    assert outcome.status == "timeout"
    uses_cpu = "sleep 600" not in script or "setsid" in script
    assert outcome.seconds >= (0.2 if uses_cpu else 0)
    assert wait_for_exit(int((tmp_path / "pid").read_text()))
    assert psutil.Process().children() == before


def test_run_kills_orphan_processes_after_exit(write_target, tmp_path):
    assert run_once(**write_target("setsid sleep 600 & echo $! > pid")).status == "ok"
    assert wait_for_exit(int((tmp_path / "pid").read_text()))


def test_run_enforces_exit_codes_and_memory_limit(write_target):
    assert run_once(**write_target("exit 10", exit_codes="10,20")).status == "ok"
    assert "gave exit code 10" in run_once(**write_target("exit 10")).message
    memory_options = write_target(
        "x=x; for i in $(seq 26); do x=$x$x; done; sleep 600", memory_limit="20M"
    )
    assert "exceeded --memory-limit" in run_once(**memory_options).message


def test_tune_failing_baseline_raises_with_command_and_stderr(write_target):
    with pytest.raises(algofit.AlgofitError, match=r"target --mode=plain .* no licence"):
        algofit.tune("command", "in", **write_target("echo no licence >&2; exit 3"))


@pytest.mark.parametrize("fault", ["exit 1", "echo 's UNSAT'; echo 'cost: -99'; exit"])
def test_tune_rejects_configuration_that_crashes_or_gives_wrong_answer(fault, write_target):
    faulty_script = (
        f'case "$2$3" in --level=7*[05].txt) {fault};; esac; echo "s SAT"\n' + SCORING_SCRIPT
    )
    options = write_target(faulty_script, score_pattern=r"cost: (\S+)", answer_pattern=r"^s (\w+)")
    fit = algofit.tune("command", "in", max_runs=300, jobs=1, fix={"mode": "plain"}, **options)
    assert fit.parameters["level"] in (6, 8)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"command": "./target {parameters} {instance} > out"}, "no shell"),
        ({"command": "./target {parameters}"}, "no {instance}"),
        ({"command": "./target {level} {instance}"}, "no placeholder for mode"),
        ({"command": "./target {levle} {parameters} {instance}"}, "unknown placeholder"),
        ({"command": "./absent {parameters} {instance}"}, "cannot be run"),
        ({"space": None}, "needs `command` and `space`"),
        ({"set": {"mode": "fancy"}}, "forbids mode=fancy, extra=a"),
        ({"set": {"level": 2.5}}, "an integer from 1 to 9"),
        ({"memory_limit": "lots"}, "not a size"),
        ({"score_pattern": "("}, "not a regular expression"),
    ],
)
def test_tune_invalid_option_raises_before_any_run(change, message, write_target):
    with pytest.raises(algofit.InputError, match=message):
        algofit.tune("command", "in", **write_target("exit 1") | change)


def test_cli_accepts_format_and_pattern_with_leading_dash(write_target, capsys):
    command = write_target('echo "$2"')["command"]
    flags = ["--command", command, "--format", "-{name}={value}", "--score-pattern", "-level=(.)"]
    assert main(["run", "command", "in/0.txt", "--space", "space.pcs", *flags]) == 0
    assert "score 2," in capsys.readouterr().out


def test_run_does_not_leak_worker_python_path(write_target, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    assert run_once(**write_target('[ -z "$PYTHONPATH" ]')).status == "ok"


def test_tune_changed_program_does_not_resume(write_target):
    algofit.tune("command", "in", max_runs=5, out="fit", **write_target("exit 0"))
    with pytest.raises(algofit.InputError, match="differs in its code"):
        algofit.tune("command", "in", max_runs=9, out="fit", **write_target("true"))


def test_tune_fixed_value_keeps_condition_and_dependent_range(write_target, tmp_path):
    (tmp_path / "space.pcs").write_text(
        'a "-a " i (1, 10)\nb "-b " i (1, "a") | m == "v"\nm "-m " c (u, v)'
    )
    options = write_target(SCORING_SCRIPT.splitlines()[0] + "\necho $2", score_pattern=".+")
    fit = algofit.tune("command", "in", max_runs=150, fix={"b": 8}, **options)
    calls = [line.split("|") for line in (tmp_path / "target.log").read_text().splitlines()]
    assert {(call[3], int(call[1]) >= 8) for call in calls if "-b" in call} <= {("8", True)}
    assert fit.parameters == {"a": 1, "m": "u"}
