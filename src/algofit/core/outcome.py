"""The result of one run."""

from dataclasses import dataclass
from typing import Any, Literal

Status = Literal["ok", "timeout", "capped", "crashed", "wrong"]
"""``timeout`` reached the time limit; ``capped`` stopped earlier, so its time is a lower bound."""

Verdict = Literal["optimal", "infeasible", "unbounded", "infeasible or unbounded", "unknown"]


@dataclass(frozen=True)
class Answer:
    """A solver's claims about an instance, which other configurations must not contradict.

    Attributes
    ----------
    verdict
        What the solver proved.
    objective
        The value of its best solution, which the solution checker accepted.
    bound
        The dual bound that it claims: no solution has a better objective value.
    claim
        A program's answer as text, which algofit can compare but not verify.
    is_implicit
        Whether `claim` is only a hash of the exit code and output, for lack of an answer pattern.
    """

    verdict: Verdict
    objective: float | None = None
    bound: float | None = None
    maximize: bool = False
    claim: str | None = None
    is_implicit: bool = False


@dataclass(frozen=True)
class Outcome:
    """The result of running a family on one instance.

    Attributes
    ----------
    score
        In the metric's units; None if the run produced no score.
    seconds
        The CPU time that the algorithm took.
    solution
        JSON-serializable data that uses the instance's original ids.
    ceiling
        An upper bound on any configuration's score on this instance, if one is known.
    message
        Why the run crashed or is wrong.
    size
        The instance's number of nonzeros, if the run counted them.
    """

    score: float | None
    status: Status = "ok"
    seconds: float = 0.0
    solution: Any = None
    answer: Answer | None = None
    ceiling: float | None = None
    message: str = ""
    size: int | None = None

    @property
    def failed(self) -> bool:
        """Whether the run crashed or gave a wrong answer."""
        return self.status in ("crashed", "wrong")
