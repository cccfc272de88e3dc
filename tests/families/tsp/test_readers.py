import csv

import networkx as nx
import numpy as np
import pandas as pd
import pytest

from algofit import InputError
from algofit.core.outcome import Outcome
from algofit.families.tsp.instance import Cities
from algofit.families.tsp.problem import Tour, TourProblem

PROBLEM = TourProblem()
CORNERS = np.array([[0, 0], [3, 0], [3, 4.5], [0, 4.5]])
MATRIX = np.array([[0, 1, 2, 3], [1, 0, 4, 5], [2, 4, 0, 6], [3, 5, 6, 0]])
SQUARE = (
    "NAME: a\nTYPE: TSP\nDIMENSION: 4\nEDGE_WEIGHT_TYPE: EUC_2D\n"
    "NODE_COORD_SECTION\n1 0 0\n2 3 0\n3 3 4.5\n7 0 4.5\nEOF\n"
)


def format_explicit_instance(weight_format, numbers):
    head = "DIMENSION: 4\nEDGE_WEIGHT_TYPE: EXPLICIT\nEDGE_WEIGHT_FORMAT"
    return f"{head}: {weight_format}\nEDGE_WEIGHT_SECTION\n{numbers}\n"


@pytest.fixture
def parse_cities(tmp_path):
    def write_and_read(text, name="a.tsp"):
        (tmp_path / name).write_bytes(text.encode())
        return PROBLEM.read(tmp_path / name)[0].data

    return write_and_read


@pytest.mark.parametrize(
    ("name", "length"), [("pcb442", 221440), ("gr666", 423710), ("att532", 309636)]
)
def test_check_canonical_tour_returns_published_length(data, name, length):
    cities = PROBLEM.read(data / "tsp" / f"{name}.tsp")[0].data
    assert PROBLEM.check(cities, list(cities.ids)) == length


def test_read_public_instance_has_spanning_tree_shorter_than_optimum(data):
    from scipy.sparse.csgraph import minimum_spanning_tree

    for row in csv.DictReader((data / "tsp" / "optima.csv").read_text().splitlines()):
        cities = PROBLEM.read(data / "tsp" / row["file"])[0].data
        assert (len(cities.ids), cities.weight_type) == (int(row["n"]), row["edge_weight_type"])
        indices = np.arange(len(cities.ids))
        tree = (
            minimum_spanning_tree(cities.compute_distances(indices[:, None], indices) + 1).sum()
            - indices[-1]
        )
        assert 0.6 < tree / int(row["optimum"]) < 1


@pytest.mark.parametrize(
    ("weight_format", "numbers"),
    [
        ("FULL_MATRIX", "9999 1 2 3\n1 9999 4 5\n2 4 9999 6\n3 5 6 9999"),
        ("UPPER_ROW", "1 2 3 4 5 6"),
        ("LOWER_COL", "1 2 3 4 5 6"),
        ("LOWER_ROW", "1\n2 4\n3 5 6"),
        ("UPPER_COL", "1 2 4 3 5 6"),
        ("UPPER_DIAG_ROW", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_COL", "0 1 2 3 0 4 5 0 6 0"),
        ("LOWER_DIAG_ROW", "0 1 0 2 4 0 3 5 6 0"),
        ("UPPER_DIAG_COL", "0 1 0 2 4 0 3 5 6 0"),
    ],
)
def test_read_each_matrix_format_returns_same_distances(parse_cities, weight_format, numbers):
    cities = parse_cities(format_explicit_instance(weight_format, numbers))
    assert cities.digest == Cities.from_distances(MATRIX).digest
    assert cities.matrix.flags.c_contiguous
    assert cities.points is cities.display_points is None
    assert cities.select_subset([3, 1, 2]).compute_tour_length([0, 1, 2]) == 15


@pytest.mark.parametrize(("weight_type", "length"), [("EUC_2D", 16), ("CEIL_2D", 16), ("ATT", 6)])
def test_distances_are_rounded_by_weight_type(parse_cities, weight_type, length):
    cities = parse_cities(SQUARE.replace("EUC_2D", weight_type))
    assert PROBLEM.check(cities, [7, 1, 2, 3]) == length
    assert (
        abs(np.hypot(*(cities.points[0] - cities.points[2])) - cities.compute_distances(0, 2)) < 1
    )


def test_geo_chord_lengths_match_distances():
    cities = Cities.from_coordinates(np.random.default_rng(0).uniform(-80, 80, (50, 2)), "GEO")
    chords = np.linalg.norm(cities.points[1:] - cities.points[0], axis=1)
    arcs = 2 * 6378.388 * np.arcsin(chords / (2 * 6378.388))
    assert np.array_equal(np.ceil(arcs), cities.compute_distances(0, np.arange(1, 50)))
    assert cities.compute_tour_length([3]) == 0


def test_read_reformatted_file_returns_same_cities(parse_cities):
    variant = SQUARE.lower().replace(" ", "\t").replace("\n", " \r\n\r\n# note\r\n")
    assert parse_cities("\ufeff" + variant, "a.txt").digest == parse_cities(SQUARE).digest


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (SQUARE.replace(": TSP", ": ATSP"), "line 2: TYPE 'ATSP' is not supported"),
        (SQUARE.replace("EUC_2D", "XRAY1"), "line 4: EDGE_WEIGHT_TYPE 'XRAY1'"),
        (SQUARE.replace("EOF", "FIXED_EDGES_SECTION\n1 2\n-1"), "line 10: FIXED_EDGES"),
        (SQUARE.replace(": 4", ": 1000000000"), "line 3: DIMENSION"),
        (SQUARE.replace(": 4", ": 5"), "has 4 cities but DIMENSION is 5"),
        (SQUARE.replace("2 3 0", "2 3"), "line 7: expected a city's number"),
        (SQUARE.replace("2 3 0", "2 3 nan"), "line 7: has 'nan'"),
        (SQUARE.replace("2 3 0", "1 3 0"), "line 7: expected a unique integer"),
        (format_explicit_instance("UPPER_ROW", "1 2 3"), "has 3 distances"),
        (
            format_explicit_instance("FULL_MATRIX", "0 9 2 3 1 0 4 5 2 4 0 6 3 5 6 0"),
            "from 1 to 2 differs",
        ),
    ],
)
def test_read_malformed_file_raises_with_location(parse_cities, text, message):
    with pytest.raises(InputError, match=message):
        parse_cities(text)


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        ("0 0\n3 0\n3 4.5\n0 4.5\n", [1, 2, 3, 4]),
        ("5 0 0\n6 3 0\n7 3 4.5\n8 0 4.5\n", [5, 6, 7, 8]),
        ("a,0,0\nb,3,0\nc,3,4.5\nd,0,4.5\n", list("abcd")),
        ("Depots\nY;X;Town;Load\n0;0;a;1\n0;3;b;1\n4,5;3;c;1\n4,5;0;d;1\n", list("abcd")),
    ],
)
def test_read_coordinate_table_returns_unrounded_distances(parse_cities, text, ids):
    cities = parse_cities(text, "a.csv")
    assert cities.digest == Cities.from_coordinates(CORNERS).digest
    assert PROBLEM.check(cities, ids) == 15


def test_adopt_array_frame_or_graph_returns_expected_tour_length():
    frame = pd.DataFrame(CORNERS, columns=["x", "y"]).assign(name=list("abcd"))
    for data, tour, length in [
        (CORNERS, [0, 1, 2, 3], 15),
        (frame, list("abcd"), 15),
        (MATRIX, [0, 1, 2, 3], 14),
        (MATRIX[:3, :3], [0, 1, 2], 7),
        (pd.DataFrame(MATRIX, list("abcd"), list("abcd")), list("abcd"), 14),
        (nx.from_numpy_array(MATRIX), [0, 1, 2, 3], 14),
        (np.ones((1, 2)), [0], 0),
        (np.ones((2, 2)), [1, 0], 0),
    ]:
        assert PROBLEM.check(PROBLEM.adopt(data, "a").data, tour) == length
    with pytest.raises(InputError, match="no edge from 0 to 3"):
        PROBLEM.adopt(nx.from_numpy_array(MATRIX * (MATRIX != 3)), "a")


@pytest.mark.parametrize("tour", [[0, 1, 2], [0, 1, 2, 2], [0, 1, 2, 9], [0, 1, 2, 3, 0]])
def test_check_tour_that_is_not_permutation_raises(tour):
    with pytest.raises(ValueError, match="every city once"):
        PROBLEM.check(Cities.from_coordinates(CORNERS), tour)


@pytest.mark.parametrize("kind", PROBLEM.generators)
@pytest.mark.parametrize("size", [1, 2, 3, 50])
def test_generated_instance_is_readable_and_tour_is_formatted(parse_cities, kind, size):
    cities = parse_cities(PROBLEM.generators[kind].write(size, np.random.default_rng(0)))
    text = PROBLEM.solution_text(Outcome(0.0, solution=Tour.from_order(cities, np.arange(size))))
    assert text.split("TOUR_SECTION")[1].split() == [*map(str, range(1, size + 1)), "-1", "EOF"]
