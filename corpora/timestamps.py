"""Parse timestamps: Unix time, ISO 8601, English month names, and the numeric formats of CLDR locales."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, time
from functools import cache, lru_cache
from itertools import combinations

from babel import Locale, localedata
from babel.dates import get_period_id
from babel.languages import get_territory_language_info
from dateutil import parser

SECONDS_PER_DAY = 86_400
MAX_TIMESTAMP_LENGTH = 100
MAX_UNIX_SECONDS = 1e11  # Larger values are in milliseconds, microseconds or nanoseconds.
DATE_ORDERS = ("ymd", "dmy", "mdy")
FIXED_PERIOD_HOURS: dict[str, Iterable[int]] = {"am": range(12), "pm": range(12, 24), "midnight": [0], "noon": [12]}

DATE_SEPARATOR = r"(?:[\u200e\u200f]?[./年月-] ?)"
DATE = rf"\d{{1,4}}{DATE_SEPARATOR}\d{{1,2}}{DATE_SEPARATOR}\d{{1,4}}"
CLOCK = r"\d{1,2}(?:[:.]|\s?h\s?)\d\d(?:(?:[:.]|\smin\s)\d\d(?:[.,]\d+)?)?"
WORDS = r"[^\d\[\]:]{0,32}?"  # A day period such as `PM` or `après-midi`, connectives and punctuation.
# Matches a numeric date and a time of day, in either order.
LOCAL_TIMESTAMP = rf"(?:{DATE}(?!\d){WORDS}{CLOCK}|{WORDS}{CLOCK}(?![\d./-]){WORDS}{DATE})(?!\d){WORDS}"
YEAR_PATTERN = re.compile(r"(?<!\d)(?:19|20)\d\d(?!\d)")


def parse_timestamps(texts: Iterable[str]) -> list[list[float]]:
    """Parse `texts` as seconds, once per order of year, month and day that is valid for all of them.

    Returns:
        The distinct timelines, sorted by ascending duration. The list is empty if no order is valid.
    """
    timelines = dict.fromkeys(zip(*map(parse_timestamp, texts), strict=True))
    valid_timelines = [list(timeline) for timeline in timelines if not any(map(math.isnan, timeline))]
    return sorted(valid_timelines, key=lambda timeline: max(timeline) - min(timeline))


def is_timestamp(text: str) -> bool:
    return not all(map(math.isnan, parse_timestamp(text)))


def parse_timestamp(text: str) -> tuple[float, ...]:
    """Parse `text` as seconds, once per entry of `DATE_ORDERS`. An order in which it is invalid gives NaN."""
    seconds = math.nan
    if len(text) <= MAX_TIMESTAMP_LENGTH:
        seconds = parse_machine_timestamp(text)
        if math.isnan(seconds) and re.fullmatch(rf"{LOCAL_TIMESTAMP}|{DATE}\D{{0,4}}", text):
            return parse_local_timestamp(text)
        if math.isnan(seconds):
            seconds = parse_english_timestamp(text)
    return (seconds,) * len(DATE_ORDERS)


def parse_machine_timestamp(text: str) -> float:
    """Parse a number or an ISO 8601 timestamp as seconds, or return NaN."""
    with suppress(ValueError):
        seconds = float(text)
        while MAX_UNIX_SECONDS < seconds < math.inf:
            seconds /= 1000
        return seconds if math.isfinite(seconds) else math.nan
    with suppress(ValueError):
        return convert_to_seconds(datetime.fromisoformat(text))
    return math.nan


def parse_english_timestamp(text: str) -> float:
    """Parse a timestamp such as `April 2, 2026 6:00pm` as seconds, or return NaN."""
    has_ambiguous_date = re.search(DATE, text) and not YEAR_PATTERN.match(text)  # dateutil would guess its order.
    if YEAR_PATTERN.search(text) and not has_ambiguous_date:
        with suppress(ValueError, ArithmeticError):
            return convert_to_seconds(parser.parse(text, default=datetime.min, tzinfos=lambda _, offset: offset or 0))
    return math.nan


def convert_to_seconds(value: datetime) -> float:
    return value.replace(tzinfo=value.tzinfo or UTC).timestamp()


def parse_local_timestamp(text: str) -> tuple[float, ...]:
    """Parse a numeric date with an optional time of day, as `parse_timestamp` does."""
    prefix, date_text, suffix = split_at_date(text)
    seconds_of_day = parse_seconds_of_day(f"{prefix} {suffix}")
    return tuple(parse_date(date_text, order) + seconds_of_day for order in DATE_ORDERS)


def split_at_date(text: str) -> list[str]:
    """Split `text`, which must contain a numeric date, into the prefix, the date and the suffix."""
    return re.split(rf"(?<![\d:])({DATE})(?![\d:])", text, maxsplit=1)


@lru_cache(maxsize=1024)
def parse_date(text: str, order: str) -> float:
    """Parse a numeric date as the Unix time of its midnight, or return NaN if it is invalid in `order`."""
    parts = dict(zip(order, map(int, re.findall(r"\d+", text)), strict=True))
    year = parts["y"] + 2000 if parts["y"] < 100 else parts["y"]
    # Any month may have 31 days, because a device may use the Persian calendar.
    if not (1 <= parts["m"] <= 12 and 1 <= parts["d"] <= 31):
        return math.nan
    day_count = (date(year, parts["m"], 1) - date(1970, 1, 1)).days + parts["d"] - 1
    return day_count * SECONDS_PER_DAY


@lru_cache(maxsize=4096)
def parse_seconds_of_day(text: str) -> float:
    """Parse the time of day in `text`, with its day period, as seconds since midnight. Without one, return 0."""
    clock = re.search(CLOCK, text)
    if not clock:
        return 0
    hour_text, minute_text, *second_parts = re.findall(r"\d+", clock[0])
    hour = int(hour_text)
    hour_weights = find_period_hours(text.replace(clock[0], " "))
    if hour_weights and 1 <= hour <= 12:
        hour = max(hour % 12, hour % 12 + 12, key=lambda candidate: hour_weights[candidate])
    return 3600 * hour + 60 * int(minute_text) + float(".".join(second_parts) or 0)


@lru_cache(maxsize=1024)
def find_period_hours(text: str) -> Counter[int]:
    """Return the hours of the longest day period name in `text`, as `load_day_periods` weights them."""
    words = [word for word in map(normalize_period_name, text.split()) if word]
    phrases = ["".join(words[start:end]) for start, end in combinations(range(len(words) + 1), 2)]
    for phrase in sorted(phrases, key=len, reverse=True):
        if phrase in ("am", "pm"):  # The common case does not load the locales.
            return Counter(FIXED_PERIOD_HOURS[phrase])
        if phrase in load_day_periods():
            return load_day_periods()[phrase]
    return Counter()


def normalize_period_name(name: str) -> str:
    return re.sub(r"[\s.,،()\u200e\u200f-]", "", name.casefold())


@cache
def load_day_periods() -> dict[str, Counter[int]]:
    """Map each day period name to the hours that it covers in any CLDR locale.

    A few names mean morning in one language and afternoon in another, so each locale counts with the percentage of its
    territory's population that speaks its language.
    """
    hour_weights: dict[str, Counter[int]] = defaultdict(Counter)
    for locale in map(Locale.parse, localedata.locale_identifiers()):
        language_info = get_territory_language_info(locale.territory or "").get(locale.language, {})
        weight = 1 + int(language_info.get("population_percent") or 0)
        period_ids = [get_period_id(time(hour, 30), locale=locale) for hour in range(24)]
        for width in ("abbreviated", "wide"):
            for period_id, name in locale.day_periods["format"][width].items():
                flexible_hours = [hour for hour in range(24) if period_ids[hour] == period_id]
                hours = FIXED_PERIOD_HOURS.get(period_id, flexible_hours)
                hour_weights[normalize_period_name(name)].update(dict.fromkeys(hours, weight))
    return dict(hour_weights)
