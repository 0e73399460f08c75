"""Read DailyDialog text files and zip archives: one dialogue per line, with `__eou__` after each utterance."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from ..errors import InputError
from ..models.text_style import join_contractions
from .archives import list_zip_members
from .files import format_excerpt, read_lines
from .records import Dialogue, Utterance

END_OF_UTTERANCE = re.compile("__eou__", re.IGNORECASE)
# An official archive also contains act, emotion and topic files with the same name prefix.
DIALOGUE_MEMBER = re.compile(r"(?i)(.*/)?dialogues_(train|validation|test|text)\.txt")


def is_dailydialog(path: Path) -> bool:
    """Return whether `path` is an official archive or its first line, after an optional title, ends in `__eou__`."""
    if _list_dialogue_members(path):
        return True
    first_text, second_text, *_ = [*islice(filter(None, map(str.strip, read_lines(path))), 2), "", ""]
    is_title = not END_OF_UTTERANCE.search(first_text) and not re.search(
        r"[,;\t|]", first_text
    )  # Exclude table headers.
    return (second_text if is_title else first_text).lower().endswith("__eou__")


def read_dailydialog(path: Path, skip_counts: Counter[str]) -> Iterator[Dialogue]:
    """Yield the dialogues in `path`, with `both_speakers` set and contractions joined."""
    members = _list_dialogue_members(path)
    if len(members) > 1 or (members and any(name.endswith(".zip") for name in list_zip_members(path))):
        raise InputError(f"{path}: contains more than one split of DailyDialog; extract it and pass one split")
    lines = ((line_number, line) for line_number, line in enumerate(read_lines(path, *members), 1) if line.strip())
    for line_index, (line_number, line) in enumerate(lines):
        if not line_index and not END_OF_UTTERANCE.search(line):
            skip_counts["titles"] += 1
            continue
        *texts, trailing_text = (" ".join(text.split()) for text in END_OF_UTTERANCE.split(line))
        if trailing_text:
            raise InputError(
                f"{path}, line {line_number}: no __eou__ after {format_excerpt(trailing_text)}; "
                "add it, or remove that text"
            )
        utterances = (
            Utterance(("user", "assistant")[position % 2], join_contractions(text))
            for position, text in enumerate(texts)
        )
        yield Dialogue((), tuple(utterances), both_speakers=True)


def get_dailydialog_split(source: str) -> str | None:
    """Return the DailyDialog split that the corpus name or official file name `source` denotes, or `None`."""
    path = Path(source)
    if not path.is_file():
        return source.removeprefix("dailydialog:") if source.startswith("dailydialog:") else None
    match = re.fullmatch(r"(train|validation|test)\.zip|dialogues_(train|validation|test)\.txt", path.name)
    return match[1] or match[2] if match and is_dailydialog(path) else None


def find_sibling_split(source: str, split: str) -> str | None:
    """Return the source of `split` if `source` is another DailyDialog split stored next to it, or `None`."""
    if get_dailydialog_split(source) in (None, split):
        return None
    if not (path := Path(source)).is_file():
        return f"dailydialog:{split}"
    file_names = [f"{split}.zip", f"dialogues_{split}.txt", f"../{split}/dialogues_{split}.txt"]
    return next((str(path.parent / name) for name in file_names if (path.parent / name).is_file()), None)


def _list_dialogue_members(path: Path) -> list[str]:
    return [name for name in list_zip_members(path) if DIALOGUE_MEMBER.fullmatch(name)]
