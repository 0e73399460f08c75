"""Read Excel workbooks as rows."""

import csv
import io
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from zipfile import ZipFile

from ..errors import InputError
from .archives import read_chunks, translate_decoding_errors
from .expansion import ExpansionBudget
from .files import Row, format_excerpt, parse_table_rows
from .number_formats import format_cell

REMEDY = "save it as CSV UTF-8"
# Absent rows count as one cell per this many, so that a single formatted cell in a sheet's last row is accepted.
ABSENT_ROWS_PER_CELL = 4


def read_workbook_rows(path: Path, is_header: Callable[[set[str]], bool], expected_formats: str) -> Iterator[Row]:
    """Yield the rows of the only non-empty sheet at `path`. A formula is read as its cached value."""
    import openpyxl  # With defusedxml installed, it rejects XML entities, which can expand exponentially.

    with translate_decoding_errors(path, f"cannot be read as a workbook ({{}}); {REMEDY}"):
        budget = ExpansionBudget(path, path.stat().st_size, REMEDY, "cells")
        _validate_xml_size(path, replace(budget, item_name="XML elements"))
        with closing(openpyxl.load_workbook(path, read_only=True, data_only=True, keep_links=False)) as workbook:
            sheets = {sheet.title: text for sheet in workbook.worksheets if (text := _convert_to_csv(sheet, budget))}
    if len(sheets) != 1:
        raise InputError(
            f"{path}: {len(sheets)} sheets contain data ({format_excerpt(list(sheets))}); export one sheet as CSV"
        )
    (csv_text,) = sheets.values()
    return parse_table_rows(path, io.StringIO(csv_text, newline=None), is_header, expected_formats)


def _validate_xml_size(path: Path, budget: ExpansionBudget) -> None:
    """Count the bytes and the elements of the workbook's parts against `budget`, before openpyxl parses them."""
    with ZipFile(path) as archive:
        for member in archive.infolist():
            with archive.open(member) as stream:
                for chunk in read_chunks(stream, budget):
                    budget.consume(item_count=chunk.count(b"<") - chunk.count(b"</"))


def _convert_to_csv(sheet: Any, budget: ExpansionBudget) -> str:
    """Return `sheet` as CSV text that ends at its last non-empty row."""
    sheet.reset_dimensions()  # Declared dimensions can far exceed the data.
    csv_buffer = io.StringIO()
    writer = csv.writer(csv_buffer, lineterminator="\n")
    for row_number, row in enumerate(sheet, 1):
        texts = [format_cell(cell.value, cell.number_format or "") for cell in row]
        if row or row_number % ABSENT_ROWS_PER_CELL == 0:
            # A shared string is stored once, however many cells use it.
            budget.consume(size=sum(map(len, texts)), item_count=len(row) or 1)
        writer.writerow(texts if any(texts) else [])
    return csv_buffer.getvalue().rstrip("\n")
