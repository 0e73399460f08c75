"""Open compressed files and zip members, after validating their integrity and their decompressed size."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile, ZipInfo

from fsspec.compression import compr
from fsspec.utils import infer_compression

from ..errors import InputError
from .expansion import ExpansionBudget, validate_file_size

CHUNK_SIZE = 1 << 20
ENCRYPTED_FLAG = 0x1  # In a zip member's general purpose flags.
# In an archive, any other file beside one of these is an attachment, such as a chat's photo.
DATA_FILE_NAME = re.compile(r"(?i)\.(txt|jsonl?|ndjson|[ct]sv|ya?ml|parquet)(\.\w{2,4})?$")
EXTRACTION_REMEDY = "decompress it and pass the result"


def list_zip_members(path: str | Path) -> list[str]:
    """List the member names of the zip archive at `path`. Any other file has none."""
    if not Path(path).is_file():
        return []
    try:
        with ZipFile(path) as archive:
            return archive.namelist()
    except (OSError, BadZipFile, NotImplementedError, ValueError):  # `open_decompressed` reports the error.
        return []


@contextmanager
def open_decompressed(path: str | Path, member: str | None = None) -> Iterator[IO[bytes]]:
    """Open the zip member `member`, or else `path` with the decompression that its suffix selects."""
    status = Path(path).stat()
    validate_file_size(path, status.st_size)
    compression = "zip" if member else infer_compression(str(path))
    if compression:
        _validate_stream(path, compression, member, (status.st_mtime_ns, status.st_size))
    with _open_stream(path, compression, member) as (stream, _):
        yield stream


def read_chunks(stream: IO[bytes], budget: ExpansionBudget) -> Iterator[bytes]:
    """Yield the bytes of `stream` in chunks, and count their size against `budget`."""
    while chunk := stream.read(CHUNK_SIZE):
        budget.consume(size=len(chunk))
        yield chunk


@contextmanager
def translate_decoding_errors(path: str | Path, message: str) -> Iterator[None]:
    """Raise any decoder's exception as an `InputError`. In `message`, `{}` stands for the exception's text."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # The decoders' exceptions have no other common base class.
        cause = " ".join(str(error).split())[:200] or type(error).__name__
        raise InputError(f"{path}: {message.format(cause)}") from None


@lru_cache(16)
def _validate_stream(path: str | Path, compression: str, member: str | None, file_version: tuple[int, int]) -> None:
    """Decompress the whole stream, so that it is rejected before any parsing. `file_version` keys the cache."""
    with (
        translate_decoding_errors(path, "cannot be read ({}); provide a complete, readable file"),
        _open_stream(path, compression, member) as (stream, stored_size),
    ):
        budget = ExpansionBudget(path, stored_size, EXTRACTION_REMEDY)
        for chunk in read_chunks(stream, budget):
            budget.consume(item_count=max(chunk.count(b"\n"), chunk.count(b"\r")))


@contextmanager
def _open_stream(path: str | Path, compression: str | None, member: str | None) -> Iterator[tuple[IO[bytes], int]]:
    """Yield the decompressed stream and its compressed size."""
    file_size = Path(path).stat().st_size
    if compression != "zip":
        with open(path, "rb") as file, compr[compression](file, mode="rb") as stream:
            yield stream, file_size
        return
    with ZipFile(path) as archive:
        member_info = archive.getinfo(member) if member else _find_data_member(path, archive)
        if member_info.flag_bits & ENCRYPTED_FLAG:
            raise InputError(f"{path}: the archive is password-protected; {EXTRACTION_REMEDY}")
        with archive.open(member_info) as stream:
            yield stream, min(member_info.compress_size, file_size)


def _find_data_member(path: str | Path, archive: ZipFile) -> ZipInfo:
    """Return the only file in `archive`, ignoring hidden files, macOS metadata and attachments."""
    names = [name for name in archive.namelist() if not re.search(r"/$|(^|/)(\.[^./]|__MACOSX)", name)]
    names = [name for name in names if DATA_FILE_NAME.search(name)] or names
    if not names:
        raise InputError(f"{path}: the archive is empty; provide a file with data")
    if len(names) > 1:
        raise InputError(
            f"{path}: contains {len(names)} files, including {names[0]!r:.60} and {names[1]!r:.60}; "
            "extract it and pass one"
        )
    return archive.getinfo(names[0])
