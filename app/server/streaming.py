"""Pass a job's text from its worker thread to the event loop, while the job runs."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from .inference import Choice
from .worker import Job


class ReplyStream:
    """The deltas of the choices of `job`. Create it before the job is submitted."""

    def __init__(self, job: Job) -> None:
        # Each update is a choice's index and its text so far. `None` follows the last one.
        self.updates: asyncio.Queue[tuple[int, str] | None] = asyncio.Queue()
        self.has_update = asyncio.Event()
        self.sent_lengths: dict[int, int] = defaultdict(int)
        loop = asyncio.get_running_loop()
        job.on_text = lambda index, text: loop.call_soon_threadsafe(self._add_update, (index, text))

    @property
    def choices(self) -> list[Choice]:
        """The finished choices, once `iterate_deltas` has ended."""
        return self.task.result()

    async def wait_until_started(self, result: Coroutine[Any, Any, list[Choice]]) -> None:
        """Wait for the first text. If `result` fails before that, raise its error, which can still set the status."""
        self.task = asyncio.create_task(result)
        self.task.add_done_callback(lambda _: self._add_update(None))
        await self.has_update.wait()
        if self.task.done():
            self.task.result()

    async def iterate_deltas(self) -> AsyncIterator[tuple[int, str]]:
        """Yield the choice index and the text of each new word. Raise the job's `ApiError` if it fails."""
        try:
            while update := await self.updates.get():
                for delta in self._split_new_text(*update):
                    yield delta
            for index, choice in enumerate(self.choices):
                for delta in self._split_new_text(index, choice.text):
                    yield delta
        finally:
            self.task.cancel()  # It is still running if the client has disconnected.

    def _add_update(self, update: tuple[int, str] | None) -> None:
        self.updates.put_nowait(update)
        self.has_update.set()

    def _split_new_text(self, index: int, text: str) -> list[tuple[int, str]]:
        """Split the unsent part of `text` into words, each with its preceding whitespace."""
        new_text = text[self.sent_lengths[index] :]
        self.sent_lengths[index] += len(new_text)
        return [(index, word) for word in re.findall(r"\s*\S+|\s+", new_text)]
