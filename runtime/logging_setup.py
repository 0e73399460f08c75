"""Route the package's progress and warnings to standard error."""

import logging
import os
import sys
from typing import Any, TextIO


class StandardErrorHandler(logging.Handler):
    """A handler that looks up `sys.stderr` for each record, since a notebook or a test may replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        logging.StreamHandler(sys.stderr).emit(record)


def configure_logging() -> None:
    """Configure the `lmedr` logger, at level `INFO` on rank 0 and `ERROR` on other ranks."""
    logger = logging.getLogger("lmedr")
    logger.handlers = [StandardErrorHandler()]
    logger.propagate = False
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def silence_stream(stream: TextIO) -> None:
    """Redirect the file descriptor of `stream` to the null device, so that even the flush at exit succeeds."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class ProgressStream:
    """A stream wrapper that ignores write errors. SIGINT ends `tee` at once, while a run has yet to save its state."""

    def __init__(self, stream: TextIO) -> None:
        self.stream = stream

    def write(self, text: str) -> int:
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError:
            silence_stream(self.stream)
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)
