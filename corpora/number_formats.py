"""Apply a workbook's percentage and currency formats, so that a cell typed as `25%` is not read as `0.25`."""

import math
import re
import unicodedata
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import Any

# The tokens of one section of a format code (ECMA-376, 18.8.31). One without a group is a color, a locale or padding.
FORMAT_TOKEN = re.compile(
    r'"(?P<quoted>[^"]*)"|\\(?P<escaped>.)|\[\$(?P<currency>[^\]-]*)[^\]]*\]|\[[^\]]*\]|[_*].'
    r"|(?P<digits>[#0?][#0?,]*(?:\.[#0?]*)?)|(?P<symbol>.)"
)
MAX_FORMAT_LENGTH = 255  # Excel's limit.


def format_cell(value: Any, number_format: str) -> str:
    """Return a percentage or a currency amount as `number_format` displays it, and any other `value` unformatted.

    Other numbers may be ids or timestamps, whose order must not be changed by rounding.
    """
    if type(value) not in (int, float) or len(number_format) > MAX_FORMAT_LENGTH or not math.isfinite(value):
        return "" if value is None else str(value)
    sections = number_format.split(";")  # For positive numbers, negative numbers, zero and text.
    has_negative_section = value < 0 and len(sections) > 1
    tokens = [token for token in FORMAT_TOKEN.finditer(sections[has_negative_section]) if token.lastgroup]
    texts = [token[token.lastgroup or 0] for token in tokens]
    digit_indices = [index for index, token in enumerate(tokens) if token["digits"]]
    has_unit = any(character == "%" or unicodedata.category(character) == "Sc" for character in "".join(texts))
    if len(digit_indices) != 1 or not (has_unit or any(token["currency"] for token in tokens)):
        return str(value)
    (digit_index,) = digit_indices
    scale = 100 if any(token["symbol"] == "%" for token in tokens) else 1
    texts[digit_index] = _format_digits(Decimal(str(abs(value))) * scale, texts[digit_index])
    sign = "-" if value < 0 and not has_negative_section else ""
    return sign + "".join(texts).strip()


def _format_digits(number: Decimal, pattern: str) -> str:
    """Format `number` by a digit `pattern` such as `#,##0.0#`, in which only `0` is a required digit."""
    integer_pattern, _, fraction_pattern = pattern.partition(".")
    grouping = "," if "," in integer_pattern else ""
    with localcontext(rounding=ROUND_HALF_UP):
        integer, _, fraction = f"{number:{grouping}.{len(fraction_pattern)}f}".partition(".")
    fraction = fraction.rstrip("0").ljust(fraction_pattern.count("0"), "0")
    return f"{integer}.{fraction}" if fraction else integer
