"""Metrics as functions of sums over turns, with bootstrap confidence intervals and paired comparisons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np

NUM_RESAMPLES = 1000


@dataclass
class Statistic:
    """A metric, expressed as `finalize(counts.sum(0))`.

    Attributes:
        counts: The sufficient statistics, of shape `(turns, columns)`.
        finalize: Maps column sums of shape `(..., columns)` to the metric.
        unit: Two systems are compared only if their units are equal. PPL's unit depends on the tokenizer.
    """

    counts: np.ndarray
    finalize: Callable[[np.ndarray], np.ndarray]
    unit: object = None

    def compute_value(self) -> float:
        return float(self.finalize(self.counts.sum(0)))

    def compute_resampled_values(self, dialogue_indices: Sequence[int], seed: int) -> np.ndarray:
        """Compute the metric on each bootstrap resample. Whole dialogues are sampled, as their turns are correlated."""
        unique_dialogues, group_indices = np.unique(dialogue_indices, return_inverse=True)
        sums = np.zeros((len(unique_dialogues), self.counts.shape[1]))
        np.add.at(sums, group_indices, self.counts)
        rng = np.random.default_rng(seed)
        resamples = (rng.integers(len(sums), size=len(sums)) for _ in range(NUM_RESAMPLES))
        return self.finalize(np.array([sums[indices].sum(0) for indices in resamples]))


Statistics = Mapping[str, Statistic]  # Keyed by the metric's name in `metrics.json`.


def build_ratio_statistic(numerators: Sequence[float], denominators: Sequence[float]) -> Statistic:
    """Build the statistic `sum(numerators) / max(sum(denominators), 1)`."""
    return Statistic(
        np.array([numerators, denominators], float).T, lambda sums: sums[..., 0] / np.maximum(sums[..., 1], 1)
    )


def build_mean_statistic(turn_values: Sequence[float]) -> Statistic:
    """Build the statistic that averages `turn_values`."""
    return build_ratio_statistic(turn_values, [1] * len(turn_values))


def compute_metric_values(statistics: Statistics) -> dict[str, float]:
    """Compute each metric's point estimate."""
    return {name: statistic.compute_value() for name, statistic in statistics.items()}


def compute_intervals(statistics: Statistics, dialogue_indices: Sequence[int], seed: int = 0) -> dict[str, list[float]]:
    """Compute each metric's 95% percentile interval, or none if `dialogue_indices` has fewer than 2 dialogues."""
    if len(set(dialogue_indices)) < 2:
        return {}
    return {
        name: _compute_percentile_interval(statistic.compute_resampled_values(dialogue_indices, seed))
        for name, statistic in statistics.items()
    }


def compare_systems_paired(
    first: Statistics, second: Statistics, dialogue_indices: Sequence[int], seed: int = 0
) -> dict[str, dict[str, Any]]:
    """Compute `first` minus `second` on the same resamples. `differ` is true if the 95% interval excludes zero."""
    return compare_over_seeds([first], [second], dialogue_indices, seed)


def compare_over_seeds(
    first: Sequence[Statistics], second: Sequence[Statistics], dialogue_indices: Sequence[int], seed: int = 0
) -> dict[str, dict[str, Any]]:
    """Compare two systems' means over runs that are paired by training seed, resampling both dialogues and runs."""
    run_count = len(first)
    run_indices = np.random.default_rng([seed, run_count]).integers(run_count, size=(run_count, NUM_RESAMPLES))
    comparison = {}
    for name in first[0]:
        if name not in second[0] or first[0][name].unit != second[0][name].unit:
            continue
        differences_by_run = [
            first_run[name].compute_resampled_values(dialogue_indices, seed)
            - second_run[name].compute_resampled_values(dialogue_indices, seed)
            for first_run, second_run in zip(first, second, strict=True)
        ]
        differences = np.take_along_axis(np.array(differences_by_run), run_indices, 0).mean(0)  # (resamples,)
        low, high = _compute_percentile_interval(differences)
        tail_count = int(min((differences <= 0).sum(), (differences >= 0).sum()))
        score = fmean(run[name].compute_value() for run in first)
        other_score = fmean(run[name].compute_value() for run in second)
        comparison[name] = {
            "score": score,
            "other_score": other_score,
            "difference": score - other_score,
            "interval": [low, high],
            "p_value": min(1.0, 2 * (tail_count + 1) / (NUM_RESAMPLES + 1)),
            "differ": low > 0 or high < 0,
        }
    return comparison


def _compute_percentile_interval(samples: np.ndarray) -> list[float]:
    return np.percentile(samples, [2.5, 97.5]).tolist()
