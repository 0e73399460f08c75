"""The request queue: each request's context is built in its own thread, and replies are generated in batches."""

import logging
import threading
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field

from ...models.retrieval import StepCallback
from ..chat import Character
from ..process import release_freed_memory
from .errors import ApiError
from .inference import Choice, Prompt, build_prompt, generate_choices, seed_generators, select_candidate
from .scheduler import Scheduler
from .schemas import GenerationRequest

logger = logging.getLogger(__name__)

MAX_QUEUE_SIZE = 64  # Requests.
MAX_BATCH_SIZE = 16  # Replies.
MAX_BATCH_TOKENS = 8192  # Input tokens, with padding. It bounds memory use.
MAX_UNCACHED_BATCH_TOKENS = 2048  # The encoder's pass over them cannot be suspended.
MAX_SMALL_JOB_TOKENS = 512  # Uncached input tokens, summed over a request's choices.
GENERATION_THREAD_COUNT = 4
MAX_RUNNING_LARGE_JOBS = 2  # It bounds memory use, and reserves the other threads for small jobs.
TIME_SLICE_SECONDS = 0.25
SMALL_JOB_TIME_SLICE_SECONDS = 1.0  # For each job in a batch. With less, new jobs would not accumulate into batches.
BATCH_WINDOW_SECONDS = 0.005  # The wait for concurrent requests to join a batch.
STALL_TIMEOUT_SECONDS = 10  # For one step.
MEMORY_RELEASE_INTERVAL_SECONDS = 30  # Otherwise varying batch shapes fragment the heap, and memory use grows.


class JobsCancelledError(Exception):
    """Every client of the running jobs has disconnected or timed out."""


@dataclass(eq=False)
class Job:
    """A queued or running request. Its `future` is cancelled if the client disconnects."""

    character: Character
    request: GenerationRequest
    future: Future[list[Choice]] = field(default_factory=Future)
    prompt: Prompt = field(init=False)  # Set when the context has been built.
    on_text: Callable[[int, str], object] | None = None  # Receives the index of a choice, and its text so far.

    @property
    def uncached_token_count(self) -> int:
        return self.prompt.uncached_token_count * self.request.choice_count

    @property
    def is_large(self) -> bool:
        """Whether the job runs alone, one choice at a time."""
        return self.uncached_token_count > MAX_SMALL_JOB_TOKENS

    def can_join_batch(self, batch: Sequence["Job"]) -> bool:
        """Return whether the job can be added to `batch`. A seeded one runs alone, so that it is reproducible."""
        jobs = [*batch, self]
        reply_count = sum(job.request.choice_count for job in jobs)
        return (
            not any(job.is_large or job.request.seed is not None or job.request.candidates for job in jobs)
            and self.character is batch[0].character
            and self.prompt.generation_key == batch[0].prompt.generation_key
            and reply_count <= MAX_BATCH_SIZE
            and reply_count * max(job.prompt.token_count for job in jobs) <= MAX_BATCH_TOKENS
            and sum(job.uncached_token_count for job in jobs) <= MAX_UNCACHED_BATCH_TOKENS
        )

    def resolve_future(self, result: list[Choice] | ApiError) -> None:
        with suppress(InvalidStateError):  # The client has disconnected.
            if isinstance(result, ApiError):
                self.future.set_exception(result)
            else:
                self.future.set_result(result)


class InferenceWorker:
    def __init__(self) -> None:
        self.queue: list[Job] = []  # The jobs whose generation has not started.
        self.ready_jobs: list[Job] = []  # Those of them that have a prompt.
        self.running_large_job_count = 0
        self.is_closed = False
        self.condition = threading.Condition()
        self.scheduler = Scheduler()
        self.prompt_executor = ThreadPoolExecutor(MAX_QUEUE_SIZE)
        self.threads = [threading.Thread(target=self._run_loop, daemon=True) for _ in range(GENERATION_THREAD_COUNT)]
        self.last_release_time = time.monotonic()

    def start_threads(self) -> None:
        for thread in self.threads:
            thread.start()

    def stop_threads(self) -> None:
        with self.condition:
            self.is_closed = True
            self.condition.notify_all()
        self.prompt_executor.shutdown()
        for thread in self.threads:
            thread.join()

    def get_status(self) -> str:
        """Return `stalled` if no request can progress, `overloaded` if a new one would be rejected, or else `ok`."""
        if self.scheduler.step_seconds > STALL_TIMEOUT_SECONDS or not all(thread.is_alive() for thread in self.threads):
            return "stalled"
        return "overloaded" if self._is_queue_full() else "ok"

    def submit_job(self, job: Job) -> None:
        with self.condition:
            if self._is_queue_full():
                raise ApiError(429, f"{MAX_QUEUE_SIZE} requests are already queued; try again", "rate_limit_exceeded")
            self.queue.append(job)
        job.future.add_done_callback(lambda _: self._dequeue_jobs([job]))
        self.prompt_executor.submit(self._prepare_job, job)

    def _is_queue_full(self) -> bool:
        return len(self.queue) >= MAX_QUEUE_SIZE

    def _dequeue_jobs(self, jobs: Sequence[Job]) -> None:
        with self.condition:
            self.queue = [job for job in self.queue if job not in jobs]
            self.ready_jobs = [job for job in self.ready_jobs if job not in jobs]

    def _prepare_job(self, job: Job) -> None:
        # Without priority, the job would miss the batches of the generation threads that are already waiting.
        with self.scheduler.hold_lock(has_priority=True), handle_job_errors([job]):
            job.prompt = build_prompt(job.character, job.request, self._create_step_callback([job], TIME_SLICE_SECONDS))
            with self.condition:
                if job in self.queue:
                    self.ready_jobs.append(job)
                    self.condition.notify()

    def _run_loop(self) -> None:
        while not self.is_closed:
            with self.condition:
                self.condition.wait_for(lambda: self._get_startable_jobs() or self.is_closed)
            time.sleep(BATCH_WINDOW_SECONDS)
            with self.scheduler.hold_lock():
                if batch := self._pop_batch():
                    with handle_job_errors(batch):
                        self._process_batch(batch)
                    self.running_large_job_count -= batch[0].is_large
                if time.monotonic() - self.last_release_time > MEMORY_RELEASE_INTERVAL_SECONDS:
                    release_freed_memory()
                    self.last_release_time = time.monotonic()

    def _get_startable_jobs(self) -> list[Job]:
        can_start_large_job = self.running_large_job_count < MAX_RUNNING_LARGE_JOBS
        return [job for job in self.ready_jobs if can_start_large_job or not job.is_large]

    def _pop_batch(self) -> list[Job]:
        """Remove and return the oldest job that can start, and the jobs that can share its batch."""
        batch: list[Job] = []
        with self.condition:
            for job in self._get_startable_jobs():
                if not batch or job.can_join_batch(batch):
                    batch.append(job)
            self._dequeue_jobs(batch)
            self.running_large_job_count += any(job.is_large for job in batch)
            self.condition.notify()  # Another thread may be able to start the remaining jobs.
        return batch

    def _process_batch(self, batch: list[Job]) -> None:
        """Generate the choices of every job in `batch`, and resolve the jobs' futures."""
        first_job = batch[0]
        time_slice_seconds = TIME_SLICE_SECONDS if first_job.is_large else SMALL_JOB_TIME_SLICE_SECONDS * len(batch)
        after_step = self._create_step_callback(batch, time_slice_seconds)
        if first_job.request.candidates:
            first_job.resolve_future([select_candidate(first_job.character, first_job.prompt, after_step)])
            return
        rows = [(job, choice_index) for job in batch for choice_index in range(job.request.choice_count)]
        row_batches = [[row] for row in rows] if first_job.is_large else [rows]
        seed_generators(first_job.request.seed)
        choices = (choice for row_batch in row_batches for choice in generate_rows(row_batch, after_step))
        for job in batch:
            job.resolve_future([next(choices) for _ in range(job.request.choice_count)])

    def _create_step_callback(self, jobs: Sequence[Job], time_slice_seconds: float) -> StepCallback:
        def finish_step() -> None:
            self.scheduler.finish_step(time_slice_seconds)
            if all(job.future.cancelled() for job in jobs):
                raise JobsCancelledError

        return finish_step


def generate_rows(rows: Sequence[tuple[Job, int]], after_step: StepCallback) -> Iterator[Choice]:
    """Generate a batch in which each row is a job and the index of one of its choices."""

    def report_text(row_index: int, text: str) -> None:
        job, choice_index = rows[row_index]
        if job.on_text is not None:
            job.on_text(choice_index, text)

    return generate_choices(rows[0][0].character, [job.prompt for job, _ in rows], after_step, report_text)


@contextmanager
def handle_job_errors(jobs: Sequence[Job]) -> Iterator[None]:
    """Fail `jobs` on an exception, so that the server keeps serving other requests."""
    try:
        yield
    except JobsCancelledError:
        pass
    except Exception as error:
        if not isinstance(error, ApiError):  # The message may quote user text, so it is not logged.
            stack_trace = "".join(traceback.format_tb(error.__traceback__))
            logger.error("a reply failed: %s\n%s", type(error).__name__, stack_trace)
            error = ApiError(500, "the model failed to reply; try again")
        for job in jobs:
            job.resolve_future(error)
