"""Write a sample of whole dialogues to train on, and held-out conversations to score on.

`--max_train_turns` of `lmedr train` samples single turns for the paper's encoder, and whole dialogues for the one-pass
encoder. With these files, runs with either encoder train on the same turns.

Usage: python benchmarks/split_dialogues.py DATA OUTPUT_DIRECTORY --turns N --held_out_conversations N
"""

import argparse
from pathlib import Path

from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.held_out import split_held_out
from lmedr.scripts.character_data.__main__ import format_dialogues
from lmedr.train.data import subsample_turns
from lmedr.utils.atomic_io import write_text_files


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--turns", type=int, required=True, help="the last dialogue is completed")
    parser.add_argument("--held_out_conversations", type=int, required=True)
    args = parser.parse_args()

    dialogues, held_out_dialogues = split_held_out(read_dialogues(args.data), args.held_out_conversations)
    turns = subsample_turns(turns_of(dialogues), args.turns, "windows")
    sampled_dialogues = {turn.dialogue_index: turn.dialogue for turn in turns}.values()
    files = {"train.jsonl": format_dialogues(sampled_dialogues), "held_out.jsonl": format_dialogues(held_out_dialogues)}
    write_text_files(args.output_directory, files)


if __name__ == "__main__":
    main()
