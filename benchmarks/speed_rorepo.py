"""Measure RoRePo's turns per second on DailyDialog, at the paper's model size with random weights.

Usage: python benchmarks/speed_rorepo.py TRAIN_FILE [--common_pieces 2047]
"""

import argparse
import contextlib
import random
import sys

import torch
from timing import DEVICE, get_peak_memory_gib, measure_throughput, measure_training_throughput
from transformers import set_seed

from lmedr import RorepoForConditionalGeneration, RorepoTokenizer
from lmedr.app.process import keep_freed_memory
from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.evaluate_scripts.reports.tables import format_markdown_table
from lmedr.runtime.hardware import describe_device
from lmedr.runtime.inference import InferenceRunner

REPLY_TOKENS = 16  # About the corpus mean. A fixed reply length makes untrained weights comparable.


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument(
        "--model", default="google-bert/bert-base-uncased", help="the source of the wordpiece vocabulary"
    )
    parser.add_argument("--common_pieces", type=int)
    parser.add_argument("--batch_size", type=int, default=128)
    parser.add_argument("--seconds", type=float, default=30, help="minimum duration of each measurement")
    args = parser.parse_args()
    keep_freed_memory()
    set_seed(0)
    batch_size = args.batch_size
    tokenizer = RorepoTokenizer.from_bert(args.model)
    turns = EncodedTurns(turns_of(read_dialogues(args.train_file)), tokenizer)
    model = RorepoForConditionalGeneration.for_tokenizer(tokenizer, common_pieces=args.common_pieces).to(DEVICE)
    model.vocabulary.init_from_counts(torch.tensor(turns.count_reply_tokens(len(tokenizer)), device=DEVICE))
    runner = InferenceRunner(model, batch_size, progress=False)
    length_kwargs = dict.fromkeys(["min_length", "max_length"], REPLY_TOKENS + 1)

    def sample_consecutive_turns() -> EncodedTurns:
        start = random.randrange(len(turns) - batch_size)
        return EncodedTurns(turns.turns[start : start + batch_size], tokenizer)

    with contextlib.redirect_stdout(sys.stderr):
        throughputs = {
            "training": measure_training_throughput(model, turns, batch_size, args.seconds),
            "scoring": measure_throughput(lambda: len(runner.score_turns(sample_consecutive_turns())), args.seconds),
            "generating": measure_throughput(
                lambda: len(runner.generate_replies(sample_consecutive_turns(), **length_kwargs)), args.seconds
            ),
        }
    print(f"{describe_device(DEVICE)}, peak {get_peak_memory_gib():.1f} GiB\n")
    print(
        format_markdown_table(
            [["", *throughputs], ["turns per second", *(f"{value:.3g}" for value in throughputs.values())]]
        )
    )


if __name__ == "__main__":
    main()
