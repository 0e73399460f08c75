"""Read Parquet files as rows."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .archives import translate_decoding_errors
from .expansion import ExpansionBudget
from .files import Row

BATCH_SIZE = 256
# pyarrow cannot read these as a dictionary, so their decoded size is measured a few rows at a time.
DELTA_ENCODINGS = {"DELTA_BYTE_ARRAY", "DELTA_LENGTH_BYTE_ARRAY"}
DELTA_BATCH_SIZE = 16


def read_parquet_rows(path: Path) -> Iterator[Row]:
    """Yield the rows of the Parquet file at `path`."""
    from pyarrow import parquet

    with translate_decoding_errors(path, "cannot be read as Parquet ({}); provide a complete, readable file"):
        _validate_decoded_size(path)
        batches = parquet.ParquetFile(path).iter_batches(BATCH_SIZE, use_threads=False)
        for row_number, row in enumerate((row for batch in batches for row in batch.to_pylist()), 1):
            yield f"{path}, row {row_number}", row


def _validate_decoded_size(path: Path) -> None:
    """Validate the sizes in the metadata, then the size of the strings, which are stored once however often used."""
    from pyarrow import parquet

    metadata = parquet.read_metadata(path)
    page_budget = ExpansionBudget(path, path.stat().st_size, "save it as uncompressed JSON Lines", "values")
    value_budget = ExpansionBudget(path, page_budget.stored_size, page_budget.remedy)
    delta_columns = set()
    for group_index in range(metadata.num_row_groups):
        for column_index in range(metadata.num_columns):
            chunk = metadata.row_group(group_index).column(column_index)
            fixed_width_size = chunk.num_values * max(0, metadata.schema.column(column_index).length)
            page_budget.consume(size=max(chunk.total_uncompressed_size, fixed_width_size), item_count=chunk.num_values)
            if DELTA_ENCODINGS.intersection(chunk.encodings):
                delta_columns.add(column_index)

    dictionary_columns = [index for index in range(metadata.num_columns) if index not in delta_columns]
    file = parquet.ParquetFile(path, metadata=metadata, read_dictionary=dictionary_columns)
    for group_index in range(metadata.num_row_groups):
        # Each batch copies the dictionaries, so a row group is one batch if possible.
        batch_size = DELTA_BATCH_SIZE if delta_columns else max(1, metadata.row_group(group_index).num_rows)
        for batch in file.iter_batches(batch_size, [group_index], use_threads=False):
            value_budget.consume(size=sum(map(_measure_decoded_size, batch.columns)))


def _measure_decoded_size(array: Any) -> int:
    """Return the bytes that the Arrow `array` occupies once its dictionaries are decoded, without decoding them."""
    from pyarrow import BaseExtensionType, compute, types

    if isinstance(array.type, BaseExtensionType):
        return _measure_decoded_size(array.storage)
    if types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices), min_count=0).as_py()
    if types.is_struct(array.type):
        return sum(map(_measure_decoded_size, array.flatten()))
    return _measure_decoded_size(array.values) if types.is_nested(array.type) else array.nbytes
