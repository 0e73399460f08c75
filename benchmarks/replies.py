"""Measure reply latency and throughput against CTranslate2 (`pip install ctranslate2`), and the server's startup time.

Usage: python benchmarks/replies.py [MODEL] [--repeats N] [--other_checkout DIRECTORY]

Both systems read the same contexts and generate `REPLY_TOKENS` tokens. They alternate, so that the machine's load
affects them equally, and the reported times are medians. Every measurement uses a persona that lmedr has not seen.
"""

import argparse
import multiprocessing
import statistics
import subprocess
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import cache, partial
from itertools import count
from pathlib import Path

import httpx
import torch
from conversation_workload import REPLY_TOKENS, CTranslate2Baseline, build_conversation

import lmedr
from lmedr.app.chat import Character, load_characters
from lmedr.app.process import keep_freed_memory, release_openmp_threads
from lmedr.app.server import startup
from lmedr.app.server.api import build_api
from lmedr.runtime.bundled import BUNDLED_MODEL

CONCURRENT_CONVERSATIONS = 16
BASELINE_BATCH_SIZES = (2, 16)
CHAT_PATH = "/v1/chat/completions"

Conversations = list[list[dict[str, str]]]
System = Callable[[Conversations], object]


get_baseline = cache(CTranslate2Baseline)


def run_baseline(thread_count: int, worker_count: int, input_ids: list[list[int]], batch_size: int) -> None:
    get_baseline(thread_count, worker_count).generate_replies(input_ids, batch_size)


class BaselineProcess:
    """CTranslate2 in a process of its own, so that its OpenMP threads and lmedr's do not slow each other."""

    def __init__(self, thread_count: int = 1, worker_count: int = 1) -> None:
        self.run_baseline = partial(run_baseline, thread_count, worker_count)
        self.executor = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))

    def generate_replies(self, input_ids: list[list[int]], batch_size: int) -> None:
        self.executor.submit(self.run_baseline, input_ids, batch_size).result()


class Benchmark:
    """A character that never ends a reply early, behind the pipeline and behind a server."""

    def __init__(self, character: Character) -> None:
        self.chat = character.pipeline
        model = self.chat.model
        model.generation_config.max_length = len(model.config.reply_prefix) + REPLY_TOKENS
        model.final_logits_bias[0, self.chat.tokenizer.eos_token_id] = -100
        self.character = character
        self.variants = count()

    def start_server(self, thread_count: int) -> None:
        """Start a server, since threads that have already computed keep their earlier `thread_count`."""
        torch.set_num_threads(thread_count)
        listener = startup.bind_socket("127.0.0.1", [0])
        self.client = httpx.Client(base_url=f"http://127.0.0.1:{listener.getsockname()[1]}", timeout=120)
        server = startup.create_server(build_api({"model": self.character}))
        threading.Thread(target=server.run, args=([listener],), daemon=True).start()

    def call_pipeline(self, conversations: Conversations) -> None:
        self.chat(conversations, batch_size=len(conversations))
        release_openmp_threads()  # They would slow the server, which shares this process.

    def call_server(self, conversations: Conversations) -> None:
        def post_messages(messages: list[dict[str, str]]) -> None:
            self.client.post(CHAT_PATH, json={"messages": messages}).raise_for_status()

        with ThreadPoolExecutor(len(conversations)) as executor:
            list(executor.map(post_messages, conversations))

    def call_baseline(self, baseline: BaselineProcess, batch_size: int, conversations: Conversations) -> None:
        baseline.generate_replies(self.chat.tokenizer.apply_chat_template(conversations)["input_ids"], batch_size)

    def measure_systems(
        self, baselines: dict[str, System], turn: int, conversation_count: int, repeats: int
    ) -> dict[str, float]:
        """Return each system's median seconds for turn `turn`. lmedr has answered the turn before it."""
        systems = {"pipeline": self.call_pipeline, "server": self.call_server} | baselines
        seconds = defaultdict(list)
        for _ in range(1 + repeats):
            for name, system in systems.items():
                variants = [next(self.variants) for _ in range(conversation_count)]
                if turn > 1 and name not in baselines:
                    system([build_conversation(turn - 1, variant) for variant in variants])
                start_time = time.perf_counter()
                system([build_conversation(turn, variant) for variant in variants])
                seconds[name].append(time.perf_counter() - start_time)
        return {name: statistics.median(values[1:]) for name, values in seconds.items()}


def measure_startup(checkout: Path) -> float:
    """Return the seconds from starting `lmedr serve` in `checkout`, a directory named lmedr, to its first reply."""
    with startup.bind_socket("127.0.0.1", [0]) as listener:
        port = listener.getsockname()[1]
    command = [sys.executable, "-m", "lmedr.app", "serve", "--port", str(port)]
    start_time = time.perf_counter()
    with subprocess.Popen(command, cwd=checkout.resolve().parent, stderr=subprocess.DEVNULL) as process:
        try:
            # The server listens before it loads the model, and the transport retries until it does.
            with httpx.Client(transport=httpx.HTTPTransport(retries=5), timeout=120) as client:
                body = {"messages": build_conversation(1)}
                client.post(f"http://127.0.0.1:{port}{CHAT_PATH}", json=body).raise_for_status()
            return time.perf_counter() - start_time
        finally:
            process.terminate()


def print_row(workload: str, seconds: dict[str, float]) -> None:
    pipeline, server = seconds.pop("pipeline"), seconds.pop("server")
    name = min(seconds, key=seconds.__getitem__)
    cells = [f"{value:.3f} ({seconds[name] / value:.2f}×)" for value in (pipeline, server)]
    print(f"| {workload} | {seconds[name]:.3f} ({name}) | {' | '.join(cells)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=BUNDLED_MODEL)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--other_checkout", type=Path, help="another version of lmedr, whose startup to measure too")
    args = parser.parse_args()
    keep_freed_memory()  # As the `lmedr` command does.
    benchmark = Benchmark(*load_characters([args.model]).values())
    print("| seconds | CTranslate2 | pipeline | server |\n|---|---|---|---|")

    benchmark.start_server(thread_count=1)
    baselines: dict[str, System] = {"one core": partial(benchmark.call_baseline, BaselineProcess(), 0)}
    for turn in (10, 1):
        print_row(f"turn {turn}", benchmark.measure_systems(baselines, turn, 1, args.repeats))

    benchmark.start_server(thread_count=2)
    translators = {"2 threads": BaselineProcess(thread_count=2), "2 workers": BaselineProcess(worker_count=2)}
    baselines = {
        f"{name}, batches of {batch_size}": partial(benchmark.call_baseline, translator, batch_size)
        for name, translator in translators.items()
        for batch_size in BASELINE_BATCH_SIZES
    }
    seconds = benchmark.measure_systems(baselines, 10, CONCURRENT_CONVERSATIONS, max(1, args.repeats // 3))
    print_row(f"turn 10 of {CONCURRENT_CONVERSATIONS} conversations, two cores", seconds)

    for checkout in filter(None, [Path(lmedr.__file__).parent, args.other_checkout]):
        startup_seconds = statistics.median(measure_startup(checkout) for _ in range(3))
        print(f"from `lmedr serve` in {checkout} to its first reply: {startup_seconds:.1f} s")


if __name__ == "__main__":
    main()
