"""Metrics computed from a model's scores of the reference replies, without generation."""

from collections.abc import Sequence

import numpy as np

from ...runtime.scores import TurnScore
from .bootstrap import Statistic, build_ratio_statistic

MAX_EXPONENT = 700  # float64 overflows at about e^709.


def compute_model_statistics(scores: Sequence[TurnScore]) -> dict[str, Statistic]:
    """Compute `ppl`, and also `hits_at_1` and `role_accuracy` if they are defined for any turn."""
    hits_by_metric = {
        "hits_at_1": [score.hit for score in scores],
        "role_accuracy": [score.role_hit for score in scores],
    }
    statistics = {name: build_hit_rate_statistic(hits) for name, hits in hits_by_metric.items() if set(hits) != {None}}
    return statistics | {"ppl": build_perplexity_statistic(scores)}


def build_hit_rate_statistic(hits: Sequence[bool | None]) -> Statistic:
    """Build the percentage of true values among the `hits` that are not `None`."""
    return build_ratio_statistic([100 * bool(hit) for hit in hits], [hit is not None for hit in hits])


def build_perplexity_statistic(scores: Sequence[TurnScore]) -> Statistic:
    def compute_perplexity(sums: np.ndarray) -> np.ndarray:
        mean_token_nll = sums[..., 0] / sums[..., 1]
        return np.exp(np.minimum(mean_token_nll, MAX_EXPONENT))

    counts = np.array([[score.nll, score.tokens] for score in scores])
    return Statistic(counts, compute_perplexity, unit=[score.tokens for score in scores])
