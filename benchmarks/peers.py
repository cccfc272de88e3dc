"""Other tuners on a scenario. Each starts from the default, and stops when the budget is spent."""

import json
import logging
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scenarios import Scenario

from algofit.core.space import Choice, Configuration, Parameter, Space

INSTANCES_PER_TRIAL = 10
"""The instances of one trial of Optuna or of random search."""


@dataclass
class MeteredTarget:
    """Runs a scenario's target, and counts its seconds."""

    scenario: Scenario
    seconds: float = 0.0
    run_count: int = 0
    elapsed_s: float = 0.0  # by a simulated clock

    @property
    def is_exhausted(self) -> bool:
        """Whether the budget is used up."""
        return self.seconds >= self.scenario.budget_s

    def run(
        self, configuration: Configuration, instance: int, seed: int, cap_s: float = np.inf
    ) -> tuple:
        """Return the score and seconds of one run. A run stopped at `cap_s` scores `cap_s`."""
        job = self.scenario
        limit_s = min(cap_s, job.time_limit_s)
        outcome = job.run(job.train[instance], configuration, seed % 2**30, limit_s)
        self.seconds, self.run_count = self.seconds + outcome.seconds, self.run_count + 1
        if outcome.status == "timeout" and limit_s < job.time_limit_s:
            return limit_s, limit_s
        return job.metric.score(outcome, job.time_limit_s), min(outcome.seconds, limit_s)


# Peers restrict names and values, so they see parameter k as pk, and a choice's value j as vj.


def encode_space(space: Space) -> list[dict]:
    """Return a JSON description of each parameter of `space`, with encoded names and values."""
    codes = {p.name: f"p{k}" for k, p in enumerate(space)}

    def encode_parameter(p: Parameter) -> dict:
        when = {
            codes[name]: [f"v{space[name].values.index(value)}" for value in values]
            for name, values in p.when.items()
        }
        if isinstance(p, Choice):
            domain = {
                "kind": "c",
                "domain": [f"v{j}" for j in range(len(p.values))],
                "default": "v0",
            }
        else:
            kind = "i" if p.decimals == 0 else "r"
            domain = {"kind": kind, "domain": [p.low, p.high], "default": p.default, "log": p.log}
        return {"name": codes[p.name], "when": when, **domain}

    return [encode_parameter(p) for p in space]


def decode_configuration(space: Space, values: dict) -> Configuration:
    """Return the configuration for the encoded `values` that a peer tuner proposed."""
    values_by_name = {
        p: values[f"p{k}"] for k, p in enumerate(p.name for p in space) if f"p{k}" in values
    }
    return space.build_configuration(
        (
            n,
            space[n].values[int(v[1:])]
            if isinstance(space[n], Choice)
            else space[n].clip_value(v, {}),
        )
        for n, v in values_by_name.items()
    )


def to_configspace(space: Space, seed: int):
    """Convert `space` to a ConfigSpace object."""
    import ConfigSpace

    built = ConfigSpace.ConfigurationSpace(seed=seed)
    for p in encode_space(space):
        kinds = {"c": ConfigSpace.Categorical, "i": ConfigSpace.Integer, "r": ConfigSpace.Float}
        more = {"log": True} if p.get("log") else {}
        built.add(kinds[p["kind"]](p["name"], p["domain"], default=p["default"], **more))
        for parent, values in p["when"].items():
            built.add(ConfigSpace.InCondition(built[p["name"]], built[parent], values))
    return built


def predict_over_instances(
    forest, configurations: np.ndarray, features: np.ndarray, log_y: bool
) -> np.ndarray:
    """Return each tree's mean prediction over the instances, like SMAC3's forest but faster."""
    rows = np.c_[
        configurations.repeat(len(features), 0), np.tile(features, (len(configurations), 1))
    ]
    rows = rows.astype(np.float32)
    predictions = np.array([tree.predict(rows, check_input=False) for tree in forest.estimators_])
    return predictions.reshape(len(predictions), len(configurations), -1).mean(axis=2).T


def tune_with_smac(meter: MeteredTarget, seed: int) -> Configuration:
    """Tune with SMAC3's facade for algorithm configuration."""
    import smac
    from smac.model.random_forest.random_forest import EPMRandomForest
    from smac.runhistory import TrialValue

    EPMRandomForest.predict_marginalized_over_instances_batch = predict_over_instances
    job = meter.scenario
    names = [str(k) for k in range(len(job.train))]
    with tempfile.TemporaryDirectory() as directory:
        scenario = smac.Scenario(
            to_configspace(job.space, seed),
            instances=names,
            instance_features={name: [int(name)] for name in names},
            n_trials=100_000,
            seed=seed,
            output_directory=Path(directory),
        )
        tuner = smac.AlgorithmConfigurationFacade(
            scenario, lambda config, instance, seed: 0, logging_level=logging.ERROR
        )
        while not meter.is_exhausted:
            trial = tuner.ask()
            configuration = decode_configuration(job.space, dict(trial.config))
            score, seconds = meter.run(configuration, int(trial.instance), trial.seed)
            tuner.tell(trial, TrialValue(score, seconds), save=False)
        return decode_configuration(job.space, dict(tuner.intensifier.get_incumbent()))


def tune_with_optuna(meter: MeteredTarget, seed: int) -> Configuration:
    """Tune with Optuna's TPE and its Wilcoxon pruner, and return the best complete trial."""
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    job, rng = meter.scenario, np.random.default_rng(seed)
    parameters = encode_space(job.space)
    block = rng.permutation(len(job.train))[:INSTANCES_PER_TRIAL]
    study = optuna.create_study(
        sampler=optuna.samplers.TPESampler(seed=seed), pruner=optuna.pruners.WilcoxonPruner()
    )
    study.enqueue_trial({p["name"]: p["default"] for p in parameters})
    completed_trials = []
    while not meter.is_exhausted:
        trial = study.ask()
        for p in parameters:
            if any(trial.params.get(name) not in values for name, values in p["when"].items()):
                continue
            if p["kind"] == "c":
                trial.suggest_categorical(p["name"], p["domain"])
            else:
                suggest = trial.suggest_int if p["kind"] == "i" else trial.suggest_float
                suggest(p["name"], *p["domain"], log=p["log"])
        configuration, scores = decode_configuration(job.space, trial.params), []
        for instance in map(int, rng.permutation(block)):
            scores.append(meter.run(configuration, instance, seed + instance)[0])
            trial.report(scores[-1], instance)
            if meter.is_exhausted or trial.should_prune():
                break
        study.tell(trial, np.mean(scores))  # of a pruned trial too, as Optuna's tutorial advises
        if len(scores) == INSTANCES_PER_TRIAL:
            completed_trials.append((np.mean(scores), configuration))
    return min(completed_trials, key=lambda pair: pair[0])[1]


def tune_with_random_search(meter: MeteredTarget, seed: int) -> Configuration:
    """Return the best of uniformly random configurations, all run on the same instances."""
    job = meter.scenario
    block = np.random.default_rng(seed).permutation(len(job.train))[:INSTANCES_PER_TRIAL].tolist()
    space = to_configspace(job.space, seed)
    configuration = job.space.build_configuration()
    completed_trials = []
    while not meter.is_exhausted:
        scores = [meter.run(configuration, k, seed + k)[0] for k in block if not meter.is_exhausted]
        if len(scores) == INSTANCES_PER_TRIAL:
            completed_trials.append((np.mean(scores), configuration))
        configuration = decode_configuration(job.space, dict(space.sample_configuration()))
    return min(completed_trials, key=lambda pair: pair[0])[1]


def tune_with_irace(meter: MeteredTarget, seed: int) -> Configuration:
    """Tune with irace, which caps runs if the score is a time, and enforces the budget itself."""
    job = meter.scenario
    irace_scenario = {
        "parameters": encode_space(job.space),
        "instances": len(job.train),
        "budget": job.budget_s,
        "limit": job.time_limit_s if job.metric.timed else None,
        "seed": seed + 1,
    }
    command = ["Rscript", Path(__file__).with_name("irace.R")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as r:
        print(json.dumps(irace_scenario), file=r.stdin, flush=True)
        for line in r.stdout:
            if not line.startswith("{"):
                continue
            request = json.loads(line)
            configuration = decode_configuration(job.space, request["values"])
            if "instance" not in request:
                return configuration
            cap_s = request.get("bound", np.inf)
            score, seconds = meter.run(
                configuration, request["instance"] - 1, request["seed"], cap_s
            )
            print(score, seconds, file=r.stdin, flush=True)
    raise RuntimeError("irace gave no result")


PEERS = {
    "SMAC3": tune_with_smac,
    "irace": tune_with_irace,
    "Optuna": tune_with_optuna,
    "random": tune_with_random_search,
}
