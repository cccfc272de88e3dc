"""The HTML report: one self-contained page."""

from collections.abc import Mapping
from dataclasses import replace
from html import escape

from jinja2 import ChoiceLoader, Environment, PackageLoader, StrictUndefined

from algofit.core.formatting import format_score
from algofit.report.charts import render_charts, render_frame
from algofit.report.content import build_report_content
from algofit.storage.record import Record

_MAX_ROW_COUNT = 500


def render_page(record: Record, usage: Mapping[str, str], exports: Mapping[str, str]) -> str:
    """Return the HTML report of `record`, with `usage` snippets and the `exports` by file name."""
    content, metric = build_report_content(record), record.metric
    pairs = sorted(
        record.test.pairs if record.test else [],
        key=lambda p: (
            metric.sign
            * float(metric.transform_scores(p.fitted) - metric.transform_scores(p.baseline))
        ),
    )
    return render_template(
        "algofit.report",
        "page.html",
        fit=record,
        content=content,
        scores=content.scores and replace(content.scores, rows=content.scores.rows[::-1]),
        charts=render_charts(record, content),
        render_frame=render_frame,
        pairs=pairs[:_MAX_ROW_COUNT],
        score=format_score,
        usage=usage,
        exports=exports,
    )


def render_template(package: str, template_name: str, /, **context: object) -> str:
    """Render `template_name` of `package`, which may extend ``base.html``, with `context`."""
    environment = Environment(
        loader=ChoiceLoader([PackageLoader(package, "."), PackageLoader("algofit.report", ".")]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(template_name).render(context)


def wrap_in_iframe(report: str, text: str) -> str:
    """Return the HTML `report` in a sandboxed iframe, for a notebook.

    The iframe isolates styles and runs no scripts. `text` is the fallback for viewers that remove
    iframes.
    """
    style = "width: 100%; height: 36rem; border: 0; resize: vertical; background: #fff"
    return (
        f'<iframe sandbox title="algofit report" style="{style}" srcdoc="{escape(report)}">'
        f"</iframe><details><summary>As text</summary><pre>{escape(text)}</pre></details>"
    )
