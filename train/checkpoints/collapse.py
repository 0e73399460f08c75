"""Detect representation collapse in the encoder, which a finite loss does not reveal.

At too high a learning rate, a deep encoder can output the same hidden state for every token. The decoder then learns to
ignore the context, so the loss stays finite and even keeps decreasing.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

SIMILARITY_THRESHOLD = 0.999  # The cosine similarity above which two hidden states count as identical.


@torch.no_grad()
def detect_encoder_collapse(input_ids: Tensor, hidden_states: Tensor) -> Tensor:
    """Return a boolean scalar: whether most pairs of adjacent, different tokens have identical hidden states.

    Args:
        input_ids: `(length,)`, with -1 for padding. It may be on the CPU.
        hidden_states: `(length, hidden_size)`.
    """
    hidden_states = hidden_states.float()
    is_unpadded = (input_ids[:-1] >= 0) & (input_ids[1:] >= 0)  # (length - 1,)
    should_differ = (is_unpadded & (input_ids[:-1] != input_ids[1:])).to(hidden_states.device, non_blocking=True)
    is_identical = F.cosine_similarity(hidden_states[:-1], hidden_states[1:], dim=-1) > SIMILARITY_THRESHOLD
    return (should_differ & is_identical).sum() > should_differ.sum() / 2
