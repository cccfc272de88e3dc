"""Scenarios of irace and SMAC, whose targets verify the documented calling conventions."""

import pytest

import algofit
from algofit.cli import main
from algofit.families.targets.scenario import Scenario
from algofit.families.targets.scenario.irace import _parse_assignments

IRACE = {
    "scenario.txt": 'trainInstancesDir = "./in"  # all of them\nmaxExperiments <- 2 * 60\n'
    'testType = "t-test"\nexecDir = "arena"\n',
    "parameters.txt": 'x "--x " i (0, 9)\nkind "--" c (a, b)\n',
    "arena/here": "",
    "target-runner": '#!/bin/sh\n[ -f here ] && [ "$1" -gt 0 ] && [ -f "$4" ] && [ $5 = --x ] '
    '|| exit 1\n[ $7 = --b ] && echo $(( ($6 - 7) * ($6 - 7) )) || echo "9e1"\n',
}
SMAC = {
    "scenario.txt": "algo = sh wrapper.sh --flag\npcs-file = space.pcs\nrunObj = RUNTIME # s\n"
    "cutoffTime = 20\ninstance_file = train.txt\ntest_instance_file = test.txt\n"
    "runcount-limit = 150\nfeature_file = features.csv\n",
    "space.pcs": "x [1, 30] [25]i\n",
    "train.txt": "".join(f"{n + 1} made-up-{n} SAT # it's seeded\n" for n in range(8)),
    "test.txt": "".join(f"other-{n} SAT\n" for n in range(5)),
    "wrapper.sh": '[ $1 = --flag ] && [ $3 = SAT ] && [ $7 = -x ] || exit 1\necho "$4" >> cutoffs\n'
    'awk -v x=$8 -v cut=$4 -v seed=$6 \'BEGIN { print "Result of this algorithm run: " '
    '(x > cut ? "TIMEOUT, " cut : "SAT, " x) ", 0, 0, " seed }\'\n',
}


def write_scenario_files(files, directory):
    for name, text in (files | {f"in/{n}": str(n) for n in range(16)}).items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)
        (directory / name).chmod(0o755)
    return directory / "scenario.txt"


def test_irace_scenario_runs_and_reports_inferred_baseline_and_ignored_options(tmp_path, capsys):
    scenario, out = str(write_scenario_files(IRACE, tmp_path)), str(tmp_path / "fit")
    assert main(["tune", "command", "--scenario", scenario, "--out", out, "--jobs", "1"]) == 0
    fit, output = algofit.load(out), " ".join(capsys.readouterr().out.split())
    assert (fit.parameters["kind"], fit.test.baseline, fit.job.max_runs) == ("b", 90, 120)
    assert "Ignored in the scenario: testType." in output
    assert "x=4, kind=a. Specify your baseline" in output
    assert algofit.load(out, code=scenario).run(tmp_path / "in/0").score == fit.test.fitted


def test_irace_scenario_applies_initial_configurations_and_capping(tmp_path):
    files = IRACE | {
        "scenario.txt": IRACE["scenario.txt"]
        + 'capping = 1\nboundMax = 8\nconfigurationsFile = "starts"\n',
        "starts": "x kind\n9 a\n1 b\n",
        "target-runner": "#!/bin/sh\n"
        "awk -v b=$5 -v x=$7 'BEGIN { t = x + 0.5 < b ? x + 0.5 : b; print t, t }'\n",
    }
    fit = algofit.tune(scenario=write_scenario_files(files, tmp_path), jobs=1)
    assert (fit.baseline, fit.test.baseline, fit.test.fitted) == ({"x": 9, "kind": "a"}, 8, 0.5)
    assert next(run for run in fit.runs if run.changes).changes == {"x": 1, "kind": "b"}


def test_smac_scenario_uses_listed_test_instances_and_positive_cutoffs(tmp_path):
    fit = algofit.tune(scenario=write_scenario_files(SMAC, tmp_path), jobs=1)
    assert fit.test.baseline == 200  # ten times the cutoff
    assert fit.test.fitted == fit.parameters["x"] < 4
    assert {pair.instance for pair in fit.test.pairs} == {f"other-{n} SAT" for n in range(5)}
    assert fit.notes[0] == "Ignored in the scenario: feature_file."
    cutoffs = list(map(float, (tmp_path / "cutoffs").read_text().split()))
    assert 0 < min(cutoffs) < max(cutoffs) == 20


def test_irace_scenario_with_r_code_raises_input_error(tmp_path):
    scenario = write_scenario_files(IRACE | {"scenario.txt": "\nseed = system('ls')\n"}, tmp_path)
    with pytest.raises(algofit.InputError, match=r"scenario\.txt: line 2 is R code"):
        algofit.tune(scenario=scenario)


def test_public_scenarios_parse_until_first_missing_file(data):
    directory = data / "spaces/scenarios"
    assert _parse_assignments(directory / "irace-spear.txt")["maxExperiments"] == "10000"
    for path in directory.iterdir():
        with pytest.raises(algofit.InputError, match="No such file"):
            algofit.tune(scenario=path)


def write_irace(directory, options, runner, parameters='x "--x " c (2, 1)'):
    files = {
        "scenario.txt": f'trainInstancesDir = "in"\nmaxExperiments = 10\n{options}\n',
        "parameters.txt": parameters,
        "target-runner": f"#!/bin/sh\n{runner}\n",
    }
    return write_scenario_files(files, directory)


def write_smac(directory, options, wrapper, instances="a\nb\nc\n"):
    files = {
        "scenario.txt": "algo = sh wrapper.sh\nparamfile = smac.pcs\ninstance_file = list.txt\n"
        f"runcount_limit = 8\ncutoff_time = 0.3\n{options}\n",
        "smac.pcs": "x {2, 1} [2]",
        "list.txt": instances,
        "wrapper.sh": wrapper,
    }
    return write_scenario_files(files, directory)


def run_baseline(scenario, index=0, time_limit=0.3):
    family = Scenario().with_code(scenario)
    instance = family.script()[0]["instances"][index]
    (outcome,) = algofit.run(family, [instance], time_limit=time_limit, jobs=1).values()
    return outcome


@pytest.mark.parametrize(
    ("options", "runner"),
    [
        ("targetRunnerRetries = 1", 'mkdir "tried-$1-$2" 2> /dev/null && exit 1; echo $6'),
        (
            'targetRunnerLauncher = "sh"\n'
            'targetRunnerLauncherArgs = "-e {targetRunner} {targetRunnerArgs}"',
            "case $- in *e*) echo $6;; esac",
        ),
        (
            "aclib = TRUE",
            '[ "$1 $3 $5 $6" = "--instance --seed --config ---x" ] && echo "Result of this '
            'algorithm run: {\\"status\\": \\"SUCCESS\\", \\"cost\\": $7, \\"runtime\\": 1}"',
        ),
    ],
    ids=["retries", "launcher arguments", "aclib"],
)
def test_irace_runner_option_shapes_call(options, runner, tmp_path):
    assert run_baseline(write_irace(tmp_path, options, runner), time_limit=None).score == 2


def test_irace_digits_seed_and_deterministic_reach_runner(tmp_path):
    options, runner = "digits = 1\nseed = 7\ndeterministic = T", 'echo "$3 $4 $6" >> seen; echo $6'
    fit = algofit.tune(scenario=write_irace(tmp_path, options, runner, 'x "--x " r (0, 1)'), jobs=1)
    calls = [line.split() for line in (tmp_path / "seen").read_text().splitlines()]
    assert fit.job.seed == 7
    assert all(len(value) <= len("0.5") for _, _, value in calls)
    assert len({(seed, name) for seed, name, _ in calls}) == len({name for _, name, _ in calls})


def test_irace_runner_timeout_kills_runner(tmp_path):
    scenario = write_irace(tmp_path, "targetRunnerTimeout = 0.2", "sleep 600")
    assert run_baseline(scenario, time_limit=None).status == "timeout"


@pytest.mark.parametrize(
    ("write_scenario", "option"),
    [
        (write_irace, 'repairConfiguration = "repair"'),
        (write_irace, 'batchmode = "slurm"'),
        (write_irace, "maxExperimnets = 5"),
        (write_irace, "boundPar = 2\nboundMax = 5\ncapping = 1"),
        (write_smac, "pre_cmd = make"),
        (write_smac, "overall_obj = mean1000"),
        (write_smac, "multi_objectives = cost, time"),
    ],
)
def test_scenario_unsupported_option_is_rejected_by_name(write_scenario, option, tmp_path):
    with pytest.raises(algofit.InputError, match=option.split()[0]):
        algofit.tune(scenario=write_scenario(tmp_path, option, ""))


@pytest.mark.parametrize(
    ("wrapper", "instances", "expected"),
    [
        ("echo Result of algorithm run: SUCCESS, 0.1, 0, 0, $5", "a", ("ok", 0.1)),
        ("sleep 1.6; echo Result for SMAC: SAT, 0.2, 0, 0, $5", "a", ("ok", 0.2)),
        ("echo Result for SMAC: SUCCESS, 0.$5, 0, 0, $5", "25 a", ("ok", 0.25)),
        ("echo Result for SMAC: SUCCESS, -2, 0, 0, $5", "a", ("crashed", None)),
        ("echo Result for SMAC: SAT, 0.1, 0, 0, $5", "a UNSAT", ("wrong", None)),
    ],
    ids=["result line", "overhead", "listed seed", "negative time", "listed answer"],
)
def test_smac_wrapper_result_gives_expected_outcome(wrapper, instances, expected, tmp_path):
    actual = run_baseline(write_smac(tmp_path, "", wrapper, instances))
    assert (actual.status, actual.score) == expected


@pytest.mark.parametrize(("options", "status"), [("", "ABORT"), ("abort-on-crash = 1", "CRASHED")])
def test_smac_abort_stops_job(options, status, tmp_path):
    scenario = write_smac(tmp_path, options, f"echo Result for SMAC: {status}, 0, 0, 0, $5")
    with pytest.raises(algofit.AlgofitError, match=f"{status}.*fix that"):
        run_baseline(scenario)


def test_smac_initial_incumbent_and_crash_cost_enter_fit(tmp_path):
    options = "run_obj = quality\ncost_for_crash = 50\ninitial-incumbent = -x '1'"
    wrapper = "echo Result for SMAC: SUCCESS, 0, 0, $7, $5"
    fit = algofit.tune(scenario=write_smac(tmp_path, options, wrapper), jobs=1)
    assert (fit.baseline, fit.metric.worst) == ({"x": "1"}, 50)
