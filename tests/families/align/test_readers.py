import re

import numpy as np
import pytest

import algofit
from algofit.core.instances import assign_groups
from algofit.families.align.problem import AlignmentProblem
from algofit.families.align.readers import read_alignments

ROWS = [("one", "MKv-LA"), ("two", "M--eLA")]
LAYOUTS = {
    "fasta": "\ufeff; a remark\r\n>one the first\r\nMKv\r\n.LA\r\n\r\n>two\r\nM--eLA\r\n",
    "clustal": "CLUSTAL W\n\none  MKv- 3\ntwo  M--e 2\n     *\n\none  LA\ntwo  LA\n     **\n",
    "stockholm": "# STOCKHOLM 1.0\n#=GF ID x\none MKv.LA\ntwo M--eLA\n#=GC SS_cons ......\n//\n",
    "interleaved": " 2 6\none       MKv\ntwo       M--\n\n-LA\neLA\n",
    "sequential": "2 6\none MKv\n-LA\ntwo M--\neLA\n",
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_same_rows(layout, tmp_path):
    (tmp_path / "a").write_bytes(LAYOUTS[layout].encode())
    assert read_alignments(tmp_path / "a") == [ROWS]


def test_a3m_insertions_are_padded_and_not_scored(tmp_path):
    (tmp_path / "a").write_text(">ss_pred\nCCHH\n>one\nMKLA\n>two\nM-eeLAq\n")
    assert read_alignments(tmp_path / "a") == [[("one", "MK--LA-"), ("two", "M-eeLAq")]]
    assert AlignmentProblem().read(tmp_path / "a")[0].data.partners.tolist() == [0, -1, 3, 4]


@pytest.mark.parametrize(
    ("rows", "partners"),
    [(("ACde", "A-DE"), [0, -1, -1, -1]), (("acde", "a-de"), [0, -1, 1, 2])],
)
def test_lower_case_marks_columns_only_beside_upper_case(rows, partners):
    pair = AlignmentProblem().adopt(rows, "pair").data
    assert (pair.first, pair.partners.tolist()) == ("ACDE", partners)


def test_files_with_common_sequence_form_one_group_and_large_files_are_sampled(tmp_path):
    rng = np.random.default_rng(0)
    rows = ["".join(rng.choice(list("ACDE"), 12)) for _ in range(40)]
    files = {"a": rows[:30], "b": [rows[29].lower(), rows[30].lower()], "c": rows[31:33]}
    for name, file_rows in files.items():
        (tmp_path / name).write_text("".join(f">x\n{row}\n" for row in file_rows))
    instances = assign_groups(
        [i for n in files for i in AlignmentProblem().read(tmp_path / n)], None
    )
    assert [instance.group == instances[0].group for instance in instances] == [True] * 11 + [False]


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (">a\nAC-D\n>b\nACD\n", "line 3: b has 3 columns, not 4"),
        (">a\nACED\n>b\nACD\n", "the sequences are not aligned"),
        (">a\nACED\n>b\nCEDA\n", "no training pair has a gap"),
        (">a\nAC1D\n>b\nACDD\n", "a has the character '1'"),
        (">a\nACD\n", "needs two or more sequences"),
        ("2 5\na ACD\nb ACD\n", "does not have 2 rows of 5 columns"),
        ("# STOCKHOLM 1.0\na ACD\nb ACD\n", "may be truncated"),
        ("dear diary", "not an alignment"),
    ],
)
def test_invalid_file_raises_with_cause(text, expected_message, tmp_path):
    (tmp_path / "a.fa").write_text(text)
    with pytest.raises(algofit.InputError, match=expected_message):
        algofit.tune("align", tmp_path)


def test_public_formats_match_regex_reference_parser(data):
    directory = data / "align/formats"
    alignments = {path.name: read_alignments(path) for path in directory.iterdir()}
    assert alignments["sequential.phy"] == alignments["interlaced.phy"]
    assert [len(row) for _, row in alignments["sequential.phy"][0]] == [384] * 3
    assert [(n, row.upper()) for n, row in alignments["probcons.a2m"][0]] == alignments[
        "probcons.aln"
    ][0]
    assert [len(rows[0][1]) for rows in alignments["needle.txt"]] == [124, 119, 120, 118, 125]
    for name in alignments.keys() - {"sequential.phy", "interlaced.phy", "needle.txt"}:
        text = (directory / name).read_text()
        for label, row in alignments[name][0]:
            fragments = re.findall(rf"(?m)^ *{re.escape(label)} +(.*)", text)
            if text.startswith(">"):
                fragments = re.findall(rf">{re.escape(label)}(?: .*)?\n([^>]*)", text)[:1]

            expected = re.sub(r"[\s\d]", "", re.sub("[.~]", "-", "".join(fragments)))
            actual = row
            if name in ("query.a3m", "W_prot.msf", "DOA_prot.msf"):  # the reader pads these
                actual, expected = row.replace("-", ""), expected.replace("-", "")
            assert actual == expected, (name, label)
