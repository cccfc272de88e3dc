"""Ablation: the effect of each change, as far as runs support the surrogate model's estimate.

The effect of the parameter p in the configuration θ is loss(θ with p at its baseline) - loss(θ).
Fawcett and Hoos (2016, "Analysing differences between algorithm configurations through ablation")
follow a greedy path between two configurations. Here each change is reverted from θ alone, so the
effects need not add up to the total gain.
"""

import math
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from algofit.runs.run import Changes, Run
from algofit.search.racing.encoding import to_changes
from algofit.search.racing.race import Race

_Z_THRESHOLD = 2.0

type _RunIndex = dict[Changes, dict[tuple[str, int], Run]]


class Effect(NamedTuple):
    """The loss from reverting one change, on the scale of :meth:`RunHistory.compute_loss`."""

    loss: float
    is_lower_bound: bool = False


def predict_importances(race: Race, changes: Changes) -> dict[str, tuple[float, float]]:
    """Return, by parameter, the predicted loss from reverting it in `changes`, and its std."""
    ablated = [revert_change(race, changes, name) for name, _ in changes]
    losses, stds = race.sampler.predict_loss_differences(ablated, reference=changes)
    pairs = zip(losses.tolist(), stds.tolist(), strict=True)
    return dict(zip(dict(changes), pairs, strict=True))


def revert_change(race: Race, changes: Changes, name: str) -> Changes:
    """Return `changes` with the parameter `name` at the baseline's value."""
    return to_changes(race.encoding.space, {n: value for n, value in changes if n != name})


def estimate_effects(race: Race, best: Changes, runs: Iterable[Run]) -> dict[str, Effect]:
    """Return, by parameter, the effects of the changes of `best` that differ from noise.

    The model underestimates a large effect, because it sees mostly censored runs without the
    change. Its estimate is therefore used only if completed runs agree with it.
    """
    table: _RunIndex = {}
    for run in runs:
        row = table.setdefault(run.request.changes, {})
        key = run.request.instance.digest, run.request.seed
        if not race.history.is_unscored(run) and (key not in row or run.outcome.status != "capped"):
            row[key] = run
    effects = {
        name: _estimate_effect(race, table, best, name, *prediction)
        for name, prediction in predict_importances(race, best).items()
    }
    return {name: effect for name, effect in effects.items() if effect}


def _estimate_effect(
    race: Race, table: _RunIndex, best: Changes, name: str, predicted_loss: float, std: float
) -> Effect | None:
    history = race.history
    surrogate = race.sampler.surrogate
    ablated = revert_change(race, best, name)
    best_runs = {
        key: run for key, run in table.get(best, {}).items() if not _is_censored(race, run)
    }
    others = [c for c, row in table.items() if name not in dict(c) and row.keys() & best_runs]
    if not others:
        return None
    nearest = min(others, key=lambda c: (len(set(ablated) - set(c)), len(set(c) - set(ablated))))
    completed: list[float] = []
    censored: list[float] = []
    for key, run in table[nearest].items():
        if key in best_runs and not run.outcome.failed:
            # The penalty for a timeout is not a measurement, but the time limit is a lower bound.
            loss = history.compute_loss(run)
            if history.metric.kind == "time":
                loss = min(loss, math.log(history.time_limit_s))
            losses = censored if _is_censored(race, run) else completed
            losses.append(loss - history.compute_loss(best_runs[key]))
    if not (losses := completed + censored):
        return None
    # A censored loss below the completed runs' mean is an uninformative lower bound.
    censored = [loss for loss in censored if loss > fmean(completed or losses) - std]
    measured_loss = fmean(completed + censored)
    # The mean of n paired differences has the standard error noise · √(2 / n).
    tolerance = (
        _Z_THRESHOLD * surrogate.noise * surrogate.unit * math.sqrt(2 / len(completed + censored))
    )
    is_significant = predicted_loss > _Z_THRESHOLD * std
    if nearest != ablated:  # other changes contribute to the measured loss
        effect = Effect(min(predicted_loss, measured_loss) if censored else predicted_loss)
    elif censored or abs(measured_loss - predicted_loss) > tolerance:
        effect, is_significant = Effect(measured_loss), is_significant or measured_loss > tolerance
    else:
        effect = Effect(predicted_loss)
    return Effect(effect.loss, bool(censored)) if is_significant and effect.loss > 0 else None


def _is_censored(race: Race, run: Run) -> bool:
    return race.history.metric.kind == "time" and run.outcome.status in ("capped", "timeout")
