"""Load-test `lmedr serve` on the loopback address, with N copies of an adapter.

Usage: python benchmarks/load.py [MODEL] [--seconds S] [--minutes M] [--characters N] [--large_seconds L]

It measures replies per second for 1 and 16 clients, then runs 16 clients for M minutes with invalid requests mixed in.
In between, it measures one client's latency for L seconds beside each kind of the largest legal requests.
Each request has a unique number in its persona, which exposes a reply sent to the wrong client.
"""

import argparse
import itertools
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import httpx
import psutil

from lmedr.runtime.bundled import resolve_model_path

CLIENT_COUNT = 16
INVALID_FRACTION = 0.15
INVALID_REQUESTS = {  # Request body -> expected status code.
    b"{": 400,
    b'{"messages": []}': 400,
    b'{"model": "nobody", "messages": [{"role": "user", "content": "Hi"}]}': 404,
    b'{"model": "c0", "messages": [{"role": "user", "content": "' + b"a" * 200_000 + b'"}]}': 400,
    b" " * 5_000_000: 413,
}
LOCKER_NUMBERS = itertools.count(1000)
SENTENCE_NUMBERS = itertools.count()


def build_text(sentence_count: int, min_sentence_length: int = 0) -> str:
    """Return first-person sentences that are in no cache."""
    padding = " and rested" * (min_sentence_length // len(" and rested"))
    return " ".join(f"I walked to hut {next(SENTENCE_NUMBERS)}{padding}." for _ in range(sentence_count))


def build_messages(message_count: int, sentence_count: int, min_sentence_length: int = 0) -> list[dict[str, str]]:
    """Return alternating messages, of which the last is the user's."""
    roles = reversed(list(itertools.islice(itertools.cycle(["user", "assistant"]), message_count)))
    return [{"role": role, "content": build_text(sentence_count, min_sentence_length)} for role in roles]


def build_persona_messages(fact_count: int, min_fact_length: int = 0) -> list[dict[str, str]]:
    return [{"role": "system", "content": build_text(fact_count, min_fact_length)}, *build_messages(1, 1)]


LARGE_REQUESTS: dict[str, Callable[[], dict[str, Any]]] = {
    "1,000 new facts": lambda: {"messages": build_persona_messages(1000)},
    "10,000 new facts, 2 MB": lambda: {"messages": build_persona_messages(10_000, 170)},
    "2,000 messages": lambda: {"messages": build_messages(2000, 5)},
    "48 messages, 3.9 MB": lambda: {"messages": build_messages(48, 200, 390)},
    "8 choices for a full input, with top_p": lambda: {"messages": build_messages(1, 3500), "n": 8, "top_p": 0.9},
}


def send_request(client: httpx.Client, model: str) -> str:
    """Send one valid request to `model`, and return a label for its outcome."""
    number = str(next(LOCKER_NUMBERS))
    fact = f"My locker number is {number}."
    persona = {"role": "system", "content": f"I keep three goats.\n{fact}\nI work nights at a bakery."}
    body = {"model": model, "messages": [persona, {"role": "user", "content": "Which locker is yours?"}]}
    response = client.post("/chat/completions", json=body)
    if not response.is_success:
        return f"valid request: status {response.status_code}"
    reply_numbers = re.findall(r"\d{4,}", response.json()["choices"][0]["message"]["content"])
    if not reply_numbers:
        return "reply: no number"
    return "reply: correct number" if reply_numbers == [number] else "reply: wrong number"


def warm_up_models(url: str, models: list[str]) -> None:
    """Send one request per model, since a model's first reply is slower than later ones."""
    with httpx.Client(base_url=url, timeout=120) as client:
        for model in models:
            send_request(client, model)


def run_client(url: str, models: list[str], seconds: float, invalid_fraction: float) -> Counter[str]:
    """Send requests for `seconds`, `invalid_fraction` of them invalid, and count the outcomes."""
    outcomes: Counter[str] = Counter()
    deadline = time.monotonic() + seconds
    with httpx.Client(base_url=url, timeout=120) as client:
        while time.monotonic() < deadline:
            if random.random() >= invalid_fraction:
                outcomes[send_request(client, random.choice(models))] += 1
                continue
            body, expected_status = random.choice(list(INVALID_REQUESTS.items()))
            is_expected = client.post("/chat/completions", content=body).status_code == expected_status
            outcomes["invalid request: expected status" if is_expected else "invalid request: unexpected status"] += 1
    return outcomes


def run_phase(
    server: psutil.Process, url: str, models: list[str], client_count: int, seconds: float, invalid_fraction: float
) -> None:
    """Run `client_count` concurrent clients, and print the throughput, server memory and outcomes."""
    start_time = time.perf_counter()
    with ThreadPoolExecutor(client_count) as pool:
        futures = [pool.submit(run_client, url, models, seconds, invalid_fraction) for _ in range(client_count)]
        rss_samples_gb = []  # Sampled repeatedly, since it varies within each batch.
        while wait(futures, timeout=0.1).not_done:
            rss_samples_gb.append(server.memory_info().rss / 1e9)
    outcomes = sum((future.result() for future in futures), Counter())
    reply_count = sum(count for outcome, count in outcomes.items() if outcome.startswith("reply:"))
    throughput = reply_count / (time.perf_counter() - start_time)
    memory = f"{min(rss_samples_gb):.2f} to {max(rss_samples_gb):.2f} GB"
    print(f"{client_count} clients: {throughput:.2f} replies/s, {memory}, {dict(outcomes)}", flush=True)


def send_large_requests(
    url: str, model: str, build_body: Callable[[], dict[str, Any]], deadline: float
) -> Counter[str]:
    """Send one request after another, disconnect at `deadline`, and count the outcomes."""
    outcomes: Counter[str] = Counter()
    while (timeout := deadline - time.monotonic()) > 0:
        try:
            response = httpx.post(f"{url}/chat/completions", json={"model": model, **build_body()}, timeout=timeout)
            outcomes[f"status {response.status_code}"] += 1
        except httpx.TimeoutException:
            outcomes["disconnected"] += 1
    return outcomes


def measure_latency(url: str, model: str, deadline: float) -> str:
    """Send small requests one after another until `deadline`, and summarize their latencies and outcomes."""
    latencies = []
    outcomes: Counter[str] = Counter()
    with httpx.Client(base_url=url, timeout=120) as client:
        while (start_time := time.monotonic()) < deadline:
            outcomes[send_request(client, model)] += 1
            latencies.append(time.monotonic() - start_time)
    return f"median {statistics.median(latencies):.2f} s, maximum {max(latencies):.2f} s, {dict(outcomes)}"


def run_fairness_phase(url: str, model: str, seconds: float) -> None:
    """Print the latency of small requests alone, and beside each of `LARGE_REQUESTS`."""
    print(f"small requests alone: {measure_latency(url, model, time.monotonic() + seconds)}", flush=True)
    for name, build_body in LARGE_REQUESTS.items():
        deadline = time.monotonic() + seconds
        with ThreadPoolExecutor(1) as pool:
            large_outcomes = pool.submit(send_large_requests, url, model, build_body, deadline)
            latency = measure_latency(url, model, deadline)
        print(f"beside {name}: {latency}; large requests: {dict(large_outcomes.result())}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("model", nargs="?", default="bundled:character")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--minutes", type=int, default=10)
    parser.add_argument("--characters", type=int, default=1)
    parser.add_argument("--large_seconds", type=float, default=60)
    args = parser.parse_args()
    models = [f"c{number}" for number in range(args.characters)]
    with tempfile.TemporaryDirectory() as directory:
        model_directories = [shutil.copytree(resolve_model_path(args.model), Path(directory, name)) for name in models]
        command = [sys.executable, "-m", "lmedr.app", "serve", *map(str, model_directories), "--port", "0"]
        with psutil.Popen(command, stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(line.split()[-1] for line in server.stderr if line.startswith("listening on"))
                warm_up_models(url, models)
                for client_count in (1, CLIENT_COUNT):
                    run_phase(server, url, models, client_count, args.seconds, invalid_fraction=0)
                run_fairness_phase(url, models[0], args.large_seconds)
                for _ in range(args.minutes):
                    run_phase(server, url, models, CLIENT_COUNT, 60, INVALID_FRACTION)
            finally:
                server.terminate()


if __name__ == "__main__":
    main()
