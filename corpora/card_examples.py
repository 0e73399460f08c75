"""Parse the example dialogues of a character card, whose macros are already expanded."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise

from .card_macros import CHARACTER, USER

Example = list[tuple[str, str]]  # The role and the text of each utterance.
EXAMPLE_SEPARATOR = re.compile(r"(?i)<START>|\bEND_OF_DIALOG\b")
LABELED_LINE = re.compile(r"[ \t]*\*{0,2}(?P<label>[^\s:*][^:*]{0,99}?)(?:\*\*)? ?:(?:\*\*(?=\s))?(?P<text>.*)")
SPEAKER_NAME = re.compile(r"\{*[^\W\d][\w.'’-]*(?: [\w.'’-]+){0,2}\}*")
USER_LABELS = (USER, "user", "you", "anon")


@dataclass
class ExampleLine:
    source: str
    label: str = ""  # The casefolded text before a colon.
    text: str = ""  # The text after that colon.
    role: str | None = None  # Set if `label` is a speaker.


class ExampleParser:
    """A parser of `Speaker: text` lines. A speaker is a placeholder, or one of `character_names` or `user_names`."""

    def __init__(self, character_names: Iterable[str], user_names: Iterable[str], skip_counts: Counter[str]) -> None:
        character_labels = [label for name in character_names for label in (name, *name.split())]
        self.roles = {label.casefold(): "user" for label in (*USER_LABELS, *user_names) if label}
        self.roles |= {label.casefold(): "assistant" for label in (CHARACTER, *character_labels) if label}
        self.skip_counts = skip_counts

    def parse_examples(self, text: str) -> list[Example]:
        """Parse a field of examples. A line without a speaker continues the previous utterance."""
        examples = []
        for block in EXAMPLE_SEPARATOR.split(text):
            lines = self._parse_lines(block)
            _assign_other_speakers(lines)
            start_index = next((index for index, line in enumerate(lines) if line.role), len(lines))
            skipped_lines = [line for line in lines[:start_index] if line.source.strip()]
            self.skip_counts["example lines without a speaker"] += len(skipped_lines)
            examples.append(_join_utterances(lines[start_index:]))
        return list(filter(None, examples))

    def split_description(self, text: str) -> tuple[list[str], list[Example]]:
        """Return the lines of the description `text` that state facts, and the examples embedded in it.

        An example starts after a separator, or at a user's line that the character answers. The answers are also
        facts, since an author may describe a character entirely by an interview.
        """
        fact_lines = []
        examples = []
        for block_index, block in enumerate(EXAMPLE_SEPARATOR.split(text)):
            lines = self._parse_lines(block)
            start_index = 0 if block_index else _find_first_exchange(lines)
            fact_lines += [line.source for line in lines[:start_index]]
            example_lines = []
            role = None
            for line in lines[start_index:]:
                resumes_description = not line.source.strip() or line.source.lstrip().startswith("[")
                role = line.role or (None if resumes_description else role)
                if role:
                    example_lines.append(line)
                if role != "user":
                    fact_lines.append(line.text if line.role else line.source)
            examples.append(_join_utterances(example_lines))
        return fact_lines, list(filter(None, examples))

    def _parse_lines(self, block: str) -> list[ExampleLine]:
        lines = [ExampleLine(source) for source in block.strip().splitlines()]
        for line in lines:
            if match := LABELED_LINE.match(line.source):
                line.label = match["label"].casefold()
                line.text = match["text"]
                line.role = self.roles.get(line.label)
        return lines


def _assign_other_speakers(lines: list[ExampleLine]) -> None:
    """Assign the user's role to an unknown name that the character answers, unless it follows the user's own line."""
    labeled_lines = [line for line in lines if line.role or SPEAKER_NAME.fullmatch(line.label)]
    previous_role = None
    other_speakers = set()
    for line, next_line in pairwise(labeled_lines):
        if not line.role and previous_role != "user" and next_line.role == "assistant":
            other_speakers.add(line.label)
        previous_role = line.role or previous_role
    for line in labeled_lines:
        if line.label in other_speakers:
            line.role = "user"


def _find_first_exchange(lines: list[ExampleLine]) -> int:
    """Return the index of the first user's line whose next speaker is the character, or else `len(lines)`."""
    speakers = [(index, line.role) for index, line in enumerate(lines) if line.role]
    exchange_indices = (
        index for (index, role), (_, next_role) in pairwise(speakers) if (role, next_role) == ("user", "assistant")
    )
    return next(exchange_indices, len(lines))


def _join_utterances(lines: list[ExampleLine]) -> Example:
    """Join each line that has a role with the lines up to the next one. The first line has a role."""
    utterances: list[tuple[str, list[str]]] = []
    for line in lines:
        if line.role:
            utterances.append((line.role, [line.text]))
        else:
            utterances[-1][1].append(line.source)
    return [(role, "\n".join(texts)) for role, texts in utterances]
