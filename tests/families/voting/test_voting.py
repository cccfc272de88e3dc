import itertools
from fractions import Fraction

import numpy as np
import pytest

import algofit


def write_ballots(path, ballots):
    path.write_text("".join(f"1: {','.join(map(str, ballot))}\n" for ballot in ballots))
    return path


def compute_agreement(ballots, middle):
    totals = {c: sum([1, middle, 0][b.index(c)] for b in ballots) for c in (1, 2, 3)}
    winners = [c for c in totals if totals[c] == max(totals.values())]
    return Fraction(1 in winners, len(winners))


@pytest.mark.parametrize("seed", range(4))
def test_three_candidate_rule_matches_brute_force_optimum(seed, tmp_path):
    rng = np.random.default_rng(seed)
    elections = [[(rng.permutation(3) + 1).tolist() for _ in range(6)] for _ in range(7)]
    paths = [write_ballots(tmp_path / f"{k}.soc", ballots) for k, ballots in enumerate(elections)]
    ratios = (Fraction(k, 120) for k in range(121))  # every crossing, and a point between
    best = max(sum(compute_agreement(ballots, ratio) for ballots in elections) for ratio in ratios)
    fit = algofit.tune("voting", paths, truth=1)
    assert (fit.search.exact, fit.train.fitted) == (True, pytest.approx(best / 7))


def test_tied_and_unranked_candidates_get_mean_points(tmp_path):
    names = "".join(f"# ALTERNATIVE NAME {k}: x\r\n" for k in (1, 2, 3, 4))
    (tmp_path / "a.toi").write_text(names + "3: {1, 2}\r\n\r\n2: 3,2\r\n")
    # Borda's points are 3, 2, 1 and 0, so the totals are 8.5, 11.5, 7.5 and 2.5.
    assert algofit.run("voting", tmp_path)[str(tmp_path / "a.toi")].solution == [2]
    plurality = algofit.run("voting", tmp_path, set={"place2": 0})[str(tmp_path / "a.toi")]
    assert (plurality.solution, plurality.score) == ([3], 0)  # 2 is the Condorcet winner


def test_elections_split_from_file_have_disjoint_voters(tmp_path):
    from algofit.families.voting.problem import ElectionProblem

    path = write_ballots(tmp_path / "a.soc", itertools.permutations([1, 2, 3, 4]))
    rank_counts = [instance.data.rank_counts for instance in ElectionProblem(voters=6).read(path)]
    assert (len(rank_counts), sum(rank_counts).tolist()) == (4, [[6] * 4] * 4)
    write_ballots(path, itertools.permutations([4, 3, 2, 1]))
    assert np.array_equal(
        [i.data.rank_counts for i in ElectionProblem(voters=6).read(path)], rank_counts
    )


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("2: 1,2\n1: 2,2\n", "line 2: an alternative is repeated"),
        ("# NUMBER ALTERNATIVES: 3\n2: 1,2\n", "line 2: an alternative is missing"),
        ("2; 1,2\n", "line 1: not a ballot"),
        ("# NUMBER VOTERS: 9\n2: 1,2\n", "line 1: declares 9 voters but has 2"),
    ],
)
def test_invalid_file_raises_with_line_number(text, expected_message, tmp_path):
    (tmp_path / "a.soc").write_text(text)
    with pytest.raises(algofit.InputError, match=expected_message):
        algofit.run("voting", tmp_path)


def test_borda_rule_finds_true_winner_of_dots_and_puzzle_files(data):
    outcomes = algofit.run("voting", sorted(data.glob("voting/0002[45]*")), truth=1)
    assert [outcome.solution for outcome in outcomes.values()] == [[1]] * 8
