"""Measure the peak memory of two optimizer steps of the `personachat` recipe on a corpus's 16 longest turns.

Usage: python benchmarks/memory.py TRAIN_FILE [--model facebook/bart-large] [--gradient_checkpointing]
"""

import argparse

import torch
from timing import DEVICE, get_peak_memory_gib

from lmedr import LmedrForConditionalGeneration, LmedrTokenizer
from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.runtime.hardware import create_autocast_context, describe_device


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train_file")
    parser.add_argument("--model", default="facebook/bart-large")
    parser.add_argument("--gradient_checkpointing", action="store_true")
    args = parser.parse_args()
    tokenizer = LmedrTokenizer.from_bart(args.model)
    turns = EncodedTurns(turns_of(read_dialogues(args.train_file)), tokenizer)
    longest_indices = sorted(range(len(turns)), key=lambda index: len(turns.build_input_ids(index)))[-16:]
    distractors = [turn.reply.text for turn in turns.turns[:4]]
    batch = tokenizer.collate([turns.build_example(index, distractors) for index in longest_indices]).to(DEVICE)
    model = LmedrForConditionalGeneration.from_bart(args.model, tokenizer).to(DEVICE).train()
    if args.gradient_checkpointing:
        model.activation_checkpointing_enable()
    optimizer = torch.optim.AdamW(model.parameters(), 8e-6, fused=True)
    for _ in range(2):  # In the second step, the optimizer state and the activations coexist.
        with create_autocast_context(DEVICE):
            loss = model(**batch, return_logits=False).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    size_summary = f"{model.num_parameters():,} parameters, inputs {tuple(batch.input_ids.shape)}"
    print(f"{describe_device(DEVICE)}: {size_summary}, {get_peak_memory_gib():.1f} GiB")


if __name__ == "__main__":
    main()
