"""The scores of a reference reply. This module does not import torch, since `lmedr score` reads them from files."""

from dataclasses import dataclass


@dataclass
class TurnScore:
    """One turn's contribution to PPL, Hits@1 and role accuracy.

    Args:
        nll: The reference's negative log-likelihood, summed over its tokens.
        tokens: The number of tokens in the reference.
        hit: Whether the reference ranked strictly first, or `None` if there were no distractors.
        role_hit: The role test's result, or `None` if it was not requested or the other speaker has no later turn.
    """

    nll: float
    tokens: int
    hit: bool | None
    role_hit: bool | None = None
