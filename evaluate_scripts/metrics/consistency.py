"""Metrics of the consistency of replies with their personas."""

from collections.abc import Sequence

from .bootstrap import Statistic, build_mean_statistic


def compute_consistency_statistics(nli_labels: Sequence[Sequence[int]]) -> dict[str, Statistic]:
    """Compute C.Score and the contradiction rate from the label (+1, 0 or -1) of each reply and persona fact."""
    return {
        "c_score": build_mean_statistic([100 * sum(labels) for labels in nli_labels]),
        "contradiction_rate": build_mean_statistic([100 * (-1 in labels) for labels in nli_labels]),
    }
