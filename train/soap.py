"""One-sided SOAP (Vyas et al. 2024): AdamW, run for each matrix in the eigenbasis of its gradient covariance.

Adam's per-weight learning rates help little when a layer's inputs are correlated, as a GRU's hidden states are. The
eigenbasis decorrelates them.
"""

from typing import Any

import torch
from torch import Tensor

# Larger matrices, such as embedding tables, use plain AdamW: preconditioning them would cost more than it gains.
MAX_INPUT_SIZE = 1024
MAX_OUTPUT_SIZE = 4096
COVARIANCE_DECAY = 0.95
BASIS_UPDATE_INTERVAL = 32  # In steps. Before the first interval ends, the basis is updated at each power of two.


def is_preconditioned(weight: Tensor) -> bool:
    return weight.dim() == 2 and weight.shape[0] <= MAX_OUTPUT_SIZE and weight.shape[1] <= MAX_INPUT_SIZE


class Soap(torch.optim.AdamW):
    """AdamW whose state for a matrix also has a `covariance` and a `basis`, each `(input_size, input_size)`."""

    def step(self, closure: Any = None) -> Any:
        loss = None if closure is None else closure()
        self._update_weights()
        return loss

    @torch.no_grad()
    def _update_weights(self) -> None:
        decay_factors = {
            weight: 1 - group["lr"] * group["weight_decay"]
            for group in self.param_groups
            for weight in group["params"]
            if weight.grad is not None and is_preconditioned(weight)
        }
        states = {weight: self.state[weight] or init_preconditioner(weight.grad) for weight in decay_factors}
        originals = {weight: (weight.clone(), weight.grad) for weight in decay_factors}
        # AdamW receives rotated gradients and zeroed weights, so that afterwards each weight contains only its update.
        for weight in decay_factors:
            weight.grad = weight.grad @ states[weight]["basis"]
            weight.zero_()
        super().step()
        for weight, decay_factor in decay_factors.items():
            original_weight, weight.grad = originals[weight]
            state = self.state[weight]
            state.update(states[weight])  # After the step, because AdamW initializes only an empty state.
            weight.copy_(original_weight.addmm_(weight, state["basis"].T, beta=decay_factor))
            update_preconditioner(state, weight.grad)


def init_preconditioner(gradient: Tensor) -> dict[str, Tensor]:
    covariance = gradient.T @ gradient
    return {"basis": compute_eigenvectors(covariance), "covariance": torch.zeros_like(covariance)}


def update_preconditioner(state: dict[str, Tensor], gradient: Tensor) -> None:
    """Update the `covariance` in `state`, and its `basis` every `BASIS_UPDATE_INTERVAL` steps.

    Adam's first moment is rotated into the new basis. The second moment is unchanged, because the eigenvectors stay
    sorted by eigenvalue.
    """
    state["covariance"].addmm_(gradient.T, gradient, beta=COVARIANCE_DECAY)
    step = int(state["step"])
    if step % BASIS_UPDATE_INTERVAL == 0 or BASIS_UPDATE_INTERVAL % step == 0:
        basis = compute_eigenvectors(state["covariance"])
        state["exp_avg"] = state["exp_avg"] @ (state["basis"].T @ basis)
        state["basis"] = basis


def compute_eigenvectors(covariance: Tensor) -> Tensor:
    """Return the eigenvectors as columns, sorted by eigenvalue."""
    # Zero the non-finite entries, so that a diverged run ends with `DivergenceError` rather than an error in `eigh`.
    finite_covariance = covariance.nan_to_num(0, 0, 0)
    return torch.linalg.eigh(finite_covariance.double()).eigenvectors.to(covariance.dtype).contiguous()
