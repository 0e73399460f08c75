"""The `dailydialog` protocol, by which RoRePo is scored. `docs/evaluation.md` defines it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

import numpy as np

from ...corpora import Turn
from ...models.text_style import STRAIGHT_QUOTES
from .bootstrap import Statistic, build_mean_statistic
from .convai2 import build_corpus_bleu_statistic, build_distinct_statistic, count_ngrams


def tokenize_words(text: str) -> list[str]:
    """Split `text` into lowercase words and single punctuation marks, so that spacing changes no score."""
    return re.findall(r"\w+|[^\w\s]", text.lower().translate(STRAIGHT_QUOTES))


def compute_dailydialog_statistics(replies: Sequence[str], references: Sequence[Sequence[str]]) -> dict[str, Statistic]:
    """Compute BLEU-1 to 4, ROUGE-2, Dist-1, Dist-2 and length against each reply's first reference."""
    hypotheses = [tokenize_words(reply) for reply in replies]
    first_references = [tokenize_words(texts[0]) for texts in references]
    bleu_counts = []
    rouge_scores = []
    for hypothesis, reference in zip(hypotheses, first_references, strict=True):
        counts_by_order = [count_ngrams(hypothesis, n) for n in range(1, 5)]
        match_counts = [
            (ngram_counts & count_ngrams(reference, n)).total() for n, ngram_counts in enumerate(counts_by_order, 1)
        ]
        bleu_counts.append(
            [
                len(hypothesis),
                len(reference),
                *match_counts,
                *(ngram_counts.total() for ngram_counts in counts_by_order),
            ]
        )
        rouge_scores.append(
            200 * match_counts[1] / max(1, counts_by_order[1].total() + count_ngrams(reference, 2).total())
        )
    return {
        **{f"bleu_{n}": build_corpus_bleu_statistic(np.array(bleu_counts, float), n, scale=100) for n in range(1, 5)},
        "rouge_2": build_mean_statistic(rouge_scores),
        **{f"dist_{n}": build_distinct_statistic(_count_concatenated_ngrams(hypotheses, n)) for n in (1, 2)},
        "length": build_mean_statistic([len(hypothesis) for hypothesis in hypotheses]),
    }


def _count_concatenated_ngrams(replies: Sequence[list[str]], n: int) -> list[Counter[tuple[str, ...]]]:
    """Count the n-grams of the concatenated `replies`, attributing each to the reply in which it ends."""
    ngram_counts = []
    previous_words = list[str]()
    for words in replies:
        ngram_counts.append(count_ngrams(window := previous_words + words, n))
        previous_words = window[max(0, len(window) - n + 1) :]
    return ngram_counts


def find_unseen_indices(turns: Sequence[Turn], train_turns: Iterable[Turn]) -> list[int]:
    """Return the indices of the `turns` whose previous utterance and reply occur in none of `train_turns`.

    The comparison ignores case, whitespace and punctuation.
    """

    def normalize_exchange(turn: Turn) -> tuple[str, ...]:
        return tuple(
            "".join(re.findall(r"\w+", utterance.text.lower()))
            for utterance in (*turn.get_recent_utterances(1), turn.reply)
        )

    train_exchanges = set(map(normalize_exchange, train_turns))
    return [index for index, turn in enumerate(turns) if normalize_exchange(turn) not in train_exchanges]
