"""Levenberg-Marquardt refinement, which reduces a message's error from 1e-3 to rounding level.

Gradient descent alone stalls near 1e-3. Along a path of a thousand edges, such errors accumulate
to more than the difference in length between two routes.
"""

from collections.abc import Mapping

import numpy as np
import torch
from torch.func import grad, vmap

from algofit.learning.execution.samples import Batch
from algofit.learning.layers import TorchLayers
from algofit.networks.executor import Executor
from algofit.networks.layers import Layers

_Tensors = Mapping[str, torch.Tensor]

_MAX_STEPS = 40
_RESIDUAL_TOLERANCE = 1e-15
_INITIAL_DAMPING, _MIN_DAMPING, _MAX_DAMPING = 1e-3, 1e-12, 1e3


def refine_weights(layers: TorchLayers, batches: Mapping[str, Batch]) -> None:
    """Fit `layers` in place to the messages on the winning arcs of each algorithm's batch."""
    rows = {name: _build_examples(layers, batch) for name, batch in batches.items()}
    weights = {name: tensor.detach() for name, tensor in layers.tensors.items()}

    def compute_all_residuals(weights: _Tensors) -> torch.Tensor:
        return torch.cat(
            [_compute_residuals(weights, name, *examples) for name, examples in rows.items()]
        )

    residuals, damping = compute_all_residuals(weights), _INITIAL_DAMPING
    for _ in range(_MAX_STEPS):
        if not (residuals.abs() > _RESIDUAL_TOLERANCE).any():
            return
        jacobian = torch.cat(
            [_compute_jacobian(weights, name, *examples) for name, examples in rows.items()]
        )
        hessian = jacobian.T @ jacobian / len(residuals)
        gradient = residuals @ jacobian / len(residuals)
        while True:
            damped = hessian + torch.diag(torch.full_like(gradient, damping))
            new_weights = _apply_step(weights, -torch.linalg.solve(damped, gradient))
            new_residuals = compute_all_residuals(new_weights)
            if new_residuals.abs().sum() < residuals.abs().sum():
                break
            if (damping := 10 * damping) > _MAX_DAMPING:
                return
        residuals, damping = new_residuals, max(damping / 10, _MIN_DAMPING)
        for name, tensor in weights.items():
            tensor.copy_(new_weights[name])


def _build_examples(layers: TorchLayers, batch: Batch) -> tuple[torch.Tensor, torch.Tensor]:
    """Return the inputs and target messages of `batch`, scaled so that residuals are relative."""
    sizes = np.abs(batch.inputs).sum(axis=1)
    is_selected = batch.is_winning_arc & (sizes > 0)
    inputs, targets = batch.inputs[is_selected], batch.after[batch.heads[is_selected]]
    scales = sizes[is_selected]
    return layers.array(inputs / scales[:, None]), layers.array(targets / scales)


def _compute_residuals(
    weights: _Tensors, name: str, inputs: torch.Tensor, targets: torch.Tensor
) -> torch.Tensor:
    messages: torch.Tensor = Executor(Layers(weights), name).compute_messages(inputs)  # type: ignore[arg-type]
    return messages[..., 0] - targets


def _compute_jacobian(
    weights: _Tensors, name: str, inputs: torch.Tensor, targets: torch.Tensor
) -> torch.Tensor:
    gradients = vmap(grad(_compute_residuals), in_dims=(None, None, 0, 0))(
        weights, name, inputs, targets
    )
    return torch.cat([gradient.flatten(1) for gradient in gradients.values()], dim=1)


def _apply_step(weights: _Tensors, step: torch.Tensor) -> _Tensors:
    parts = torch.split(step, [tensor.numel() for tensor in weights.values()])
    pairs = zip(weights.items(), parts, strict=True)
    return {name: tensor + part.view_as(tensor) for (name, tensor), part in pairs}
