"""Read text, JSON and CSV files as lines and rows, each with its location for error messages."""

import csv
import json
import logging
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from io import TextIOWrapper
from itertools import chain, islice
from pathlib import Path
from typing import Any

from ..errors import InputError
from .archives import open_decompressed
from .expansion import ExpansionBudget, validate_json_density

logger = logging.getLogger(__name__)

Row = tuple[str, Any]  # A location, such as "mine.jsonl, line 3", and the value at it.
HEADER_SEARCH_LINES = 20
MAX_LINE_LENGTH = 300_000_000  # Characters. TransferTransfo's PersonaChat is one line of 210 million.
MAX_MESSAGE_LENGTH = 100_000  # Characters in one message.
MAX_PERSONA_LENGTH = 2_000_000  # Characters in a persona, or in one sentence of an entailment pair.
COMPRESSION_SIGNATURES = {
    b"\x1f\x8b": ".gz",
    b"BZh91AY": ".bz2",
    b"\xfd7zXZ": ".xz",
    b"\x28\xb5\x2f\xfd": ".zst",
    b"PK\x03\x04": ".zip",
}


def read_lines(path: str | Path, member: str | None = None) -> Iterator[str]:
    """Yield the lines of a UTF-8 file or of the zip member `member`, with their line endings.

    The file name's suffix selects the decompression.
    """
    if Path(path).suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: expected text, found a workbook; save it as CSV UTF-8")
    if Path(path).is_fifo() or Path(path).is_char_device():
        raise InputError(f"{path}: a pipe or terminal cannot be read twice; save the input to a file")
    try:
        with open_decompressed(path, member) as decompressed_file:
            text_file = TextIOWrapper(decompressed_file, "utf-8-sig", "surrogateescape")
            for line_number, line in enumerate(iter(partial(text_file.readline, MAX_LINE_LENGTH + 1), ""), 1):
                if len(line) > MAX_LINE_LENGTH:
                    raise InputError(
                        f"{path}, line {line_number}: longer than {MAX_LINE_LENGTH:,} characters; "
                        "write one record per line"
                    )
                if "\0" in line or (not line.isascii() and re.search("[\udc80-\udcff]", line)):
                    raise InputError(f"{path}, line {line_number}: {_describe_decoding_error(line)}")
                yield line
    except FileNotFoundError:
        raise InputError(f"{path}: no such file; check the path") from None
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error}); provide a complete, readable file") from None


def _describe_decoding_error(line: str) -> str:
    leading_bytes = line[:8].encode("utf-8", "surrogateescape")
    for signature, suffix in COMPRESSION_SIGNATURES.items():
        if leading_bytes.startswith(signature):
            return f"the file is compressed; add {suffix} to its name"
    return "not UTF-8 text; save the file as UTF-8"


def read_first_line(path: str | Path) -> str:
    """Read the first non-blank line of `path`, stripped."""
    for line_number, line in enumerate(read_lines(path), 1):
        if line.lstrip().startswith("```"):
            raise InputError(f"{path}, line {line_number}: a Markdown code fence; remove the fence lines")
        if line.strip():
            return line.strip()
    raise InputError(f"{path}: the file is empty; provide a file with data")


def is_json(path: str | Path) -> bool:
    return re.match(r'\{\s*($|["\'}])|\[\s*($|[{\["\]])', read_first_line(path)) is not None


def read_json_rows(path: str | Path) -> Iterator[Row]:
    """Yield each value of a JSON Lines file, or the single value of a JSON file."""
    first_text = read_first_line(path)
    second_text = "".join(islice(filter(None, map(str.strip, read_lines(path))), 1, 2))
    # Two lines with the same prefix, the first without a trailing comma, are JSON Lines even if the first is malformed.
    is_json_lines = first_text[:2] == second_text[:2] and first_text[1:] and not first_text.endswith(",")
    documents = (
        enumerate(read_lines(path), 1)
        if is_json_lines or _is_valid_json(first_text)
        else [(1, "".join(read_lines(path)))]
    )
    for line_number, text in documents:
        if text.strip():
            yield f"{path}, line {line_number}", parse_json(path, text.rstrip(), line_number)


def parse_json(path: str | Path, text: str, line_number: int = 1) -> Any:
    """Parse the JSON `text`, which starts at `line_number` of `path`."""
    validate_json_density(f"{path}, line {line_number}", text)
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        location = f"{path}, line {line_number + error.lineno - 1}, column {error.colno}"
        raise InputError(f"{location}: not valid JSON ({error.msg}); fix or remove that record") from None
    except ValueError:  # Python rejects integers with thousands of digits.
        raise InputError(f"{path}, line {line_number}: a number is too long; put it in quotes") from None
    except RecursionError:
        raise InputError(f"{path}, line {line_number}: JSON nested too deeply; fix or remove that record") from None


def _is_valid_json(text: str) -> bool:
    try:
        parse_json("", text)
    except InputError:
        return False
    return True


def enumerate_array_items(location: str, values: list[Any]) -> Iterator[Row]:
    """Yield the items of a JSON array as rows, with the item number in each location."""
    array_location = location.removesuffix(", line 1")
    return ((f"{array_location}, item {item_number}", value) for item_number, value in enumerate(values, 1))


def normalize_field_name(name: object) -> str:
    """Normalize a key or column name, for example `Dialogue ID` to `dialogue_id`."""
    return re.sub(r"[\s_-]+", "_", str(name).strip().lower())


def read_table_rows(path: str | Path, is_header: Callable[[set[str]], bool], expected_formats: str) -> Iterator[Row]:
    """Yield the rows of a CSV file as dicts. The separator is detected from the header.

    Args:
        path: The file to read.
        is_header: Returns whether a set of normalized column names is the header.
        expected_formats: The accepted formats, for the error message if no header is found.
    """
    return parse_table_rows(path, read_lines(path), is_header, expected_formats)


def find_header(lines: Iterable[str], is_header: Callable[[set[str]], bool]) -> tuple[int, str, list[str]]:
    """Return the header's line index, separator and column names. The names are empty if there is no header."""
    candidates = (
        (
            line_index,
            separator,
            [normalize_field_name(cell) for cell in next(csv.reader([line[:10_000]], delimiter=separator), [])],
        )
        for line_index, line in enumerate(islice(lines, HEADER_SEARCH_LINES))
        for separator in ",;\t|"
    )
    return next((candidate for candidate in candidates if is_header(set(candidate[2]))), (0, "", []))


def parse_table_rows(
    path: str | Path, lines: Iterator[str], is_header: Callable[[set[str]], bool], expected_formats: str
) -> Iterator[Row]:
    """Parse `lines` as `read_table_rows` does. `path` is used in locations."""
    leading_lines = list(islice(lines, HEADER_SEARCH_LINES))
    header_index, separator, header = find_header(leading_lines, is_header)
    if not header:
        first_text = next(filter(None, map(str.strip, leading_lines)), None) or read_first_line(path)
        raise InputError(
            f"{path}, line 1: unsupported format, starting with {format_excerpt(first_text)}; "
            f"expected {expected_formats}"
        )
    if duplicate_names := [name for name in header if name and header.count(name) > 1]:
        raise InputError(f"{path}, line {header_index + 1}: two columns are named {duplicate_names[0]!r}; rename one")
    csv.field_size_limit(max(csv.field_size_limit(), MAX_PERSONA_LENGTH))  # A global setting: never lower it.
    # Short rows are padded to the header's width.
    budget = ExpansionBudget(path, Path(path).stat().st_size, "remove the unused columns", "missing cells")
    reader = csv.reader(
        chain(leading_lines[header_index + 1 :], lines), delimiter=separator, strict=True, skipinitialspace=True
    )
    while True:
        location = f"{path}, line {header_index + 2 + reader.line_num}"
        try:
            cells = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            if "field limit" in str(error):
                raise InputError(
                    f"{location}: a cell exceeds {MAX_PERSONA_LENGTH:,} characters; shorten it, or close its quotes"
                ) from None
            raise InputError(f"{location}: not valid CSV ({error}); check that row's quotation marks") from None
        if any(_contains_rows(cell, separator, len(header)) for cell in cells if "\n" in cell):
            raise InputError(f'{location}: an unclosed " extends a cell over the following rows; remove or close it')
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(
                f"{location}: more cells than columns; put text that contains {separator!r} in double quotes"
            )
        if any(cell.strip() for cell in cells) and [normalize_field_name(cell) for cell in cells] != header:
            budget.consume(item_count=max(0, len(header) - len(cells)))
            yield location, dict(zip(header, chain(cells, [""] * len(header)), strict=False))


def _contains_rows(cell: str, separator: str, column_count: int) -> bool:
    """Return whether all lines of `cell` after the first look like rows. In prose, a space follows a comma."""
    continuation_lines = cell.split("\n")[1:]
    row_pattern = rf"(?:[^{separator}]*[{separator}](?! )){{{max(2, column_count - 1)}}}"
    return all(re.match(row_pattern, line) for line in continuation_lines)


def parse_fields(location: str, value: Any) -> dict[str, Any]:
    """Return the non-null fields of the JSON object `value`, with normalized names."""
    if not isinstance(value, dict):
        raise InputError(f"{location}: expected an object, found {format_excerpt(value)}; fix or remove it")
    return {normalize_field_name(key): field for key, field in value.items() if field is not None}


def get_first_field(fields: dict[str, Any], names: Iterable[str]) -> Any:
    """Return the value of the first of `names` that is in `fields`, or `None`."""
    return next((fields[name] for name in names if name in fields), None)


def find_ignored_fields(fields: dict[str, Any], *synonyms: Iterable[str]) -> set[str]:
    """Return the names of the non-empty fields that `get_first_field` selects for no group of `synonyms`."""
    used_fields = {next((name for name in names if name in fields), None) for names in synonyms}
    return {name for name, value in fields.items() if name not in used_fields and value not in ("", [], {})}


def log_ignored_input(source: str | Path, skip_counts: Counter[str], ignored_fields: set[str]) -> None:
    """Log the number of skipped records per reason, and the names of the ignored fields."""
    for reason, count in (+skip_counts).items():
        logger.warning("%s: skipped %s: %d", source, reason, count)
    log_ignored_fields(source, ignored_fields)


def log_ignored_fields(source: str | Path, names: set[str]) -> None:
    if names:
        logger.warning("%s: ignored fields: %s", source, ", ".join(map(format_excerpt, sorted(names)[:20])))


def validate_text_length(location: str, text: str, description: str, limit: int = MAX_MESSAGE_LENGTH) -> str:
    """Return `text`, or raise an `InputError` if it has more than `limit` characters."""
    if len(text) > limit:
        raise InputError(
            f"{location}: {description} has {len(text):,} characters, and the limit is {limit:,}; shorten it"
        )
    return text


def parse_text(location: str, value: Any, description: str) -> str:
    """Return the string or integer `value` as stripped text. `description` names it in the error message."""
    if type(value) is int:
        return str(value)
    if not isinstance(value, str) or (not value.isascii() and re.search("[\ud800-\udfff]", value)):
        raise InputError(f"{location}: {description} must be text, found {format_excerpt(value)}; fix or remove it")
    if "\r" in value:
        value = re.sub(r"\r\n?", "\n", value)
    return value.replace("\xa0", " ").strip()


def parse_list(location: str, value: Any, description: str) -> list[Any]:
    """Return `value`, or raise an `InputError` that names `description` if it is not a list."""
    if not isinstance(value, list):
        raise InputError(f"{location}: {description} must be a list, found {format_excerpt(value)}; fix or remove it")
    return value


def format_excerpt(value: Any) -> str:
    """Format `value` for an error message, in at most 60 characters."""
    text = "nothing" if value is None else repr(value[:100] if isinstance(value, str | list) else value)
    return text if len(text) <= 60 else text[:57] + "..."


def sanitize_for_terminal(text: str) -> str:
    """Collapse `text` to one line, and remove terminal control characters."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", "", " ".join(text.split()))
