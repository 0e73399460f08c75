"""Build a dialogue from messages in the native, ShareGPT or OpenAI format, or from utterance rows."""

import re
from collections import Counter
from collections.abc import Iterable
from typing import Any

from ..errors import InputError
from .files import Row, format_excerpt, get_first_field, parse_list, parse_text
from .records import Dialogue, Utterance
from .speakers import RoleResolver

ROLE_FIELDS = ("role", "from", "speaker", "character", "author", "sender", "name")
TEXT_FIELDS = ("content", "text", "utterance", "message", "line", "value")
PERSONA_FIELDS = (
    *("persona", "system", "system_prompt", "personality", "personas", "personalities", "persona_facts"),
    *("assistant_persona", "bot_persona", "character_persona", "char_persona", "self_persona", "your_persona"),
    *("system_message", "system_instruction", "systemprompt", "systemmessage"),
)
MESSAGE_FIELDS = (
    ROLE_FIELDS,
    TEXT_FIELDS,
    ["candidates"],
    ["weight"],
    ["tool_calls"],
    ["tool_call_id"],
    ["function_call"],
)
# ECMA-48 control sequences such as colors, operating system commands such as hyperlinks, and other escapes.
ESCAPE_SEQUENCE_PATTERN = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\)|[ -/]*[0-~])")


def remove_escape_sequences(text: str) -> str:
    return ESCAPE_SEQUENCE_PATTERN.sub("", text)


def parse_facts(location: str, persona: Any) -> list[str]:
    """Split `persona`, which is a string, a list of strings or `None`, into one fact per line."""
    parts = persona if isinstance(persona, list) else [] if persona is None else [persona]
    return [line for part in parts for line in parse_text(location, part, "the persona").splitlines()]


def parse_texts(location: str, values: Any, description: str) -> tuple[str, ...]:
    return tuple(
        parse_text(location, value, f"each of {description}") for value in parse_list(location, values, description)
    )


def build_dialogue(
    messages: Iterable[Row],
    persona: list[str],
    dialogue_id: str | None,
    role_resolver: RoleResolver,
    skip_counts: Counter[str],
) -> Dialogue:
    """Build a dialogue from `messages`. System messages extend `persona`, and tool messages are skipped."""
    facts = list(persona)
    utterances = []
    for location, fields in messages:
        content = get_first_field(fields, TEXT_FIELDS)
        is_tool_call = not content and ("tool_calls" in fields or "function_call" in fields)
        if is_tool_call or fields.get("role") in ("tool", "function"):
            skip_counts["messages to or from tools"] += 1
            continue
        role = role_resolver.resolve_role(location, get_first_field(fields, ROLE_FIELDS))
        if isinstance(content, list):  # Chat APIs allow a list of content parts.
            parts = [part.get("text") if isinstance(part, dict) else part for part in content]
            content = "\n".join(parse_text(location, part, "each part of a message") for part in parts)
        text = parse_text(location, content, "a message's content")
        if role == "system":
            facts += text.splitlines()
        else:
            candidates = parse_texts(location, fields.get("candidates") or [], "`candidates`")
            utterances.append(Utterance(role, text, candidates, parse_weight(location, fields.get("weight", ""))))
    return Dialogue(tuple(facts), tuple(utterances), dialogue_id)


def parse_weight(location: str, weight: Any) -> bool:
    """Return whether a message with this `weight` is a training target. With weight 0, it is history only."""
    if weight not in (0, 1, "0", "1", "0.0", "1.0", ""):
        raise InputError(
            f"{location}: a message's `weight` must be 0 or 1, found {format_excerpt(weight)}; fix or remove it"
        )
    return weight not in (0, "0", "0.0")
