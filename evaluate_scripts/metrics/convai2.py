"""The metrics of the ConvAI2 protocol, and those that protocols share. `docs/evaluation.md` defines them."""

import math
import re
import string
from collections import Counter
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from .bootstrap import Statistic, build_mean_statistic, build_ratio_statistic, compute_metric_values

PUNCTUATION = str.maketrans(string.punctuation, " " * len(string.punctuation))
_EPSILON = 1e-12


def normalize_words(text: str) -> list[str]:
    """Split `text` into lowercase words, without punctuation or articles."""
    return re.sub(r"\b(a|an|the)\b", " ", text.lower().translate(PUNCTUATION)).split()


def count_ngrams(words: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(tuple(words[start : start + n]) for start in range(len(words) - n + 1))


def compute_f1(reply: str, references: Sequence[str]) -> float:
    """Compute the word-level F1 against the best-matching reference, from 0 to 1."""
    words = Counter(normalize_words(reply))
    tokenized_references = [Counter(normalize_words(reference)) for reference in references]
    return max(
        2 * (words & reference_words).total() / max(1, words.total() + reference_words.total())
        for reference_words in tokenized_references
    )


def compute_sentence_bleu(reply: str, references: Sequence[str]) -> float:
    """Compute BLEU-4 of one reply. An order without a match counts `_EPSILON` (Chen and Cherry's method 1)."""
    words = normalize_words(reply)
    tokenized_references = [normalize_words(reference) for reference in references]
    log_precisions = []
    for n in range(1, 5):
        ngram_counts = count_ngrams(words, n)
        max_reference_counts = Counter[tuple[str, ...]]()
        for reference_words in tokenized_references:
            max_reference_counts |= count_ngrams(reference_words, n)
        match_count = (ngram_counts & max_reference_counts).total()
        if n == 1 and not match_count:
            return 0.0
        log_precisions.append(math.log((match_count or _EPSILON) / max(1, ngram_counts.total())))
    reference_length = min(
        (len(reference_words) for reference_words in tokenized_references),
        key=lambda length: (abs(length - len(words)), length),
    )
    return math.exp(fmean(log_precisions) + min(0.0, 1 - reference_length / len(words)))


def build_corpus_bleu_statistic(counts: np.ndarray, n: int, scale: float = 1) -> Statistic:
    """Build unsmoothed corpus BLEU-`n`, multiplied by `scale`.

    Args:
        counts: Shape `(turns, 10)`. The columns are the reply's length, the reference's length, the matching 1- to
            4-gram counts, and the total 1- to 4-gram counts.
    """

    def compute_bleu(sums: np.ndarray) -> np.ndarray:
        precision = (sums[..., 2 : 2 + n] / np.maximum(sums[..., 6 : 6 + n], 1)).prod(-1) ** (1 / n)
        return scale * precision * np.exp(np.minimum(0, 1 - sums[..., 1] / np.maximum(sums[..., 0], 1)))

    return Statistic(counts, compute_bleu)


def compute_distinct_statistic(replies: Sequence[str], n: int) -> Statistic:
    """Compute Dist-`n`. No n-gram spans two replies."""
    return build_distinct_statistic([count_ngrams(reply.split(), n) for reply in replies])


def build_distinct_statistic(counts_by_reply: Sequence[Counter[tuple[str, ...]]]) -> Statistic:
    """Build the percentage of distinct n-grams from each reply's n-gram counts.

    A reply is credited with its share of each n-gram it contains, so that the shares sum to the distinct count.
    """
    total_counts = Counter[tuple[str, ...]]()
    for ngram_counts in counts_by_reply:
        total_counts.update(ngram_counts)
    shares = [
        100 * sum(count / total_counts[ngram] for ngram, count in ngram_counts.items())
        for ngram_counts in counts_by_reply
    ]
    return build_ratio_statistic(shares, [ngram_counts.total() for ngram_counts in counts_by_reply])


def compute_convai2_statistics(replies: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Statistic]:
    """Compute F1, BLEU-4, Dist-1 and Dist-2 as statistics that can be resampled."""
    pairs = list(zip(replies, references, strict=True))
    return {
        "f1": build_mean_statistic([100 * compute_f1(*pair) for pair in pairs]),
        "bleu_4": build_mean_statistic([compute_sentence_bleu(*pair) for pair in pairs]),
        "dist_1": compute_distinct_statistic(replies, 1),
        "dist_2": compute_distinct_statistic(replies, 2),
    }


def compute_convai2_metrics(replies: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, float]:
    """Compute the values of F1, BLEU-4, Dist-1 and Dist-2."""
    return compute_metric_values(compute_convai2_statistics(replies, references))
