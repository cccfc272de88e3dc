"""The schema of ``fit.json``."""

from typing import Any, Literal, Self

from pydantic import BaseModel

from algofit.certificate.test_record import Certificate, HeldOutScores
from algofit.core.instances import hash_bytes
from algofit.core.metric import Metric
from algofit.core.space import Configuration, Parameter, Space
from algofit.core.terms import Term
from algofit.core.values import DecodedConfiguration, is_same_configuration
from algofit.storage.learning import Explanation, Learning
from algofit.storage.privacy import Privacy
from algofit.storage.search_record import SearchRecord, Training
from algofit.storage.section import Section
from algofit.storage.selection import CrossValidation, Selection

FORMAT = 1


class StoredSpace(BaseModel):
    """A user-defined space in serializable form."""

    parameters: list[Parameter]
    forbidden: list[Term]

    @classmethod
    def from_space(cls, space: Space) -> Self:
        """Return the serializable form of `space`."""
        return cls(parameters=list(space), forbidden=list(space.forbidden))

    def to_space(self) -> Space:
        """Return the space that :meth:`from_space` was given."""
        return Space(*self.parameters, forbidden=self.forbidden)


class JobRecord(BaseModel):
    """How a fit was made. Limits that did not apply are None.

    Attributes
    ----------
    identity
        A hash of each option that identifies the job. Jobs with equal hashes are the same job.
    sampled
        Whether its instances are tasks sampled from the rows of a table.
    """

    identity: dict[str, str]
    version: str
    seed: int
    jobs: int
    group: str | None
    fixed: Configuration
    budget_s: float | None
    max_runs: int | None
    time_limit_s: float | None
    seconds: float
    interrupted: bool = False
    sampled: bool = False

    @property
    def is_time_limit_automatic(self) -> bool:
        """Whether the user gave no time limit, so that ``time_limit_s`` follows from the budget."""
        return self.identity.get("time limit") == hash_bytes(b"null")


class Record(BaseModel):
    """A family with its parameters, and their comparison with the baseline.

    Attributes
    ----------
    parameters
        The configuration that the fit runs: the search's best, or the baseline.
    fallback_reasons
        Why it runs the baseline instead of the search's best, as clauses.
    reason
        Why ``train``, ``test`` or ``certificate`` is None.
    trained_on
        Hashes of the training instances and of their groups' labels.
    looks
        For the hash of each held-out instance or label, how many certificates have used it.
    """

    format: Literal[1] = 1
    family: str
    options: dict[str, Any]
    parameters: DecodedConfiguration
    baseline: DecodedConfiguration
    metric: Metric
    search: SearchRecord
    train: Training | None
    test: HeldOutScores | None
    certificate: Certificate | None
    learning: Learning | None = None
    lesson: Explanation | None = None
    selection: Selection | None = None
    cross_validation: CrossValidation | None = None
    privacy: Privacy | None = None
    reason: str | None
    notes: list[str]
    job: JobRecord
    trained_on: list[str]
    looks: dict[str, int]
    space: StoredSpace | None = None
    fallback_reasons: list[str] = []

    def list_sections(self) -> list[Section]:
        """Return the sections that the record has, in the order of the reports."""
        sections = self.cross_validation, self.selection, self.lesson, self.learning, self.privacy
        return [section for section in sections if section]

    @property
    def is_interrupted(self) -> bool:
        """Whether the job was interrupted."""
        return self.job.interrupted

    @property
    def keeps_baseline(self) -> bool:
        """Whether the fit runs and exports the baseline."""
        return is_same_configuration(self.parameters, self.baseline)

    @property
    def has_learned(self) -> bool:
        """Whether the search has learned state beyond a configuration, such as a network."""
        return bool(self.selection or self.lesson or (self.learning and self.learning.rounds))

    @property
    def exported_configuration(self) -> Configuration:
        """The configuration for the unmodified solver, which cannot run a network."""
        return self.learning.exported if self.learning else self.parameters
