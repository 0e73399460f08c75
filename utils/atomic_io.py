"""Atomic writes and overwrite guards. A failed write, such as on a full disk, leaves the previous files intact."""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

from ..errors import InputError

STAGING_PREFIX = ".partial-"


@contextmanager
def translate_write_errors(path: Path | str) -> Iterator[None]:
    """Re-raise any failure in the block as an `InputError` that names `path`."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # torch, safetensors and tokenizers each raise their own class on a full disk.
        raise InputError(
            f"cannot write to {path} ({error}); free disk space or fix the permissions, and rerun the command"
        ) from error


@contextmanager
def write_atomically(directory: Path, fsync: bool = False) -> Iterator[Path]:
    """Yield a staging directory, and move its files into `directory` if the block succeeds.

    The files move by renames, which need no free space. Every exception in the block is reported as a write error, so
    compute the contents before entering it.

    Args:
        directory: The destination, which is created if missing.
        fsync: Whether to flush the files to disk before the renames, so that they survive a power failure.
    """
    with translate_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
        staging_directory = Path(tempfile.mkdtemp(prefix=STAGING_PREFIX, dir=directory))
        try:
            yield staging_directory
            staged_paths = sorted(staging_directory.iterdir())
            if fsync:
                fsync_files(staged_paths)
            for path in staged_paths:
                path.replace(directory / path.name)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def write_text_files(directory: Path, texts: Mapping[str, str], fsync: bool = False) -> None:
    """Write `texts`, which maps file names to contents, to `directory` atomically."""
    with write_atomically(directory, fsync) as staging_directory:
        for file_name, text in texts.items():
            (staging_directory / file_name).write_text(text, "utf-8")


def fsync_files(paths: Iterable[Path]) -> None:
    """Flush the files at `paths` to disk."""
    for path in paths:
        with path.open("r+b") as file:
            os.fsync(file.fileno())


def format_json(value: object) -> str:
    """Serialize `value` as the indented text of a JSON file."""
    return json.dumps(value, indent=1) + "\n"


def validate_output_directory(
    directory: Path,
    conflicts: Iterable[Path] = (),
    overwrite: bool | None = None,
    description: str = "other files",
) -> None:
    """Raise an `InputError` if `directory` is a file, or if a command would overwrite files without permission.

    Args:
        directory: The value of `--output_dir`.
        conflicts: The paths in `directory` that must not be overwritten. Those that do not exist are ignored.
        overwrite: The value of `--overwrite_output_dir`, or `None` if the command has no such flag.
        description: What the error message calls the conflicting files.
    """
    if directory.exists() and not directory.is_dir():
        raise InputError(f"{directory} is a file; --output_dir takes a directory")
    file_names = sorted(path.name for path in conflicts if path.exists())
    if file_names and not overwrite:
        remedy = "choose another --output_dir" + ("" if overwrite is None else ", or add --overwrite_output_dir")
        raise InputError(f"{directory} already contains {description} ({file_names[0]}); {remedy}")


def validate_empty_directory(directory: Path) -> None:
    """Raise an `InputError` unless `directory` is missing or contains only hidden files."""
    if directory.exists() and (not directory.is_dir() or any(directory.glob("[!.]*"))):
        raise InputError(f"{directory} exists and is not empty; choose another directory")


class ResultsDirectory:
    """An output directory that accepts results only if it has none, or those of an identical command.

    Args:
        path: The value of `--output_dir`.
        patterns: Glob patterns of the result files. The first names the hidden file that stores the fingerprint's hash.
        fingerprint: Every value that determines the results. It must be JSON-serializable.
        overwrite: The value of `--overwrite_output_dir`.
    """

    def __init__(self, path: str | Path, patterns: Sequence[str], fingerprint: object, overwrite: bool) -> None:
        self.path = Path(path)
        self.patterns = patterns
        self.digest_file = self.path / f".{Path(patterns[0]).stem}-id"
        self.digest = hashlib.sha256(json.dumps(fingerprint, sort_keys=True).encode()).hexdigest()
        is_same_command = self.digest_file.exists() and self.digest_file.read_text("utf-8") == self.digest
        conflicts = () if is_same_command else self._find_result_files()
        validate_output_directory(self.path, conflicts, overwrite, "other results")
        write_text_files(self.path, {})  # Detect an unwritable directory before the work starts.

    def _find_result_files(self) -> set[Path]:
        return {path for pattern in self.patterns for path in self.path.glob(pattern)}

    @contextmanager
    def replace_results(self) -> Iterator[Path]:
        """Yield a staging directory whose files replace all previous results if the block succeeds."""
        with write_atomically(self.path) as staging_directory:
            yield staging_directory
            (staging_directory / self.digest_file.name).write_text(self.digest, "utf-8")
            for path in self._find_result_files():
                if not (staging_directory / path.name).exists():
                    path.unlink()
