"""Reranking of sampled candidates by minimum Bayes risk (MBR) utility, model scores and repetition filters."""

import re
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor

from .tokenization_utils import Conversation

REPEAT_F1_THRESHOLD = 0.8  # A candidate with at least this word F1 against an earlier utterance repeats it.


def count_words(text: str) -> Counter[str]:
    return Counter(re.findall(r"\w+", text.lower()))


def get_word_set(text: str) -> frozenset[str]:
    return frozenset(count_words(text))


def compute_word_f1(first_counts: Counter[str], second_counts: Counter[str]) -> float:
    """Compute the word F1 of two texts from their word counts."""
    return 2 * (first_counts & second_counts).total() / max(1, first_counts.total() + second_counts.total())


def compute_mbr_utilities(candidates: Sequence[str]) -> Tensor:
    """Return the `(candidates,)` mean word F1 of each candidate against the others, from 0 to 1."""
    all_counts = [count_words(candidate) for candidate in candidates]
    # Subtract the F1 of a candidate against itself, which is 1.
    totals = torch.tensor([sum(compute_word_f1(counts, other) for other in all_counts) - 1.0 for counts in all_counts])
    return totals / max(1, len(candidates) - 1)


def scale_to_unit_variance(scores: Tensor) -> Tensor:
    """Divide one turn's `(candidates,)` scores by their standard deviation."""
    return scores / scores.std(correction=0).clamp(min=1e-3)


def find_near_duplicates(candidates: Sequence[str], utterances: Sequence[str]) -> list[bool]:
    """Return whether each candidate reaches `REPEAT_F1_THRESHOLD` against any of `utterances`."""
    utterance_counts = [count_words(utterance) for utterance in utterances]
    return [
        any(compute_word_f1(count_words(candidate), counts) >= REPEAT_F1_THRESHOLD for counts in utterance_counts)
        for candidate in candidates
    ]


def find_repeated_candidates(
    candidates: Sequence[str], recent_messages: Conversation, past_replies: Sequence[str], repeats_allowed: int
) -> list[bool]:
    """Return whether to filter out each candidate as a repetition.

    If most candidates repeat the character, the user has probably repeated a question. Such candidates are then
    accepted, unless the same reply has already been repeated `repeats_allowed` times.

    Args:
        candidates: One turn's sampled replies.
        recent_messages: The messages that a candidate must not repeat.
        past_replies: All the character's replies in the conversation.
        repeats_allowed: The maximum number of repetitions of one reply.
    """
    user_utterances = [message["content"] for message in recent_messages if message["role"] == "user"]
    assistant_utterances = [message["content"] for message in recent_messages if message["role"] != "user"]
    repeats_user = find_near_duplicates(candidates, user_utterances)
    repeats_assistant = find_near_duplicates(candidates, assistant_utterances)
    if repeats_allowed:
        is_repeated_question = 2 * sum(repeats_assistant) > len(candidates)
        reply_counts = Counter(map(get_word_set, past_replies))
        repeats_assistant = [
            (is_repeat and not is_repeated_question) or reply_counts[get_word_set(candidate)] > repeats_allowed
            for candidate, is_repeat in zip(candidates, repeats_assistant, strict=True)
        ]
    return [any(flags) for flags in zip(repeats_user, repeats_assistant, strict=True)]


class CandidateRanking:
    """One turn's distinct candidates, ordered by being non-empty, then by passing each filter, then by score.

    The contradiction classifier can only lower a score, so once the best candidate is checked, the ranking is final.

    Args:
        candidates: The sampled replies, possibly with duplicates.
        rerank_scores: `(candidates,)`, where higher is better.
        filters: For each filter, whether it rejects each candidate. An earlier filter takes precedence.
    """

    def __init__(self, candidates: Sequence[str], rerank_scores: Tensor, *filters: Sequence[bool]) -> None:
        self.filter_results = {
            candidate: (bool(candidate), *(not is_rejected[index] for is_rejected in filters))
            for index, candidate in enumerate(candidates)
        }
        self.scores = dict(zip(candidates, rerank_scores.tolist(), strict=True))
        self.classified_candidates: set[str] = set()

    @property
    def best_candidate(self) -> str:
        return self.sort_candidates()[0]

    @property
    def is_best_classified(self) -> bool:
        return self.best_candidate in self.classified_candidates

    def sort_candidates(self) -> list[str]:
        """Return the candidates, best first."""
        return sorted(self.scores, key=lambda text: (self.filter_results[text], self.scores[text]), reverse=True)

    def get_unclassified_candidates(self) -> list[str]:
        return [candidate for candidate in self.sort_candidates() if candidate not in self.classified_candidates]

    def apply_penalty(self, candidate: str, penalty: float) -> None:
        """Subtract the contradiction classifier's `penalty` from the score of `candidate`, and mark it as checked."""
        self.scores[candidate] -= penalty
        self.classified_candidates.add(candidate)
