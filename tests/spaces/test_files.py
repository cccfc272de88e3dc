"""Space files, checked against ConfigSpace and against hand-computed results."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.core.space import Real
from algofit.search.racing.encoding import sample_configurations
from algofit.spaces import read_space, to_space
from algofit.spaces.configspace import from_serialized
from algofit.spaces.expressions import parse_expression

with warnings.catch_warnings(action="ignore"):
    import ConfigSpace as Peer
    from ConfigSpace.read_and_write import pcs, pcs_new


@pytest.fixture
def parse_space(tmp_path):
    def parse_space(text, name="space.txt"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_space(tmp_path / name)

    return parse_space


def assert_spaces_agree(actual, reference, sample_count=40):
    """Assert that both spaces activate the same parameters and forbid the same configurations.

    Return the number of sampled configurations that are forbidden.
    """
    assert {p.name for p in actual} == set(reference)
    for p in actual:
        default = reference[p.name].default_value
        assert p.default == (pytest.approx(default, rel=1e-6) if isinstance(p, Real) else default)
    rng, forbidden_count = np.random.default_rng(0), 0
    for changes in sample_configurations(actual, sample_count, rng):
        configuration = actual.build_configuration(changes)
        # ConfigSpace rounds floats to 13 decimals.
        configuration = {
            n: round(v, 13) if type(v) is float else v for n, v in configuration.items()
        }
        if actual.find_forbidden_values(configuration) is None:
            Peer.Configuration(reference, values=configuration)
        else:
            forbidden_count += 1
            with pytest.raises(Peer.exceptions.ForbiddenValueError):
                Peer.Configuration(reference, values=configuration)
    return forbidden_count


def test_read_space_public_files_have_allowed_defaults(data):
    files = [p for p in (data / "spaces").glob("*/*") if p.parent.name != "scenarios"]
    spaces = {path.name: read_space(path) for path in files}
    assert len(spaces) == 20
    assert all(space.free and space.find_forbidden_values(()) is None for space in spaces.values())
    assert len(list(spaces["lingeling-params.pcs"])) == 323


@pytest.mark.parametrize(
    "file",
    [
        "pcs_old/clasp-3.1.4.pcs",
        "pcs_old/lpg.pcs",
        "pcs_old/probSAT.pcs",
        "pcs_old/minisat-HACK_999ED_CSSC-cssc14.pcs",
        "pcs_new/vampire.pcs",
        "configspace/rbv2_super.json",
    ],
)
@pytest.mark.filterwarnings("ignore")
def test_read_space_public_file_agrees_with_configspace(file, data):
    path = data / "spaces" / file
    if path.suffix == ".json":
        reference = Peer.ConfigurationSpace.from_json(path)
    else:
        reference = (pcs if "old" in file else pcs_new).read(path.read_text().splitlines())
    assert_spaces_agree(read_space(path), reference)


@pytest.mark.parametrize("form", ["object", "json", "yaml"])
def test_to_space_preserves_every_configspace_clause_type(form, tmp_path):
    reference = Peer.ConfigurationSpace({"a": ["x", "y", "z"], "n": (1, 9), "m": (1, 9), "k": 7})
    reference.add(
        Peer.OrdinalHyperparameter("heat", ["cold", "warm", "hot"], default_value="warm"),
        Peer.Float("rate", (1e-4, 1.0), log=True, default=0.01),
        Peer.Integer("depth", (1, 20), distribution=Peer.Normal(5, 2)),
    )
    hot = Peer.GreaterThanCondition(reference["depth"], reference["heat"], "cold")
    reference.add(
        Peer.OrConjunction(
            Peer.NotEqualsCondition(reference["rate"], reference["a"], "x"),
            Peer.LessThanCondition(reference["rate"], reference["n"], 4),
        ),
        Peer.AndConjunction(hot, Peer.InCondition(reference["depth"], reference["a"], ["x", "y"])),
        Peer.ForbiddenGreaterThanRelation(reference["n"], reference["m"]),
        Peer.ForbiddenAndConjunction(
            Peer.ForbiddenEqualsClause(reference["a"], "z"),
            Peer.ForbiddenInClause(reference["heat"], ["hot"]),
        ),
    )
    if form != "object":
        getattr(reference, f"to_{form}")(tmp_path / f"space.{form}")
    actual = to_space(reference if form == "object" else tmp_path / f"space.{form}")
    assert 20 < assert_spaces_agree(actual, reference, sample_count=100) < 80


NEW_PCS = """\
heat ordinal {cold, warm, hot} [warm]
size integer [1, 1000] [10] log   # a comment
other real [0, 1] [0.5]
mode categorical {on, off} [off]
Conditionals:
size | heat > cold && mode == off || other < 0.1
Forbidden:
{ (heat >= hot) && (size * other > 100) }
{mode=on, heat=cold}
"""


@pytest.mark.parametrize(
    "transform_text", [str, lambda t: "\ufeff\n\n" + t.replace("\n", "\r\n\r\n")]
)
def test_read_space_new_pcs_parses_ordinals_and_arithmetic(transform_text, parse_space):
    space = parse_space(transform_text(NEW_PCS))
    assert space["size"] == Real("size", 1, 1000, 10, when=space["size"].when, log=True, decimals=0)
    assert "size" in space.build_configuration()
    assert "size" not in space.build_configuration({"heat": "cold"})
    assert "size" in space.build_configuration({"heat": "cold", "other": 0.05})
    assert space.find_forbidden_values({"size": 900}) is None
    assert space.find_forbidden_values({"size": 900, "heat": "hot"}) == {
        "heat": "hot",
        "size": 900,
        "other": 0.5,
    }
    assert space.find_forbidden_values({"mode": "on", "heat": "cold"})


IRACE = """\
# name  switch     type  values
rank    "--rank "  i     (1, "min(ants, 10)") | kind == "ras" & !(search %in% 0:1)
kind    "--"       c     (as, "ras", 'a, b#')
search  "-s"       o     (0, 1, 2)
ants    "--ants="  i,log (2, 200)
rho     ""         r     (0, 1)  # a comment

[forbidden]
rho == 0 || (kind == "as" && ants > 10 * (search + 3))

[global]
digits = 2
"""


def test_read_space_irace_parses_conditions_dependent_ranges_and_digits(parse_space):
    space = parse_space(IRACE)
    assert space.build_configuration() == {"kind": "as", "search": "0", "ants": 20, "rho": 0.5}
    assert (space["kind"].values, space["ants"].switch) == (("as", "ras", "a, b#"), "--ants=")
    configuration = space.build_configuration({"kind": "ras", "search": "2", "ants": 3, "rank": 9})
    assert next(iter(configuration.items())) == ("rank", 3)
    assert space["rho"].interpolate_value(0.12345) == 0.12
    assert space.find_forbidden_values({"ants": 31})
    assert space.find_forbidden_values({"ants": 31, "search": "1"}) is None


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("-2^2 + 7 %% 4 * 2", 2),
        ("2^3^2", 512),
        ("!x == 2", True),
        ("unset > 1 | x == 1", True),
        ("unset > 1 & x == 2", False),
        ("!(unset > 1)", None),
        ("is.na(unset) && !(unset %in% c(1))", True),
        ("x %in% c('1', 5)", True),
        ("max(c(x, 3), 2L) == ceiling(2.5)", True),
    ],
)
def test_parse_expression_matches_r_semantics(text, value):
    assert parse_expression(text).compute_value({"x": "1"}) == value


@given(st.text("ab1.(),:%in&|!=<-^\"' c", max_size=14))
def test_parse_expression_any_text_returns_term_or_raises_input_error(text):
    try:
        term = parse_expression(text)
    except algofit.InputError:
        return
    assert term.is_satisfied({"a": 1, "b": "x"}) in (True, False)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("a {x,y} [z]", "line 1: a=z is not allowed"),
        ("a [0,1] [0.5]l", "line 1: a has a log scale from 0"),
        ("a {x} [x]\n\nb | a in {x}", "line 3: unknown parameter 'b'"),
        ("a {x,y} [x]\nb {x} [x]\na | b in {x}\nb | a in {x}", "form a cycle"),
        ("a {x,y} [x]\na {x} [x]", "line 2: a is declared twice"),
        ('a "" c (x, y) | system("ls")', r"line 1: .*system\(\) is not supported"),
        ('a "" c (x, y)\nb "" i (1)', "line 2: b needs two bounds"),
        ('a "" c (' + '"x", ' * 40, "line 1: expected NAME"),
        ("# nothing", "has no parameters"),
    ],
)
def test_read_space_invalid_file_raises_error_with_location(text, expected_message, parse_space):
    with pytest.raises(algofit.InputError, match=f"space.txt.*{expected_message}"):
        parse_space(text)


def test_configspace_quantized_range_allows_only_its_steps():
    item = {"name": "x", "type": "uniform_int", "lower": 8, "upper": 32, "default": 16, "q": 8}
    assert from_serialized({"hyperparameters": [item]})["x"].values == (16, 8, 24, 32)
