"""Read transcripts, in which each utterance starts with its speaker: `Name: text`."""

import logging
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError
from .files import HEADER_SEARCH_LINES, Row, format_excerpt, read_lines
from .messages import remove_escape_sequences
from .speakers import EXTENSION, ROLE_ALIASES, normalize_name, remove_extension

logger = logging.getLogger(__name__)

MAX_NAME_WORDS = 3  # A longer label is a name only if its first and last words are capitalized, or if it recurs.
LABELED_LINE_PATTERN = re.compile(
    r"(?P<indent>\s*+)"
    r"(?:[\[(]?\d\d?:\d\d(?::\d\d)?[\])]?\s)?"  # A time code.
    r"\**+(?P<at_sign>@?)"
    r"(?P<name>[^\W\d][^:：,，;!?。()\[\]{}<>*\"“”=|\t]{0,39}?)"
    rf"\**+(?P<extension>(?:{EXTENSION}){{0,3}})\**+\s?"
    r"(?!(?<=\d):\d)[:：](?![/\\)])"  # Not the colon of a time, a URL, a path or an emoticon.
    r"(?:\*+(?=\s|$))?\s*(?P<text>.*)"
)
DIRECTION_PATTERN = re.compile(r"[\[(].*[\])]")


class TranscriptLine(NamedTuple):
    line_number: int
    paragraph_index: int
    text: str
    label_match: re.Match[str] | None  # The label before a colon is either a speaker or the start of a sentence.
    is_paragraph_start: bool

    @property
    def label(self) -> str | None:
        return normalize_name(remove_extension(self.label_match["name"])) if self.label_match else None


def read_log_lines(path: Path) -> Iterator[str]:
    """Yield the lines of `path` without the color codes that a terminal log has around its speakers."""
    return map(remove_escape_sequences, read_lines(path))


def read_leading_lines(path: Path) -> list[str]:
    return [line[:1000] for line in islice(filter(str.strip, read_log_lines(path)), HEADER_SEARCH_LINES)]


def is_transcript(path: Path) -> bool:
    """Return whether most leading lines start with a label, and there are at least two labels."""
    lines = read_leading_lines(path)
    labels = [match["name"] for line in lines if (match := LABELED_LINE_PATTERN.match(line))]
    return 2 * len(labels) > len(lines) and len(set(labels)) > 1


def read_transcript(path: Path, character: str | None, skip_counts: Counter[str]) -> Iterator[Row]:
    """Read a transcript as utterance rows.

    A blank line separates dialogues, unless one follows every utterance. A line without a speaker continues the
    previous utterance.
    """
    lines = list(read_transcript_lines(path))
    speakers = find_speakers(path, lines, character)
    utterances: list[tuple[TranscriptLine, str, list[str]]] = []
    for line in lines:
        if (match := line.label_match) and line.label in speakers:
            utterances.append((line, match["name"] + match["extension"], [match["text"].strip()]))
        elif (
            utterances
            and utterances[-1][0].paragraph_index == line.paragraph_index
            and not DIRECTION_PATTERN.fullmatch(line.text)
        ):
            utterances[-1][2].append(line.text)
        else:
            skip_counts["lines without a speaker"] += 1
    is_double_spaced = len({line.paragraph_index for line, _, _ in utterances}) == len(utterances)
    for line, speaker, texts in utterances:
        scene_index = 0 if is_double_spaced else line.paragraph_index
        yield f"{path}, line {line.line_number}", {"scene": scene_index, "speaker": speaker, "text": "\n".join(texts)}


def read_transcript_lines(path: Path) -> Iterator[TranscriptLine]:
    """Yield the non-blank lines of `path`."""
    paragraph_index = 0
    is_paragraph_start = True
    for line_number, line in enumerate(read_log_lines(path), 1):
        if text := line.strip():
            paragraph_index += is_paragraph_start
            label_match = LABELED_LINE_PATTERN.match(line)
            yield TranscriptLine(line_number, paragraph_index, text, label_match, is_paragraph_start)
        is_paragraph_start = not text


def find_speakers(path: Path, lines: list[TranscriptLine], character: str | None) -> set[str]:
    """Return the normalized labels that are speakers. Raise an `InputError` if a label is ambiguous."""
    lines_by_label: dict[str, list[TranscriptLine]] = defaultdict(list)
    for line in lines:
        if line.label:
            lines_by_label[line.label].append(line)
    declared_speakers = {*ROLE_ALIASES, normalize_name(remove_extension(character or ""))}
    decisions = {
        label: label in declared_speakers or classify_label(label_lines)
        for label, label_lines in lines_by_label.items()
    }
    speakers = {label for label, is_speaker in decisions.items() if is_speaker}
    undecided_lines = [lines_by_label[label][0] for label, is_speaker in decisions.items() if is_speaker is None]
    if len(speakers) > 1:  # Otherwise a dialogue needs the other labels as speakers.
        validate_single_use_labels(path, undecided_lines, lines, speakers)
    return speakers | {line.label for line in undecided_lines if line.label}


def classify_label(lines: list[TranscriptLine]) -> bool | None:
    """Return whether the label that starts all of `lines` is a speaker, or `None` if they do not determine it."""
    matches = [line.label_match for line in lines if line.label_match]
    words = matches[0]["name"].split()
    is_capitalized = not (words[0].islower() or words[-1].islower())
    if any(match["at_sign"] for match in matches):
        return True
    if len(lines) > 1:
        is_clause = words[0].istitle() and not is_capitalized and all(map(has_lowercase_text, lines))
        return not is_clause or any(line.is_paragraph_start for line in lines)
    if len(words) > MAX_NAME_WORDS and not is_capitalized:
        return False
    if lines[0].is_paragraph_start or matches[0]["name"].isupper():
        return True
    return False if matches[0]["indent"] else None


def has_lowercase_text(line: TranscriptLine) -> bool:
    return bool(line.label_match and line.label_match["text"][:1].islower())


def validate_single_use_labels(
    path: Path, single_use_lines: list[TranscriptLine], lines: list[TranscriptLine], speakers: set[str]
) -> None:
    """Raise an `InputError` if one of `single_use_lines` may continue the previous utterance, and else log them.

    That is plausible if its text starts in lowercase, unlike that of the `speakers`, or if the transcript is between
    two speakers whose utterances span several lines.
    """
    is_lowercase_usual = any(has_lowercase_text(line) for line in lines if line.label in speakers)
    has_continuation_lines = any(
        not (line.label or line.is_paragraph_start or DIRECTION_PATTERN.fullmatch(line.text)) for line in lines
    )
    for line in single_use_lines:
        if (has_lowercase_text(line) and not is_lowercase_usual) or (has_continuation_lines and len(speakers) == 2):
            raise InputError(
                f"{path}, line {line.line_number}: {format_excerpt(line.text)} may start with a new speaker or "
                "continue the previous utterance; put @ before a speaker, or indent a continuation line"
            )
    if single_use_lines:
        labels = format_excerpt([line.label for line in single_use_lines])
        logger.warning(
            "%s: read as speakers with one utterance: %s; indent a line to continue the previous", path, labels
        )
