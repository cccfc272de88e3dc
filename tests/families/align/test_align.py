"""Alignment against Biopython, and against sums over every alignment."""

import itertools
import json
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from Bio.Align import PairwiseAligner, substitution_matrices
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.cli import main
from algofit.families.align import Align, forward_backward, lanes
from algofit.families.align.matrices import parse_matrix, read_matrix_text
from algofit.families.align.posterior import AlignmentCrf
from algofit.families.align.problem import AlignmentProblem
from algofit.families.align.sequences import SequencePair


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return algofit.generate("homologues", tmp_path_factory.mktemp("refs"), count=100, size=100)


def read_pairs(files):
    return [instance.data for path in files for instance in AlignmentProblem().read(path)]


def align_with_biopython(aligner, pair):
    """Return the score and the accuracy of Biopython's first optimal alignment of `pair`."""
    alignments, matched = aligner.align(pair.first, pair.second), np.full(len(pair.first), -1)
    if alignments.score or aligner.mode == "global":
        i, j = alignments[0].indices
        matched[i[(i >= 0) & (j >= 0)]] = j[(i >= 0) & (j >= 0)]
    return alignments.score, pair.compute_accuracy(matched)


letters = st.text("ACG", min_size=1, max_size=9)
cost = st.integers(0, 3)


@given(
    letters,
    letters,
    st.lists(st.tuples(cost, cost, cost, cost, cost), min_size=1, max_size=18),
    st.booleans(),
)
def test_align_pair_matches_biopython_in_every_lane(first, second, costs, local):
    costs = [(x, o, e, o, e) if local else (x, o, e, p, f) for x, o, e, p, f in costs]
    codes = [np.array(["ACG".index(c) for c in row], np.int32) for row in (first, second)]
    scorings = np.array([(2, *row, 0) for row in costs])
    partners, table = np.full(len(first), -1, np.int32), np.eye(3, dtype=np.int64)
    counts, _ = lanes.align_pair(*codes, partners, table, scorings, local)
    for factor in (1, 40, 10**4, 10**9):  # these select every lane width
        wider = lanes.align_pair(
            *codes, partners, table, np.tile(factor * scorings, (17, 1)), local
        )[0]
        assert wider[: len(costs)].tolist() == counts.tolist()
    for (mismatch, opening, extend, end_open, end_extend), row in zip(costs, counts, strict=True):
        aligner = PairwiseAligner(
            mode="local" if local else "global",
            match_score=2,
            mismatch_score=-mismatch,
            open_internal_gap_score=-opening - extend,
            extend_internal_gap_score=-extend,
            open_end_gap_score=-end_open - end_extend,
            extend_end_gap_score=-end_extend,
        )
        total_cost = row[1:6] @ [mismatch, opening, extend, end_open, end_extend]
        assert 2 * row[0] - total_cost == aligner.score(first, second)


def test_large_scores_and_long_sequences_do_not_overflow():
    codes, table = np.zeros(10_000, np.int32), np.array([[11]])
    scorings = np.array([[1, 0, 11, 1, 11, 1, 0], [10**7, 0, 11, 1, 11, 1, 0]])
    counts, _ = lanes.align_pair(codes, codes[:200], codes - 1, table, scorings, local=False)
    assert counts[:, :6].tolist() == [[2200, 0, 0, 0, 1, 9800]] * 2


@pytest.mark.parametrize(
    ("model", "mode"), [*itertools.product(["gaps", "counts", "matrix"], ["global", "local"])]
)
def test_exports_reproduce_fit_in_biopython(model, mode, files, tmp_path):
    algofit.tune("align", files[:7], model=model, mode=mode, out=tmp_path)
    fit, options = algofit.load(tmp_path), json.loads((tmp_path / "biopython.json").read_text())
    if model != "counts":
        options["substitution_matrix"] = substitution_matrices.read(tmp_path / "matrix.txt")
    assert fit.train.fitted > fit.train.baseline
    assert model == "counts" or "EMBOSS" in fit.usage("fit")
    assert fit.search.exact == (model == "gaps" or (model, mode) == ("counts", "global"))
    for pair, outcome in zip(read_pairs(files), algofit.run(fit, files).values(), strict=True):
        expected = align_with_biopython(PairwiseAligner(**options), pair)
        assert (outcome.solution["score"], outcome.score) == pytest.approx(expected)


@pytest.mark.parametrize("fix", [{}, {"gap_extend": 0.25}])
def test_gap_optimum_beats_random_and_integer_points(fix, files):
    fit, pairs = algofit.tune("align", files[:6], fix=fix), read_pairs(files[:6])
    aligner = PairwiseAligner(substitution_matrix=substitution_matrices.load("BLOSUM62"))

    def compute_accuracy(gap_open, gap_extend):
        aligner.open_gap_score, aligner.extend_gap_score = -gap_open - gap_extend, -gap_extend
        return np.mean([align_with_biopython(aligner, pair)[1] for pair in pairs])

    random_points = np.random.default_rng(0).uniform([4, 0], [20, 3], (150, 2)).tolist()
    integer_points = [(o, fix.get("gap_extend", e)) for o in range(4, 21) for e in range(4)]
    points = [*integer_points, *((o, fix.get("gap_extend", e)) for o, e in random_points)]
    assert fit.search.exact
    assert compute_accuracy(**fit.parameters) == pytest.approx(fit.train.fitted)
    assert max(itertools.starmap(compute_accuracy, points)) <= fit.train.fitted + 1e-12
    assert compute_accuracy(**fit.search.whole) == pytest.approx(
        max(itertools.starmap(compute_accuracy, integer_points))
    )


def test_count_model_recovers_high_mismatch_and_low_indel_costs():
    rng, family = np.random.default_rng(0), Align(model="counts")
    planted, rows = {"mismatch": 3, "gap": 2.1, "indel": 0.05}, []
    for _ in range(4):
        first, second = ("".join(rng.choice(list("ACGT"), size)) for size in (30, 34))
        pair = SequencePair(("a", "b"), first, second, np.full(30, -1, np.int32))
        rows.append(family.run(pair, planted, 0, 1).solution["rows"])
    fit = algofit.tune(family, rows)
    assert (fit.search.exact, fit.train.fitted, min(fit.parameters.values()) >= 0) == (
        True,
        1,
        True,
    )
    assert {outcome.score for outcome in algofit.run(fit, rows).values()} == {1}


def enumerate_paths(n, m, last=0):
    """Yield each path to (n, m) in state `last`, as steps (i, j, state, previous state).

    State 0 is a match, 1 and 2 are the gap types downwards, and 3 and 4 those across.
    """
    if not (n or m):
        if last == 0:
            yield []
        return
    i, j = n - (last < 3), m - (last in (0, 3, 4))
    for previous in {0: range(5), 1: (0, 1), 2: (0, 2), 3: range(4), 4: (0, 1, 2, 4)}[last]:
        if i >= 0 and j >= 0:
            yield from ([*path, (n, m, last, previous)] for path in enumerate_paths(i, j, previous))


def test_expected_counts_match_path_enumeration():
    rng, first, second = np.random.default_rng(0), np.int32([0, 1, 1]), np.int32([1, 0, 1, 0])
    odds, a, b = rng.uniform(0.5, 2, (2, 2)), rng.random((3, 2, 4)), rng.random((3, 2, 5))
    partners = np.int32([1, -1, 2])
    expected, total = [np.zeros_like(x) for x in (odds, a, b)] + [np.zeros((3, 4))], 0
    for path in itertools.chain(*(enumerate_paths(3, 4, last) for last in range(5))):
        uses, weight = [np.zeros_like(x) for x in expected], 1.0
        for i, j, state, previous in path:
            if state == 0:
                uses[0][first[i - 1], second[j - 1]] += 1
                uses[3][i - 1, j - 1] += 1
                weight *= 3 if partners[i - 1] == j - 1 else 1
            else:
                if state < 3:
                    letter_uses, letter_index, gap_uses, gap_index = uses[1], i, uses[2], j
                else:
                    letter_uses, letter_index, gap_uses, gap_index = uses[2], j, uses[1], i
                letter_uses[forward_backward.FACING, (state - 1) % 2, letter_index] += 1
                gap_uses[forward_backward.EXTENDING, (state - 1) % 2, gap_index] += 1
                gap_uses[forward_backward.OPENING, (state - 1) % 2, gap_index] += previous != state
        weight *= np.prod([(x**k).prod() for x, k in zip((odds, a, b), uses, strict=False)])
        expected = [e + weight * k for e, k in zip(expected, uses, strict=True)]
        total = total + weight
    actual = forward_backward.compute_expected_counts(first, second, odds, a, b, partners, 3.0)
    for actual_counts, expected_counts in zip(actual, expected, strict=True):
        assert actual_counts == pytest.approx(expected_counts / total)


def test_crf_gradient_matches_finite_difference():
    pair = SequencePair.from_rows(("a", "b"), ["ACG-TTAC", "A-GGTCA-"])
    rng = np.random.default_rng(0)
    weights, direction = rng.normal(0, 0.5, (2, 34))

    def compute_objective(weights):
        crf = AlignmentCrf("ACGT", weights)
        codes = crf._encode_pair(pair)
        arguments = *codes, crf._odds, *map(crf._compute_factors, codes), pair.partners
        results = (
            forward_backward._compute_forward_sums(*arguments, boost) for boost in (2.5, 1.0)
        )
        boosted, unboosted = (
            np.log(table[-1, -1].sum() / scales[:-1].prod()) for table, scales in results
        )
        return boosted - unboosted

    slope = (
        compute_objective(weights + 1e-6 * direction)
        - compute_objective(weights - 1e-6 * direction)
    ) / 2e-6
    assert AlignmentCrf("ACGT", weights).compute_gradient(pair) @ direction == pytest.approx(
        slope, rel=1e-5
    )


def test_posterior_model_beats_baseline_and_exports_no_matrix(files, tmp_path):
    algofit.tune("align", files, model="posterior", out=tmp_path)
    fit = algofit.load(tmp_path)
    assert (fit.certificate.verdict, fit.exports()) == ("better", {})
    assert {path.suffix for path in tmp_path.iterdir()} == {".json", ".jsonl", ".html"}
    pair, outcome = read_pairs(files)[0], fit.run(files[0])
    assert AlignmentProblem().check(pair, outcome.solution) == outcome.score


def test_score_averages_pairs_and_evaluate_rejects_training_sequences(tmp_path, files):
    rows = ["AACDEFGHIK", "ACDEFGHIKW", "CDEFGHIKWW"]  # a wrong reference, which scores 0
    (tmp_path / "three.fa").write_text("".join(f">x\n{row}\n" for row in rows))
    fit = algofit.tune("align", [tmp_path, files[0]])
    scores = [o.score for o in algofit.run("align", [tmp_path, files[0]]).values()]
    assert (len(scores), fit.train.baseline) == (4, pytest.approx(np.mean(scores)))
    with pytest.raises(algofit.InputError, match="trained on all"):
        algofit.evaluate(fit, [(rows[0], "WWWWWWWWWW")])


def test_nucleotides_use_blast_scores_and_text_keeps_case():
    (outcome,) = algofit.run("align", [("ACGUACGTAC", "ACGTCGTAC")]).values()
    assert (outcome.score, outcome.solution["score"]) == (None, 18 - 7)
    texts = [("Dear Sir.", "dear-Sir.")]
    (outcome,) = algofit.run("align", texts, model="counts", alphabet="text").values()
    assert (outcome.score, outcome.solution["rows"]) == (1, list(texts[0]))


def test_run_prints_alignment_and_report_shows_chart(files, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("new.fa").write_text(">a\nHEAGAWGHEEWW\n>b\nHEAGAHEEWW\n")
    algofit.tune("align", files[:7], out="fit")
    assert main(["run", "fit", "new.fa"]) == 0
    assert capsys.readouterr().out.splitlines()[1:] == [">a", "HEAGAWGHEEWW", ">b", "HEAGA--HEEWW"]
    assert all(word in Path("fit/report.html").read_text() for word in ("needle", "Tuned: first"))


@pytest.mark.skipif(not shutil.which("needle"), reason="EMBOSS is not installed")
@pytest.mark.parametrize("mode", ["global", "local"])
def test_exported_emboss_call_reproduces_score(mode, tmp_path):
    family, configuration = Align(mode=mode), {"gap_open": 7.5, "gap_extend": 0.25}
    pair = SequencePair.from_rows(("a", "b"), ["MHEAGAWGHEEWWCK--", "-HEAGA---EEWWCKLL"])
    for name, text in [*family.files(configuration).items(), ("a", pair.first), ("b", pair.second)]:
        (tmp_path / name).write_text(text)
    command = [
        *shlex.split(family.calls(configuration, None, ".")["EMBOSS"]),
        "a",
        "b",
        "-stdout",
        "-auto",
    ]
    output = subprocess.check_output(command, cwd=tmp_path, text=True)
    assert f"Score: {family.run(pair, configuration, 0, 1).solution['score']}" in output


@pytest.mark.parametrize("name", ["MDM78", "JOHNSON", "GONNET1992"])
def test_named_matrix_with_decimals_has_biopythons_scores(name):
    expected, actual = substitution_matrices.load(name), parse_matrix(read_matrix_text(name))
    codes = actual.encode_sequence(expected.alphabet)
    assert actual.scores[np.ix_(codes, codes)].tolist() == np.array(expected).tolist()


def test_matrix_with_four_decimals_raises():
    with pytest.raises(algofit.InputError, match="over three decimals"):
        parse_matrix(" A C\nA 1 -0.0004\nC -0.0004 1\n")


@pytest.mark.parametrize("model", ["gaps", "counts", "matrix"])
def test_tune_local_mode_exports_scoring_that_stays_local(model, files, tmp_path):
    algofit.tune("align", files[:7], model=model, mode="local", out=tmp_path, jobs=1)
    aligner = PairwiseAligner(**json.loads((tmp_path / "biopython.json").read_text()))
    aligner.substitution_matrix = substitution_matrices.read(tmp_path / "matrix.txt")
    residues = list("".join(pair.first + pair.second for pair in read_pairs(files[:7])))
    rng = np.random.default_rng(1)
    assert (
        np.mean([aligner.substitution_matrix[a, b] for a, b in rng.choice(residues, (5000, 2))]) < 0
    )
    unrelated = (aligner.align(*map("".join, rng.choice(residues, (2, 1000)))) for _ in range(10))
    assert np.mean([alignments[0].length for alignments in unrelated]) < 400
