"""A crash-safe run directory: a process that is killed loses only the steps since the last checkpoint.

`run.json` records the run's fingerprint and whether it has finished, and is always replaced atomically. A checkpoint is
valid only if it has a `complete` marker file, which is written last and removed first.
"""

import json
import re
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from ...errors import InputError
from ...utils.atomic_io import (
    STAGING_PREFIX,
    format_json,
    fsync_files,
    validate_output_directory,
    write_atomically,
    write_text_files,
)

RUN_FORMAT_VERSION = 2
COMPLETION_MARKER = "complete"

RunStatus = Literal["new", "resume", "finished"]


@dataclass
class RunFingerprint:
    """The values that identify a run.

    Args:
        values: The arguments and data digests that determine the weights.
        defaults: The values assumed for keys that an older `run.json` lacks. Any other missing key is `None`.
        code_versions: They are recorded but not compared, so a run can resume with another release.
    """

    values: dict[str, Any]
    defaults: dict[str, Any] = field(default_factory=dict)
    code_versions: dict[str, str] = field(default_factory=dict)

    def describe_changes(self, recorded_values: dict[str, Any]) -> list[str]:
        """Return a description of each value that differs from `recorded_values`."""
        previous = self.defaults | recorded_values
        changed = {key: value for key, value in self.values.items() if previous.get(key) != value}
        return [f"{key} was {previous.get(key)} and is {value}" for key, value in changed.items()]


class RunDirectory:
    """The `--output_dir` of a run: its record, its lock, its checkpoints and its final model."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.checkpoint_directory = self.path / "checkpoints"
        self.record_file = self.path / "run.json"
        self.lock_file = self.path / ".lock"

    def read_record(self) -> dict[str, Any] | None:
        """Return the contents of `run.json`, or `None` if it is missing or lmedr did not write it."""
        try:
            contents = json.loads(self.record_file.read_text("utf-8"))
        except (FileNotFoundError, ValueError):
            return None
        return contents if isinstance(contents, dict) and "run_format" in contents else None

    def update_record(self, updates: dict[str, Any]) -> None:
        self._write_record((self.read_record() or {}) | updates)

    def _write_record(self, contents: dict[str, Any]) -> None:
        text = format_json({"run_format": RUN_FORMAT_VERSION} | contents)
        write_text_files(self.path, {self.record_file.name: text}, fsync=True)

    @contextmanager
    def acquire_lock(self) -> Iterator[None]:
        """Exclude other runs during the block. The operating system releases the lock if the process dies."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock_file, timeout=0).acquire()
        except Timeout:
            raise InputError(f"{self.path} is locked by another run; choose another --output_dir") from None
        with lock:
            yield

    def resolve_status(
        self, run_fingerprint: RunFingerprint, overwrite: bool, input_files: Iterable[str | None] = ()
    ) -> RunStatus:
        """Return the status of the run in this directory, without modifying it.

        Args:
            overwrite: The value of `--overwrite_output_dir`.
            input_files: The files that the run reads. They may be in the directory, as may hidden and `.log` files.

        Raises:
            InputError: If the run would overwrite another run or other files, and `overwrite` is false.
        """
        validate_output_directory(self.path)
        run_record = self.read_record()
        if run_record is None:
            input_paths = {Path(name).resolve() for name in input_files if name}
            paths = [path for path in self.path.glob("[!.]*") if path.suffix != ".log"]
            validate_output_directory(
                self.path, [path for path in paths if path.resolve() not in input_paths], overwrite
            )
            return "new"
        changes = run_fingerprint.describe_changes(run_record["settings"])
        if not changes and not run_record["finished"]:
            return "resume"
        if overwrite or not (
            run_record["finished"] or run_record["replaces_model"] or self.list_complete_checkpoints()
        ):
            return "new"
        if changes:
            contents = "a finished model" if run_record["finished"] else "an unfinished run"
            raise InputError(
                f"{self.path} contains {contents} with other data or settings ({'; '.join(changes)}); "
                "restore them, choose another --output_dir, or add --overwrite_output_dir"
            )
        if missing_files := [name for name in run_record["files"] if not (self.path / name).exists()]:
            raise InputError(
                f"{self.path} contains this finished run, but {missing_files[0]} is missing; "
                "restore it, or add --overwrite_output_dir"
            )
        return "finished"

    def start_run(self, run_fingerprint: RunFingerprint) -> None:
        """Remove all checkpoints and record a new run. An existing model stays until `finish_run` replaces it."""
        self.prune_checkpoints(keep_count=0)
        self._write_record(
            run_fingerprint.code_versions
            | {
                "settings": run_fingerprint.values,
                "finished": False,
                "replaces_model": (self.path / "config.json").exists(),
                "files": (self.read_record() or {}).get("files", []),
            }
        )

    def finish_run(self, save_model: Callable[[Path], None], updates: dict[str, Any]) -> None:
        """Call `save_model` on a staging directory, move its files here, and only then record the run as finished."""
        with write_atomically(self.path, fsync=True) as staging_directory:
            save_model(staging_directory)
            file_names = sorted(path.name for path in staging_directory.iterdir())
        for stale_name in set((self.read_record() or {}).get("files", [])) - set(file_names):  # Of the replaced model.
            (self.path / Path(stale_name).name).unlink(missing_ok=True)
        self.update_record(updates | {"finished": True, "files": file_names})

    def get_checkpoint_path(self, step: int) -> Path:
        return self.checkpoint_directory / f"checkpoint-{step}"

    def _list_checkpoints(self) -> list[Path]:
        """Return all checkpoints, oldest first. A directory with any other name, such as a backup, is ignored."""
        paths = [path for path in self.checkpoint_directory.glob("*") if re.fullmatch(r"checkpoint-\d+", path.name)]
        return sorted(paths, key=lambda path: int(path.name.rpartition("-")[2]))

    def list_complete_checkpoints(self) -> list[Path]:
        """Return the checkpoints that have a completion marker, oldest first."""
        return [path for path in self._list_checkpoints() if (path / COMPLETION_MARKER).exists()]

    def mark_complete(self, step: int) -> None:
        """Write a checkpoint's completion marker, after an fsync so that the marker holds after a power failure."""
        checkpoint = self.get_checkpoint_path(step)
        fsync_files(checkpoint.iterdir())
        (checkpoint / COMPLETION_MARKER).touch()

    def prune_checkpoints(self, keep_count: int, best_step: int | None = None) -> None:
        """Remove all checkpoints except the latest `keep_count` complete ones and that of `best_step`."""
        retained = set(self.list_complete_checkpoints()[::-1][:keep_count])
        if best_step is not None:
            retained.add(self.get_checkpoint_path(best_step))
        for checkpoint in set(self._list_checkpoints()) - retained:
            (checkpoint / COMPLETION_MARKER).unlink(missing_ok=True)
            shutil.rmtree(checkpoint)

    def remove_temporary_files(self) -> None:
        """Remove the lock file, stale staging directories, and the checkpoints unless `--save_total_limit` was set."""
        if not (self.read_record() or {}).get("keeps_checkpoints", True):
            self.prune_checkpoints(keep_count=0)
            if self.checkpoint_directory.is_dir() and not any(self.checkpoint_directory.iterdir()):
                self.checkpoint_directory.rmdir()
        for staging_directory in self.path.glob(f"{STAGING_PREFIX}*"):  # Left by a process that was killed.
            shutil.rmtree(staging_directory, ignore_errors=True)
        with suppress(OSError):  # Windows cannot remove an open file.
            self.lock_file.unlink()
