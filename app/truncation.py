"""The parts of a context that exceed the model's input length."""

from dataclasses import dataclass, replace

from ..models.retrieval import RetrievedContext
from ..models.tokenization_utils import DialogueTokenizer, TokenIds

MAX_CHARACTERS_PER_TOKEN = 8  # Twice the mean of English, so that clipping removes only text that is never read.


@dataclass
class EncodedContext:
    """The model's input, and which of `persona`, `history` and the latest `message` it truncates."""

    input_ids: TokenIds
    truncated_parts: list[str]


def clip_context(context: RetrievedContext, max_tokens: int) -> RetrievedContext:
    """Remove text that an input of `max_tokens` cannot hold, so that later steps take a bounded time.

    The persona keeps its start. A message keeps both ends, since the model families truncate different ones.
    """
    max_length = MAX_CHARACTERS_PER_TOKEN * max_tokens

    def clip_message(text: str) -> str:
        if len(text) > 2 * max_length:
            text = " ".join(text.split())  # As the tokenizer does.
        return text if len(text) <= 2 * max_length else f"{text[:max_length]} {text[-max_length:]}"

    facts = "\n".join(context.facts)[: 2 * max_length].splitlines()
    history = [{"role": message["role"], "content": clip_message(message["content"])} for message in context.history]
    return replace(context, facts=facts, history=list(history))


def encode_context(tokenizer: DialogueTokenizer, context: RetrievedContext) -> EncodedContext:
    """Build the model's input from `context`, and find the parts whose tokens it does not contain in full."""
    persona, history = tokenizer.encode_messages(context.messages)
    input_ids = tokenizer.build_input(persona, history)
    if not tokenizer.is_truncated(persona, history):
        return EncodedContext(input_ids, [])
    utterances = [token_ids for _, token_ids in history[1 - 2 * tokenizer.max_history :]]
    parts = {"persona": persona, "history": utterances[:-1], "message": utterances[-1:]}
    truncated_parts = [
        name
        for name, sequences in parts.items()
        if not all(contains_sequence(input_ids, sequence) for sequence in sequences)
    ]
    return EncodedContext(input_ids, truncated_parts)


def contains_sequence(input_ids: TokenIds, sequence: TokenIds) -> bool:
    starts = range(len(input_ids) - len(sequence) + 1)
    return any(input_ids[start : start + len(sequence)] == sequence for start in starts)
