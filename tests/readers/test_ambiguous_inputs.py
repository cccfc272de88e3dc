"""Ambiguous input is either parsed correctly or rejected with an error that names the cause."""

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit import InputError
from algofit.families.align.problem import AlignmentProblem
from algofit.families.clustering.distances import compute_distance_matrix
from algofit.families.clustering.points import Points
from algofit.families.clustering.readers import read_points
from algofit.families.graphs.cut_problem import CutProblem
from algofit.families.knapsack.readers import read_knapsacks
from algofit.families.pricing.problem import ValuationProblem
from algofit.families.tsp.problem import TourProblem
from algofit.problems.graph.readers import read_graph
from algofit.problems.paths.problem import PathProblem
from algofit.readers.names import normalize_name
from algofit.readers.number_formats import parse_numbers

AUCTION_ROLES = dict.fromkeys(["auction", "bidder", "bid"])
BUYER_ROLES = dict.fromkeys(["buyer", "item", "value"])


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="input.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1 500", "2\xa0000", "1\u202f234\u202f567"], [1500, 2000, 1234567]),
        (["1'500.25", "1\u2019500"], [1500.25, 1500]),
        (["1.500", "1.234,50 €"], [1500, 1234.5]),
        (["1.500", "1.234.567"], [1500, 1234567]),
        (["$1,500", "-$1,234.50"], [1500, -1234.5]),
        (["1,50,000", "1,500"], [150000, 1500]),
        (["1,500", "0,125", "2,5e3"], [1.5, 0.125, 2500]),
        (["1.500", "2.000"], [1.5, 2]),
        (["1.500 €", "2.25 €"], [1.5, 2.25]),
        (["1_11", "1 23", "10.0.0.1", "--5", ""], [np.nan] * 5),
    ],
)
def test_parse_numbers_formatted_column_returns_values(cells, expected, tmp_path):
    actual = parse_numbers(tmp_path, range(len(cells)), cells)
    np.testing.assert_array_equal(actual, expected)


@given(
    st.lists(st.integers(-(10**12), 10**12), min_size=1, max_size=5),
    st.sampled_from([",.", ".,", " ,", " .", "'.", "\xa0,"]),
)
def test_parse_numbers_any_locale_round_trips_cents(tmp_path_factory, cents, marks):
    cells = [f"{c / 100:,.2f}".translate(str.maketrans(",.", marks)) for c in cents]
    actual = parse_numbers(tmp_path_factory.getbasetemp(), range(len(cells)), cells)
    assert actual.tolist() == [c / 100 for c in cents]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("auction;bid\n1;1.500 €\n1;2.000 €\n", "line 2: 1.500 € is ambiguous"),
        ("auction,bid\n1,€1.500\n", "line 2: €1.500 is ambiguous"),
        ("auction;bid\n1;1.500\n1;2.125\n", "line 2: 1.500 is ambiguous"),
        ("auction\tbid\n1\t1.500\n1\t2.000\n", "line 2: 1.500 is ambiguous"),
        ("auction,bid\n1,750\n1,1.500\n", "line 3: 1.500 is ambiguous"),
        ("auction,bid\n1,$5\n1,€7\n", r"line 3: the column mixes \$ and €"),
        ("auction,bid\nlot 1,5\nLot1,7\n", "line 3: the auction names 'lot 1' and 'Lot1'"),
        ("auction,bidder,bid\n1,ann,5\n1,Ann,7\n", "line 3: the bidder names"),
        ("auction,username,bid\n1,a,11\n1,b,5\n1,a,12\n", "'username' may be it.*`bidder=none`"),
        ("auction,bid\n1,5\n#1,7\n", "line 3: '#1' may start a comment or a row"),
    ],
)
def test_read_bids_ambiguous_table_raises_with_cause(text, message, write_file):
    with pytest.raises(InputError, match=message):
        ValuationProblem(AUCTION_ROLES).read(write_file(text))


@pytest.mark.parametrize(
    ("text", "bidder", "expected"),
    [
        ("auction,username,bid\n1,a,11\n1,b,5\n1,a,12\n", "username", 5),
        ("auction,day,bid\n1,a,11\n1,b,5\n1,a,12\n", "none", 11),
        ("auction,time,bid\n1,9:00,11\n1,9:05,12\n", None, 11),
        ("auction;bid\n#1;1 500\n#1;2 000,50\n", None, 1500),
    ],
)
def test_run_reserve_unambiguous_table_returns_second_bid(text, bidder, expected, write_file):
    (outcome,) = algofit.run("reserve", write_file(text), bidder=bidder).values()
    assert outcome.score == expected


@pytest.mark.parametrize(
    "other", ["Café au lait", "cafe\u0301 au lait", "café  au\xa0lait", "café\u200b au lait"]
)
def test_read_values_conflicting_item_names_raises(other, write_file):
    path = write_file(f"buyer,item,value\n1,café au lait,10\n2,{other},20\n")
    with pytest.raises(InputError, match="line 3: the item names"):
        ValuationProblem(BUYER_ROLES).read(path)


def test_normalize_name_different_names_keeps_them_distinct():
    names = ["cafe", "café", "room 1 11", "room 11 1", "a-b", "ab"]
    assert len(set(map(normalize_name, names))) == len(names)


def test_prices_new_buyer_matches_item_by_normalized_name():
    fit = algofit.tune("prices", [{"lamp": 10, "desk": 30}] * 3, jobs=1)
    assert fit.run({"Desk ": 50}).score == 30
    with pytest.raises(InputError, match="'lamp' and 'Lamp'"):
        algofit.tune("prices", [{"lamp": 10}, {"Lamp": 20}], jobs=1)


def test_read_knapsacks_conflicting_instance_names_raises(write_file):
    with pytest.raises(InputError, match="line 3: the instance names"):
        read_knapsacks(write_file("instance,value,size,capacity\nA,1,2,5\na,3,4,5\n"))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("1_11 11_1\n11_1 2_0\n", [("1_11", "11_1"), ("11_1", "2_0")]),
        ("01 1\n1 001\n", [("01", "1"), ("1", "001")]),
        ("02134 10001\n10001 94105\n", [("02134", "10001"), ("10001", "94105")]),
        ("1e3 1000\n1000 5\n", [("1e3", "1000"), ("1000", "5")]),
        ("1,2.0\n2,3.0\n", [(1, 2), (2, 3)]),
        ('alice "#ml"\n"#ml" bob\n# a comment\n', [("alice", "#ml"), ("#ml", "bob")]),
        ("1 2\n#2 5\n2 3\n", [(1, 2), (2, 3)]),
        ("#source target\na b\nb c\n", [("a", "b"), ("b", "c")]),
        ("0,1\nann,bob\nbob,cy\n", [("ann", "bob"), ("bob", "cy")]),
        ("source target\n4 2\n1 2\n2 3\n", [(4, 2), (1, 2), (2, 3)]),
        ("New York\tBoston\nBoston\tRome\n", [("New York", "Boston"), ("Boston", "Rome")]),
    ],
)
def test_read_graph_unusual_ids_returns_written_edges(text, expected, write_file):
    graph = read_graph(write_file(text))
    tails = np.repeat(np.arange(len(graph.ids)), np.diff(graph.starts))
    actual = {(graph.ids[u], graph.ids[v]) for u, v in zip(tails, graph.neighbours, strict=True)}
    assert actual == {*expected, *((v, u) for u, v in expected)}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("alice #ml\n#ml bob\nbob dave\n", "line 2: may be a comment or an edge"),
        ("a,b\nb,c\n%d,c\n", "line 3: may be a comment or an edge"),
        ("person,friend\nAnna,Bob\nBob,Carl\n", "line 1: may be a header or an edge"),
        ("source,target\na,b\nsource,target\nb,c\n", "line 1: may be a header or an edge"),
        ("0,1\n5,6\n6,7\n", "line 1: may be pandas' header"),
        (",0,1\n0,5,6\n1,6,7\n", "line 1: the first two columns"),
        ("id,source,target\n1,5,6\n2,6,7\n", "line 1: the first two columns"),
        ("source,time,target\n1,5,6\n2,6,7\n", "line 1: the first two columns"),
        ("source,weight\na,5\nb,6\n", "line 1: the first two columns"),
        ("4 5\n1 2\n2 3\n3 4\n4 1\n", "line 1: may be an edge, or count 4 vertices and 5 edges"),
        ("4 3\n1 2\n1 3\n1 4\n", "line 1: may be an edge, or count"),
        ('1,2\n2,3\n"1,234",5\n', "line 3: expected two vertex numbers"),
        ("1 234\t5\n1 235\t5\n", "line 1: the vertex '1 234' is not one number"),
        ("p edge 2000 1\ne 1,234 5\n", "line 2: a number has a comma"),
        ("ann,bob\nbob,Ann\n", "line 2: the vertex names 'ann' and 'Ann'"),
        ("1 2\n1.0 3\n", "line 2: a vertex is written both with and without decimals"),
    ],
)
def test_read_graph_ambiguous_line_raises_with_cause(text, message, write_file):
    with pytest.raises(InputError, match=message):
        read_graph(write_file(text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("source,target,year\na,b,1999\nb,c,2004\n", "'year' may or may not hold the weights"),
        ("1,2,7\n2,3,1,500\n3,4,8\n4,5,9\n5,6,1\n", "line 2: has more numbers"),
        ("a;b;1.500\nb;c;2.000\n", "line 1: 1.500 is ambiguous"),
        ("0,1,2\n0,5,7\n5,0,3\n7,3,0\n", "may be a matrix below a header"),
    ],
)
def test_read_cut_ambiguous_weights_raises_with_cause(text, message, write_file):
    with pytest.raises(InputError, match=message):
        CutProblem().read(write_file(text))


@pytest.mark.parametrize("problem", [CutProblem(), PathProblem(None)], ids=["cut", "paths"])
@pytest.mark.parametrize(
    "text",
    [
        "p sp 3 2\na 1 2 5\na 2 3 5\n",
        "p sp 2 2\na 1 2 5\na 2 1 7\n",
        "# Directed graph\n1 2\n2 3\n",
        "% asym unweighted\n1 2\n2 3\n",
        "Source,Target,Type\na,b,Directed\nb,c,Directed\n",
        "%%MatrixMarket matrix coordinate real general\n3 3 2\n1 2 5\n2 3 5\n",
    ],
)
def test_read_asymmetric_directed_file_raises(problem, text, write_file):
    with pytest.raises(InputError, match=r"is a directed graph|give a symmetric matrix"):
        problem.read(write_file(text))


@pytest.mark.parametrize("text", ["a b 1\nb a 5\n", "a b\nb a\nb c\n"])
def test_read_paths_undeclared_one_way_arcs_raises(text, write_file):
    with pytest.raises(InputError, match="is a directed graph"):
        PathProblem(None).read(write_file(text))


@pytest.mark.parametrize("problem", [CutProblem(), PathProblem(None)], ids=["cut", "paths"])
def test_read_symmetric_arcs_equals_undirected_graph(problem, write_file):
    (actual,) = problem.read(write_file("p sp 2 2\na 1 2 5\na 2 1 5\n"))
    assert actual.digest == problem.read(write_file("# Undirected graph\n1 2 5\n"))[0].digest


def test_adopt_cut_asymmetric_digraph_raises():
    with pytest.raises(InputError, match="the arc from a to b has no reverse"):
        CutProblem().adopt(nx.DiGraph([("a", "b")]), "graph")


@pytest.mark.parametrize(
    "text",
    [
        ",400,410\n0,0.5,2\n1,1500,4\n2,5,6\n",
        ",400,410\ns1,0.5,2\ns2,1500,4\ns3,5,6\n",
        "#,x,y\n1,0.5,2\n2,1500,4\n3,5,6\n",
        "# x,y,label\n0.5,2,0\n1500,4,1\n5,6,0\n",
        "id;x;y\n#a;0,5;2\n#b;1 500;4\n#c;5;6\n",
        "0,1\n0.5,2.0\n1500.0,4.0\n5.0,6.0\n",
    ],
)
def test_read_points_unusual_header_returns_only_data(text, write_file):
    actual = read_points(write_file(text), None, ())
    assert actual.table.tolist() == [[0.5, 2], [1500, 4], [5, 6]]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("400,410,420\n0.1,0.2,0.1\n0.9,0.8,0.9\n0,1,0\n", "line 1: .* a header of numbers"),
        ("name,2020,2021\na,5,7\nb,6,9\n", "line 1: .* a header of numbers"),
        (",2,3\n17,5,6\n40,8,9\n9,1,1\n", "line 1: .* a header of numbers"),
        ("0,1\n5,5\n1,0\n4,4\n", "line 1: .* a header of numbers"),
        ("1x,2\n3,4\n5,6\n", "line 1: column 1 has '1x'"),
        ("x,label\n1,cat\n2,Cat\n", "line 3: the label names 'cat' and 'Cat'"),
    ],
)
def test_read_points_ambiguous_table_raises_with_cause(text, message, write_file):
    with pytest.raises(InputError, match=message):
        read_points(write_file(text), None, ())


def test_read_cities_ids_with_leading_zeros_keeps_text(write_file):
    (instance,) = TourProblem().read(write_file("id,x,y\n007,0,0\n7,1,0\n8,1,1\n"))
    assert instance.data.ids == ["007", "7", "8"]


@pytest.mark.parametrize("distance", ["correlation", "standardized"])
def test_distance_matrix_constant_values_do_not_depend_on_rounding(distance):
    decimal = np.array([[0.1, 0.1, 0.1], [0.7, 0.7, 0.7], [0.3, 0.1 + 0.2, 0.3], [1, 2, 4]])
    decimal = decimal if distance == "correlation" else decimal.T
    mask = np.ones(decimal.shape[1], bool)
    actual, expected = (
        compute_distance_matrix(Points.from_table(table, None, "points"), distance, mask)
        for table in (decimal, (10 * decimal).round())
    )
    assert actual == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "expected"), [(("ACGT", "acgt"), [0, 1, 2, 3]), (("ACgt", "acGT"), [-1] * 4)]
)
def test_read_alignment_rows_of_different_case_returns_pair(rows, expected, write_file):
    (instance,) = AlignmentProblem().read(write_file(">a\n{}\n>b\n{}\n".format(*rows), "a.fa"))
    assert (instance.data.second, instance.data.partners.tolist()) == ("ACGT", expected)
