"""Fine-tune a model on a model-written character, as in the tutorial, and evaluate it before and after.

Usage: python benchmarks/character.py benchmarks/characters/NAME VALID [--model MODEL]

The evaluation asks the character's questions, replays its conversation, and measures PPL on the first `PPL_TURNS` turns
of the ConvAI2 file VALID. If the character has a `dialect.txt`, it counts the replies that match that pattern.
"""

import argparse
import json
import math
import re
import subprocess
import sys
import tempfile
import time
from itertools import batched
from pathlib import Path

import torch

import lmedr
from lmedr.corpora import read_dialogues, turns_of
from lmedr.models.pipeline_lmedr import PersonaChatPipeline

PPL_TURNS = 500
BATCH_SIZE = 20


@torch.no_grad()
def compute_perplexity(chat: PersonaChatPipeline, valid_file: str) -> float:
    turns = turns_of(read_dialogues(valid_file))[:PPL_TURNS]
    examples = [chat.tokenizer.encode_turn(turn.messages, turn.reply.text) for turn in turns]
    batches = map(list, batched(examples, BATCH_SIZE))
    nll = sum(chat.model(**chat.tokenizer.collate(batch), return_logits=False).reply_nll.sum() for batch in batches)
    return math.exp(nll / sum(len(example["labels"]) for example in examples))


def evaluate_character(model: str, character_directory: Path, valid_file: str) -> None:
    chat = lmedr.pipeline(model)
    torch.manual_seed(0)
    persona = [{"role": "system", "content": (character_directory / "facts.txt").read_text()}]
    questions = [json.loads(line) for line in (character_directory / "questions.jsonl").read_text().splitlines()]
    correct_count = 0
    for question in questions:
        reply = chat(persona + question["messages"])[0]["generated_text"][-1]["content"]
        if re.search(question["expect"], reply):  # Case-sensitive, unlike the `interview` protocol.
            correct_count += 1
        else:
            print(f"incorrect: {question['messages'][-1]['content']}  ->  {reply}")
    messages = persona
    for query in (character_directory / "conversation.txt").read_text().splitlines():
        messages = chat([*messages, {"role": "user", "content": query}])[0]["generated_text"]
        print(f"{query}  ->  {messages[-1]['content']}")
    if (dialect_file := character_directory / "dialect.txt").exists():
        dialect = re.compile(dialect_file.read_text().strip(), re.IGNORECASE)
        uses_dialect = [bool(dialect.search(message["content"])) for message in messages[2::2]]
        print(f"replies in dialect: {sum(uses_dialect)} of {len(uses_dialect)}")
    print(f"correct: {correct_count} of {len(questions)}, PPL {compute_perplexity(chat, valid_file):.2f}\n", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("character_directory", type=Path)
    parser.add_argument("valid_file")
    parser.add_argument("--model", default="bundled:character")
    args = parser.parse_args()
    evaluate_character(args.model, args.character_directory, args.valid_file)
    with tempfile.TemporaryDirectory() as output_directory:
        command = [sys.executable, "-m", "lmedr.app", "train", "--model_name_or_path", args.model, "--keep_adapter"]
        command += ["--train_file", args.character_directory / "dialogues.txt", "--character", "Character"]
        command += ["--persona_file", args.character_directory / "facts.txt", "--output_dir", output_directory]
        start_time = time.perf_counter()
        subprocess.run(command, check=True)
        megabytes = sum(file.stat().st_size for file in Path(output_directory).rglob("*") if file.is_file()) / 1e6
        print(f"training took {time.perf_counter() - start_time:.0f} s and wrote {megabytes:.1f} MB\n")
        evaluate_character(output_directory, args.character_directory, args.valid_file)


if __name__ == "__main__":
    main()
