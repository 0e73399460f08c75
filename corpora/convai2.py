"""Read ConvAI2 text files: numbered lines of persona facts and of `query <tab> reply [<tab><tab> candidates]`."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from .files import format_excerpt, read_lines
from .records import Dialogue, Utterance

LINE_PATTERN = re.compile(r"\s*(\d{1,9}) (?:(your|partner['’]s) persona:)?(.*)", re.IGNORECASE)


def is_convai2(first_line: str) -> bool:
    match = LINE_PATTERN.match(first_line.replace("\xa0", " "))
    return match is not None and (match[2] is not None or "\t" in first_line)


def read_convai2(path: Path) -> Iterator[Dialogue]:
    """Yield the dialogues in `path`. The partner's persona is dropped."""
    persona: list[str] = []
    utterances: list[Utterance] = []
    previous_id = 0
    for line_number, line in enumerate(read_lines(path), 1):
        if not line.strip():
            continue
        match = LINE_PATTERN.match(line.replace("\xa0", " "))
        if match is None:
            raise InputError(
                f"{path}, line {line_number}: a ConvAI2 line must start with a number, found {format_excerpt(line)}"
            )
        line_id = int(match[1])
        persona_owner = match[2]
        text = match[3]
        if line_id not in (1, previous_id + 1):
            raise InputError(
                f"{path}, line {line_number}: numbered {line_id} after {previous_id}; "
                "number the lines of each dialogue consecutively from 1"
            )
        if line_id == 1 and previous_id:
            yield Dialogue(tuple(persona), tuple(utterances))
            persona = []
            utterances = []
        previous_id = line_id
        if persona_owner is None:
            query, reply, reward, candidates, *extra_fields = (
                field.strip() for field in [*text.split("\t"), "", "", ""]
            )
            if not reply or reward or any(extra_fields):
                raise InputError(
                    f"{path}, line {line_number}: "
                    "expected a query, a tab and a reply, then two tabs before any candidates"
                )
            # Candidates are other turns' replies, so each occurs about 20 times. Interning stores one copy.
            distractors = tuple(sys.intern(candidate.strip()) for candidate in candidates.split("|") if candidate)
            utterances += [Utterance("user", query), Utterance("assistant", reply, distractors)]
        elif persona_owner.lower() == "your":
            persona.append(text)
    yield Dialogue(tuple(persona), tuple(utterances))
