"""Run the `interview` protocol on an instruction-tuned model, with the persona in its prompt and greedy decoding.

Usage: python benchmarks/interview_baseline.py QUESTIONS [--model HuggingFaceTB/SmolLM2-360M-Instruct]
"""

import argparse
import json
import time

import torch
from timing import DEVICE
from transformers import pipeline

from lmedr.corpora.questions import read_questions
from lmedr.evaluate_scripts.character_protocols import build_interview_row, compute_interview_statistics
from lmedr.evaluate_scripts.metrics.bootstrap import compute_intervals, compute_metric_values
from lmedr.runtime.hardware import describe_device, has_bf16

INSTRUCTION = "You are a person having a chat. Stay in character and answer briefly. These are the facts about you:\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("questions")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    args = parser.parse_args()
    dtype = torch.bfloat16 if has_bf16(DEVICE) else torch.float32
    chat = pipeline("text-generation", args.model, device=DEVICE, dtype=dtype)
    rows = []
    start_time = time.perf_counter()
    for question in read_questions(args.questions):
        system, *history = question.messages
        messages = [{"role": "system", "content": INSTRUCTION + system["content"]}, *history]
        result = chat(messages, max_new_tokens=40, do_sample=False)
        rows.append(build_interview_row(question, result[0]["generated_text"][-1]["content"]))
    statistics = compute_interview_statistics(rows)
    report = compute_metric_values(statistics) | {
        "interval": compute_intervals(statistics, range(len(rows)))["right"],
        "seconds_per_turn": (time.perf_counter() - start_time) / len(rows),
        "parameters": chat.model.num_parameters(),
        "hardware": describe_device(DEVICE),
    }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
