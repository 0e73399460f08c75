"""Retrieval of the facts and old exchanges that are relevant to the next reply, from a persona of any size.

The result has the model's training format, which preserves the speaker of each utterance. The character's old
statements are added to its facts. The user's are inserted as whole exchanges before the recent ones.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import batched

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers import AutoModel, AutoTokenizer, PreTrainedModel

from .decoding_config import DEFAULT_RETRIEVED_FACTS
from .hash_cache import HashCache
from .personas import extract_facts, split_sentences
from .tokenization_utils import Conversation, build_system_message, get_persona

EXTRA_FACTS_WITHOUT_RETRIEVAL = 2  # A persona with at most this many facts over `fact_count` is read in full.
MAX_RETRIEVED_EXCHANGES = 2
# A text's relevance is its cosine similarity to the query, plus these terms.
FOLLOW_UP_WEIGHT = 0.3  # Of its similarity to the previous exchange, which gives `And a shield?` its topic.
LEXICAL_WEIGHT = 0.3  # Of its IDF-weighted word overlap with the query. Embeddings barely distinguish invented names.
STATEMENT_PENALTY = 0.05  # Breaks ties in favor of the persona over the character's old statements.
ENCODER_BATCH_SIZE = 16  # Small, so that a batch of long texts does not delay `after_step`.
MAX_UNCACHED_MATRIX_ROWS = 128
EMBEDDING_CACHE_SIZE = 20_000  # Sentences.
PERSONA_CACHE_SIZE = 16
FIRST_PERSON = re.compile(r"\b(I|i|[Mm]y|me)\b")

Message = Mapping[str, str]
StepCallback = Callable[[], None]  # Called between the steps of a long computation. It may block, or raise to cancel.
EncodeTexts = Callable[[Sequence[str]], Tensor]


def ignore_step() -> None:
    """Do nothing, as the default `StepCallback`."""


class InvertedIndex:
    """Texts, with the indices of the texts that contain each word."""

    def __init__(self, texts: Iterable[str] = (), after_step: StepCallback = ignore_step) -> None:
        self.texts = tuple(texts)
        self.text_set = set(self.texts)
        self.postings: dict[str, list[int]] = defaultdict(list)
        for index, text in enumerate(self.texts):
            for word in extract_words(text):
                self.postings[word].append(index)
            after_step()

    def find_first_matches(self, text: str) -> list[str]:
        """Return the first indexed text that contains each word of `text`, in index order and without duplicates."""
        indices = {self.postings[word][0] for word in extract_words(text) if word in self.postings}
        return [self.texts[index] for index in sorted(indices)]


@dataclass
class RetrievedContext:
    """The model's input for one reply.

    Args:
        facts: Persona facts and the character's old statements.
        history: The user's retrieved exchanges, followed by the recent exchanges.
        retrieved_items: The items, best first, each with its `text` and its `source`: `persona`, `assistant` or
            `user`. It is `None` if retrieval is disabled.
        persona_index: All the persona's facts, if `facts` was retrieved from them.
    """

    facts: list[str]
    history: list[Message]
    retrieved_items: list[dict[str, str]] | None = None
    persona_index: InvertedIndex = field(default_factory=InvertedIndex)

    @property
    def messages(self) -> list[Message]:
        return [build_system_message(self.facts), *self.history]


class SentenceEncoder:
    """A sentence-transformers model with mean pooling. It loads lazily, and caches embeddings by the text's hash."""

    def __init__(self, name: str, device: torch.device) -> None:
        self.name = name
        self.device = device
        self.model: PreTrainedModel | None = None
        self.embedding_cache: HashCache[str, Tensor] = HashCache(EMBEDDING_CACHE_SIZE)
        # For a long list of texts, even stacking the cached embeddings is slow.
        self.matrix_cache: HashCache[tuple[str, ...], Tensor] = HashCache(PERSONA_CACHE_SIZE)

    def __call__(self, texts: Sequence[str], after_step: StepCallback = ignore_step) -> Tensor:
        """Return `(texts, hidden_size)` embeddings of unit length. Call `after_step` after each batch."""
        if len(texts) <= MAX_UNCACHED_MATRIX_ROWS:
            return self._stack_embeddings(texts, after_step)
        key = tuple(texts)
        return self.matrix_cache.get_values([key], lambda _: {key: self._stack_embeddings(texts, after_step)})[0]

    def _stack_embeddings(self, texts: Sequence[str], after_step: StepCallback) -> Tensor:
        compute_embeddings = partial(self._compute_embeddings, after_step=after_step)
        return torch.stack(self.embedding_cache.get_values(texts, compute_embeddings))

    def _compute_embeddings(self, texts: set[str], after_step: StepCallback) -> dict[str, Tensor]:
        embeddings: dict[str, Tensor] = {}
        for batch in batched(sorted(texts, key=lambda text: (len(text), text)), ENCODER_BATCH_SIZE):
            batch_embeddings = dict(zip(batch, self._encode_batch(list(batch)), strict=True))
            self.embedding_cache.set_values(batch_embeddings)  # If `after_step` raises, a retry resumes from here.
            embeddings |= batch_embeddings
            after_step()
        return embeddings

    @torch.no_grad()
    def _encode_batch(self, texts: list[str]) -> Tensor:
        if self.model is None:
            self.tokenizer = AutoTokenizer.from_pretrained(self.name, trust_remote_code=False)
            model = AutoModel.from_pretrained(self.name, trust_remote_code=False, use_kernels=False)
            self.model = model.to(self.device)
        options = {"padding": True, "truncation": True, "max_length": 128, "split_special_tokens": True}
        inputs = self.tokenizer(texts, return_tensors="pt", **options).to(self.device)
        with torch.autocast(self.device.type, enabled=False):
            hidden_states = self.model(**inputs).last_hidden_state  # (texts, length, hidden_size)
        return F.normalize((hidden_states * inputs["attention_mask"][..., None]).sum(1)).cpu()


@lru_cache(PERSONA_CACHE_SIZE)
def index_persona(persona: tuple[str, ...]) -> InvertedIndex:
    """Index a persona's facts. Cached, since every turn resends it and indexing a large one is slower than a reply."""
    return InvertedIndex(extract_facts(persona))


def retrieve_context(
    messages: Conversation,
    max_history: int,
    encoder: EncodeTexts,
    fact_count: int = DEFAULT_RETRIEVED_FACTS,
    after_step: StepCallback = ignore_step,
    max_statements: int | None = None,
) -> RetrievedContext:
    """Retrieve `fact_count` facts and the history for the next reply. `encoder` runs only if there is a choice.

    Raises:
        ValueError: If the old exchanges have more than `max_statements` first-person sentences to search.
    """
    persona_index = index_persona(tuple(get_persona(messages)))
    after_step()
    facts = list(persona_index.texts)
    exchanges = group_exchanges(messages)
    recent_count = len(exchanges)
    if len(exchanges) > max_history:
        recent_count = max_history - min(MAX_RETRIEVED_EXCHANGES, max_history // 2)
    old_exchanges = exchanges[: len(exchanges) - recent_count]
    recent_messages = [message for exchange in exchanges[len(old_exchanges) :] for message in exchange]
    if len(facts) <= fact_count + EXTRA_FACTS_WITHOUT_RETRIEVAL and not old_exchanges:
        return RetrievedContext(facts, recent_messages, [{"source": "persona", "text": fact} for fact in facts])

    query = RetrievalQuery(recent_messages, encoder, after_step)
    old_messages = [message for exchange in old_exchanges for message in exchange]
    statements = extract_statements(old_messages, after_step=after_step)
    statements = [text for text in statements if text not in persona_index.text_set]
    user_statements = [
        (index, text)
        for index, exchange in enumerate(old_exchanges)
        for text in extract_statements(exchange, "user", after_step)
    ]
    if max_statements is not None and (statement_count := len(statements) + len(user_statements)) > max_statements:
        raise ValueError(
            f"retrieval searches at most {max_statements:,} first-person sentences of earlier messages, "
            f"and these have {statement_count:,}; remove the oldest messages"
        )
    penalties = torch.tensor([0.0] * len(facts) + [STATEMENT_PENALTY] * len(statements))
    candidates = facts + statements
    scores = query.score_texts(persona_index, InvertedIndex(statements, after_step))
    top_indices = get_top_indices(scores - penalties, fact_count)
    retrieved_facts = [candidates[index] for index in top_indices]
    items = [
        {"source": "persona" if index < len(facts) else "assistant", "text": candidates[index]} for index in top_indices
    ]

    exchange_indices = rank_exchanges(user_statements, query)[: max_history - recent_count]
    items += [{"source": "user", "text": old_exchanges[index][0]["content"]} for index in exchange_indices]
    retrieved_messages = [message for index in sorted(exchange_indices) for message in old_exchanges[index]]
    return RetrievedContext(retrieved_facts, retrieved_messages + recent_messages, items, persona_index)


class RetrievalQuery:
    """The latest utterance, with the previous exchange."""

    def __init__(self, recent_messages: Sequence[Message], encoder: EncodeTexts, after_step: StepCallback) -> None:
        self.encoder = encoder
        self.after_step = after_step
        self.text = recent_messages[-1]["content"] if recent_messages else ""
        self.previous_exchange = " ".join(message["content"] for message in recent_messages[-3:-1])

    def score_texts(self, *collections: InvertedIndex) -> Tensor:
        """Return the `(texts,)` relevance of the texts of all `collections`, concatenated in order."""
        collections = tuple(collection for collection in collections if collection.texts)
        if not collections:
            return torch.zeros(0)
        query_embedding, previous_embedding = self.encoder([self.text, self.previous_exchange])
        if self.previous_exchange:
            query_embedding = query_embedding + FOLLOW_UP_WEIGHT * previous_embedding
        similarities = torch.cat([self.encoder(collection.texts) @ query_embedding for collection in collections])
        return similarities + LEXICAL_WEIGHT * self._compute_lexical_overlap(collections)

    def _compute_lexical_overlap(self, collections: Sequence[InvertedIndex]) -> Tensor:
        """Return the `(texts,)` fraction of the query's words that each text contains, weighted by IDF."""
        text_count = sum(len(collection.texts) for collection in collections)
        overlaps = [torch.zeros(len(collection.texts)) for collection in collections]
        total_idf = 0.0
        for word in sorted(extract_words(self.text)):
            postings = [collection.postings.get(word, []) for collection in collections]
            idf = math.log((text_count + 1) / (sum(map(len, postings)) + 0.5))
            total_idf += idf
            for overlap, text_indices in zip(overlaps, postings, strict=True):
                if text_indices:
                    overlap[text_indices] += idf
            self.after_step()
        return torch.cat(overlaps) / (total_idf or 1.0)


def rank_exchanges(statements: Sequence[tuple[int, str]], query: RetrievalQuery) -> list[int]:
    """Return the distinct exchange indices of `(exchange_index, text)` statements, most relevant first."""
    scores = query.score_texts(InvertedIndex((text for _, text in statements), query.after_step))
    return list(dict.fromkeys(statements[index][0] for index in get_top_indices(scores, len(statements))))


def extract_words(text: str) -> set[str]:
    return set(re.findall(r"\w{3,}|\d+", text.lower()))


def get_top_indices(scores: Tensor, count: int) -> list[int]:
    return scores.argsort(descending=True, stable=True)[:count].tolist()


def group_exchanges(messages: Conversation) -> list[list[Message]]:
    """Group utterances as the tokenizer counts them: each query with its reply, and a reply without a query alone."""
    exchanges: list[list[Message]] = []
    for message in messages:
        if message["role"] == "system" or not message["content"].strip():
            continue
        if exchanges and message["role"] == "assistant" and exchanges[-1][-1]["role"] == "user":
            exchanges[-1].append(message)
        else:
            exchanges.append([message])
    return exchanges


def extract_statements(
    messages: Sequence[Message], role: str = "assistant", after_step: StepCallback = ignore_step
) -> list[str]:
    """Return the distinct first-person sentences of `role` that are not questions, oldest first."""
    statements: list[str] = []
    for utterance in (message["content"] for message in messages if message["role"] == role):
        sentences = split_sentences(utterance)
        statements += [text for text in sentences if FIRST_PERSON.search(text) and not text.endswith("?")]
        after_step()
    return list(dict.fromkeys(statements))
