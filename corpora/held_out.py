"""Split off evaluation dialogues, and detect evaluation turns that also occur in training."""

import random
import re
from collections.abc import Iterable, Sequence

from .records import Dialogue, Turn

PREFIX_LENGTH = 6

Prefix = tuple[str, ...]


def normalize_text(text: str) -> str:
    """Casefold `text` and remove whitespace and punctuation. Text that is only punctuation is unchanged."""
    return re.sub(r"\W+", "", text.casefold()) or text


def get_conversation_keys(dialogues: Sequence[Dialogue]) -> list[Prefix]:
    """Return a key per dialogue that is equal for dialogues of the same conversation.

    Corpora such as ConvAI2 contain a conversation once per speaker, and a log may contain growing snapshots of it. Two
    dialogues therefore share a key if their first `PREFIX_LENGTH` utterances match, or one is a prefix of the other.
    """
    prefixes = [
        tuple(normalize_text(utterance.text) for utterance in dialogue.utterances[:PREFIX_LENGTH])
        for dialogue in dialogues
    ]
    all_prefixes = set(prefixes)

    def find_shortest_prefix(prefix: Prefix) -> Prefix:
        return next((prefix[:length] for length in range(2, len(prefix)) if prefix[:length] in all_prefixes), prefix)

    return [find_shortest_prefix(prefix) for prefix in prefixes]


def split_held_out(
    dialogues: Sequence[Dialogue], conversation_count: int | None
) -> tuple[list[Dialogue], list[Dialogue]]:
    """Split `dialogues` deterministically into training and held-out dialogues, by whole conversations.

    If `conversation_count` is `None`, 10% of the conversations are held out, up to 100.
    """
    keys = get_conversation_keys(dialogues)
    distinct_keys = list(dict.fromkeys(keys))
    if conversation_count is None:
        held_out_count = min(100, round(len(distinct_keys) / 10))
    else:
        held_out_count = min(conversation_count, len(distinct_keys) - 1)
    held_out_keys = set(random.Random(0).sample(distinct_keys, held_out_count))
    train_dialogues = [dialogue for dialogue, key in zip(dialogues, keys, strict=True) if key not in held_out_keys]
    return train_dialogues, [dialogue for dialogue, key in zip(dialogues, keys, strict=True) if key in held_out_keys]


def find_leaked_turns(turns: Sequence[Turn], train_turns: Iterable[Turn]) -> list[bool]:
    """Return, per turn, whether `train_turns` has one with the same persona, recent utterances and reply."""

    def get_turn_key(turn: Turn) -> Prefix:
        texts = [utterance.text for utterance in (*turn.get_recent_utterances(PREFIX_LENGTH), turn.reply)]
        return (normalize_text(" ".join(turn.dialogue.persona)), *map(normalize_text, texts))

    replies = {normalize_text(turn.reply.text) for turn in turns}
    train_keys = {get_turn_key(turn) for turn in train_turns if normalize_text(turn.reply.text) in replies}
    return [get_turn_key(turn) in train_keys for turn in turns]
