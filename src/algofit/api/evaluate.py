"""``algofit.evaluate``."""

import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from algofit.certificate.held_out_test import HeldOutTest
from algofit.core.durations import Clock, Duration
from algofit.core.errors import InputError, validate_integer
from algofit.core.family import Family
from algofit.core.instances import Instance, assign_groups
from algofit.core.problem_capabilities import get_problem_capabilities
from algofit.core.progress import CompilationNotice, Progress
from algofit.core.registry import get_family_options
from algofit.core.space import Configuration
from algofit.core.values import is_same_configuration
from algofit.jobs.arguments import parse_values, resolve_space, validate_defaults
from algofit.jobs.budget import open_budget
from algofit.jobs.context import (
    JobContext,
    JobKey,
    compute_code_identity,
    compute_sample_identity,
    open_job,
)
from algofit.jobs.fit import Fit, resolve_fit
from algofit.jobs.fit_builder import Candidate, build_fit
from algofit.jobs.sources import Sources, find_trained_groups, read_scorable_instances
from algofit.runs.capabilities import get_capabilities
from algofit.runs.run import BASELINE, Changes
from algofit.runs.runner import Runner
from algofit.storage.record import Record
from algofit.storage.search_record import build_change_records

_NOT_PRIVATE_NOTE = (
    "This evaluation is not private: it shows these instances' names and scores. A private fit "
    "stores no instance hashes, so the certificate holds only if it was not trained on these and "
    "this is the first test on them."
)


def evaluate(
    fit: Fit | str | os.PathLike[str],
    instances: Sources,
    *,
    code: object = None,
    group: str | None = None,
    budget: Duration | None = None,
    time_limit: Duration | None = None,
    baseline: str | os.PathLike[str] | None = None,
    set: Mapping[str, Any] | None = None,
    fix: Mapping[str, Any] | None = None,
    jobs: int | None = None,
    cluster: Any = None,
    seed: int = 0,
    out: str | os.PathLike[str] | None = None,
    progress: Progress | None = None,
) -> Fit:
    """Test the best configuration of `fit` on new `instances`; return a copy with that certificate.

    Instances that the fit was trained on are excluded. The arguments are those of :func:`tune`;
    `group`, `time_limit` and `baseline` default to the fit's. Without `budget`, every instance is
    run. `code` is as in :func:`load`.
    """
    clock, progress = Clock(), progress or Progress()
    original = resolve_fit(fit, code)
    family, seed = original.algorithm, validate_integer(0, seed, "seed")
    fixed = original.job.fixed | parse_values(family, fix)
    new_baseline = resolve_space(
        family, baseline, set, fixed, original.baseline
    ).build_configuration()
    best = _transfer_configuration(family, original.search.best, new_baseline, fixed)
    is_limit_automatic = time_limit is None and original.job.is_time_limit_automatic
    time_limit = original.job.time_limit_s if time_limit is None else time_limit
    with (
        CompilationNotice(progress),
        open_budget(
            budget, None, time_limit, jobs, cluster, is_unlimited=budget is None
        ) as job_budget,
    ):
        loaded_instances = read_scorable_instances(
            family.problem, instances, progress, job_budget.create_reading_check(clock)
        )
        pattern = original.job.group if group is None else group
        held_out, is_sampled, notes = _select_unseen_instances(
            original, loaded_instances, pattern, seed
        )
        identity = {  # the keys and their order are stored
            "fit": [original.job.identity, best],
            "instances": compute_sample_identity(held_out),
            "baseline": new_baseline,
            "time limit": None if is_limit_automatic else job_budget.user_time_limit_s,
            "seed": seed,
            **compute_code_identity(family, held_out),
        }
        key = JobKey(identity, seed, original.job.group, fixed, is_sampled)

        with open_job(family, key, job_budget, out, clock, progress) as job:
            job.watch_instances(loaded_instances)
            job.start_or_resume(family, held_out)
            runner = job.create_runner(
                family, lambda changes: dict(changes) or new_baseline, original.metric
            )
            runner.is_limit_automatic |= is_limit_automatic
            candidate = _create_candidate(original, job, runner, new_baseline, best, notes)
            test = HeldOutTest(
                held_out,
                job_budget.budget_s,
                job_budget.jobs,
                seed,
                budget_fraction=0.9,
                max_instances=math.inf,
            )
            new_fit = build_fit(candidate, candidate.run_test(test))
            if not original.privacy:  # a private fit's directory must contain no hashes
                original.test_usage.add_counts(new_fit.looks)
            return job.save_fit(new_fit)


def _transfer_configuration(
    family: Family, configuration: Configuration, baseline: Configuration, fixed: Configuration
) -> Configuration:
    """Return `configuration` with `fixed`, and with the values of `baseline` outside the space.

    A parameter that is never tuned, such as a tolerance, must be equal on both sides of the test.
    """
    untuned = {name: value for name, value in baseline.items() if name not in family.space}
    tuned = {name: value for name, value in configuration.items() if name in family.space}
    return validate_defaults(
        family.space.with_baseline(untuned | tuned, fixed)
    ).build_configuration()


def _select_unseen_instances(
    fit: Fit, instances: list[Instance], pattern: str | None, seed: int
) -> tuple[list[Instance], bool, list[str]]:
    """Return the `instances` unseen by `fit`, whether they are sampled tasks, and notes."""
    pooled = get_problem_capabilities(fit.algorithm.problem).pooled
    rows = pooled.rows(instances, []) if pooled else []
    instances = assign_groups(rows[0] if rows else instances, pattern)
    trained_groups = find_trained_groups(fit, instances)
    unseen = [instance for instance in instances if instance.group not in trained_groups]
    if not unseen:
        raise InputError(
            "the fit trained on all of these instances or their groups", "pass new instances"
        )
    notes = [_NOT_PRIVATE_NOTE] if fit.privacy else []
    if excluded_count := len(instances) - len(unseen):
        unit = "Rows" if rows else "Instances"
        notes.append(f"{unit} excluded for being in the fit's training groups: {excluded_count:,}.")
    if rows and pooled:
        (unseen,) = pooled.tasks([unseen], seed)
    return unseen, bool(rows), notes


def _create_candidate(
    original: Fit,
    job: JobContext,
    runner: Runner,
    baseline: Configuration,
    best: Configuration,
    notes: list[str],
) -> Candidate:
    """Return `best` as a candidate, with the parts of the `original` record that remain valid."""
    family, fixed = runner.family, job.key.fixed
    capabilities = get_capabilities(family)

    def get_changes(configuration: Configuration) -> Changes:
        return BASELINE if configuration == baseline else tuple(configuration.items())

    updates: dict[str, Any] = {
        "baseline": baseline,
        "reason": original.reason if original.privacy else None,
        "notes": notes,
        "job": job.create_record(runner),
        "looks": original.test_usage.read_counts(),
    }
    if capabilities.user_code:  # redact any secrets in the stored options
        updates["options"] = get_family_options(family)
    learning, reference = original.learning, None
    if not (
        is_same_configuration(baseline, original.baseline)
        and is_same_configuration(best, original.search.best)
    ):
        changed = ((name, value) for name, value in best.items() if value != baseline.get(name))
        changes = build_change_records(family.space, baseline, changed, {})
        search = original.search.model_copy(
            update={"best": best, "changes": changes, "history": []}
        )
        reason = "the training scores are for another baseline"
        updates |= {"search": search, "train": None, "test": None, "reason": reason}
        learning = learning and learning.model_copy(update={"test": None})
    if learning and capabilities.learned:
        chosen = capabilities.learned.network_in(best)
        start = _transfer_configuration(family, learning.start, baseline, fixed) if chosen else best
        learning = learning.model_copy(update={"chosen": chosen, "start": start, "exported": start})
        reference = get_changes(start) if chosen else None

    updates["learning"] = learning
    record = Record(**dict(original) | updates)
    certificate = original.certificate if fixed == original.job.fixed else None
    bounds = certificate.uniform if certificate else None
    pair_time_s = _estimate_pair_time_s(original)
    return Candidate(runner, get_changes(best), reference, pair_time_s, record, bounds, original)


def _estimate_pair_time_s(fit: Fit) -> float:
    """Return the mean test time per instance in `fit`, or the worst case if it is unknown."""
    if not fit.metric.timed:
        return 0.0
    limit_s = fit.job.time_limit_s or 0.0
    reference_pairs = fit.learning.test.pairs if fit.learning and fit.learning.test else []
    if fit.metric.kind != "time" or not fit.test:
        configuration_count = 3 if reference_pairs else 2
        return configuration_count * limit_s
    seconds = [score for pair in fit.test.pairs for score in (pair.baseline, pair.fitted)]
    seconds += [pair.baseline for pair in reference_pairs]
    return float(np.minimum(seconds, limit_s).sum() / len(fit.test.pairs))
