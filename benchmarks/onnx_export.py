"""Compare the quantized ONNX export of a model with the model in fp32, and time it beside CTranslate2.

Usage: python benchmarks/onnx_export.py MODEL QUESTIONS [--repeats 9]

It requires ctranslate2, Chromium, and `npm ci --ignore-scripts`. Every runtime uses one thread and greedy decoding.
"""

import argparse
import json
import math
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch
from conversation_workload import REPLY_TOKENS, CTranslate2Baseline, build_conversation
from javascript_runtimes import generate_in_chromium, generate_in_node, launch_chromium, run_node
from torch.nn import functional as F

from lmedr.app.commands import run_export
from lmedr.corpora.questions import Question, read_questions
from lmedr.families.onnx_export.runner import OnnxRunner
from lmedr.models.generation import ReplyGenerator
from lmedr.runtime.hardware import describe_device
from lmedr.runtime.loading import load_model


def compare_replies(generator: ReplyGenerator, directory: Path, questions: Sequence[Question]) -> dict[str, int]:
    """Count the scored turns that the model and its export in Node.js answer correctly."""
    questions = [question for question in questions if question.expect]
    conversations = [question.messages for question in questions]
    fp32_replies = [
        generator.generate_replies([messages], "beam", recall=False, num_beams=1)[0][0].text
        for messages in conversations
    ]
    export_replies = [result["text"] for result in generate_in_node(directory, conversations)]

    def count_correct(replies: Sequence[str]) -> int:
        texts = map(generator.tokenizer.style.detokenize_text, replies)
        return sum(bool(question.is_answered_by(text)) for question, text in zip(questions, texts, strict=True))

    return {
        "scored_turns": len(questions),
        "correct_fp32": count_correct(fp32_replies),
        "correct_export": count_correct(export_replies),
        "identical_replies": sum(map(str.__eq__, fp32_replies, export_replies)),
    }


@torch.no_grad()
def compare_perplexity(generator: ReplyGenerator, directory: Path, questions: Sequence[Question]) -> dict[str, float]:
    """Compute the perplexity of the reference replies under the model, and under its export in ONNX Runtime."""
    model, tokenizer = generator.model, generator.tokenizer
    runner = OnnxRunner(directory)
    fp32_nll = export_nll = 0.0
    token_count = 0
    for question in questions:
        if question.reference is None:
            continue
        batch = tokenizer.collate([tokenizer.encode_turn(question.messages, question.reference)])
        labels = batch["labels"][0]  # (length,)
        decoder_input_ids = torch.tensor([model.config.reply_prefix + labels[:-1].tolist()])
        logits = runner.compute_logits(batch["input_ids"], batch["attention_mask"], decoder_input_ids)
        export_nll += F.cross_entropy(logits[0, -len(labels) :], labels, reduction="sum").item()
        fp32_nll += model(**batch, return_logits=False).reply_nll.item()
        token_count += len(labels)
    return {
        "reference_tokens": token_count,
        "ppl_fp32": math.exp(fp32_nll / token_count),
        "ppl_export": math.exp(export_nll / token_count),
        "ppl_increase_percent": 100 * math.expm1((export_nll - fp32_nll) / token_count),
    }


def measure_latency(directory: Path, repeats: int) -> dict[str, Any]:
    """Time the tenth turn of `repeats` conversations in each runtime, after one warmup conversation."""
    conversations = [build_conversation(10, variant) for variant in range(1 + repeats)]
    options = {"min_new_tokens": REPLY_TOKENS + 1, "max_new_tokens": REPLY_TOKENS + 1}  # The first is the forced `<s>`.
    node_results = generate_in_node(directory, conversations, **options)
    with launch_chromium() as browser:
        chromium_results = generate_in_chromium(browser, directory, conversations, **options)
        chromium_version = browser.version
    baseline = CTranslate2Baseline()
    baseline_seconds = []
    for result in node_results:
        start_time = time.perf_counter()
        baseline.generate_replies([result["input_ids"]])
        baseline_seconds.append(time.perf_counter() - start_time)
    seconds_by_runtime = {
        f"Node.js {run_node('console.log(process.versions.node)').strip()}": [row["seconds"] for row in node_results],
        f"Chromium {chromium_version}": [row["seconds"] for row in chromium_results],
        "CTranslate2": baseline_seconds,
    }
    return {"context_tokens": len(node_results[0]["input_ids"])} | {
        runtime: {"median_seconds": statistics.median(seconds), "min": min(seconds), "max": max(seconds)}
        for runtime, (_, *seconds) in seconds_by_runtime.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("questions", help="interview turns with reference replies")
    parser.add_argument("--repeats", type=int, default=9)
    args = parser.parse_args()
    torch.set_num_threads(1)
    questions = read_questions(args.questions)
    model, tokenizer = load_model(args.model)
    generator = ReplyGenerator(model.cpu(), tokenizer)
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        run_export(args.model, directory_name, export_format="onnx")
        report = {
            "hardware": describe_device(model.device),
            "export_megabytes": sum(path.stat().st_size for path in directory.rglob("*") if path.is_file()) / 1e6,
            **compare_replies(generator, directory, questions),
            **compare_perplexity(generator, directory, questions),
            **measure_latency(directory, args.repeats),
        }
    print(json.dumps(report, indent=1))


if __name__ == "__main__":
    main()
