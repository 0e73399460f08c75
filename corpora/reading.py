"""Read a corpus in any supported format, and log the records and fields that were skipped."""

import logging
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import chain, islice
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from .card_files import is_card_file, read_card_file
from .chat_logs import ChatLogReader
from .convai2 import is_convai2, read_convai2
from .dailydialog import is_dailydialog, read_dailydialog
from .files import (
    MAX_PERSONA_LENGTH,
    Row,
    enumerate_array_items,
    find_header,
    find_ignored_fields,
    format_excerpt,
    get_first_field,
    is_json,
    log_ignored_input,
    parse_fields,
    parse_text,
    read_first_line,
    read_json_rows,
    read_lines,
    read_table_rows,
    validate_text_length,
)
from .layouts import EXPECTED_DIALOGUE_FORMATS, LayoutReader, is_dialogue_header
from .messages import remove_escape_sequences
from .parquet_files import read_parquet_rows
from .records import Dialogue, EntailmentPair, hash_records
from .sources import resolve_source
from .transcripts import is_transcript, read_transcript
from .utterance_rows import DIALOGUE_ID_FIELDS
from .whatsapp import is_whatsapp, read_whatsapp
from .workbooks import read_workbook_rows

if TYPE_CHECKING:
    from datasets import Dataset

logger = logging.getLogger(__name__)

# The query before a dialogue's first reply in ConvAI2 and TransferTransfo.
SILENCE_PLACEHOLDERS = {"__SILENCE__", "__ SILENCE __"}
SPLIT_ALIASES = {"train": ("train",), "validation": ("valid", "validation", "dev")}
PREMISE_FIELDS = ("premise", "sentence1")
HYPOTHESIS_FIELDS = ("hypothesis", "sentence2")
LABEL_FIELDS = ("original_label", "gold_label", "label")
LABEL_ALIASES = {
    **dict.fromkeys(["entailment", "entailed", "positive"], "entailment"),
    **dict.fromkeys(["contradiction", "negative"], "contradiction"),
    "neutral": "neutral",
}
EXPECTED_PAIR_FORMATS = "JSON Lines or a table with premise, hypothesis and label"


class NotDialoguesError(InputError):
    """Raised when a source of dialogues is expected, but it contains entailment pairs."""


def is_pair_header(names: set[str]) -> bool:
    return bool(names.intersection(PREMISE_FIELDS) and names.intersection(HYPOTHESIS_FIELDS))


def read_dialogues(
    source: str | Path, *, split: str = "train", character: str | None = None, flag: str = "DATA"
) -> list[Dialogue]:
    """Read the dialogues of a file or named corpus.

    Args:
        source: A path, or a corpus name such as `convai2:train_self_original`.
        split: The split to read if `source` contains several.
        character: The speaker who is the assistant, if speakers have names instead of roles.
        flag: The command-line flag that supplied `source`, for error messages.
    """
    resolved_source = resolve_source(source, flag, split)
    skip_counts: Counter[str] = Counter()
    reader = LayoutReader(skip_counts, character)
    text_path = resolved_source if isinstance(resolved_source, Path) and _is_text_file(resolved_source) else None
    if text_path and is_dailydialog(text_path):
        raw_dialogues = read_dailydialog(text_path, skip_counts)
    elif text_path and not is_json(text_path) and is_convai2(read_first_line(text_path)):
        raw_dialogues = read_convai2(text_path)
    else:
        rows = _read_dialogue_rows(resolved_source, split, ChatLogReader(character, skip_counts, reader.ignored_fields))
        first_rows = list(islice(rows, 1))
        if first_rows and isinstance(first_rows[0][1], dict) and is_pair_header(set(parse_fields(*first_rows[0]))):
            raise NotDialoguesError(f"{source} contains entailment pairs, but {flag} expects dialogues")
        raw_dialogues = reader.read_dialogues(_filter_split(source, chain(first_rows, rows), split, skip_counts))
    dialogues = [cleaned for dialogue in raw_dialogues if (cleaned := _clean_dialogue(dialogue, skip_counts))]
    if not dialogues:
        empty_note = f" ({empty_count} messages are empty)" if (empty_count := skip_counts["empty messages"]) else ""
        raise InputError(f"{source}: no dialogue has a reply by {character or 'the assistant'}{empty_note}; add one")
    for dialogue_number, dialogue in enumerate(dialogues, 1):
        _validate_lengths(f"{source}, dialogue {dialogue_number}", dialogue)
    log_ignored_input(source, skip_counts, reader.ignored_fields)
    return dialogues


def read_pairs(source: str | Path, *, split: str = "train", flag: str = "DATA") -> list[EntailmentPair]:
    """Read the entailment pairs of a file or named corpus. If no pair has a label, all are labeled `entailment`.

    The arguments are those of `read_dialogues`.
    """
    pairs: list[EntailmentPair] = []
    skip_counts: Counter[str] = Counter()
    has_labels = None
    ignored_fields: set[str] = set()
    rows = _read_rows(resolve_source(source, flag, split), split, is_pair_header, EXPECTED_PAIR_FORMATS)
    for location, value in _filter_split(source, rows, split, skip_counts):
        fields = parse_fields(location, value)
        if not is_pair_header(set(fields)):
            raise InputError(
                f"{location}: no pair among the fields {format_excerpt(list(fields))}; expected {EXPECTED_PAIR_FORMATS}"
            )
        # The label column is detected by its name, or else by its values.
        other_fields = sorted(find_ignored_fields(fields, PREMISE_FIELDS, HYPOTHESIS_FIELDS))
        label_fields = [
            *LABEL_FIELDS,
            *(name for name in other_fields if str(fields[name]).strip().lower() in LABEL_ALIASES),
        ]
        raw_label = get_first_field(fields, label_fields)
        unused_fields = find_ignored_fields(fields, PREMISE_FIELDS, HYPOTHESIS_FIELDS, label_fields)
        ignored_fields |= unused_fields - set(LABEL_FIELDS)
        has_labels = raw_label is not None if has_labels is None else has_labels
        if has_labels != (raw_label is not None):
            raise InputError(f"{location}: some pairs have a label and some have none; label all or none")
        label = str(raw_label).strip().lower() if has_labels else "entailment"
        premise = parse_text(location, get_first_field(fields, PREMISE_FIELDS), "the premise")
        hypothesis = parse_text(location, get_first_field(fields, HYPOTHESIS_FIELDS), "the hypothesis")
        validate_text_length(location, max(premise, hypothesis, key=len), "a sentence", MAX_PERSONA_LENGTH)
        if label in ("-", "-1"):
            skip_counts["pairs without annotator consensus"] += 1
        elif label not in LABEL_ALIASES:  # Integer labels are rejected, since their order differs between corpora.
            raise InputError(
                f"{location}: unknown label {format_excerpt(raw_label)}; write entailment, neutral or contradiction"
            )
        elif premise and hypothesis:
            pairs.append(EntailmentPair(premise, hypothesis, LABEL_ALIASES[label]))
        else:
            skip_counts["pairs with an empty sentence"] += 1
    if not pairs:
        raise InputError(f"{source}: contains no usable pair; expected {EXPECTED_PAIR_FORMATS}")
    log_ignored_input(source, skip_counts, ignored_fields)
    return pairs


def load_dialogues(source: str | Path, **options: Any) -> "Dataset":
    """Return `read_dialogues(source, **options)` as a dataset with the columns `id`, `both_speakers` and `messages`."""
    from datasets import Features, List, Value

    string = Value("string")
    message = {"role": string, "content": string, "candidates": List(string), "weight": Value("int8")}
    features = Features(id=string, both_speakers=Value("bool"), messages=List(message))
    return _build_dataset(read_dialogues(source, **options), features)


def load_pairs(source: str | Path, **options: Any) -> "Dataset":
    """Return `read_pairs(source, **options)` as a dataset with the columns `premise`, `hypothesis` and `label`."""
    from datasets import Features, Value

    features = Features(dict.fromkeys(["premise", "hypothesis", "label"], Value("string")))
    return _build_dataset(read_pairs(source, **options), features)


def _build_dataset(records: list[Any], features: Any) -> "Dataset":
    import pyarrow
    from datasets import Dataset

    table = pyarrow.Table.from_pylist([record.to_json() for record in records], features.arrow_schema)
    return Dataset(table, fingerprint=hash_records(records))


def _is_header(names: set[str]) -> bool:
    return is_dialogue_header(names) or is_pair_header(names)


def _is_text_file(path: Path) -> bool:
    return path.suffix.lower() not in (".parquet", ".xlsx") and not is_card_file(path)


def _read_dialogue_rows(
    resolved_source: Path | Iterator[Row], split: str, chat_log_reader: ChatLogReader
) -> Iterator[Row]:
    if isinstance(resolved_source, Path) and is_card_file(resolved_source):
        return iter([(str(resolved_source), read_card_file(resolved_source))])
    if isinstance(resolved_source, Path) and _is_text_file(resolved_source) and not is_json(resolved_source):
        _, _, header = find_header(read_lines(resolved_source), _is_header)  # Cells may contain transcripts.
        if not header and is_whatsapp(resolved_source):
            return read_whatsapp(resolved_source, chat_log_reader.character, chat_log_reader.skip_counts)
        if not header and is_transcript(resolved_source):
            return read_transcript(resolved_source, chat_log_reader.character, chat_log_reader.skip_counts)
    return chat_log_reader.convert_rows(_read_rows(resolved_source, split, _is_header, EXPECTED_DIALOGUE_FORMATS))


def _read_rows(
    resolved_source: Path | Iterator[Row], split: str, is_header: Callable[[set[str]], bool], expected_formats: str
) -> Iterator[Row]:
    if not isinstance(resolved_source, Path):
        yield from resolved_source
    elif resolved_source.suffix.lower() == ".parquet":
        yield from read_parquet_rows(resolved_source)
    elif resolved_source.suffix.lower() == ".xlsx":
        yield from read_workbook_rows(resolved_source, is_header, expected_formats)
    elif not is_json(resolved_source):
        yield from read_table_rows(resolved_source, is_header, expected_formats)
    else:
        for location, value in read_json_rows(resolved_source):
            yield from _unwrap_records(location, value, split)


def _filter_split(source: str | Path, rows: Iterator[Row], split: str, skip_counts: Counter[str]) -> Iterator[Row]:
    """Yield only the rows of `split` if the rows have a `split` field with several values, and all rows otherwise."""
    first_rows = list(islice(rows, 1))
    if not (first_rows and isinstance(first_rows[0][1], dict) and "split" in parse_fields(*first_rows[0])):
        yield from chain(first_rows, rows)
        return
    all_rows = [(location, parse_fields(location, value)) for location, value in chain(first_rows, rows)]
    split_names: list[str] = []
    for _, fields in all_rows:
        split_name = str(fields.pop("split", "")).strip().lower()
        split_names.append(split_name or "".join(split_names[-1:]))  # A blank cell inherits the previous row's split.
    selected_splits = set(split_names) if len(set(split_names)) == 1 else set(SPLIT_ALIASES.get(split, [split]))
    if not selected_splits.intersection(split_names):
        raise InputError(
            f"{source}: its splits are {format_excerpt(sorted(set(split_names)))}, expected {split}; "
            "provide a file with a single split"
        )
    for row, split_name in zip(all_rows, split_names, strict=True):
        if split_name in selected_splits:
            yield row
        else:
            skip_counts["rows of another split"] += 1


def _unwrap_records(location: str, value: Any, split: str) -> Iterator[Row]:
    """Return the records in a JSON value: the value itself, an array's items, or the items under a wrapper key."""
    if isinstance(value, dict):
        fields = parse_fields(location, value)
        split_keys = chain.from_iterable(SPLIT_ALIASES.values())
        if available_splits := [name for name in split_keys if isinstance(fields.get(name), list)]:
            split_key = next((name for name in SPLIT_ALIASES.get(split, (split,)) if name in fields), None)
            if split_key is None:
                raise InputError(
                    f"{location}: has {', '.join(available_splits)}, but no {split} split; provide a file with it"
                )
            logger.info("%s: reading the split %r", location.removesuffix(", line 1"), split_key)
            value = fields[split_key]
        elif isinstance(wrapped := get_first_field(fields, ("dialogs", "dialogues", "data")), list):
            value = wrapped
    if not isinstance(value, list):
        return iter([(location, value)])
    keys = set(parse_fields(location, value[0])) if value and isinstance(value[0], dict) else set()
    is_one_conversation = keys >= {"role", "content"} and not keys.intersection(DIALOGUE_ID_FIELDS) - {"id"}
    return iter([(location, value)]) if is_one_conversation else enumerate_array_items(location, value)


def _clean_dialogue(dialogue: Dialogue, skip_counts: Counter[str]) -> Dialogue | None:
    """Drop escape sequences, empty messages, silences and distractors equal to the reply.

    Returns:
        The cleaned dialogue, or `None` if no turn remains.
    """
    utterances = []
    for utterance in dialogue.utterances:
        if "\x1b" in utterance.text:
            utterance = replace(utterance, text=remove_escape_sequences(utterance.text).strip())
        if not utterance.text:
            skip_counts["empty messages"] += 1
        elif utterance.text not in SILENCE_PLACEHOLDERS:
            if utterance.distractors:
                candidates = map(remove_escape_sequences, utterance.distractors)
                distractors = tuple(text for text in candidates if text and text != utterance.text)
                utterance = replace(utterance, distractors=distractors)
            utterances.append(utterance)
    persona = tuple(filter(None, (remove_escape_sequences(fact).strip() for fact in dialogue.persona)))
    cleaned = replace(dialogue, persona=persona, utterances=tuple(utterances))
    if not any(map(cleaned.is_turn, range(len(utterances)))):
        skip_counts["dialogues without a reply by the assistant"] += 1
        return None
    return cleaned


def _validate_lengths(location: str, dialogue: Dialogue) -> None:
    validate_text_length(location, "\n".join(dialogue.persona), "the persona", MAX_PERSONA_LENGTH)
    for utterance in dialogue.utterances:
        validate_text_length(location, max((utterance.text, *utterance.distractors), key=len), "a message")
