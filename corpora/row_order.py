"""Determine the order of utterance rows from a column of turn numbers or timestamps."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from decimal import Decimal, InvalidOperation
from itertools import chain, pairwise, product
from typing import Any

from ..errors import InputError
from .files import Row, format_excerpt, get_first_field
from .messages import ROLE_FIELDS
from .timestamps import CLOCK, DATE, SECONDS_PER_DAY, YEAR_PATTERN, is_timestamp, parse_timestamps

ORDINAL_SUFFIXES = ("id", "index", "idx", "number", "num", "no", "no.", "nr", "#", "order")
ORDER_FIELDS = (
    "turn",
    *map("".join, product(("turn", "utterance", "utt", "line", "message", "msg"), ("_", ""), ORDINAL_SUFFIXES)),
)
# These names have other meanings too, so such a column sets the order only if it numbers each dialogue's rows.
GENERIC_ORDER_FIELDS = ("order", "sequence", "sequence_number", "seq", "position", "step", "index", "idx")
TIME_FIELDS = ("timestamp", "time_stamp", "datetime", "date_time", "created_at", "createdat", "sent_at", "date", "time")
MIN_UNIX_TIME = 100_000_000  # A smaller number in the `time` column may be a duration.
DUPLICATE_ID_REMEDY = "use a unique id per dialogue, and add a `turn` column if their rows are interleaved"
ORDER_REMEDY = "add a `turn` column, or remove the column to keep the file's order"
TIMESTAMP_REMEDY = f"write timestamps as 2024-12-31 23:59, {ORDER_REMEDY}"


class RowOrder:
    """The columns that order the rows of one file.

    Args:
        dialogues: The utterance rows of each dialogue id, in file order.
    """

    def __init__(self, dialogues: dict[str, list[Row]]) -> None:
        self.dialogues = dialogues
        rows = list(chain.from_iterable(dialogues.values()))
        names = {name for _, fields in rows for name, value in fields.items() if value != ""}
        self.time_fields = find_time_fields(rows, names)
        self.order_field = self._find_order_field(rows, names)
        if not self.order_field and not self.time_fields:
            validate_clock_direction(rows, names)

    @property
    def used_fields(self) -> set[str]:
        return {self.order_field, *self.time_fields}

    def _find_order_field(self, rows: list[Row], names: set[str]) -> str:
        """Return the name of the column of turn numbers, or an empty string."""
        candidates = [name for name in ORDER_FIELDS if name in names]
        numeric_fields = [name for name in candidates if any(parse_number(row, name) is not None for row in rows)]
        if numeric_fields or self.time_fields:  # Timestamps take precedence over ids such as UUIDs.
            return next(iter(numeric_fields), "")
        generic_fields = [
            name
            for name in GENERIC_ORDER_FIELDS
            if name in names and all(has_unique_numbers(dialogue, name) for dialogue in self.dialogues.values())
        ]
        return next(iter(generic_fields + candidates), "")

    def has_position(self, row: Row) -> bool:
        return bool(get_cell(row, self.order_field) or self._get_timestamp_text(row))

    def sort_dialogues(self) -> dict[str, list[Row]]:
        """Sort each dialogue by turn number if it has any, or else by timestamp. Without either, keep its order."""
        sorted_dialogues = {}
        timelines = {}
        for dialogue_id, rows in self.dialogues.items():
            if any(get_cell(row, self.order_field) for row in rows):
                sorted_dialogues[dialogue_id] = self._sort_by_turn_number(rows, dialogue_id)
            else:
                timelines[dialogue_id] = self._select_timeline(rows)
        directions = set(map(get_direction, timelines.values()))
        is_newest_first = "descending" in directions and directions <= {"descending", "constant"}
        for dialogue_id, timeline in timelines.items():
            rows = self.dialogues[dialogue_id]
            is_reversed = bool(timeline) and (is_newest_first or get_direction(timeline) == "descending")
            sorted_dialogues[dialogue_id] = self._sort_by_timeline(rows, timeline, is_reversed)
        return sorted_dialogues

    def sort_system_rows(self, rows: list[Row]) -> list[Row]:
        """Sort `rows` by turn number if all have one."""
        with suppress(InputError):
            return sorted(rows, key=self._parse_turn_number)
        return rows

    def find_gaps(self, rows: list[Row], min_seconds: float) -> list[int]:
        """Return the indices of the `rows` whose timestamp differs from the previous by at least `min_seconds`."""
        indices, timelines = self._parse_timelines(rows)
        intervals = zip(indices[1:], pairwise(timelines[0] if timelines else []), strict=False)
        return [index for index, (start, end) in intervals if abs(end - start) >= min_seconds]

    def _get_timestamp_text(self, row: Row) -> str:
        cells = [get_cell(row, name) for name in self.time_fields]
        if len(cells) == 2 and cells[0]:
            return f"{remove_midnight(cells[0])} {cells[1]}".strip()
        return cells[0] if cells else ""

    def _parse_timelines(self, rows: list[Row]) -> tuple[list[int], list[list[float]]]:
        """Return the indices of the `rows` that have a timestamp, and `parse_timestamps` of these."""
        texts = {index: text for index, row in enumerate(rows) if (text := self._get_timestamp_text(row))}
        return list(texts), parse_timestamps(texts.values())

    def _parse_turn_number(self, row: Row) -> Decimal:
        number = parse_number(row, self.order_field)
        if number is None:
            raise InputError(
                f"{row[0]}: `{self.order_field}` is {format_excerpt(row[1].get(self.order_field))}; use a number, "
                "or remove the column to keep the file's order"
            )
        return number

    def _sort_by_turn_number(self, rows: list[Row], dialogue_id: str) -> list[Row]:
        seen_keys = set()
        for row in rows:
            key = (self._parse_turn_number(row), str(get_first_field(row[1], ROLE_FIELDS)))
            if key in seen_keys:
                raise InputError(
                    f"{row[0]}: dialogue {format_excerpt(dialogue_id)} has a duplicate turn for this speaker; "
                    f"{DUPLICATE_ID_REMEDY}"
                )
            seen_keys.add(key)
        sorted_rows = sorted(rows, key=self._parse_turn_number)
        if self.order_field == "message_id":  # Row ids may have been assigned to a list that is newest first.
            _, timelines = self._parse_timelines(sorted_rows)
            if set(map(get_direction, timelines)) == {"descending"}:
                raise InputError(
                    f"{rows[0][0]}: the row ids and `{self.time_fields[0]}` give opposite orders; remove one of them"
                )
        return sorted_rows

    def _select_timeline(self, rows: list[Row]) -> list[float]:
        """Return the time of each of `rows`, or an empty list if they keep the file's order."""
        texts = list(map(self._get_timestamp_text, rows))
        indices, timelines = self._parse_timelines(rows)
        if not timelines and len(set(texts) - {""}) < 2:
            return []
        column = f"`{self.time_fields[0]}`"
        if not timelines:
            index = next((index for index in indices if not is_timestamp(texts[index])), None)
            cause = "mixes date formats" if index is None else f"is {format_excerpt(texts[index])}"
            raise InputError(f"{rows[index or 0][0]}: {column} {cause}, so the order is unknown; {TIMESTAMP_REMEDY}")
        # An order of day and month that makes the rows monotonic rules out one that does not.
        timelines = [timeline for timeline in timelines if get_direction(timeline) != "unsorted"] or timelines
        if len({tuple(argsort(timeline)) for timeline in timelines}) > 1:
            raise InputError(
                f"{rows[0][0]}: the order of the rows depends on which part of {column} is the day; {TIMESTAMP_REMEDY}"
            )
        if len(indices) == len(rows):
            return timelines[0]
        if get_direction(timelines[0]) in ("ascending", "constant"):
            return []
        location = rows[texts.index("")][0]
        raise InputError(f"{location}: {column} is empty, and the other rows are not oldest first; {TIMESTAMP_REMEDY}")

    def _sort_by_timeline(self, rows: list[Row], timeline: list[float], is_reversed: bool) -> list[Row]:
        if not is_reversed:
            return [rows[index] for index in argsort(timeline)] or rows
        if len(set(timeline)) < len(timeline) and not any(seconds % SECONDS_PER_DAY for seconds in timeline):
            raise InputError(
                f"{rows[0][0]}: `{self.time_fields[0]}` is newest first and has no time of day, so the order within "
                f"a day is unknown; {ORDER_REMEDY}"
            )
        return rows[::-1]  # A stable sort would leave the rows of one minute newest first.


def get_cell(row: Row, name: str) -> str:
    value = row[1].get(name) if name else None
    return "" if value is None else str(value).strip()


def parse_number(row: Row, name: str) -> Decimal | None:
    """Parse the cell `name` exactly, since ids can exceed the precision of a float. Return `None` for other text."""
    with suppress(InvalidOperation):
        number = Decimal(get_cell(row, name))
        return number if number.is_finite() else None
    return None


def has_unique_numbers(rows: list[Row], name: str) -> bool:
    return len({parse_number(row, name) for row in rows} - {None}) == len(rows)


def remove_midnight(text: str) -> str:
    """Remove the time of day that a workbook appends to a date."""
    return text.removesuffix(" 00:00:00")


def find_time_fields(rows: list[Row], names: set[str]) -> tuple[str, ...]:
    """Return the name of the column of timestamps, or those of a date and a time column, or an empty tuple."""
    for name in TIME_FIELDS:
        date_row = next((row for row in rows if contains_date(row, name)), None) if name in names else None
        if date_row:
            has_time_of_day = re.search(CLOCK, re.sub(DATE, "", remove_midnight(get_cell(date_row, name)), count=1))
            has_time_column = name != "time" and ":" in get_cell(date_row, "time")
            return (name, "time") if has_time_column and not has_time_of_day else (name,)
    return ()


def contains_date(row: Row, name: str) -> bool:
    """Return whether the cell `name` is meant as a timestamp, even if its format is unsupported."""
    number = parse_number(row, name)
    if number is not None:
        return name != "time" or number >= MIN_UNIX_TIME
    return bool(YEAR_PATTERN.search(get_cell(row, name))) or is_timestamp(get_cell(row, name))


def validate_clock_direction(rows: list[Row], names: set[str]) -> None:
    """Raise an `InputError` if a column of times without dates, which may be durations, never increases."""
    for name in sorted(names.intersection(TIME_FIELDS)):
        values = [parse_duration(get_cell(row, name)) for row in rows]
        if all(values) and len(set(values)) > 2 and get_direction(values) == "descending":
            raise InputError(
                f"{rows[0][0]}: `{name}` decreases, so the rows may be newest first, but it has no date; {ORDER_REMEDY}"
            )


def parse_duration(text: str) -> tuple[float, ...]:
    """Parse `2.4` or `10:07:30` as a tuple of its components. Other text gives an empty tuple."""
    match = re.fullmatch(r"(\d+(?::\d\d)*(?:\.\d+)?)(?:\s?[ap]\.?m\.?)?", text, re.IGNORECASE)
    return tuple(map(float, match[1].split(":"))) if match else ()


def get_direction(values: Iterable[Any]) -> str:
    """Return `ascending`, `descending`, `constant` or `unsorted`. Equal neighbors do not affect the direction."""
    directions = {
        "ascending" if first < second else "descending" for first, second in pairwise(values) if first != second
    }
    return "unsorted" if len(directions) > 1 else next(iter(directions), "constant")


def argsort(values: Sequence[float]) -> list[int]:
    return sorted(range(len(values)), key=values.__getitem__)
