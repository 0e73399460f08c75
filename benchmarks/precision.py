"""Compare chat's default precision with fp32: PPL on the same turns, and the metrics of its replies.

Usage: python benchmarks/precision.py VALID [MODEL] [--turns N] [--seed S]

The metrics are comparable to `lmedr evaluate MODEL VALID --max_turns N`, with and without `--decoding rerank`.
"""

import argparse
import math
from itertools import batched

import torch
from torch.nn import functional as F
from transformers import PreTrainedModel, set_seed

import lmedr
from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.evaluate_scripts.metrics.convai2 import compute_convai2_metrics
from lmedr.runtime.hardware import get_precision
from lmedr.runtime.inference import InferenceRunner

BATCH_SIZE = 16


@torch.inference_mode()
def compute_perplexity(model: PreTrainedModel, turns: EncodedTurns) -> float:
    """Compute PPL from the logits that decoding uses. The model's own loss uses the unquantized output weights."""
    examples = [turns.build_example(index) for index in range(len(turns))]
    nll = 0.0
    for batch_examples in batched(examples, BATCH_SIZE):
        batch = turns.tokenizer.collate(list(batch_examples)).to(model.device)
        label_mask = batch["labels"] >= 0
        logits = model(**batch).logits[label_mask].float()  # (tokens, vocab_size)
        nll += F.cross_entropy(logits, batch["labels"][label_mask], reduction="sum").item()
    return math.exp(nll / sum(len(example["labels"]) for example in examples))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("valid_file")
    parser.add_argument("model", nargs="?", default="bundled:personachat")
    parser.add_argument("--turns", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    args = parser.parse_args()
    for fp32 in (True, False):
        chat = lmedr.pipeline(args.model, fp32=fp32)
        turns = EncodedTurns(turns_of(read_dialogues(args.valid_file))[: args.turns], chat.tokenizer)
        print(f"{get_precision(chat.model)}: PPL {compute_perplexity(chat.model, turns):.3f}", flush=True)
    runner = InferenceRunner(chat.model, BATCH_SIZE, bf16=False)
    references = [[turn.reply.text] for turn in turns.turns]
    print("beams:", compute_convai2_metrics(runner.generate_replies(turns), references), flush=True)
    set_seed(args.seed)
    print("default reply:", compute_convai2_metrics(runner.generate_reranked_replies(turns), references))


if __name__ == "__main__":
    main()
