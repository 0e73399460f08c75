"""Read character descriptions: character cards, lorebooks and plain-text personas."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from ..models.personas import extract_facts
from .card_examples import Example, ExampleParser
from .card_files import is_card_file, read_card_file
from .card_macros import MacroExpander
from .files import (
    MAX_PERSONA_LENGTH,
    find_ignored_fields,
    is_json,
    log_ignored_input,
    parse_fields,
    parse_list,
    parse_text,
    read_json_rows,
    read_lines,
    validate_text_length,
)
from .lorebooks import find_lorebook, label_facts, parse_lorebook
from .records import Dialogue, Utterance

# A field's name in V1 to V3, then in Pygmalion and text-generation-webui. An export may repeat it under several.
NAME_FIELDS = ("nickname", "name", "char_name", "bot")
USER_NAME_FIELDS = ("your_name", "user")
DESCRIPTION_FIELDS = ("description", "personality", "char_persona", "context", "scenario", "world_scenario")
GREETING_FIELDS = ("first_mes", "char_greeting", "greeting")
EXAMPLE_FIELDS = ("mes_example", "example_dialogue")
TEXT_FIELDS = (*NAME_FIELDS, *USER_NAME_FIELDS, *DESCRIPTION_FIELDS, *GREETING_FIELDS, *EXAMPLE_FIELDS)
SUPPORTED_FIELDS = {*TEXT_FIELDS, "alternate_greetings", "character_book"}
# A dataset's record may describe its character beside one of these.
CONVERSATION_FIELDS = ("messages", "conversations", "conversation", "text", "response", "output", "answer", "reply")
MARKUP = re.compile(r"(?i)\*\*|^#+ |</?(?:b|i|u|p|em|strong)>")  # Bold, heading and HTML markup.
USER_IN_FACTS = "the visitor"
USER_IN_UTTERANCES = "friend"
UNNAMED_CHARACTER = "the character"
MAX_DIALOGUE_COUNT = 1000  # Greetings and examples. Each dialogue repeats the persona.


@dataclass
class CharacterProfile:
    """A character description. `greetings` are alternative first messages, and `examples` are sample dialogues."""

    facts: list[str]
    greetings: list[str] = field(default_factory=list)
    examples: list[tuple[Utterance, ...]] = field(default_factory=list)
    name: str | None = None  # Set for character cards only.

    def build_dialogues(self) -> Iterator[Dialogue]:
        """Build one dialogue per greeting and per example, each with `facts` as its persona."""
        greeting_utterances = [(Utterance("assistant", greeting),) for greeting in self.greetings]
        return (Dialogue(tuple(self.facts), utterances) for utterances in [*greeting_utterances, *self.examples])


def is_card(value: Any, content_fields: Iterable[str] = (*GREETING_FIELDS, *EXAMPLE_FIELDS)) -> bool:
    """Return whether `value` declares itself a card, or has a name and one of `content_fields` but no conversation."""
    if not isinstance(value, dict):
        return False
    if str(value.get("spec")).startswith("chara_card") or "first_mes" in value:
        return True
    keys = value.keys()
    return (
        not keys.isdisjoint(content_fields)
        and not keys.isdisjoint(NAME_FIELDS)
        and keys.isdisjoint(CONVERSATION_FIELDS)
    )


def parse_card(location: str, value: Any, skip_counts: Counter[str], ignored_fields: set[str]) -> CharacterProfile:
    """Parse the character card `value`. Its facts are its descriptions, followed by its lorebook's entries."""
    top_level_fields = parse_fields(location, value)
    card = parse_fields(location, top_level_fields.get("data", top_level_fields))
    ignored_fields.update(find_ignored_fields(card) - SUPPORTED_FIELDS)
    names = _parse_distinct_texts(location, card, NAME_FIELDS)
    name = next(iter(names), None)
    expander = MacroExpander(location, name or UNNAMED_CHARACTER, skip_counts)
    example_parser = ExampleParser(names, _parse_distinct_texts(location, card, USER_NAME_FIELDS), skip_counts)

    facts: list[str] = []
    examples: list[Example] = []
    for description in _parse_distinct_texts(location, card, DESCRIPTION_FIELDS):
        lines, embedded_examples = example_parser.split_description(expander.expand_macros(description))
        facts += _clean_fact_lines(lines, expander)
        examples += embedded_examples
    for entry in parse_lorebook(location, card.get("character_book") or {}, skip_counts):
        lines = _clean_fact_lines(expander.expand_macros(entry.content).splitlines(), expander)
        keys = _clean_fact_lines(map(expander.expand_macros, entry.keys), expander)
        facts += label_facts(_split_facts(location, lines), keys)
    validate_text_length(location, "\n".join(facts), "the persona", MAX_PERSONA_LENGTH)

    greetings = [
        expander.substitute_names(expander.expand_macros(greeting), USER_IN_UTTERANCES)
        for greeting in _parse_greetings(location, card)
    ]
    for text in _parse_distinct_texts(location, card, EXAMPLE_FIELDS):
        examples += example_parser.parse_examples(expander.expand_macros(text))
    if (dialogue_count := len(greetings) + len(examples)) > MAX_DIALOGUE_COUNT:
        raise InputError(
            f"{location}: the card has {dialogue_count:,} greetings and examples, and the limit is "
            f"{MAX_DIALOGUE_COUNT:,}; move the examples to a file of dialogues"
        )
    example_utterances = [
        tuple(Utterance(role, expander.substitute_names(text, USER_IN_UTTERANCES)) for role, text in example)
        for example in examples
    ]
    return CharacterProfile(facts, list(filter(None, greetings)), example_utterances, name)


def read_character(source: str | Path) -> CharacterProfile:
    """Read a character card, a lorebook, or a text file with one fact or paragraph per line.

    A card's facts are split into sentences, and start with the character's name.
    """
    path = Path(source)
    skip_counts: Counter[str] = Counter()
    ignored_fields: set[str] = set()
    if is_card_file(path):
        profile = parse_card(str(path), read_card_file(path), skip_counts, ignored_fields)
    elif is_json(path) or path.suffix.lower() == ".json":
        profile = parse_card(str(path), _read_json_card(path), skip_counts, ignored_fields)
    else:
        profile = CharacterProfile(list(read_persona_lines(path)))
    facts = _split_facts(str(path), profile.facts, profile.name)
    if not facts:
        raise InputError(f"{path}: contains no facts; add a description or enable a lorebook entry")
    log_ignored_input(source, skip_counts, ignored_fields)
    return replace(profile, facts=facts) if profile.name else profile


def read_persona_lines(path: Path) -> Iterator[str]:
    """Yield the non-blank lines of `path`, and raise an `InputError` once they exceed `MAX_PERSONA_LENGTH`."""
    persona_length = 0
    for line in filter(None, map(str.strip, read_lines(path))):
        persona_length += len(line)
        if persona_length > MAX_PERSONA_LENGTH:
            raise InputError(f"{path}: the persona exceeds {MAX_PERSONA_LENGTH:,} characters; shorten it")
        yield line


def _read_json_card(path: Path) -> Any:
    """Return the card in `path`. A standalone lorebook is returned as the `character_book` of an unnamed card."""
    (_, value), *extra_rows = islice(read_json_rows(path), 2)
    if not extra_rows and (lorebook := find_lorebook(value)):
        return {"character_book": lorebook}
    if extra_rows or not (is_card(value) or is_card(value, DESCRIPTION_FIELDS)):
        raise InputError(f"{path}: the JSON is not a character card; provide a card, a lorebook, or one fact per line")
    return value


def _parse_distinct_texts(location: str, card: dict[str, Any], names: Iterable[str]) -> list[str]:
    """Return the distinct non-empty values of the fields `names` of `card`."""
    texts = (parse_text(location, card.get(name, ""), f"`{name}`") for name in names)
    return list(filter(None, dict.fromkeys(texts)))


def _parse_greetings(location: str, card: dict[str, Any]) -> list[str]:
    """Return the first greeting and the alternate ones, which some editors save as a single string."""
    alternates = card.get("alternate_greetings", [])
    values = [alternates] if isinstance(alternates, str) else parse_list(location, alternates, "`alternate_greetings`")
    alternate_greetings = (parse_text(location, value, "a greeting") for value in values if value)
    return list(chain(_parse_distinct_texts(location, card, GREETING_FIELDS), alternate_greetings))


def _clean_fact_lines(lines: Iterable[str], expander: MacroExpander) -> list[str]:
    """Return the non-empty `lines`, with names substituted and markup removed."""
    cleaned_lines = (MARKUP.sub("", expander.substitute_names(line, USER_IN_FACTS)).strip() for line in lines)
    return list(filter(None, cleaned_lines))


def _split_facts(location: str, lines: list[str], name: str | None = None) -> list[str]:
    try:
        return extract_facts(lines, name)
    except ValueError as error:
        raise InputError(f"{location}: {error}; shorten it") from None
