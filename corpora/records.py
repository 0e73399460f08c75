"""The record types that every corpus reader returns."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, NamedTuple

UNDISCLOSED = "__UNDISCLOSED__"  # The placeholder for the hidden answer in AVSD's test set.
NLI_LABEL_VALUES = {"entailment": 1, "neutral": 0, "contradiction": -1}


@dataclass(frozen=True, slots=True)
class Utterance:
    role: str  # "user" or "assistant"
    text: str
    distractors: tuple[str, ...] = ()
    is_learned: bool = True  # If false, the reply is history only and never a turn.


@dataclass(frozen=True, slots=True)
class Dialogue:
    persona: tuple[str, ...]
    utterances: tuple[Utterance, ...]
    id: str | None = None
    both_speakers: bool = False  # If true, every utterance after the first is a turn, including the user's.

    @property
    def system_messages(self) -> list[dict[str, str]]:
        """The persona as one system message, or an empty list if there is no persona."""
        return [{"role": "system", "content": "\n".join(self.persona)}] if self.persona else []

    def to_json(self) -> dict[str, Any]:
        """Serialize the dialogue as a record of the native JSON Lines format."""
        messages: list[dict[str, Any]] = self.system_messages
        for utterance in self.utterances:
            candidates = {"candidates": [*utterance.distractors, utterance.text]} if utterance.distractors else {}
            weight = {} if utterance.is_learned else {"weight": 0}
            messages.append({"role": utterance.role, "content": utterance.text, **candidates, **weight})
        metadata: dict[str, Any] = {} if self.id is None else {"id": self.id}
        if self.both_speakers:
            metadata["both_speakers"] = True
        return metadata | {"messages": messages}

    def is_turn(self, position: int) -> bool:
        """Return whether the utterance at `position` is a reply to train on or score."""
        utterance = self.utterances[position]
        return utterance.is_learned and (position > 0 if self.both_speakers else utterance.role == "assistant")


@dataclass(frozen=True, slots=True)
class EntailmentPair:
    premise: str
    hypothesis: str
    label: str = "entailment"  # or "neutral" or "contradiction"

    def to_json(self) -> dict[str, Any]:
        return asdict(self)


class Turn(NamedTuple):
    """One reply, identified by its dialogue, the dialogue's index in the corpus, and the utterance's `position`."""

    dialogue: Dialogue
    dialogue_index: int
    position: int

    @property
    def reply(self) -> Utterance:
        return self.dialogue.utterances[self.position]

    @property
    def query(self) -> str:
        """The other speaker's utterance directly before the reply, or an empty string."""
        return "".join(utterance.text for utterance in self.get_recent_utterances(1) if utterance.role == "user")

    def get_recent_utterances(self, count: int) -> list[Utterance]:
        """Return the last `count` utterances before the reply, with the replying speaker as the assistant."""
        return self._to_assistant_view(self.dialogue.utterances[max(0, self.position - count) : self.position])

    def get_history_window(self, count: int) -> list[Utterance]:
        """Return the last `count` utterances, preceded by the dialogue's first, which identifies the first speaker."""
        first_utterance = self.dialogue.utterances[:1] if self.position > count else ()
        return self._to_assistant_view(first_utterance) + self.get_recent_utterances(count)

    def _to_assistant_view(self, utterances: Iterable[Utterance]) -> list[Utterance]:
        """Drop undisclosed utterances, and swap the roles if the reply is the user's."""
        disclosed = [utterance for utterance in utterances if utterance.text != UNDISCLOSED]
        if self.reply.role == "assistant":
            return disclosed
        return [
            Utterance("assistant" if utterance.role == "user" else "user", utterance.text) for utterance in disclosed
        ]

    @property
    def messages(self) -> list[dict[str, str]]:
        """The conversation before the reply."""
        history = [
            {"role": utterance.role, "content": utterance.text}
            for utterance in self.get_recent_utterances(self.position)
        ]
        return self.dialogue.system_messages + history


def turns_of(dialogues: Iterable[Dialogue]) -> list[Turn]:
    """Return every reply that can be trained on or scored, in corpus order."""
    return [
        Turn(dialogue, dialogue_index, position)
        for dialogue_index, dialogue in enumerate(dialogues)
        for position, utterance in enumerate(dialogue.utterances)
        if dialogue.is_turn(position) and utterance.text != UNDISCLOSED
    ]


def apply_default_persona(turns: Sequence[Turn], persona: str | None) -> list[Turn]:
    """Set `persona` (one fact per line) on the turns that have none, except in `both_speakers` dialogues."""
    facts = tuple((persona or "").splitlines())
    dialogues_without_persona = {
        turn.dialogue_index: turn.dialogue for turn in turns if facts and not turn.dialogue.persona
    }
    updated_dialogues = {
        index: replace(dialogue, persona=facts)
        for index, dialogue in dialogues_without_persona.items()
        if not dialogue.both_speakers
    }
    return [turn._replace(dialogue=updated_dialogues.get(turn.dialogue_index, turn.dialogue)) for turn in turns]


def hash_records(records: Iterable[Dialogue | EntailmentPair]) -> str:
    """Hash the content of `records`, independently of the file's path and format."""
    digest = hashlib.sha256()
    for record in records:
        digest.update(json.dumps(record.to_json()).encode())
    return digest.hexdigest()[:16]
