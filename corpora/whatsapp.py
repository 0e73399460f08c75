"""Read the text exports of WhatsApp for Android and iOS, with the device's locale."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError
from .chat_logs import SKIP_REASON_NOTICE
from .files import Row
from .speakers import escape_account_name
from .timestamps import LOCAL_TIMESTAMP, parse_timestamps, split_at_date
from .transcripts import read_leading_lines, read_log_lines
from .whatsapp_placeholders import find_attachment_labels, remove_placeholders

# Android writes `TIMESTAMP - `, and iOS `[TIMESTAMP] ` or, in old exports, `TIMESTAMP: `.
HEADER_PATTERN = re.compile(
    rf"[\u200e\u200f]?\[?(?P<timestamp>{LOCAL_TIMESTAMP})(?P<separator>\]\s|\s[-–]\s|:\s)(?P<body>.*)"
)
DIRECTIONAL_MARKS = "\u200e\u200f\u202a\u202b\u202c\u2068\u2069"


@dataclass(slots=True)
class ExportEntry:
    """A message or a notice. `lines` starts after the timestamp."""

    line_number: int
    timestamp: str
    lines: list[str]
    has_ios_media_mark: bool


def is_whatsapp(path: Path) -> bool:
    return any(map(HEADER_PATTERN.match, read_leading_lines(path)[:3]))


def read_whatsapp(path: Path, character: str | None, skip_counts: Counter[str]) -> Iterator[Row]:
    """Yield the messages of a WhatsApp export as utterance rows, in file order."""
    entries = read_entries(path, skip_counts)
    # The timestamps only locate gaps. Reading days as months would lengthen the chat, so the shortest timeline is used.
    timelines = parse_timestamps(entry.timestamp for entry in entries)
    if not timelines:
        raise InputError(f"{path}: no order of day, month and year fits all of its dates; pass one export at a time")
    attachment_labels = find_attachment_labels(entry.lines[0] for entry in entries)
    for entry, seconds in zip(entries, timelines[0], strict=True):
        sender, *first_texts = re.split(r":(?:\s|$)", entry.lines[0], maxsplit=1)
        # A notice has no sender, but may quote a group name that contains a colon.
        if not first_texts or len(re.findall('["“”„«»]', sender)) % 2:
            skip_counts[SKIP_REASON_NOTICE] += 1
        elif text := remove_placeholders([*first_texts, *entry.lines[1:]], attachment_labels, entry.has_ios_media_mark):
            sender = sender.strip(f"{DIRECTIONAL_MARKS} ").removeprefix("~")  # iOS marks unsaved contacts with `~`.
            sender = escape_account_name(sender, character)
            fields = {"turn": entry.line_number, "sender": sender, "text": text, "timestamp": seconds}
            yield f"{path}, line {entry.line_number}", fields
        else:
            skip_counts["media and deleted messages"] += 1


def read_entries(path: Path, skip_counts: Counter[str]) -> list[ExportEntry]:
    """Split an export at its headers. A header in another format than the first is text that was pasted."""
    entries: list[ExportEntry] = []
    export_format = None
    for line_number, line in enumerate(read_log_lines(path), 1):
        header = HEADER_PATTERN.match(line)
        export_format = export_format or (header and get_header_format(header))
        if header and get_header_format(header) == export_format:
            entries.append(ExportEntry(line_number, header["timestamp"], [header["body"]], line.startswith("\u200e[")))
        elif entries:
            entries[-1].lines.append(line.rstrip("\n"))
        elif line.strip():
            skip_counts["lines without a speaker"] += 1
    return entries


def get_header_format(header: re.Match[str]) -> tuple[str, bool]:
    """Return the separator after the timestamp, and whether the timestamp starts with its date."""
    return header["separator"].strip().replace("–", "-"), not split_at_date(header["timestamp"])[0]
