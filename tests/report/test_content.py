import pytest
from simulation import SimulatedFamily

import algofit
from algofit.report.page import render_page
from algofit.report.summary import render_summary
from algofit.storage.record import Record
from algofit.storage.section import Column, Identifier, Paragraph, Section, Table


class ExampleSection(Section):
    def build_blocks(self, record):
        return [
            Paragraph(f"Introduction to {record.family}."),
            Paragraph("Caution for <users>.", is_warning=True),
            Table(
                title="Page title",
                terminal_title="Terminal title:",
                columns=[Column("parameter")],
                rows=[[Identifier(name, "<description>")] for name in ("first", "second")],
                terminal_row_limit=1,
            ),
            Table(title="Only on the page", columns=[Column()], rows=[["cell"]]),
        ]


def test_both_renderers_show_blocks_of_unknown_section(monkeypatch):
    fit = algofit.tune(SimulatedFamily(), range(3), max_runs=1)
    monkeypatch.setattr(Record, "list_sections", lambda _: [ExampleSection()])

    text, html = render_summary(fit, width=1000), render_page(fit, {}, {})

    assert text.splitlines()[0].endswith(f"Introduction to {fit.family}.")
    assert "Terminal title:\n  parameter\n  first\n  And 1 more, in the report." in text
    assert "Caution for <users>." in text
    assert "Only on the page" not in text
    assert f"<p>Introduction to {fit.family}.</p>" in html
    assert "<li>Caution for &lt;users&gt;.</li>" in html
    assert '&lt;description&gt; <code class="quiet">second</code>' in html
    assert "<h2>Only on the page</h2>" in html


@pytest.mark.parametrize(
    "section_class", [cls for cls in Section.__subclasses__() if cls is not ExampleSection]
)
def test_section_class_names_field_that_record_lists(section_class):
    assert Record.model_fields[section_class.record_field].annotation == section_class | None
    section = section_class.model_construct()
    record = Record.model_construct(**{section.record_field: section})
    assert record.list_sections() == [section]
