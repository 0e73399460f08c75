"""Compare the training throughput and peak memory of `personachat-fast` and `personachat-base` without dropout.

Usage: python benchmarks/recipes.py TRAIN_FILE [--model facebook/bart-base] [--seconds 40]

It times stage 2 of the real trainer. Each measurement runs in a separate process.
"""

import argparse
import json
import subprocess
import sys
import tempfile

import torch
from timing import DEVICE, get_peak_memory_gib, measure_trainer_throughput

from lmedr.app.process import keep_freed_memory
from lmedr.evaluate_scripts.reports.tables import format_markdown_table
from lmedr.runtime.hardware import describe_device
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.data import CorpusCache, read_run_data
from lmedr.train.parsing import parse_train_arguments
from lmedr.train.run import build_trainer

BASE_FLAGS = ["personachat-base", "--dropout=0", "--attention_dropout=0", "--activation_dropout=0"]
# Row label -> the flags for `personachat-base` and for `personachat-fast`.
COMPARISONS = {
    "defaults": (BASE_FLAGS, ["personachat-fast"]),
    "5 candidates in both": (BASE_FLAGS, ["personachat-fast", "--num_distractors=4"]),
    "`--bf16 false`": ([*BASE_FLAGS, "--bf16=false"], ["personachat-fast", "--bf16=false"]),
}


def measure_recipe(flags: list[str], seconds: float) -> None:
    keep_freed_memory()
    with tempfile.TemporaryDirectory() as directory:
        stage_1_flags = ["--nli_file=sample:pairs", "--max_nli_pairs=1", "--use_check_head=false"]  # One step.
        settings = parse_train_arguments(
            [*flags, *stage_1_flags, "--exercise_share=0", "--held_out_conversations=0", f"--output_dir={directory}"]
        )
        trainer = build_trainer(settings, read_run_data(settings, CorpusCache()), RunDirectory(directory))
        print(json.dumps({"speed": measure_trainer_throughput(trainer, seconds), "gib": get_peak_memory_gib()}))


def compare_recipes(args: argparse.Namespace) -> None:
    shared_flags = [f"--train_file={args.train_file}", f"--model_name_or_path={args.model}", "--max_train_turns=20000"]
    shared_flags.append("--disable_tqdm=true")
    if args.batch_size:
        shared_flags.append(f"--per_device_train_batch_size={args.batch_size}")
    results: dict[str, dict[str, float]] = {}

    def run_measurement(flags: list[str]) -> dict[str, float]:
        flags_json = json.dumps([*flags, *shared_flags])
        if flags_json not in results:
            command = [sys.executable, __file__, args.train_file, f"--seconds={args.seconds}", f"--only={flags_json}"]
            stdout = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
            results[flags_json] = json.loads(stdout.splitlines()[-1])
        return results[flags_json]

    table = [["turns per second (peak GiB)", "`personachat-base`", "`personachat-fast`", "ratio"]]
    for label, flags in COMPARISONS.items():
        base_result, fast_result = map(run_measurement, flags)
        cells = [f"{result['speed']:.3g} ({result['gib']:.1f})" for result in (base_result, fast_result)]
        table.append([label, *cells, f"{fast_result['speed'] / base_result['speed']:.1f}"])
    print(f"{describe_device(DEVICE)}, torch {torch.__version__}\n\n{format_markdown_table(table)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("--model", default="facebook/bart-base")
    parser.add_argument("--batch_size", type=int, help="overrides the batch size of both recipes")
    parser.add_argument("--seconds", type=float, default=40, help="measurement time; the warmup is half as long")
    parser.add_argument("--only", help="run one measurement with this JSON list of flags")
    args = parser.parse_args()
    if args.only:
        measure_recipe(json.loads(args.only), args.seconds)
    else:
        compare_recipes(args)


if __name__ == "__main__":
    main()
