"""Measure turns per second on ConvAI2 for lmedr and for two baselines on stock BART.

Usage: python benchmarks/speed.py TRAIN_FILE VALID_FILE [--model facebook/bart-base]

Each measurement runs in a separate process, which isolates its peak memory. `docs/speed.md` describes the method.
"""

import argparse
import json
import random
import subprocess
import sys
from collections import Counter
from typing import Any

import torch
from baselines import StockLmedr
from timing import DEVICE, IS_CUDA, get_peak_memory_gib, measure_throughput, measure_training_throughput
from transformers import BartForConditionalGeneration, GenerationConfig, set_seed

from lmedr import LmedrForConditionalGeneration, LmedrTokenizer, PersonaChatPipeline, TextStyle
from lmedr.app.process import keep_freed_memory
from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.evaluate_scripts.reports.tables import format_markdown_table
from lmedr.runtime.hardware import create_autocast_context, describe_device, optimize_for_latency
from lmedr.runtime.inference import InferenceRunner

TASKS = {
    "train": "training, 5 candidates",
    "rank": "ranking 20 candidates",
    "generate": "generating",
    "reply": "one reply",
}
# The batch sizes that the tuned baseline tries. Training accumulates gradients up to 16 turns per step.
TUNED_BATCH_SIZES = {"train": [32], "rank": [32], "generate": [256], "reply": [1]}
if not IS_CUDA:
    TUNED_BATCH_SIZES = {"train": [1, 2, 4], "rank": [1, 2], "generate": [32, 64], "reply": [1]}
REPLY_TOKENS = 14  # The corpus mean. A fixed reply length makes untrained weights comparable.


class Benchmark:
    def __init__(self, args: argparse.Namespace, task: str) -> None:
        set_seed(0)
        self.args = args
        self.rng = random.Random(0)
        style = TextStyle(lowercase=True, spaced_punctuation=True, attached_persona_stop=True)
        self.tokenizer = LmedrTokenizer.from_bart(args.model, style, args.max_history)
        self.all_turns = turns_of(read_dialogues(args.train_file if task == "train" else args.valid_file))
        self.turns = EncodedTurns(self.all_turns, self.tokenizer)
        self.distractor_count = {"train": 4, "rank": 19}.get(task, 0)

    def start_profiler(self) -> None:
        if self.args.profile:
            self.profiler = torch.profiler.profile()
            self.profiler.start()

    def print_profile(self) -> None:
        self.profiler.stop()
        events = self.profiler.key_averages()
        times = Counter(
            {event.key: event.self_device_time_total if IS_CUDA else event.self_cpu_time_total for event in events}
        )
        print(*(f"{name} {time / times.total():.0%}" for name, time in times.most_common(10)), sep=", ")

    def sample_examples(self, count: int) -> list[dict[str, Any]]:
        indices = self.rng.sample(range(len(self.turns)), count)
        return [
            self.turns.build_example(index, self.turns.sample_distractors(index, self.distractor_count, self.rng))
            for index in indices
        ]

    def sample_consecutive_turns(self, count: int) -> EncodedTurns:
        """Sample `count` consecutive turns, as they occur in a test set."""
        start = self.rng.randrange(len(self.all_turns) - count)
        return EncodedTurns(self.all_turns[start : start + count], self.tokenizer)

    def compute_max_lengths(self) -> dict[str, int]:
        """Compute the maximum context, persona and reply lengths in the corpus, in tokens."""
        inputs = [self.turns.build_input_ids(index) for index in range(len(self.turns))]
        return {
            "context": max(map(len, inputs)),
            "persona": max(ids.index(self.tokenizer.query_token_id) for ids in inputs),
            "replies": max(len(self.turns.build_reply_ids(turn.reply.text)) for turn in self.all_turns),
        }

    def measure_baseline(self, task: str, tuned: bool, batch_size: int) -> float:
        bart = BartForConditionalGeneration.from_pretrained(self.args.model)
        bart.resize_token_embeddings(max(len(self.tokenizer), bart.config.vocab_size), mean_resizing=False)
        bart.generation_config = GenerationConfig(
            decoder_start_token_id=self.tokenizer.response_token_id, eos_token_id=2, pad_token_id=1
        )
        model = StockLmedr(bart, self.tokenizer).to(DEVICE).train(task == "train")
        if task == "train":
            return self.measure_baseline_training(model, tuned, batch_size)

        def run_batch() -> int:
            batch = model.build_batch(self.sample_examples(batch_size), {})
            if task == "rank":
                model(**batch, candidate_count=20)
            else:
                length_kwargs = {"min_new_tokens": REPLY_TOKENS, "max_new_tokens": REPLY_TOKENS}
                model.generate(batch["context"], batch["persona"], num_beams=2, no_repeat_ngram_size=3, **length_kwargs)
            return batch_size

        with torch.no_grad(), create_autocast_context(DEVICE, None if tuned else False):
            return measure_throughput(run_batch, self.args.seconds)

    def measure_baseline_training(self, model: StockLmedr, tuned: bool, batch_size: int) -> float:
        """Time micro-batches and the optimizer separately, since a full step of 16 turns can take minutes."""
        padded_lengths = {} if tuned else self.compute_max_lengths()
        optimizer = torch.optim.AdamW(model.parameters(), 1e-5, fused=tuned or None)

        def run_micro_batch() -> int:
            with create_autocast_context(DEVICE, None if tuned else False):
                loss, _ = model(
                    **model.build_batch(self.sample_examples(batch_size), padded_lengths), candidate_count=5
                )
            loss.backward()
            return batch_size

        def run_optimizer_step() -> int:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            return max(16, batch_size)

        compute_seconds_per_turn = 1 / measure_throughput(run_micro_batch, self.args.seconds)
        optimizer_seconds_per_turn = 1 / measure_throughput(run_optimizer_step, 1)
        return 1 / (compute_seconds_per_turn + optimizer_seconds_per_turn)

    def measure_lmedr(self, task: str, batch_size: int) -> float:
        model = LmedrForConditionalGeneration.from_bart(self.args.model, self.tokenizer).to(DEVICE)
        if task == "train":
            return measure_training_throughput(model, self.turns, batch_size, self.args.seconds, self.start_profiler)
        length_kwargs = {"min_length": REPLY_TOKENS + 2, "max_length": REPLY_TOKENS + 2}  # Plus `<response><s>`.
        timing_args = self.args.seconds, self.start_profiler
        if task == "reply":  # Equivalent to `lmedr chat --decoding beam`.
            chat = PersonaChatPipeline(optimize_for_latency(model), self.tokenizer, device=DEVICE)
            return measure_throughput(
                lambda: len(chat(self.rng.choice(self.all_turns).messages, **length_kwargs)), *timing_args
            )
        runner = InferenceRunner(model, batch_size, progress=False)
        if task == "rank":
            return measure_throughput(
                lambda: len(runner.score_turns(self.sample_consecutive_turns(batch_size))), *timing_args
            )
        return measure_throughput(
            lambda: len(runner.generate_replies(self.sample_consecutive_turns(4 * batch_size), **length_kwargs)),
            *timing_args,
        )


def measure_system(args: argparse.Namespace) -> None:
    task = args.only[0]
    system = args.only[1]
    batch_size = int(args.only[2])
    keep_freed_memory()  # Also for the baselines, so that it does not affect the ratios.
    benchmark = Benchmark(args, task)
    if system == "lmedr":
        speed = benchmark.measure_lmedr(task, batch_size)
    else:
        speed = benchmark.measure_baseline(task, system == "tuned", batch_size)
    if args.profile and system == "lmedr":
        benchmark.print_profile()
    print(json.dumps({"speed": speed, "gib": get_peak_memory_gib(), "size": batch_size}))


def compare_systems(args: argparse.Namespace) -> None:
    def run_measurement(task: str, system: str, batch_size: int) -> dict[str, float]:
        flags = [args.train_file, args.valid_file, f"--model={args.model}", f"--seconds={args.seconds}"]
        flags.append(f"--max_history={args.max_history}")
        process = subprocess.run(
            [sys.executable, __file__, *flags, "--only", task, system, str(batch_size)], capture_output=True, text=True
        )
        if process.returncode and not (system == "tuned" and "OutOfMemoryError" in process.stderr):
            sys.exit(process.stderr)
        result = {"speed": 0.0} if process.returncode else json.loads(process.stdout.splitlines()[-1])
        print(task, system, result, file=sys.stderr)
        return result

    rows = [["turns per second (batch, peak GiB)", "lmedr", "published", "tuned", "× published", "× tuned"]]
    for task in args.tasks:
        lmedr_result = run_measurement(
            task, "lmedr", {"train": args.batch_size, "reply": 1}.get(task, InferenceRunner.batch_size)
        )
        published = run_measurement(task, "published", 2 if task == "train" else 1)
        tuned = max(
            (run_measurement(task, "tuned", batch_size) for batch_size in TUNED_BATCH_SIZES[task]),
            key=lambda result: result["speed"],
        )
        cells = [
            f"{result['speed']:.3g} ({result['size']}, {result['gib']:.1f})"
            for result in (lmedr_result, published, tuned)
        ]
        rows.append(
            [TASKS[task], *cells, *(f"{lmedr_result['speed'] / result['speed']:.1f}" for result in (published, tuned))]
        )
    print(f"{describe_device(DEVICE)}, torch {torch.__version__}\n\n{format_markdown_table(rows)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("valid_file")
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--max_history", type=int, default=7)
    parser.add_argument("--tasks", nargs="+", choices=list(TASKS), default=list(TASKS))
    parser.add_argument("--batch_size", type=int, default=16, help="lmedr's training batch size")
    parser.add_argument("--seconds", type=float, default=30, help="minimum duration of each measurement")
    parser.add_argument("--only", nargs=3, metavar=("TASK", "SYSTEM", "BATCH"), help="run one measurement")
    parser.add_argument("--profile", action="store_true", help="with --only, print lmedr's most expensive operators")
    args = parser.parse_args()
    (measure_system if args.only else compare_systems)(args)


if __name__ == "__main__":
    main()
