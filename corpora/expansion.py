"""Bound how far a file may expand, so that a small file cannot exhaust time or memory."""

from dataclasses import dataclass
from pathlib import Path

from ..errors import InputError

MAX_FILE_SIZE = 2_000_000_000  # Bytes, decompressed.
# Below these, the ratio to the file's size is not checked. An item is a line, a cell or another decoded value.
UNCHECKED_SIZE = 20_000_000
UNCHECKED_ITEM_COUNT = 500_000
MAX_COMPRESSION_RATIO = 100
MAX_ITEMS_PER_BYTE = 4
MIN_JSON_CONTAINER_LENGTH = 8  # Characters per array or object, on average. Each takes up to 200 bytes once parsed.


@dataclass
class ExpansionBudget:
    """Running totals of what is decoded from the `stored_size` bytes of `path`. Error messages end in `remedy`."""

    path: str | Path
    stored_size: int
    remedy: str
    item_name: str = "lines"
    decoded_size: int = 0
    item_count: int = 0

    @property
    def max_size(self) -> int:
        return max(UNCHECKED_SIZE, MAX_COMPRESSION_RATIO * self.stored_size)

    def consume(self, *, size: int = 0, item_count: int = 0) -> None:
        """Add `size` bytes and `item_count` items to the totals, and raise an `InputError` if one exceeds its limit."""
        self.decoded_size += size
        self.item_count += item_count
        max_item_count = max(UNCHECKED_ITEM_COUNT, MAX_ITEMS_PER_BYTE * self.stored_size)
        if self.decoded_size > self.max_size:
            raise self._build_error(f"{self.max_size:,} bytes")
        if self.item_count > max_item_count:
            raise self._build_error(f"{max_item_count:,} {self.item_name}")
        validate_file_size(self.path, self.decoded_size)

    def _build_error(self, limit: str) -> InputError:
        return InputError(
            f"{self.path}: expands to more than {limit}, the limit for {self.stored_size:,} stored bytes; {self.remedy}"
        )


def validate_file_size(path: str | Path, size: int) -> None:
    """Raise an `InputError` if the decompressed `size` exceeds `MAX_FILE_SIZE`."""
    if size > MAX_FILE_SIZE:
        raise InputError(f"{path}: the decompressed size exceeds the limit of {MAX_FILE_SIZE:,} bytes; pass a subset")


def validate_json_density(location: str, text: str) -> None:
    """Raise an `InputError` if the JSON `text` is large and consists mostly of brackets."""
    container_count = text.count("[") + text.count("{")
    if container_count > max(UNCHECKED_ITEM_COUNT, len(text) // MIN_JSON_CONTAINER_LENGTH):
        raise InputError(
            f"{location}: {container_count:,} JSON arrays and objects in {len(text):,} characters, and the limit is "
            f"one per {MIN_JSON_CONTAINER_LENGTH} characters; remove those that contain no text"
        )
