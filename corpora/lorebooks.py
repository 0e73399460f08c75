"""Parse lorebooks: a card's `character_book`, SillyTavern's world info, and NovelAI's, Agnai's and RisuAI's exports."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from ..models.personas import MAX_FACTS
from .files import get_first_field, parse_fields, parse_list, parse_text

CONTENT_FIELDS = ("content", "text", "entry")
KEY_FIELDS = ("keys", "key", "keywords")
DECORATOR = re.compile(r"(?m)^[ \t]*@@(?P<fallback>@?)(?P<name>\w*)(?P<value>.*)\n?")
SUPPORTED_DECORATORS = {"activate", "dont_activate", "is_greeting"}
REGEX_LITERAL = re.compile(r"/(.+)/[a-z]*")
# Negative lookarounds, group prefixes, escapes, classes, counts and optional characters.
NONLITERAL_REGEX_SYNTAX = re.compile(r"\(\?<?![^)]*\)|\(\?[a-z]*[:=)]|\\.|\[[^\]]*\]|\{[\d,]+\}|\w[?*]")
MAX_KEY_LENGTH = 200  # Characters. A longer key is not a topic.
REPEATED_KEY_COUNT = 3  # The keys that label every fact of an entry. The others label only its first.


class LorebookEntry(NamedTuple):
    keys: list[str]
    content: str


def find_lorebook(value: Any) -> dict[str, Any] | None:
    """Return the object with the `entries` of the standalone lorebook `value`, or `None` if it is not one."""
    if not isinstance(value, dict):
        return None
    if value.get("type") == "risu":
        return {"entries": value.get("data")}
    lorebook = value.get("data") if str(value.get("spec")).startswith("lorebook") else value
    return lorebook if isinstance(lorebook, dict) and "entries" in lorebook else None


def parse_lorebook(location: str, value: Any, skip_counts: Counter[str]) -> Iterator[LorebookEntry]:
    """Yield the entries of the lorebook `value` that can be activated, without their decorators."""
    entries = parse_fields(location, value).get("entries", [])
    entries = list(entries.values()) if isinstance(entries, dict) else parse_list(location, entries, "`entries`")
    if len(entries) > MAX_FACTS:
        raise InputError(f"{location}: {len(entries):,} lorebook entries, and the limit is {MAX_FACTS:,}; remove some")
    for entry_number, entry in enumerate(entries, 1):
        entry_location = f"{location}, lorebook entry {entry_number}"
        fields = parse_fields(entry_location, entry)
        content = parse_text(entry_location, get_first_field(fields, CONTENT_FIELDS) or "", "the content")
        if _is_enabled(fields) and _can_activate(_parse_decorators(content)):
            yield LorebookEntry(_parse_keys(entry_location, fields), DECORATOR.sub("", content))
        else:
            skip_counts["disabled lorebook entries"] += 1


def label_facts(facts: Sequence[str], keys: Sequence[str]) -> Iterator[str]:
    """Prefix each of an entry's `facts` with the `keys` that it lacks, since retrieval scores a fact's own text."""
    for index, fact in enumerate(facts):
        fact_words = _extract_words(fact)
        missing_keys = [
            key for key in (keys[:REPEATED_KEY_COUNT] if index else keys) if _extract_words(key) - fact_words
        ]
        # Final punctuation in a key would split the label from its fact.
        label = re.sub(r"[.!?]+(?=\W|$)", "", ", ".join(missing_keys))
        yield f"{label}: {fact}" if label else fact


def _extract_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))


def _is_enabled(fields: dict[str, Any]) -> bool:
    """Return whether an entry is enabled. In a card, SillyTavern's `probability` is under `extensions`."""
    extensions = fields.get("extensions")
    settings = fields | (parse_fields("", extensions) if isinstance(extensions, dict) else {})
    has_zero_probability = settings.get("probability") == 0 and settings.get("useprobability", True)
    return bool(fields.get("enabled", True)) and not fields.get("disable") and not has_zero_probability


def _parse_decorators(content: str) -> dict[str, str]:
    """Return the first value of each supported decorator. A fallback applies if none before it in its chain does."""
    decorators: dict[str, str] = {}
    is_chain_resolved = False
    for decorator in DECORATOR.finditer(content):
        if decorator["fallback"] and is_chain_resolved:
            continue
        is_chain_resolved = decorator["name"] in SUPPORTED_DECORATORS
        if is_chain_resolved:
            decorators.setdefault(decorator["name"], decorator["value"].strip())
    return decorators


def _can_activate(decorators: dict[str, str]) -> bool:
    """Return whether `decorators` let an entry match in a chat that starts with the first greeting."""
    needs_other_greeting = re.fullmatch(r"[1-9]\d*", decorators.get("is_greeting", ""))
    return "activate" in decorators or not ("dont_activate" in decorators or needs_other_greeting)


def _parse_keys(location: str, fields: dict[str, Any]) -> list[str]:
    """Return an entry's distinct primary keys. A regular expression is reduced to its literal alternatives."""
    values = get_first_field(fields, KEY_FIELDS) or []
    values = values.split(",") if isinstance(values, str) else parse_list(location, values, "the keys")
    keys = []
    for key in (parse_text(location, value, "a key") for value in values if value):
        if len(key) > MAX_KEY_LENGTH:
            continue
        if (literal := REGEX_LITERAL.fullmatch(key)) or fields.get("use_regex"):
            pattern = NONLITERAL_REGEX_SYNTAX.sub(_replace_regex_syntax, literal[1] if literal else key)
            keys += re.sub(r"[()^$.*+?]", "", pattern).split("|")
        else:
            keys.append(key)
    return list(dict.fromkeys(" ".join(key.split()) for key in keys if key.strip()))


def _replace_regex_syntax(syntax: re.Match[str]) -> str:
    """Return a space for a word separator, the first letter of a class such as `[Dd]`, and otherwise nothing."""
    if syntax[0] in (r"\s", r"\W"):
        return " "
    return syntax[0][1] if re.fullmatch(r"\[[\w ]+\]", syntax[0]) else ""
