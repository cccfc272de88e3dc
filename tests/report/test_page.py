import re
from html.parser import HTMLParser

import pytest
from simulation import SimulatedFamily

import algofit
from algofit.core.formatting import format_percent


class ParsedReport(HTMLParser):
    def __init__(self, fit, directory):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        fit.save(directory)
        self.feed((directory / "report.html").read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if re.search("href|src", name)]

    def handle_data(self, data):
        self.text += data


def test_page_escapes_instance_names_and_has_no_external_links(tmp_path):
    for path in algofit.generate("knapsack", tmp_path / "in", count=30):
        path.rename(path.with_name("<script>{{1}}\x1b" + path.name))
    fit = algofit.tune("knapsack", tmp_path / "in", set={"rho": 3})
    page = ParsedReport(fit, tmp_path / "out")
    assert "script" not in page.tags
    assert "<script>{{1}}" in page.text
    assert "\x1b" not in str(fit)
    assert all(link.startswith(("#", "data:")) for link in page.links)
    assert page.tags.count("svg") == 2
    assert "The landscape" in page.text


def test_racing_page_reports_speedup_of_held_out_scores(tmp_path):
    fit = algofit.tune(SimulatedFamily(), range(40), max_runs=300, jobs=1)
    page = ParsedReport(fit, tmp_path)
    reported_speedup = float(re.search(r"is ([\d.]+)x faster than the baseline", page.text)[1])
    assert reported_speedup == pytest.approx(fit.test.baseline / fit.test.fitted, rel=0.01)
    for heading in ("Instance by instance", "Progress of the search", "Parameter changes"):
        assert heading in page.text


def test_page_reports_search_without_challengers(tmp_path):
    page = ParsedReport(algofit.tune(SimulatedFamily(), range(3), max_runs=1), tmp_path)
    assert "before it evaluated any other configuration" in page.text


def test_repr_html_wraps_report_in_sandboxed_iframe(tmp_path):
    files = algofit.generate("knapsack", tmp_path, count=20)
    files = [path.rename(path.with_name('"><b>' + path.name)) for path in files]
    fit, tuner = algofit.tune("knapsack", files, set={"rho": 3}), algofit.online("knapsack", files)
    for result in (fit, tuner, tuner.summary()):
        tags, parser = {}, HTMLParser()
        parser.handle_starttag = lambda tag, attributes, tags=tags: tags.update({tag: attributes})
        parser.feed(result._repr_html_())
        assert tags.keys() == {"iframe", "details", "summary", "pre"}
        frame = dict(tags["iframe"])
        assert frame["sandbox"] is None
        assert "<svg" in frame["srcdoc"]
        assert "<b>" not in frame["srcdoc"]
    assert "the tuned configuration improves the value by" in str(fit)
    assert re.match(r"In 20 rounds, online tuning did \S+ (better|worse) ", str(tuner.summary()))


def test_format_percent_does_not_round_up_to_100():
    fractions = 0.031, 0.99, 0.998, -0.99961, 1, 1 - 1e-12
    assert list(map(format_percent, fractions)) == [
        "3.1%",
        "99%",
        "99.8%",
        "-99.96%",
        "100%",
        "100%",
    ]
