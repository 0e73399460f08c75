"""The output projection fused with its cross-entropy.

Unfused, they make about ten passes over a `(tokens, vocab_size)` matrix in fp32, which on a CPU with fast bf16 can
cost more than the matrix product. Here that matrix is allocated once, in the dtype of the product, and overwritten with
its gradient. `F.linear_cross_entropy` is slower on a CPU, both chunked and unchunked.
"""

from typing import Any

import torch
from torch import Tensor

from .packing import is_cpu, pad_to_multiple

CPU_CHUNK_SIZE = 4  # The number of tokens whose fp32 logits fit in a CPU's cache.


class FusedLinearCrossEntropy(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
        logits = torch.addmm(bias, pad_to_multiple(states), weight.T)  # (padded tokens, vocab_size)
        nll = torch.empty(len(targets), dtype=torch.float32, device=states.device)
        chunk_size = CPU_CHUNK_SIZE if is_cpu(states.device) else max(1, len(targets))
        chunks = (tensor.split(chunk_size) for tensor in (logits[: len(targets)], targets[:, None], nll))
        for chunk_logits, chunk_targets, chunk_nll in zip(*chunks, strict=True):
            log_probs = chunk_logits.log_softmax(-1, dtype=torch.float32)
            target_log_probs = log_probs.gather(1, chunk_targets)
            chunk_nll.copy_(-target_log_probs[:, 0])
            if any(ctx.needs_input_grad):
                # The gradient with respect to a token's logits is softmax(logits) - one_hot(target).
                chunk_logits.copy_(log_probs.exp_().scatter_(1, chunk_targets, target_log_probs.expm1()))
        ctx.save_for_backward(states, weight, logits)
        return nll

    @staticmethod
    def backward(ctx: Any, grad_nll: Tensor) -> tuple[Tensor | None, ...]:
        states, weight, grad_logits = ctx.saved_tensors
        scales = pad_to_multiple(grad_nll)[:, None]  # (padded tokens, 1), with zeros for padding.
        needs_states_grad, needs_weight_grad, needs_bias_grad, _ = ctx.needs_input_grad
        dtype = weight.dtype
        return (
            ((grad_logits @ weight) * scales)[: len(states)].to(dtype) if needs_states_grad else None,
            grad_logits.T @ (pad_to_multiple(states) * scales).to(dtype) if needs_weight_grad else None,
            scales.to(dtype).T @ grad_logits if needs_bias_grad else None,
            None,
        )


def compute_token_nll(states: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """Compute the `(tokens,)` negative log-likelihood of `targets` under the logits `states @ weight.T + bias`.

    Args:
        states: `(tokens, hidden_size)`
        weight: `(vocab_size, hidden_size)`
        bias: `(1, vocab_size)`
        targets: `(tokens,)`
    """
    device_type = states.device.type
    dtype = torch.get_autocast_dtype(device_type) if torch.is_autocast_enabled(device_type) else weight.dtype
    with torch.autocast(device_type, enabled=False):
        return FusedLinearCrossEntropy.apply(states.to(dtype), weight.to(dtype), bias.to(dtype), targets)
