"""Scores, answers and credentials in a command's output."""

import errno
import math
import os
import re
import subprocess
from pathlib import Path

import pytest

import algofit
from algofit.core.space import Choice, Space
from algofit.families.targets.command import Command
from algofit.families.targets.command.patterns import OutputPattern
from algofit.runs import output
from algofit.runs.programs import run_program

# A complete run uses CPU time, so that an early exit is measurably faster.
WORK = '[ "$2" = full ] && { i=0; while [ $i -lt 15000 ]; do i=$((i + 1)); done; }\n'


@pytest.fixture
def write_target(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("in").mkdir()
    for index in range(18):
        Path(f"in/{index}.txt").write_text(str(index))

    def write_target(script):
        Path("target.sh").write_text(script)
        command = "sh target.sh {instance} {effort}"
        return {"command": command, "space": {"effort": ["full", "none"]}, "jobs": 1}

    return write_target


def run_once(**options):
    (outcome,) = algofit.run("command", "in/0.txt", **options).values()
    return outcome


def find_last_match(pattern_text, text):
    pattern = OutputPattern(pattern_text, "score_pattern")
    return pattern, list(pattern.regex.finditer(text))[-1]


@pytest.mark.parametrize(
    ("pattern_text", "text", "expected"),
    [
        (r"cost: ([\d.]+)", "cost: 2.501e+06", 2501000),
        (r"cost: (\d+)", "cost: 2.75", 2.75),
        (r"cost: (\d+)", "cost: 9\ncost: -5", -5),
        (r"(?i)COST: (?P<cost>\d+)$", "cost: 9\ncost: 1.5D+03", 1500),
        (r"loss=(\d+\.\d+)", "loss=0.5\nloss=1e-05", 1e-5),
        (r"\d+", "x -.5", -0.5),
        (r"cost.*(\d+)", "cost is 123", 123),
        (r"cost\D+(\d+)", "cost = -7", -7),
        (r"([\d.]+)$", "the cost is 12.", 12),
        (r"(\d+)$", "run-7", 7),
        (r"gain -(\d+)", "gain -7", 7),
        (r"^(\d+\.\d+)$", "1.5\n7", 1.5),
        (r"^(\d+),", "12,345", 12),
        (r",(\d+)$", "12,345", 345),
        (r"cost: (\d+)", "cost: 5, 300 nodes", 5),
        (r"cost=([\d.]+)", "cost=12.5,3.4", 12.5),
        (r"^\w+,(\d+)", "a,12,3,4", 12),
        (r"loss: ([\d.]+)", "loss: 10.50\nloss:  9.25", 9.25),
        (r"loss: ([\d.]+)", "loss: 0.50\nloss:  nan", math.nan),
        (r"loss=([\d.]+)", "loss=0.5\nloss=-nan", math.nan),
        (r"^[\d.]+$", "0.5\nInf", math.inf),
        (r"loss=([\d.]+)", "loss=0.5\nloss=None", None),
    ],
)
def test_parse_score_last_match_returns_complete_number(pattern_text, text, expected):
    pattern, match = find_last_match(pattern_text, text)
    assert pattern.parse_score(match) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("pattern_text", [r"cost: (\d+)", r"cost: ([\d.,]+)", r"(\d+)$"])
@pytest.mark.parametrize("number", ["1,234", "2,5", "1.234,5", "1'234", "1\u202f234", "1.234.567"])
def test_parse_score_digit_separator_raises_input_error(pattern_text, number):
    pattern, match = find_last_match(pattern_text, f"cost: {number}")
    with pytest.raises(algofit.InputError, match="separator"):
        pattern.parse_score(match)


@pytest.mark.parametrize(
    ("pattern_text", "text", "expected"),
    [
        (r"^(UN)?SAT", "UNSATISFIABLE", "UNSAT"),
        (r"^(UN)?SAT", "SATISFIABLE", "SAT"),
        (r"^s (UN)?SAT", "s SATISFIABLE", "SAT"),
        (r"^s .*", "s UNSATISFIABLE", "UNSAT"),
        (r"SAT", "UNSATISFIABLE", "UNSAT"),
        (r"^\w+$", "unsat", "UNSAT"),
        (r"optimum (\d+)", "optimum 3.70", "3.7"),
        (r"optimum (\S+)", "optimum 4.2e1", "42"),
        (r"optimum (\d+)", "optimum 1,234", "1,234"),
        (r"optimum (\d+\.\d{2})", "optimum 3.14159", "3.14"),
        (r"hash (\w+)", "hash aB12", "aB12"),
    ],
)
def test_parse_answer_equivalent_form_returns_canonical_claim(pattern_text, text, expected):
    pattern, match = find_last_match(pattern_text, text)
    assert pattern.parse_answer(match) == expected


def test_output_scanner_long_stream_keeps_early_match_and_drops_text(monkeypatch):
    monkeypatch.setattr(output, "_BLOCK_BYTES", 2**17)
    monkeypatch.setattr(output, "MAX_STORED_BYTES", 2**19)
    pattern = re.compile(r"cost: (\d+)")
    scanner = output.OutputScanner([pattern])
    scanner.append_bytes(b"x" * (2**17 - 8) + b"cost: 12345" + b"\ny" * 2**19)
    scanner.close()
    assert (scanner.matches[pattern][1], scanner.get_text()) == ("12345", None)


def test_run_long_stdout_returns_score_and_complete_solution(write_target):
    script = '[ -p /dev/stdout ] || exit 1; echo "cost: 900" >&2; echo "cost: 5"; seq 2500000'
    outcome = run_once(score_pattern=r"cost: (\d+)", **write_target(script))
    assert outcome.score == 5
    assert outcome.solution.count("\n") == 2500001


def test_run_nan_final_score_is_crash(write_target):
    options = write_target("echo loss=0.5; echo loss=nan")
    assert run_once(score_pattern=r"loss=([\d.]+)", **options).status == "crashed"


@pytest.mark.parametrize(
    "script",
    [
        WORK + '[ "$2" = none ] || cat "$1"',
        WORK + '[ "$2" = none ] && echo unknown || cat "$1"',
        WORK + 'cat "$1"; echo "process $$"',
        WORK + 'echo "done with $1"',
        WORK + "exit 0",
    ],
    ids=["no output", "other output", "statistics", "constant output", "silent baseline"],
)
def test_tune_unverified_early_exit_exports_baseline_and_names_flags(script, write_target):
    fit = algofit.tune("command", "in", max_runs=24, **write_target(script))
    assert fit.parameters == {"effort": "full"}
    assert "--answer-pattern" in str(fit)
    assert "--skip-answer-check" in str(fit)


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (WORK + 'cat "$1"', {}),
        (WORK + "exit 0", {"skip_answer_check": True}),
        (WORK + 'echo "process $$"; exit 10', {"exit_codes": "10,20"}),
        (WORK + 'echo "process $$"; echo SATISFIABLE', {"answer_pattern": "^(UN)?SAT"}),
    ],
    ids=["equal output", "waiver", "exit code", "answer pattern"],
)
def test_tune_verified_or_waived_speed_up_passes_answer_check(script, options, write_target):
    fit = algofit.tune("command", "in", max_runs=24, **write_target(script), **options)
    assert fit.search.best == {"effort": "none"}
    assert "early exit" not in str(fit)


def test_tune_credentials_reach_no_file_and_fit_runs_again(write_target, monkeypatch):
    monkeypatch.setenv("API_TOKEN", "t0k0123456789abc")
    script = '[ $2 = none ] && { echo "$API_TOKEN $PASSWORD $3" >&2; exit 1; }; echo ${#PASSWORD}'
    options = write_target(script)
    command = f"env PASSWORD=swordfish42 {options['command']} --api-key=k3y0123456789abc"
    options |= {"command": command, "score_pattern": r"\d+"}
    fit = algofit.tune("command", "in", max_runs=12, out="fit", **options)
    assert any(run.status == "crashed" for run in fit.runs)
    for path in Path("fit").iterdir():
        assert not re.search(b"t0k0123|swordfish|k3y0123", path.read_bytes()), path
    assert algofit.load("fit", code=command).run("in/0.txt").score == len("swordfish42")
    with pytest.raises(algofit.InputError, match="REDACTED"):
        algofit.load("fit", code=fit.options["command"])


@pytest.mark.parametrize(
    ("failure", "expected"),
    [("absent-solver", "install the program"), ("/bin/echo 1 > /dev/full", "free disk space")],
)
def test_tune_environment_failure_stops_job_without_logging_crash(failure, expected, write_target):
    options = write_target(f'[ "$2" = none ] && {{ LC_ALL=C {failure}; exit; }}; echo 1')
    with pytest.raises(algofit.AlgofitError, match=expected):
        algofit.tune("command", "in", score_pattern=r"\d+", max_runs=12, out="fit", **options)
    assert "crashed" not in Path("fit/runs.jsonl").read_text()


def test_run_program_fork_failure_raises_algofit_error(monkeypatch):
    def fail_to_fork(*_, **__):
        raise OSError(errno.EAGAIN, os.strerror(errno.EAGAIN))

    monkeypatch.setattr(subprocess, "Popen", fail_to_fork)
    with pytest.raises(algofit.AlgofitError, match="cannot start the program"):
        run_program(["true"], 1)


@pytest.mark.parametrize("number", ["1m3.5s", "2h10m", "0x1F"])
def test_parse_score_duration_or_hexadecimal_raises_input_error(number):
    pattern, match = find_last_match(r"cost: ([\d.]+)", f"cost: {number}")
    with pytest.raises(algofit.InputError, match="part of the number"):
        pattern.parse_score(match)


def test_version_scored_command_equals_key_of_release_0_4_0(tmp_path):
    (program := tmp_path / "solve").write_text("#!/bin/sh\necho 1\n")
    program.chmod(0o755)
    family = Command(command=f"{program} {{instance}} {{x}}", score_pattern=r"\d+")
    assert family.with_space(Space(Choice("x", (1, 2), 1))).version() == "397cc537e0243e47869c"
