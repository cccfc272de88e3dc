"""Contract tests that every file reader must pass."""

import bz2
import gzip
import lzma
import re
import shutil
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from problems.samples import SAMPLES, TABLES, read_sample

import algofit
from algofit import InputError
from algofit.core.files import read_numpy
from algofit.online_tuning.checkpointer import read_state

UNSUPPORTED_VARIANTS = {
    **dict.fromkeys(["description.txt", "a.yaml", "parameters.txt"], "tabs"),
    "a.aln": "blank lines",
}
FRAGMENTS = [
    *"\n\r\t ,;:|#%\"'\\{}()[]=-.01279xe?@>/\0\f\xa0ßé²٣",
    *("", "", "\n\n", "nan", "inf", "1e999", "-1", "1,5", "1000000000", "9" * 20, "9" * 5000),
    *("(" * 3000, "[" * 600, '"' + "x" * 140_000, "null", "-9223372036854775808"),
]
EDITS = st.lists(
    st.tuples(st.integers(0, 999), st.sampled_from([0, 1, 1, 2, 999]), st.sampled_from(FRAGMENTS)),
    min_size=1,
    max_size=3,
)


def apply_edits(text, edits):
    """Return `text` after each edit has replaced `length` tokens at `index` with `fragment`."""
    parts = re.findall(r"\w+|\W", text)
    for index, length, fragment in edits:
        index %= len(parts) + 1
        parts[index : index + length] = [fragment]
    return "".join(parts)


def build_formatting_variants(name):
    """Return the equivalent reformattings of sample `name` that its format allows, by label."""
    _, text, comment_prefix, keywords, _ = SAMPLES[name]
    head, _, rest = text.partition("\n")
    comment = f"{comment_prefix} a remark, of 2 parts\n"
    variants = {
        "CRLF": text.replace("\n", "\r\n"),
        "a byte-order mark": "\ufeff" + text,
        "no last newline": text[:-1],
        "spaces at the ends": text.replace("\n", " \n"),
        "blank lines": "\n" + text.replace("\n", "\n\n"),
        "tabs": text.replace("," if name in TABLES or name.endswith(".arff") else " ", "\t"),
        "comments": f"{head}\n{comment}{rest}{comment}" if comment_prefix else text,
        "a comment first": comment + text if comment_prefix else text,
        "other case": re.sub(
            r"@?\w+", lambda m: m[0].swapcase() if m[0] in keywords.split() else m[0], text
        ),
    }
    if name in TABLES:
        variants["semicolons"] = text.replace(",", ";")
        variants["decimal commas"] = text.replace(",", ";").replace(".", ",")
        variants["a title"] = "My actual table\n" + text
        variants["a wide title"] = "Table of 2026,,\n,,\n" + text
    if name.endswith(".mtx"):
        del variants["a comment first"]
    return {
        label: variant
        for label, variant in variants.items()
        if label != UNSUPPORTED_VARIANTS.get(name)
    }


@pytest.mark.parametrize("name", SAMPLES)
def test_read_reformatted_file_returns_same_result(name, tmp_path):
    def read_or_format_error(text):
        try:
            return read_sample(tmp_path, name, text)
        except InputError as error:
            return str(error)

    expected = read_sample(tmp_path, name, SAMPLES[name].text)
    assert not {
        label: actual
        for label, text in build_formatting_variants(name).items()
        if (actual := read_or_format_error(text)) != expected
    }


@pytest.mark.parametrize("name", sorted(SAMPLES.keys() - {"list.txt", "starts.txt"}))
def test_read_compressed_file_returns_same_result(name, tmp_path):
    content = SAMPLES[name].text.encode()
    expected = read_sample(tmp_path, name, content)
    assert read_sample(tmp_path, name, gzip.compress(content), ".GZ") == expected
    assert read_sample(tmp_path, name, bz2.compress(content), ".bz2") == expected
    assert read_sample(tmp_path, name, lzma.compress(content, preset=0), ".xz") == expected


@pytest.mark.parametrize("name", SAMPLES)
def test_read_mutated_file_returns_or_raises_one_line_input_error_quickly(name, tmp_path):
    read_sample(tmp_path, name, SAMPLES[name].text)

    @settings(max_examples=50)
    @given(EDITS)
    def check_edits(edits):
        start, message = time.process_time(), ""
        try:
            read_sample(tmp_path, name, apply_edits(SAMPLES[name].text, edits))
        except InputError as error:
            message = str(error)
        assert "\n" not in message
        assert time.process_time() - start < 2

    check_edits()


@pytest.mark.parametrize(
    ("name", "original"),
    [
        *[("a.clq", "4"), ("a.graph", "3"), ("gset.txt", "5"), ("a.mtx", "3 3"), ("b.mtx", "2 2")],
        *[("c.mtx", "2 2"), ("a.kp", "3"), ("pisinger.csv", "2"), ("a.phy", "2 6"), ("a.toi", "3")],
        *[("a.map", "2"), ("a.cnf", "3 2"), ("a.tsp", "3"), ("b.tsp", "3")],
    ],
)
def test_read_huge_declared_size_raises_before_allocating(name, original, tmp_path):
    read_sample(tmp_path, name, SAMPLES[name].text)
    text = SAMPLES[name].text.replace(original, re.sub(r"\d", "1000000000", original), 1)
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=name):
            read_sample(tmp_path, name, text)
        assert tracemalloc.get_traced_memory()[1] < 10**7
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("a.aln", "CLUSTAL W\n", "has only a header"),
        ("c.mtx", SAMPLES["c.mtx"].text + "7\n" * 99, "line 2: needs 3 entries but has 102"),
        ("c.mtx", SAMPLES["c.mtx"].text.replace("2 2", "2 9"), "line 2: .* a square matrix"),
        ("gset.txt", "1 2 --5\n2 3 1\n", "line 1: a weight is '--5'"),
        ("b.scen", "version 1\n", "has no queries"),
        ("a.cnf", "p cnf 3 1\n1 2c3 0\n", "the literal '2c3'"),
        ("cv.arff", SAMPLES["cv.arff"].text.replace("i,1", "'i,1"), "line 6: .* close its quotes"),
        ("matrix.txt", " A A\nA 1 1\nA 1 1\n", "the letter A has two rows"),
        ("a.pcs", "a [1, 5] [2]\n{" + " + ".join("a" * 2000) + " > 1}", "line 2: .* too long"),
    ],
    ids=lambda value: value[:30],
)
def test_read_malformed_file_raises_with_cause(name, text, message, tmp_path):
    with pytest.raises(InputError, match=message):
        read_sample(tmp_path, name, text)


def test_read_table_ignores_trailing_empty_cells(tmp_path):
    text = SAMPLES["points.csv"].text
    assert read_sample(tmp_path, "points.csv", text[:-1] + ",,\n") == read_sample(
        tmp_path, "points.csv", text
    )


@pytest.mark.parametrize("name", ["online-steps", "online-slopes", "selector", "branching"])
def test_load_stored_array_of_wrong_shape_or_type_raises(name, tmp_path):
    directory = shutil.copytree(Path(__file__).parents[1] / "api/format-1" / name, tmp_path / name)
    (path,) = directory.glob("*.npz")
    load, arrays = read_state if "online" in name else algofit.load, read_numpy(path)
    np.savez(path, **arrays)
    assert load(directory)
    for key, array in arrays.items():
        replacements = ["text", array.ravel()[:0]]
        if array.ndim and array.dtype.kind == "f":
            replacements.append(array[None])
        if array.ndim and array.dtype.kind == "i":  # indices and counts
            replacements.append(np.full_like(array, 99))
        for replacement in replacements:
            np.savez(path, **arrays | {key: replacement})
            with pytest.raises(InputError, match=f"{path.name}: damaged"):
                load(directory)
