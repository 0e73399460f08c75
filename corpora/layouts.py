"""Parse the dialogue layouts of JSON files, tables and Hub datasets. Each layout is detected by its fields."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby
from typing import Any

from ..errors import InputError
from .character_cards import is_card, parse_card
from .files import Row, find_ignored_fields, format_excerpt, get_first_field, parse_fields, parse_list, parse_text
from .messages import MESSAGE_FIELDS, PERSONA_FIELDS, build_dialogue, parse_facts, parse_texts
from .records import Dialogue, Utterance
from .speakers import RoleResolver
from .utterance_rows import group_utterance_rows, is_utterance_header

MESSAGE_LIST_FIELDS = ("messages", "conversations", "conversation")
PROMPT_FIELDS = ("instruction", "prompt", "question", "query", "user", "input")
REPLY_FIELDS = ("output", "response", "answer", "completion", "reply", "assistant")
SYNTHETIC_CONVERSATION_FIELD = "best_generated_conversation"
SYNTHETIC_FIELDS = {SYNTHETIC_CONVERSATION_FIELD, "user_1_personas", "user_2_personas"}
TURN_ROW_FIELDS = {"personality", "history", "candidates", "conv_id", "utterance_idx"}
EXPECTED_DIALOGUE_FORMATS = (
    "`messages` JSON Lines, a table with the columns speaker and text, `Name: text` lines, a chat app's export, or "
    "another layout of docs/data.md"
)


def is_dialogue_header(names: set[str]) -> bool:
    return SYNTHETIC_CONVERSATION_FIELD in names or is_utterance_header(names) or is_prompt_header(names)


def is_prompt_header(names: set[str]) -> bool:
    return bool(names.intersection(PROMPT_FIELDS) and names.intersection(REPLY_FIELDS))


class LayoutReader:
    """A parser of rows in any supported layout.

    It counts skipped records per reason in `skip_counts`, and collects the names of unused fields in `ignored_fields`.
    """

    def __init__(self, skip_counts: Counter[str], character: str | None = None) -> None:
        self.skip_counts = skip_counts
        self.role_resolver = RoleResolver(character)
        self.ignored_fields: set[str] = set()

    def read_dialogues(self, rows: Iterable[Row]) -> Iterator[Dialogue]:
        """Yield the dialogues in `rows`. Layouts with one row per utterance or per turn are yielded last."""
        utterance_rows: list[Row] = []
        turn_rows: list[Row] = []
        for location, value in rows:
            fields = parse_fields(location, {"messages": value} if isinstance(value, list) else value)
            if not fields.keys().isdisjoint(SYNTHETIC_FIELDS):  # In a Hub dataset, an empty cell is null.
                self.ignored_fields |= find_ignored_fields(fields) - SYNTHETIC_FIELDS
                yield from self._parse_synthetic_persona_chat(location, fields)
            elif is_card(fields):
                yield from parse_card(location, fields, self.skip_counts, self.ignored_fields).build_dialogues()
            elif "utterances" in fields and "personality" in fields:
                self.ignored_fields |= find_ignored_fields(fields, ["utterances"], ["personality"])
                yield self._parse_transfertransfo(location, fields)
            elif fields.keys() >= {"personality", "history", "candidates"}:
                self.ignored_fields |= find_ignored_fields(fields) - TURN_ROW_FIELDS
                turn_rows.append((location, fields))
            elif "image_id" in fields and "dialog" in fields:
                self.ignored_fields |= find_ignored_fields(fields, ["image_id"], ["dialog"], ["summary"], ["caption"])
                yield self._parse_avsd(location, fields)
            elif is_utterance_header(set(fields)) and not isinstance(
                get_first_field(fields, MESSAGE_LIST_FIELDS), list
            ):
                utterance_rows.append((location, fields))
            elif get_first_field(fields, MESSAGE_LIST_FIELDS) is not None:
                yield self._parse_messages(location, fields)
            elif is_prompt_header(set(fields)):
                yield self._parse_prompt_and_reply(location, fields)
            else:
                raise InputError(
                    f"{location}: no dialogue among the fields {format_excerpt(list(fields))}; "
                    f"expected {EXPECTED_DIALOGUE_FORMATS}"
                )
        yield from group_utterance_rows(utterance_rows, self.role_resolver, self.skip_counts, self.ignored_fields)
        # PersonaChat with one row per turn: the rows of a conversation are TransferTransfo entries.
        for _, group in groupby(turn_rows, key=lambda row: (row[1].get("conv_id", row[0]), row[1]["personality"])):
            locations, entries = zip(*group, strict=True)
            yield self._parse_transfertransfo(
                locations[0], {"personality": entries[0]["personality"], "utterances": list(entries)}
            )

    def _parse_messages(self, location: str, fields: dict[str, Any]) -> Dialogue:
        """Parse a list of messages in the native, ShareGPT or OpenAI format."""
        dialogue_id = parse_text(location, fields["id"], "`id`") if "id" in fields else None
        message_rows = [
            (location, parse_fields(location, message))
            for message in parse_list(location, get_first_field(fields, MESSAGE_LIST_FIELDS), "`messages`")
        ]
        self.ignored_fields |= find_ignored_fields(
            fields, MESSAGE_LIST_FIELDS, PERSONA_FIELDS, ["id"], ["both_speakers"]
        )
        self.ignored_fields.update(*(find_ignored_fields(message, *MESSAGE_FIELDS) for _, message in message_rows))
        dialogue = build_dialogue(
            message_rows,
            parse_facts(location, get_first_field(fields, PERSONA_FIELDS)),
            dialogue_id,
            self.role_resolver,
            self.skip_counts,
        )
        has_both_speakers = fields.get("both_speakers", False)
        if type(has_both_speakers) is not bool:
            raise InputError(
                f"{location}: `both_speakers` must be true or false, found {format_excerpt(has_both_speakers)}"
            )
        if has_both_speakers and dialogue.persona:
            raise InputError(f"{location}: `both_speakers` cannot be combined with a persona; remove one of them")
        return replace(dialogue, both_speakers=has_both_speakers)

    def _parse_prompt_and_reply(self, location: str, fields: dict[str, Any]) -> Dialogue:
        """Parse a single exchange. Alpaca's `input` is appended to its `instruction`."""
        self.ignored_fields |= find_ignored_fields(fields, PROMPT_FIELDS, REPLY_FIELDS, PERSONA_FIELDS, ["input"])
        prompt_fields = dict.fromkeys([next(name for name in PROMPT_FIELDS if name in fields), "input"])
        query = "\n".join(parse_text(location, fields.get(name, ""), "the prompt") for name in prompt_fields).strip()
        utterances = (
            Utterance("user", query),
            Utterance("assistant", parse_text(location, get_first_field(fields, REPLY_FIELDS), "the reply")),
        )
        return Dialogue(tuple(parse_facts(location, get_first_field(fields, PERSONA_FIELDS))), utterances)

    def _parse_transfertransfo(self, location: str, fields: dict[str, Any]) -> Dialogue:
        """Parse a TransferTransfo dialogue. Each entry repeats the history, and its last candidate is the reference."""
        utterances: list[Utterance] = []
        for entry in parse_list(location, fields["utterances"], "`utterances`"):
            turn = parse_fields(location, entry)
            history = parse_texts(location, turn.get("history"), "`history`")
            candidates = parse_texts(location, turn.get("candidates"), "`candidates`")
            if not history or not candidates:
                raise InputError(f"{location}: an entry has no history or no candidates; fix or remove it")
            for index in range(min(len(utterances), len(history) - 1), len(history)):
                utterances.append(Utterance("user" if (len(history) - index) % 2 else "assistant", history[index]))
            utterances.append(Utterance("assistant", candidates[-1], candidates))
        return Dialogue(tuple(parse_facts(location, fields["personality"])), tuple(utterances))

    def _parse_synthetic_persona_chat(self, location: str, fields: dict[str, Any]) -> Iterator[Dialogue]:
        """Parse a Synthetic-Persona-Chat conversation. Both speakers have a persona, so it yields two dialogues."""
        conversation = parse_text(location, fields.get(SYNTHETIC_CONVERSATION_FIELD, ""), "the conversation")
        lines = [line for line in conversation.splitlines() if line.strip()]
        matches = [match for line in lines if (match := re.match(r"\W*user ([12])\W*?:\**(.*)", line, re.IGNORECASE))]
        self.skip_counts["lines without a speaker"] += len(lines) - len(matches)
        for speaker_id in "12":
            persona = parse_facts(
                location,
                parse_text(location, fields.get(f"user_{speaker_id}_personas", ""), f"user {speaker_id}'s persona"),
            )
            utterances = (
                Utterance("assistant" if match[1] == speaker_id else "user", match[2].strip()) for match in matches
            )
            yield Dialogue(tuple(persona), tuple(utterances))

    def _parse_avsd(self, location: str, fields: dict[str, Any]) -> Dialogue:
        """Parse a DSTC7-AVSD dialogue. The persona is the sentences of the video's summary and caption."""
        background = [parse_text(location, fields.get(key, ""), f"`{key}`") for key in ("summary", "caption")]
        utterances = [
            Utterance(role, parse_text(location, parse_fields(location, turn).get(key), f"`{key}`"))
            for turn in parse_list(location, fields["dialog"], "`dialog`")
            for role, key in (("user", "question"), ("assistant", "answer"))
        ]
        persona = [sentence for text in background for sentence in re.split(r"(?<=[.!?])\s+", text)]
        return Dialogue(tuple(persona), tuple(utterances), parse_text(location, fields["image_id"], "`image_id`"))
