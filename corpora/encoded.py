"""Encode records as model examples. Each distinct sentence is tokenized once, and examples are built on demand."""

import hashlib
import json
import logging
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from itertools import batched
from typing import TYPE_CHECKING, Any

import numpy as np
from filelock import FileLock

from ..utils.atomic_io import write_atomically
from .records import NLI_LABEL_VALUES, EntailmentPair, Turn
from .sources import get_cache_directory

if TYPE_CHECKING:
    from ..models.tokenization import LmedrTokenizer
    from ..models.tokenization_utils import DialogueTokenizer

logger = logging.getLogger(__name__)

MIN_CACHED_SENTENCES = 20_000  # Fewer sentences are encoded in under a second, so they are not cached.
ENCODING_BATCH_SIZE = 10_000
QUERY_EXCLUSION_RADIUS = 50  # Utterances on each side of a turn. It bounds the cost in very long dialogues.


def load_or_compute_arrays(
    cache_name: str, digest: str, compute: Callable[[], Sequence[np.ndarray]]
) -> list[np.ndarray]:
    """Load arrays from the disk cache, and call `compute` on a cache miss.

    `digest` must hash every input of `compute`, so that an entry is never stale.
    """
    path = get_cache_directory(cache_name) / f"{digest[:32]}.npz"
    with FileLock(path.with_suffix(".lock")):
        if not path.exists():
            arrays = compute()
            with write_atomically(path.parent) as staging_directory:
                np.savez(staging_directory / path.name, *arrays)
    with np.load(path) as arrays_file:
        return list(arrays_file.values())


class EncodedSentences:
    """The token ids of distinct sentences, concatenated in one array and indexed by text."""

    def __init__(self, texts: Iterable[str], tokenizer: "DialogueTokenizer", persona: bool = False) -> None:
        self.sentence_indices = {text: index for index, text in enumerate(dict.fromkeys(texts))}
        if len(self.sentence_indices) < MIN_CACHED_SENTENCES:
            self.token_ids, self.offsets = self._encode_sentences(tokenizer, persona)
            return
        digest = hashlib.sha256(tokenizer.compute_fingerprint(persona).encode())
        for text in self.sentence_indices:
            digest.update(json.dumps(text).encode())
        self.token_ids, self.offsets = load_or_compute_arrays(
            "tokens", digest.hexdigest(), lambda: self._encode_sentences(tokenizer, persona)
        )

    def _encode_sentences(self, tokenizer: "DialogueTokenizer", persona: bool) -> tuple[np.ndarray, np.ndarray]:
        chunks = [np.zeros(0, np.int32)]
        lengths = [0]
        for texts in batched(self.sentence_indices, ENCODING_BATCH_SIZE):
            encoded = tokenizer.encode_sentences(list(texts), persona)
            chunks.append(np.fromiter((token for ids in encoded for token in ids), np.int32))
            lengths += map(len, encoded)
        return np.concatenate(chunks), np.cumsum(lengths)

    def __getitem__(self, text: str) -> list[int]:
        index = self.sentence_indices[text]
        return self.token_ids[self.offsets[index] : self.offsets[index + 1]].tolist()


class EncodedTurns:
    """Turns as examples for `DialogueTokenizer.collate`."""

    def __init__(self, turns: Sequence[Turn], tokenizer: "DialogueTokenizer") -> None:
        self.turns = turns
        self.tokenizer = tokenizer
        dialogues = {turn.dialogue_index: turn.dialogue for turn in turns}.values()
        facts = (fact for dialogue in dialogues for fact in dialogue.persona)
        utterances = (utterance for dialogue in dialogues for utterance in dialogue.utterances)
        texts = (text for utterance in utterances for text in (utterance.text, *utterance.distractors))
        self.facts = EncodedSentences(facts, tokenizer, persona=True)
        self.sentences = EncodedSentences(texts, tokenizer)

    def __len__(self) -> int:
        return len(self.turns)

    def build_input_ids(self, index: int, start: int | None = None) -> list[int]:
        """Build the input ids of turn `index`, without the utterances before dialogue position `start` if it is set."""
        return self.tokenizer.build_input(*self._get_context(self.turns[index], start))

    def _get_context(self, turn: Turn, start: int | None = None) -> tuple[list[list[int]], list[tuple[str, list[int]]]]:
        """Return the token ids of each persona fact, and the role and token ids of each history utterance."""
        persona = [self.facts[fact] for fact in turn.dialogue.persona]
        if start is None:
            utterances = turn.get_history_window(2 * self.tokenizer.max_history)
        else:
            utterances = turn.get_recent_utterances(turn.position - start)
        return persona, [(utterance.role, self.sentences[utterance.text]) for utterance in utterances]

    def build_reply_ids(self, text: str) -> list[int]:
        return self.tokenizer.build_reply(self.sentences[text])

    def build_example(self, index: int, distractors: Iterable[str] = (), start: int | None = None) -> dict[str, Any]:
        return {
            "input_ids": self.build_input_ids(index, start),
            "labels": self.build_reply_ids(self.turns[index].reply.text),
            "distractor_ids": [self.build_reply_ids(text) for text in distractors],
        }

    def sample_distractors(
        self, index: int, count: int, rng: random.Random, preferred_indices: Sequence[int] = ()
    ) -> list[str]:
        """Sample up to `count` distinct distractors for turn `index`.

        The turn's own candidates come first, then the replies of the turns in `preferred_indices`, then random replies.
        Replies from the same dialogue are excluded.
        """
        turn = self.turns[index]
        candidates = rng.sample(turn.reply.distractors, len(turn.reply.distractors))
        other_indices = [*preferred_indices, *rng.sample(range(len(self)), min(len(self), 4 * count + 32))]
        # A corpus may also contain the conversation with roles swapped, whose replies are this one's queries.
        window_start = max(0, turn.position - QUERY_EXCLUSION_RADIUS)
        nearby_utterances = turn.dialogue.utterances[window_start : turn.position + QUERY_EXCLUSION_RADIUS]
        queries = {utterance.text for utterance in nearby_utterances if utterance.role != turn.reply.role}
        other_turns = (self.turns[other_index] for other_index in other_indices)
        other_replies = [
            other_turn.reply.text for other_turn in other_turns if other_turn.dialogue_index != turn.dialogue_index
        ]
        other_replies = [text for text in other_replies if text not in queries]
        seen_ids = {tuple(self.build_reply_ids(turn.reply.text))}
        distractors: list[str] = []
        for text in candidates + other_replies:
            if len(distractors) < count and (ids := tuple(self.build_reply_ids(text))) not in seen_ids:
                seen_ids.add(ids)
                distractors.append(text)
        return distractors

    def count_reply_tokens(self, vocabulary_size: int) -> list[float]:
        """Count the occurrences of each token id in the replies."""
        counts = Counter(token for turn in self.turns for token in self.build_reply_ids(turn.reply.text))
        return [float(counts[token]) for token in range(vocabulary_size)]

    def log_truncations(self, name: str) -> None:
        """Log how many inputs and replies exceed the tokenizer's length limits, with `name` as the prefix."""
        tokenizer = self.tokenizer
        truncated_input_count = sum(tokenizer.is_truncated(*self._get_context(turn)) for turn in self.turns)
        truncated_reply_count = sum(
            len(self.sentences[turn.reply.text]) >= tokenizer.max_reply_length for turn in self.turns
        )
        if truncated_input_count:
            logger.warning(
                "%s: inputs truncated to %s: %d", name, tokenizer.length_limit_description, truncated_input_count
            )
        if truncated_reply_count:
            logger.warning(
                "%s: replies truncated to %d tokens: %d", name, tokenizer.max_reply_length, truncated_reply_count
            )


class EncodedPairs:
    """Entailment pairs as examples for `LmedrTokenizer.collate`. A premise is encoded as a persona fact.

    With `for_classifier`, each example includes its NLI label, and each line of a premise is a separate fact.
    """

    def __init__(
        self, pairs: Sequence[EntailmentPair], tokenizer: "LmedrTokenizer", for_classifier: bool = False
    ) -> None:
        self.pairs = pairs
        self.tokenizer = tokenizer
        self.for_classifier = for_classifier
        self.premises = EncodedSentences(
            (text for pair in pairs for text in self._split_premise(pair)), tokenizer, persona=True
        )
        self.hypotheses = EncodedSentences((pair.hypothesis for pair in pairs), tokenizer)

    def __len__(self) -> int:
        return len(self.pairs)

    def _split_premise(self, pair: EntailmentPair) -> list[str]:
        return pair.premise.splitlines() if self.for_classifier else [pair.premise]

    def build_example(self, index: int) -> dict[str, Any]:
        pair = self.pairs[index]
        example = {
            "input_ids": self.tokenizer.build_premise(*(self.premises[text] for text in self._split_premise(pair))),
            "labels": self.tokenizer.build_reply(self.hypotheses[pair.hypothesis]),
        }
        return example | {"nli_label": NLI_LABEL_VALUES[pair.label]} if self.for_classifier else example

    def log_truncations(self, name: str) -> None:
        """Log how many pairs exceed the tokenizer's length limits, with `name` as the prefix."""

        def is_truncated(pair: EntailmentPair) -> bool:
            premise_length = 2 + sum(len(self.premises[text]) + 1 for text in self._split_premise(pair))
            is_long_reply = len(self.hypotheses[pair.hypothesis]) >= self.tokenizer.max_reply_length
            return is_long_reply or premise_length > self.tokenizer.model_max_length

        if truncated_count := sum(map(is_truncated, self.pairs)):
            logger.warning("%s: pairs truncated to the model's maximum length: %d", name, truncated_count)
