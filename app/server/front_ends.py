"""Convert a request's messages to the model's conversation, without the prompts that SillyTavern adds to them."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile

from ...models.personas import NOT_ABBREVIATION, extract_facts
from ...models.tokenization_utils import Conversation, build_system_message
from .schemas import Message

SYSTEM_ROLES = ("system", "developer")
DIALOGUE_ROLES = ("user", "assistant")
EXAMPLE_NAMES = ("example_user", "example_assistant")
EXAMPLE_SEPARATOR = "<start>"
NAME = r".{1,100}?"
# After `between`, a group chat may list all of its members.
MAIN_PROMPT_PATTERN = re.compile(
    rf"\s*Write (?P<character>{NAME})'s next reply in a fictional chat between (?:(?P=character)|.{{1,500}}?)"
    rf" and (?P<user>{NAME})(?:\.{NOT_ABBREVIATION}(?!\S)|$)",
    re.MULTILINE,
)
# Dividers and nudges. Other bracketed lines are facts, since cards list traits in brackets.
UTILITY_PROMPT_PATTERN = re.compile(r"\[(?:Example Chat|(?:Start a new|Write|Continue) .*)\]")
GROUP_PROMPT_PATTERN = re.compile(rf"\[Write the next reply only as (?P<character>{NAME})\.\]|\[Start a new group chat")
SPEAKER_PREFIX_PATTERN = re.compile(rf"({NAME}): ")
USER_PERSONA_LABEL = "About me:"  # It is in the first person, so that retrieval finds the message in a long chat.


@dataclass
class Participants:
    """The names that SillyTavern's prompts give. `user` has SillyTavern's default if they give none."""

    character: str | None = None
    user: str = "User"
    is_group: bool = False


def build_conversation(messages: Sequence[Message], default_facts: Sequence[str]) -> Conversation:
    """Return one system message with the persona, followed by the user and assistant messages.

    The persona is `default_facts` if no system message before the dialogue has a fact. Later ones are appended to it.
    """
    messages = [message for message in messages if message.name not in EXAMPLE_NAMES]
    system_texts = [message.text for message in messages if message.role in SYSTEM_ROLES]
    leading_count = len(list(takewhile(lambda message: message.role in SYSTEM_ROLES, messages)))
    participants = find_participants(system_texts)
    leading_lines: list[str] = []
    later_lines: list[str] = []
    history = []
    for index, text in enumerate(system_texts):
        lines = extract_persona_lines(text, participants)
        if index > 0 and lines and is_user_persona(lines, participants):
            history.append({"role": "user", "content": " ".join([USER_PERSONA_LABEL, *lines])})
        else:
            (leading_lines if index < leading_count else later_lines).extend(lines)
    if leading_lines and participants.character:
        leading_lines = extract_facts(leading_lines, participants.character)
    history += [convert_utterance(message, participants) for message in messages if message.role in DIALOGUE_ROLES]
    return [build_system_message([*(leading_lines or default_facts), *later_lines]), *history]


def find_participants(system_texts: Sequence[str]) -> Participants:
    participants = Participants()
    for text in system_texts:
        if main_prompt := MAIN_PROMPT_PATTERN.match(text):
            participants.character = main_prompt["character"].strip()
            participants.user = main_prompt["user"].strip()
        elif group_prompt := GROUP_PROMPT_PATTERN.match(text):
            participants.character = group_prompt["character"] or participants.character
            participants.is_group = True
    return participants


def extract_persona_lines(text: str, participants: Participants) -> list[str]:
    """Return the lines of a system message, without prompts and without the example dialogues of a description."""
    if main_prompt := MAIN_PROMPT_PATTERN.match(text):
        text = text[main_prompt.end() :]
    speaker_prefixes = (f"{participants.user}:", f"{participants.character}:")
    has_examples = False
    lines = []
    for line in filter(None, map(str.strip, text.splitlines())):
        if line.lower() == EXAMPLE_SEPARATOR:
            has_examples = True
        elif not (UTILITY_PROMPT_PATTERN.fullmatch(line) or (has_examples and line.startswith(speaker_prefixes))):
            lines.append(line)
    return lines


def is_user_persona(lines: Sequence[str], participants: Participants) -> bool:
    """Return whether `lines` start with the user's name, and name the character only as a possessive, if at all.

    SillyTavern sends the user's persona as a system message that has no marker.
    """
    user = re.escape(participants.user)
    introduction = r"(?:my name is |i am |i['’]m |name: ?)"
    starts_with_user = re.match(rf"(?i)\W*(?:the user|{introduction}?(?-i:{user}))(?!\w)", lines[0])
    if not (starts_with_user and participants.character):
        return bool(starts_with_user)
    return not re.search(rf"(?<!\w){re.escape(participants.character)}(?!\w|['’]s)", "\n".join(lines))


def convert_utterance(message: Message, participants: Participants) -> dict[str, str]:
    """Remove the character's name prefix. Another group member's message gets the role `user`, and keeps its prefix."""
    text = message.text
    if message.role == "assistant" and participants.character:
        if text.startswith(character_prefix := f"{participants.character}: "):
            return {"role": "assistant", "content": text.removeprefix(character_prefix)}
        if participants.is_group and SPEAKER_PREFIX_PATTERN.match(text):
            return {"role": "user", "content": text}
    return {"role": message.role, "content": text}
