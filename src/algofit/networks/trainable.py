"""The base class of families with one network, which ``algofit learn`` trains from scratch."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Protocol, Self

from numpy.typing import NDArray

from algofit.core.errors import InputError
from algofit.core.family import NOT_AN_OPTION, Weights
from algofit.core.instances import Instance

POLICY, LEARNED = "policy", "learned"
"""The name of the parameter that selects the policy, and its value for the trained network."""


@dataclass(frozen=True)
class Trainable:
    """The base of a frozen dataclass for a family with one network.

    The family's space has the categorical parameter ``policy``. Its default is the baseline, and
    it has the value ``learned`` once there are weights. A subclass implements
    ``create_search_plan`` with :func:`algofit.learning.training.create_training_plan`.
    """

    weights: Weights = field(
        default_factory=dict, kw_only=True, repr=False, compare=False, metadata=NOT_AN_OPTION
    )

    name: ClassVar[str]

    def arrays(self) -> dict[str, NDArray[Any]]:
        """Return the weights, for the fit to store."""
        return dict(self.weights)

    def with_arrays(self, arrays: Mapping[str, NDArray[Any]]) -> Self:
        """Return a copy of the family with the weights `arrays`."""
        return replace(self, weights=arrays)

    def version(self) -> str:
        """Return a hash of any user code, so that a job does not resume after that code changes."""
        return ""

    def require_weights(self) -> Weights:
        """Return the weights, or raise :class:`InputError` if there are none yet."""
        if not self.weights:
            hint = f"pass the output directory of 'algofit learn {self.name}'"
            raise InputError(f"{self.name} has no network until it is learned; {hint}")
        return self.weights


class SelfSupplied(Protocol):
    """A family that generates its training instances, so that the user need not supply any."""

    def own_instances(self, seed: int) -> tuple[list[Instance], list[Instance]]:
        """Return the training instances and the held-out instances for `seed`."""
