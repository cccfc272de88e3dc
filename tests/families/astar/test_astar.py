import heapq
import math
from decimal import Decimal

import numpy as np
import pytest

import algofit
from algofit.families.astar.problem import GridPathProblem

SQRT_2 = Decimal(2).sqrt()


def run_reference_search(query, weight):
    """Return the expansion count and the path length, in 28-digit decimal arithmetic."""

    def make_entry(cell, straight, diagonal):
        dx, dy = (abs(a - b) for a, b in zip(cell, query.goal, strict=True))
        heuristic = abs(dx - dy) + SQRT_2 * min(dx, dy)
        path_length = straight + SQRT_2 * diagonal
        return (
            round(path_length + Decimal(weight) * heuristic, 20),
            heuristic,
            path_length,
            cell[::-1],
            straight,
            diagonal,
        )

    heap, closed = [make_entry(query.start, 0, 0)], set()
    while True:
        *_, length, (y, x), straight, diagonal = heapq.heappop(heap)
        if (x, y) == query.goal:
            return len(closed), float(length)
        if (x, y) not in closed:
            closed.add((x, y))
            for u, v in np.ndindex(3, 3):
                u, v = x + u - 1, y + v - 1
                if (
                    all(map(query.grid.get_region, [(u, v), (x, v), (u, y)]))
                    and (u, v) not in closed
                ):
                    is_diagonal = u != x and v != y
                    heapq.heappush(
                        heap, make_entry((u, v), straight + 1 - is_diagonal, diagonal + is_diagonal)
                    )


@pytest.fixture(scope="module")
def queries(tmp_path_factory):
    (path,) = algofit.generate("map", tmp_path_factory.mktemp("map"), count=1, size=14, seed=2)
    return [instance.data for instance in GridPathProblem().read(path)]


@pytest.mark.parametrize("weight", [1, 1.0625, 1.37, 2, 3])
def test_run_matches_reference_search(weight, queries):
    outcomes = algofit.run("astar", queries, set={"weight": weight}).values()
    for query, outcome in zip(queries, outcomes, strict=True):
        assert (outcome.score, outcome.answer.objective) == pytest.approx(
            run_reference_search(query, weight)
        )


@pytest.mark.parametrize("loss", [0, 0.05, 2])
def test_tuned_weight_minimizes_expansions_within_loss(loss, queries):
    longest = sorted(queries, key=lambda q: -math.dist(q.start, q.goal))[:14:2]
    fit = algofit.tune("astar", longest, loss=loss)
    shortest = np.array([run_reference_search(query, 1)[1] for query in longest])

    def compute_mean_expansions(weight):
        expansions, lengths = np.array([run_reference_search(query, weight) for query in longest]).T
        return expansions.mean() if (lengths <= (1 + loss) * shortest + 1e-9).all() else math.inf

    assert fit.search.exact
    assert fit.train.fitted == pytest.approx(compute_mean_expansions(fit.search.best["weight"]))
    assert fit.train.fitted <= min(map(compute_mean_expansions, np.linspace(1, 3, 41))) + 1e-9


def test_sweep_timeout_returns_inexact_grid_optimum(queries, monkeypatch):
    monkeypatch.setattr("algofit.families.astar.weights._sweep_up_to", lambda *_: None)
    fit = algofit.tune("astar", queries)
    assert (fit.search.exact, fit.train.fitted < fit.train.baseline) == (False, True)
    assert "best of a grid" in fit.notes[0]


def test_map_with_scenario_adds_no_queries_and_unreachable_goal_raises(tmp_path):
    (tmp_path / "a.map").write_text("type octile\r\nheight 2\r\nwidth 3\r\nmap\r\n.@.\r\n.@.\r\n")
    (tmp_path / "a.map.scen").write_text("version 1\n0\tmaps/a.map\t3\t2\t0\t0\t0\t1\t1\n")
    assert [o.solution for o in algofit.run("astar", tmp_path).values()] == [[[0, 0], [0, 1]]]
    (tmp_path / "a.map.scen").write_text("version 1\n0 a.map 3 2 0 0 2 1 9\n")
    with pytest.raises(algofit.InputError, match="line 2: no path joins"):
        algofit.run("astar", tmp_path)


def test_lengths_at_weight_one_match_scenario_files(data):
    for path in data.glob("search/*.scen"):
        instances, lines = GridPathProblem().read(path), path.read_text().splitlines()[1:]
        step = math.ceil(len(instances) / 40)
        lengths = [o.answer.objective for o in algofit.run("astar", instances[::step]).values()]
        published = [float(line.split()[-1]) for line in lines if line][::step]
        assert lengths == pytest.approx(published, abs=1e-3, rel=5e-6)


def test_tune_never_returns_weight_that_may_exceed_loss(queries, monkeypatch):
    with pytest.raises(algofit.InputError, match="exceeds `loss`"):
        algofit.tune("astar", queries, loss=0.001, set={"weight": 3})
    monkeypatch.setattr("algofit.families.astar.weights._GRID_TIME_FRACTION", 0)
    fit = algofit.tune("astar", queries, jobs=1)
    assert (fit.train.compared, fit.certificate.uniform) == (1, None)
    assert fit.search.best["weight"] <= 1.05
