"""The layers of the graph networks in PyTorch, on a GPU if there is one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch.optim.adam import adam

from algofit.core.family import Weights
from algofit.core.process_settings import limit_native_threads, make_reference_counted
from algofit.networks import messages
from algofit.networks.layers import WIDTH, Layers, Links


class TorchLayers(Layers):
    """Trainable layers. A missing weight is initialized on its first use."""

    def __init__(
        self, weights: Weights, rng: np.random.Generator, dtype: torch.dtype = torch.float32
    ) -> None:
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self._rng, self._dtype = rng, dtype
        self.tensors: dict[str, torch.Tensor] = {}
        super().__init__(self.tensors)  # type: ignore[arg-type]
        for name, array in weights.items():
            self._add_tensor(name, array)

    def copy_weights(self) -> Weights:
        """Return a copy of the weights as NumPy arrays."""
        return {name: self.numbers(tensor).copy() for name, tensor in self.tensors.items()}

    def list_trainable_tensors(self) -> list[torch.Tensor]:
        """Return the weight tensors that require gradients."""
        return [tensor for tensor in self.tensors.values() if tensor.requires_grad]

    def array(self, values: NDArray[Any]) -> Any:
        dtype = self._dtype if values.dtype.kind == "f" else torch.int64
        return torch.as_tensor(values, dtype=dtype, device=self._device)

    def numbers(self, x: Any) -> NDArray[Any]:
        return np.asarray(x.detach().cpu())

    def concatenate_columns(self, parts: Sequence[Any]) -> Any:
        return torch.cat(list(parts), dim=1)

    def apply_matrix(self, name: str, x: Any, width: int) -> Any:
        if f"{name}.matrix" not in self.tensors:
            inputs = x.shape[1]
            self._add_tensor(f"{name}.matrix", self._rng.normal(0, inputs**-0.5, (inputs, width)))
        return super().apply_matrix(name, x, width)

    def linear(self, name: str, x: Any, width: int = WIDTH) -> Any:
        if f"{name}.bias" not in self.tensors:
            self._add_tensor(f"{name}.bias", np.zeros(width))
        return super().linear(name, x, width)

    def normalize_columns(self, name: str, x: Any) -> Any:
        if f"{name}.shift" not in self.tensors:
            values = self.numbers(x).astype(float)
            std = values.std(axis=0)
            self._add_tensor(f"{name}.shift", values.mean(axis=0))
            self._add_tensor(f"{name}.scale", 1 / np.where(std > 1e-6, std, 1))
        return super().normalize_columns(name, x)

    def take_rows(self, x: Any, index: Any) -> Any:
        return x.index_select(0, index)

    def sum_segments(self, x: Any, index: Any, count: int) -> Any:
        return x.new_zeros((count, x.shape[1])).index_add(0, index, x)

    def compute_segment_max(self, x: Any, index: Any, count: int) -> Any:
        zeros = x.new_zeros((count, x.shape[1]))
        return zeros.scatter_reduce(0, index[:, None].expand_as(x), x, "amax", include_self=False)

    def sum_neighbours(self, x: Any, links: Links) -> Any:
        return _SparseProduct.apply(x, links) if x.is_cpu else self.scatter_messages(x, links)

    def scatter_messages(self, x: Any, links: Links) -> Any:
        """Return :meth:`sum_neighbours` computed with one row per message, which suits a GPU."""
        rows = np.repeat(np.arange(len(x)), np.diff(links.starts))
        sent = self.take_rows(x, self.array(links.columns.astype(np.int64)))
        return self.sum_segments(sent * self.array(links.values)[:, None], self.array(rows), len(x))

    def _add_tensor(self, name: str, array: NDArray[Any]) -> None:
        is_trainable = name.endswith((".matrix", ".bias"))
        self.tensors[name] = self.array(array.copy()).requires_grad_(is_trainable)


@dataclass
class Adam:
    """The update of ``torch.optim.Adam`` (Kingma and Ba 2015), through its functional interface.

    That class imports ``torch._dynamo`` and Triton, which takes seconds and can print
    "nanobind: leaked" at exit.
    """

    parameters: list[torch.Tensor]
    learning_rate: float = 1e-3
    beta2: float = 0.999
    fused: bool | None = None
    _states: dict[torch.Tensor, list[torch.Tensor]] = field(default_factory=dict, init=False)

    def clear_gradients(self) -> None:
        """Discard the gradients."""
        for parameter in self.parameters:
            parameter.grad = None

    def update_parameters(self) -> None:
        """Update the parameters that have a gradient."""
        gradients = {p: p.grad for p in self.parameters if p.grad is not None}
        for p in gradients.keys() - self._states.keys():
            step_count = torch.zeros((), device=p.device if self.fused else "cpu")
            self._states[p] = [torch.zeros_like(p), torch.zeros_like(p), step_count]
        means, squares, step_counts = ([self._states[p][k] for p in gradients] for k in range(3))
        with torch.no_grad():
            adam(
                list(gradients),
                list(gradients.values()),
                exp_avgs=means,
                exp_avg_sqs=squares,
                max_exp_avg_sqs=[],
                state_steps=step_counts,
                fused=self.fused,
                amsgrad=False,
                beta1=0.9,
                beta2=self.beta2,
                lr=self.learning_rate,
                weight_decay=0,
                eps=1e-8,
                maximize=False,
            )


@make_reference_counted
@contextmanager
def use_single_thread() -> Iterator[None]:
    """Limit PyTorch and NumPy to one thread, as small matrix products are slower on several."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with limit_native_threads():
            yield
    finally:
        torch.set_num_threads(thread_count)


class _SparseProduct(torch.autograd.Function):
    """A sparse product by the Numba kernels, whose gradient needs no transposed copy."""

    @staticmethod
    def forward(context: Any, x: torch.Tensor, links: Links) -> torch.Tensor:
        context.links = links
        return torch.from_numpy(messages.multiply_sparse(x.detach().contiguous().numpy(), *links))

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[torch.Tensor, None]:
        input_gradient = messages.multiply_sparse_transposed(
            gradient.contiguous().numpy(), *context.links
        )
        return torch.from_numpy(input_gradient), None
