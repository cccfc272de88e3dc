"""The documentation's examples run, and its command lines parse.

`execute_page` runs each command in a tutorial's numbered steps, writes each block whose first
comment is a file name to that file, and executes every other Python block.
"""

import json
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from cyclopts import CycloptsError
from sklearn.metrics import adjusted_rand_score

from algofit.api.generate import collect_generators
from algofit.cli.app import _build_app, main
from algofit.core.registry import list_family_names

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(f"docs/{path.name}" for path in (ROOT / "docs").glob("*.md"))]
REDUCED_FLAGS = {
    "--count 100": "--count 10",
    "--size 100": "--size 30",
    "--size 50": "--size 5",
    "--budget 1m": "--max-runs 12 --jobs 1",
}


def iter_code_blocks(page):
    """Yield the heading, language and text of each code block in `page`."""
    heading, text = "", (ROOT / page).read_text()
    for title, language, code in re.findall(r"(?ms)^## (.*?)$|^```(\w*)\n(.*?)^```", text):
        heading = title or heading
        if code:
            yield heading, language, code


def iter_commands(script):
    """Yield the arguments of each algofit command in the shell `script`."""
    for line in script.replace("\\\n", " ").splitlines():
        for call in re.split(r" (?:&&|\|) ", line):
            if call.startswith("algofit "):
                yield shlex.split(call, comments=True)[1:]


def execute_page(page):
    """Execute `page` in the working directory, and return its Python namespace."""
    namespace = {}
    for heading, language, code in iter_code_blocks(page):
        if file_match := re.match(r"# (\w+\.\w+)\n", code):
            Path(file_match[1]).write_text(code)
        elif language == "python":
            exec(compile(code, page, "exec"), namespace)
        elif language == "sh" and heading[:1].isdigit():
            smaller = re.sub("|".join(REDUCED_FLAGS), lambda match: REDUCED_FLAGS[match[0]], code)
            for argv in iter_commands(smaller):
                assert main(argv) == 0, argv
    return namespace


def validate_command(argv):
    """Raise an exception unless `argv` is a valid algofit command line."""
    _, bound, _ = _build_app(argv).parse_args(argv, exit_on_error=False, print_error=False)
    assert not [word for word in bound.args if str(word).startswith("--")]
    if argv[0] == "generate":
        assert argv[1] in collect_generators()
    elif argv[0] in ("tune", "learn", "online", "demo") and bound.args:
        assert bound.args[0] in list_family_names() or ".py:" in bound.args[0]


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)


@pytest.mark.parametrize("page", PAGES)
def test_every_command_line_parses(page):
    for _, language, code in iter_code_blocks(page):
        if language == "python":
            compile(code, page, "exec")
        for argv in iter_commands(code) if language == "sh" else ():
            validate_command(argv)
            if "--out" in argv:  # a later line may run this fit, with its family's flags
                (directory := Path(argv[argv.index("--out") + 1])).mkdir(exist_ok=True)
                (directory / "fit.json").write_text(json.dumps({"family": argv[1]}))


@pytest.mark.parametrize(
    "line", ["tune scip x --buget 1m", "tune scop x", "generate knapsacks x", "run fit x --tries 2"]
)
def test_validate_command_invalid_line_raises(line):
    with pytest.raises((CycloptsError, AssertionError)):
        validate_command(line.split())


def test_readme_example_runs(capsys):
    execute_page("README.md")
    summary, solution = capsys.readouterr().out.splitlines()
    assert re.fullmatch(r"\{'rho': [\d.]+\} True (better|undecided|worse)", summary)
    assert re.fullmatch(r"\[[\d, ]+\]", solution)


def test_solvers_page_settings_file_solves_new_instance():
    assert execute_page("docs/solvers.md")["model"].getStatus() == "optimal"
    assert len(list(Path("solved").glob("*.sol"))) == 5


def test_user_code_page_tunes_program_and_function():
    fit = execute_page("docs/own-code.md")["fit"]
    assert fit.test.fitted < 0.05 * fit.test.baseline
    assert json.loads(Path("small/fit.json").read_text())["test"]["baseline"] > 100  # bytes


def test_alignment_page_exports_scoring_to_biopython():
    aligner = execute_page("docs/alignment.md")["aligner"]
    fitted = json.loads(Path("scoring/fit.json").read_text())["parameters"]
    assert aligner.extend_gap_score == pytest.approx(-fitted["gap_extend"])


def test_clustering_page_recovers_wine_classes():
    namespace = execute_page("docs/clustering.md")
    assert adjusted_rand_score(namespace["y"], namespace["clusterer"].labels_) > 0.6
    assert len(list(Path("labels").glob("*.labels.csv"))) == 5


def test_online_page_runs_and_saves_tuner(capsys):
    execute_page("docs/online.md")
    assert "In 300 rounds" in capsys.readouterr().out
    assert json.loads(Path("packing/online.json").read_text())["rounds"] == 300


def test_max_cut_page_score_is_within_bound():
    outcome = execute_page("docs/max-cut.md")["outcome"]
    assert 0.9 * outcome.answer.bound < outcome.score <= outcome.answer.bound


def test_privacy_page_returns_private_fit():
    assert execute_page("docs/privacy.md")["fit"].privacy.epsilon == 1


def test_exact_page_is_short_and_returns_certified_exact_fit():
    _, _, code = next(iter_code_blocks("docs/exact.md"))
    assert len([line for line in code.splitlines() if line]) <= 15
    fit = execute_page("docs/exact.md")["fit"]
    assert (fit.search.exact, fit.certificate.verdict) == (True, "better")
    assert fit.certificate.uniform.counted < 0.5


def test_plugins_page_family_is_found_by_entry_point():
    execute_page("docs/plugins.md")
    (metadata := Path("cutoffs-1.dist-info")).mkdir()
    (metadata / "METADATA").write_text("Name: cutoffs\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[algofit.families]\ncutoff = cutoffs:Cutoff\n")
    argv = ["-m", "algofit", "tune", "cutoff", "day.txt", "--miss", "5", "--json"]
    path = {"PYTHONPATH": os.pathsep.join(sys.path)}
    fit = json.loads(subprocess.check_output([sys.executable, *argv], env=os.environ | path))
    assert (fit["search"]["exact"], round(fit["parameters"]["cutoff"], 9)) == (True, 0.15)
