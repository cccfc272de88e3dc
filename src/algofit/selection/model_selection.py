"""Model selection by cross-validation: feature groups, selector kind and presolving schedule."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import permutations
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from algofit.core.process_settings import limit_native_threads
from algofit.networks.forests import Forest
from algofit.networks.selector import SINGLE_BEST, SelectionRule, Selector
from algofit.pieces.landscape import Floats
from algofit.selection.tables import PerformanceData, Plans
from algofit.selection.tables.performance_data import Schedule
from algofit.selection.trees import grow_forest, predict_costs

type Ints = NDArray[np.int64]

FOREST, HEDGED, PAIRS = "forest", "hedged forest", "forest of schedules"

_FOLD_COUNT, _VALIDATION_TREE_COUNT, _FINAL_TREE_COUNT = 5, 80, 300
# Hedged models average a plan's cost over these multiples of the training times, to allow for the
# variation between similar instances.
_TIME_SCALES = 0.3, 0.6, 1, 1.7, 3
_MAX_FEATURE_SUBSETS = 4
_MODEL_Z_THRESHOLD = 1.5  # standard errors by which a model must beat the default model

_FIRST_SLICE_FRACTIONS = 0.01, 0.04, 0.15, 0.4  # of the time limit, for a plan's first algorithm
_PRESOLVER_SLICE_FRACTIONS = 0.001, 0.003, 0.01, 0.03  # of the time limit
_MAX_PAIRED_ALGORITHMS, _MAX_PRESOLVERS = 12, 3
_PRESOLVER_Z_THRESHOLD = 1.5  # above the z-score of solving just two more instances


@dataclass(frozen=True)
class TrainedSelector:
    """A selector, with its out-of-fold results on the training instances.

    Attributes
    ----------
    scores, choices
        For each instance, the score and the index of the last algorithm that its plan ran.
    candidates
        The aggregate score of each selector kind.
    importances
        The forest's importance of each feature.
    """

    selector: Selector
    scores: Floats
    choices: Ints
    candidates: dict[str, float]
    importances: dict[str, float]


class _Candidate(NamedTuple):
    model: str
    groups: list[int]
    plans: Plans
    schedule: Schedule
    choices: Ints
    scores: Floats


def assign_random_folds(groups: Sequence[str], fold_count: int, seed: int) -> Ints:
    """Return a random fold index for each instance. Instances with equal `groups` share a fold."""
    names, numbers = np.unique(groups, return_inverse=True)
    return np.random.default_rng([seed, 10]).permutation(len(names))[numbers] % fold_count


def learn_selector(
    performance: PerformanceData, groups: Sequence[str], seed: int, jobs: int
) -> TrainedSelector:
    """Return the selector with the best cross-validated score on `performance`.

    `groups` has each instance's group, and `jobs` is the number of threads.
    """
    with limit_native_threads(), ThreadPoolExecutor(jobs) as pool:
        return _SelectorTrainer(performance, groups, seed, pool).train_selector()


class _SelectorTrainer:
    def __init__(
        self,
        performance: PerformanceData,
        groups: Sequence[str],
        seed: int,
        pool: ThreadPoolExecutor,
    ):
        self._performance = performance
        self._layout = performance.layout
        self._seed = seed
        self._pool = pool
        self._weights = performance.layout.metric.compute_weights(groups)
        self._folds = assign_random_folds(groups, _FOLD_COUNT, seed)
        self._costs = self._convert_to_costs(performance.scores)
        self._single_best = int((self._weights @ self._costs).argmin())
        self._plans = {FOREST: build_single_plans(performance)}
        if self._layout.is_timed:
            self._plans |= {
                HEDGED: self._plans[FOREST],
                PAIRS: build_paired_plans(performance, self._costs),
            }

    def train_selector(self) -> TrainedSelector:
        layout, single_best_choices = self._layout, np.zeros(len(self._performance), np.int64)
        for fold in np.unique(self._folds):  # the single best is cross-validated too
            weights = self._weights * ((self._folds != fold) | ~self._folds.any())
            single_best_choices[self._folds == fold] = (weights @ self._costs).argmin()
        candidates = [
            self._add_presolving(
                self._evaluate_candidate(SINGLE_BEST, [], self._plans[FOREST], single_best_choices)
            )
        ]
        has_choice = self._folds.any() and len(layout.algorithms) > 1
        if subsets := self._list_feature_subsets() if has_choice else []:
            trials = [self._validate_models(subset) for subset in subsets]
            pooled = [
                np.mean([self._compute_regrets(candidate.scores) for candidate in models], 0)
                for models in trials
            ]
            candidates[:0] = map(
                self._add_presolving, trials[select_significant_best(pooled)][::-1]
            )
        regrets = [self._compute_regrets(candidate.scores) for candidate in candidates]
        best = select_significant_best(regrets, _MODEL_Z_THRESHOLD)
        winner = candidates[-1 if (regrets[-1] <= regrets[best]).all() else best]

        names, columns = layout.algorithms, layout.list_columns(winner.groups)
        forest, importances = None, np.zeros(len(columns))
        if winner.model != SINGLE_BEST:
            forest, importances = self._grow_forest(
                np.arange(len(single_best_choices)), columns, _FINAL_TREE_COUNT
            )
            costs = self._compute_plan_costs(winner.model, winner.groups, winner.schedule)
            forest = replace(forest, costs=(costs - costs.min(axis=1)[:, None]).astype(np.float32))
        rule = SelectionRule(
            model=winner.model,
            algorithms=list(names),
            single_best=names[self._single_best],
            presolving=[(names[number], slice_s) for number, slice_s in winner.schedule],
            groups=[layout.groups[group].name for group in winner.groups],
            features=[layout.features[column] for column in columns],
            plans=[(names[a], t, names[b]) for a, t, b in zip(*winner.plans, strict=True)],
            backup=names[self._select_backup(np.arange(len(single_best_choices)), columns)],
        )
        return TrainedSelector(
            Selector(rule, forest),
            winner.scores,
            self._find_last_algorithms(winner),
            {
                candidate.model: layout.metric.combine(candidate.scores, self._weights)
                for candidate in candidates
            },
            dict(zip(rule.features, importances.tolist(), strict=True)),
        )

    def _find_last_algorithms(self, candidate: _Candidate) -> Ints:
        plans, choices = candidate.plans, candidate.choices
        first, seconds, then = plans.first[choices], plans.seconds[choices], plans.then[choices]
        first_finishes = self._performance.seconds[np.arange(len(first)), first] < seconds
        return np.where(first_finishes & (seconds > 0), first, then)

    def _convert_to_costs(self, scores: Floats) -> Floats:
        return -self._layout.metric.sign * self._layout.metric.transform_scores(scores)

    def _compute_regrets(self, scores: Floats) -> Floats:
        """Return the weighted cost of each of `scores` in excess of the virtual best."""
        return np.asarray(
            self._weights * (self._convert_to_costs(scores) - self._costs.min(axis=1))
        )

    def _list_feature_subsets(self) -> list[list[int]]:
        """Return nested sets of feature groups by increasing cost, and the default groups."""
        groups = self._layout.groups
        costs = self._performance.costs.mean(axis=0)
        if not self._layout.is_timed:
            costs = np.zeros_like(costs)
        index_by_name = {group.name: number for number, group in enumerate(groups)}
        closures = [
            {index, *map(index_by_name.__getitem__, group.requires)}
            for index, group in enumerate(groups)
        ]
        subsets, base_cost = list[set[int]](), 0.0
        for closure in sorted(closures, key=lambda closure: costs[list(closure)].sum()):
            superset = closure.union(*subsets[-1:])
            if (
                subsets
                and costs[list(superset)].sum()
                <= 1.5 * base_cost + 1e-4 * self._single_best_magnitude
            ):
                subsets.pop()  # replaced by a superset that costs little more
            else:
                base_cost = costs[list(superset)].sum()
            subsets.append(superset)
        indices = np.unique(
            np.linspace(0, len(subsets) - 1, _MAX_FEATURE_SUBSETS).round().astype(int)
        )
        selected = [sorted(subsets[index]) for index in indices] if subsets else []
        default = sorted(
            {k for name in self._layout.default_groups for k in closures[index_by_name[name]]}
        )
        if default not in selected:
            selected = sorted(
                [*selected, default], key=lambda subset: (costs[subset].sum(), len(subset))
            )
        return [subset for subset in selected if self._layout.list_columns(subset)]

    @property
    def _single_best_magnitude(self) -> float:
        return abs(self._layout.metric.combine(self._performance.scores[:, self._single_best]))

    def _validate_models(self, groups: list[int]) -> list[_Candidate]:
        """Return each selector kind on the feature `groups`, with its out-of-fold choices."""
        columns = self._layout.list_columns(groups)
        features = self._performance.features[:, columns]
        costs = {model: self._compute_plan_costs(model, groups, []) for model in self._plans}
        choices = {model: np.zeros(len(features), np.int64) for model in costs}

        def predict_fold(fold: int) -> None:
            train_rows = np.flatnonzero(self._folds != fold)
            test_rows = np.flatnonzero(self._folds == fold)
            forest = self._grow_forest(train_rows, columns, _VALIDATION_TREE_COUNT)[0]
            lacks_features = np.isnan(features[test_rows]).all(axis=1)
            backup = self._select_backup(train_rows, columns)
            for model, plan_costs in costs.items():
                chosen = predict_costs(forest, plan_costs[train_rows], features[test_rows]).argmin(
                    axis=1
                )
                choices[model][test_rows] = np.where(lacks_features, backup, chosen)

        list(self._pool.map(predict_fold, np.unique(self._folds)))
        return [
            self._evaluate_candidate(model, groups, self._plans[model], choices[model])
            for model in costs
        ]

    def _compute_plan_costs(self, model: str, groups: list[int], schedule: Schedule) -> Floats:
        time_scales = (1,) if model == FOREST else _TIME_SCALES
        outcomes = (
            self._performance.simulate_plans(schedule, groups, self._plans[model], s)
            for s in time_scales
        )
        return sum(map(self._convert_to_costs, outcomes), np.zeros(1)) / len(time_scales)

    def _grow_forest(
        self, rows: Ints, columns: list[int], tree_count: int
    ) -> tuple[Forest, Floats]:
        """Return a forest, grown on `rows` and `columns`, and its feature importances.

        Its leaves group instances on which the algorithms perform similarly.
        """
        targets = self._costs - self._costs.min(axis=1, keepdims=True)
        if self._layout.is_timed and self._layout.metric.aggregate != "geometric":
            fractions = np.minimum(self._performance.seconds / self._layout.time_limit_s, 2)
            targets = np.log(fractions + 0.005) / 6 + self._costs / (self._costs.max() or 1)
        features = self._performance.features[rows][:, columns]
        return grow_forest(features, targets[rows], tree_count, self._seed)

    def _select_backup(self, rows: Ints, columns: list[int]) -> int:
        """Return the index of the best algorithm on those `rows` that lack all feature `columns`.

        As a prior, all of `rows` together add the weight of ten such instances.
        """
        lacks_features = np.isnan(self._performance.features[rows][:, columns]).all(axis=1)
        weights = self._weights[rows] * (lacks_features + 10 / len(rows))
        return int((weights @ self._costs[rows]).argmin())

    def _evaluate_candidate(
        self, model: str, groups: list[int], plans: Plans, choices: Ints, schedule: Schedule = ()
    ) -> _Candidate:
        chosen_plans = plans.take_choices(choices)
        scores = self._performance.simulate_plans(schedule, groups, chosen_plans)[:, 0]
        return _Candidate(model, groups, plans, schedule, choices, scores)

    def _add_presolving(self, candidate: _Candidate) -> _Candidate:
        def evaluate_schedule(schedule: Schedule) -> _Candidate:
            return self._evaluate_candidate(*candidate[:3], candidate.choices, schedule)

        return evaluate_schedule(
            build_presolving_schedule(
                self._performance,
                lambda schedule: self._compute_regrets(evaluate_schedule(schedule).scores),
            )
        )


def build_single_plans(performance: PerformanceData) -> Plans:
    """Return one plan per algorithm, which runs only that algorithm."""
    numbers = np.arange(len(performance.layout.algorithms))
    return Plans(numbers, np.zeros(len(numbers)), numbers)


def build_paired_plans(performance: PerformanceData, costs: Floats) -> Plans:
    """Return the single plans, and all ordered pairs from a greedy complementary subset."""
    portfolio, min_costs = list[int](), np.full(len(costs), np.inf)
    for _ in range(min(costs.shape[1], _MAX_PAIRED_ALGORITHMS)):
        totals = np.minimum(min_costs[:, None], costs).sum(axis=0)
        totals[portfolio] = np.inf
        portfolio.append(int(totals.argmin()))
        min_costs = np.minimum(min_costs, costs[:, portfolio[-1]])
    limit_s = performance.layout.time_limit_s
    pairs = [
        (a, _round_seconds(fraction * limit_s), b)
        for a, b in permutations(portfolio, 2)
        for fraction in _FIRST_SLICE_FRACTIONS
    ]
    if not pairs:
        return build_single_plans(performance)
    parts = zip(build_single_plans(performance), zip(*pairs, strict=True), strict=True)
    return Plans(*(np.append(single, paired) for single, paired in parts))


def build_presolving_schedule(
    performance: PerformanceData, compute_costs: Callable[[Schedule], Floats]
) -> Schedule:
    """Return a presolving schedule, extended greedily while `compute_costs` drops significantly."""
    schedule: Schedule = []
    layout = performance.layout
    if not layout.is_timed:
        return schedule
    for _ in range(_MAX_PRESOLVERS):
        schedules = [schedule] + [
            sorted(
                [*(entry for entry in schedule if entry[0] != number), step],
                key=lambda entry: entry[1],
            )
            for number in range(len(layout.algorithms))
            for step in (
                (number, _round_seconds(fraction * layout.time_limit_s))
                for fraction in _PRESOLVER_SLICE_FRACTIONS
            )
        ]
        if not (
            best := select_significant_best(
                list(map(compute_costs, schedules)), _PRESOLVER_Z_THRESHOLD
            )
        ):
            break
        schedule = schedules[best]
    return schedule


def select_significant_best(costs: Sequence[Floats], z_threshold: float = 1.0) -> int:
    """Return the index of the vector in `costs` with the minimum penalized sum.

    The penalty is `z_threshold` standard errors of the paired difference from ``costs[0]``, so the
    result is 0 unless another vector is significantly lower.
    """
    differences = np.array(costs) - costs[0]
    penalties = z_threshold * differences.std(axis=1) * differences.shape[1] ** 0.5
    return int((differences.sum(axis=1) + penalties).argmin())


def _round_seconds(seconds: float) -> float:
    return float(f"{seconds:.2g}")
