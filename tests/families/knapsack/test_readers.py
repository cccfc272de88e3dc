import csv

import pytest
from hypothesis import given
from hypothesis import strategies as st

import algofit
from algofit.families.knapsack.problem import KnapsackProblem
from algofit.families.knapsack.readers import read_knapsacks

LAYOUTS = {
    "kplib": "\n2\n10\n\n6 4\n2.5 7\n",
    "large": "2 10\n6 4\n2.5 7\n1 0\n",
    "pisinger": "knapPI_1\nn 2\nc 10\nz 6\ntime 0.00\n1,6,4,1\n2,2.5,7,0\n-----\n",
    "table": "value,size,capacity\n6,4,10\n2.5,7,10\n",
    "spreadsheet": "\ufeffMy items;;\r\n\r\nWeight;PROFIT;Capacity\r\n4;6;10\r\n;;\r\n7;2,5;\r\n",
    "tabs": '"id"\t"value"\t"size"\t"capacity"\n1\t6\t4\t10\n2\t2.5\t7\t10\n',
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_same_knapsack(layout, tmp_path):
    (tmp_path / "a").write_bytes(LAYOUTS[layout].encode())
    (knapsack,) = read_knapsacks(tmp_path / "a").values()
    assert knapsack.digest == algofit.Knapsack([6, 2.5], [4, 7], 10).digest
    assert list(knapsack.ids) == [1, 2]


def test_table_with_instance_column_gives_several_knapsacks(tmp_path):
    rows = ["instance,item,value,size,capacity", "mon,tent,6,4,5", "# a remark", "tue,rope,1,1,1"]
    text = "\n".join([*rows, "mon,stove,9,5,5"])
    (tmp_path / "a.csv").write_text(text)
    solutions = {
        name[-3:]: outcome.solution for name, outcome in algofit.run("knapsack", tmp_path).items()
    }
    assert solutions == {"mon": ["stove"], "tue": ["rope"]}


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("3 10\n6 4\n2 7\n", "line 1: declares 3 items but has 2"),
        ("99999999999 10\n", "line 1: the number of items"),
        ("2 10\n6 4\n2 -7\n", "line 3: the size is '-7'"),
        ("value,size\n1,2\n", "no column is named capacity"),
        ("value,size,capacity\n1,,3\n", "line 2: the size is ''"),
        ("value,size,capacity\n1,2,3\n1,2,4\n", "line 3: the capacity changes"),
        ("value;size;capacity\n1,234;2;3\n", "1,234 is ambiguous"),
        ("item,value,size,capacity\na,1,2,3\nTotal,1,2,\n", "line 3: looks like a row of totals"),
        ("value,size,capacity\n#N/A,2,3\n1,2,3\n", "line 2: the value is '#N/A'"),
        ("dear diary", "not a knapsack file"),
    ],
)
def test_invalid_file_raises_with_location(text, expected_message, tmp_path):
    (tmp_path / "a").write_text(text)
    with pytest.raises(algofit.InputError, match=expected_message):
        read_knapsacks(tmp_path / "a")


@given(
    st.sampled_from(list(LAYOUTS.values())),
    st.integers(0, 60),
    st.integers(0, 5),
    st.text('n c0-1,;"\n\te.', max_size=4),
)
def test_edited_file_parses_or_raises_input_error(tmp_path_factory, text, start, length, insert):
    path = tmp_path_factory.getbasetemp() / "edited"
    path.write_bytes((text[:start] + insert + text[start + length :]).encode())
    try:
        knapsacks = read_knapsacks(path).values()
    except algofit.InputError:
        return
    assert all(0 <= knapsack.ceiling < 1e101 for knapsack in knapsacks)


def test_greedy_value_and_ceiling_enclose_published_optima(data):
    with (data / "knapsack/optima.csv").open() as file:
        rows = list(csv.DictReader(file))
    optima = {}
    for row in rows:
        optima.setdefault(row["file"], []).append(float(row["optimum"]))
    for name, expected in optima.items():
        instances = KnapsackProblem().read(data / "knapsack" / name)
        outcomes = algofit.run("knapsack", [instance.data for instance in instances]).values()
        for outcome, optimum in zip(outcomes, expected, strict=True):
            assert outcome.score <= optimum <= outcome.ceiling + 1e-6
