"""Round-robin scheduling of threads, one at a time, at the steps where their computation can be suspended."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from ..process import release_openmp_threads


class Scheduler:
    """A first-in, first-out lock that its holder yields to waiting threads when its time slice has expired.

    Only the holder computes, so models, tokenizers and caches need not be thread-safe, and threads do not compete for
    the GIL, which would slow each of a reply's thousands of tensor operations.
    """

    def __init__(self) -> None:
        self.condition = threading.Condition()
        self.thread_ids: deque[int] = deque()  # The holder, followed by the waiting threads.
        self.slice_start_time = self.step_start_time = time.monotonic()

    @property
    def step_seconds(self) -> float:
        """The duration of the running step so far, or 0 if no thread holds the lock."""
        with self.condition:
            return time.monotonic() - self.step_start_time if self.thread_ids else 0.0

    @contextmanager
    def hold_lock(self, has_priority: bool = False) -> Iterator[None]:
        """With `has_priority`, the thread's first time slice comes before those of the waiting threads."""
        self._acquire_lock(has_priority)
        try:
            yield
        finally:
            self._release_lock()

    def finish_step(self, time_slice_seconds: float) -> None:
        """Let the waiting threads run first, if the calling thread has held the lock for `time_slice_seconds`."""
        self.step_start_time = time.monotonic()
        if len(self.thread_ids) > 1 and self.step_start_time - self.slice_start_time >= time_slice_seconds:
            with torch.random.fork_rng():  # The other threads use the same generators.
                self._release_lock()
                self._acquire_lock()

    def _acquire_lock(self, has_priority: bool = False) -> None:
        with self.condition:
            self.thread_ids.insert(1 if has_priority else len(self.thread_ids), threading.get_ident())
            self.condition.wait_for(lambda: self.thread_ids[0] == threading.get_ident())
            self.slice_start_time = self.step_start_time = time.monotonic()

    def _release_lock(self) -> None:
        release_openmp_threads()
        with self.condition:
            self.thread_ids.popleft()
            self.condition.notify_all()
