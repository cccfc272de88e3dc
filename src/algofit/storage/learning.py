"""The sections of a fit that has trained a network."""

from dataclasses import replace

from pydantic import BaseModel

from algofit.certificate.test_record import Certificate, HeldOutScores
from algofit.core.formatting import format_count, format_score
from algofit.core.metric import Metric
from algofit.core.space import Configuration
from algofit.storage.section import (
    Block,
    Column,
    Frame,
    GraphSequence,
    Identifier,
    Paragraph,
    RecordView,
    ReportOptions,
    Section,
    Table,
    format_comparison,
    format_interval,
)

_NO_SAMPLES = (
    "No rule was learned: the runs gave almost no samples. Either the instances leave a rule "
    "hardly any choice, or they need a larger --budget."
)


class ImitationRound(BaseModel):
    """A round's network, its count of new samples, and its rate of agreement with the expert."""

    name: str
    samples: int
    accuracy: float


class Learning(Section):
    """The result of imitation learning, and its gain over parameter tuning without a network.

    Attributes
    ----------
    chosen
        The round whose network the best configuration uses, if any.
    start
        The best configuration without a network.
    exported
        The configuration in the settings file: ``start``, or the baseline if ``start`` or the fit
        showed no gain.
    test, certificate
        The best configuration against ``start``, on the instances of the fit's certificate.
    """

    record_field = "learning"

    model: str
    rounds: list[ImitationRound]
    chosen: str | None
    start: Configuration
    exported: Configuration
    test: HeldOutScores | None = None
    certificate: Certificate | None = None

    def build_blocks(self, record: RecordView) -> list[Block]:
        """Return paragraphs on the learned rule's gain over tuning, and on its training."""
        if record.is_interrupted:
            return []
        if not self.rounds:
            return [Paragraph(_NO_SAMPLES)]
        sample_count = sum(round.samples for round in self.rounds)
        chosen_round = next((r for r in self.rounds if r.name == self.chosen), self.rounds[-1])
        training = (
            f"The {self.model} network had {format_count(sample_count, 'sample')} in "
            f"{format_count(len(self.rounds), 'round')}. Among the candidates that it scores, it "
            f"picks as its expert does in {chosen_round.accuracy:.0%} of the validation samples."
        )
        return [Paragraph(self._format_result(record.metric)), Paragraph(training)]

    def adjust_report_options(self, options: ReportOptions, record: RecordView) -> ReportOptions:
        """Add the test against ``start``, and label the candidate as learned if it has a rule."""
        if self.test:
            options = replace(options, extra_tests={"over tuning only": self.test})
        return _label_candidate_as_learned(options) if self.chosen else options

    def _format_result(self, metric: Metric) -> str:
        if test := self.test:
            reference = "the tuned configuration without a learned rule"
            return (
                f"Held out, it {format_comparison(metric, test, reference)}, at "
                f"{format_score(metric, test.fitted)} against {format_score(metric, test.baseline)}"
                f"{format_interval(test, self.certificate)}."
            )
        if self.chosen:
            return f"The race chose the rule of {self.chosen}."
        return "No learned rule beat the tuned configuration in the race, so the fit has none."


class ExampleRun(BaseModel):
    """A run on a small graph, whose vertices are indices into ``points``."""

    caption: str
    points: list[tuple[float, float]]
    edges: list[tuple[int, int]]
    frames: list[Frame]


class LinearTerm(BaseModel):
    """A feature of a move, and its coefficient in a linear score."""

    factor: float
    name: str
    about: str


class LinearScore(BaseModel):
    """The linear score of moves that best imitates a network.

    Attributes
    ----------
    agreement
        The fraction of the network's moves that the linear score also selects.
    score
        Its aggregate score on the instances of the fit's training score.
    """

    terms: list[LinearTerm]
    agreement: float
    score: float

    def build_blocks(self, metric: Metric) -> list[Block]:
        """Return the formula as a sentence, and its terms as a table."""
        formula = " ".join(
            f"{'-' if term.factor < 0 else '+'} {abs(term.factor):.2f} {term.name}"
            for term in self.terms
        )
        sentence = (
            f"The formula {formula.removeprefix('+ ')} makes {self.agreement:.0%} of its moves, "
            f"and scores {format_score(metric, self.score)} in training."
        )
        table = Table(
            title="The formula that imitates it best",
            columns=[Column("factor", "number"), Column("feature of a move")],
            rows=[(f"{t.factor:+.2f}", Identifier(t.name, t.about)) for t in self.terms],
            caption="It makes the move with the largest sum. Run it with `--set policy=formula`.",
        )
        return [Paragraph(sentence), table]


class Explanation(Section):
    """A sentence on a network's training, an example run, and a formula that imitates it."""

    record_field = "lesson"

    training: str
    story: ExampleRun | None = None
    formula: LinearScore | None = None

    def build_blocks(self, record: RecordView) -> list[Block]:
        """Return how the network was trained, an example run, and the formula that imitates it."""
        blocks: list[Block] = [Paragraph(self.training)]
        if self.story:
            blocks.append(GraphSequence(title="The network at work", **dict(self.story)))
        if self.formula:
            blocks += self.formula.build_blocks(record.metric)
        return blocks

    def adjust_report_options(self, options: ReportOptions, record: RecordView) -> ReportOptions:
        """Name the candidate as learned, and omit the change that only enables the network."""
        options = replace(options, lists_changes=False, has_one_run_per_instance=True)
        return _label_candidate_as_learned(options)


def _label_candidate_as_learned(options: ReportOptions) -> ReportOptions:
    return replace(
        options,
        candidate_label="learned",
        candidate_type="learned configuration",
        candidate_name="learned policy",
    )
