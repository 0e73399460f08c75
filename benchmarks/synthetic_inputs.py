"""Write the inputs of the speed benchmarks for a machine without network access.

Usage: python benchmarks/synthetic_inputs.py OUTPUT_DIRECTORY [--tiny]

`bart/` has BART-large's architecture with random weights. `dialogues.jsonl` has random words with ConvAI2's lengths.
"""

import argparse
import json
import random
from pathlib import Path

from transformers import BartConfig, BartForConditionalGeneration, BartTokenizer

from lmedr.corpora import Dialogue, Utterance, read_dialogues

DIALOGUE_COUNT = 2000
# Inclusive ranges whose means match ConvAI2. Lengths are in tokens.
FACT_COUNT_RANGE = (4, 5)
FACT_LENGTH_RANGE = (5, 11)
TURN_COUNT_RANGE = (6, 9)
UTTERANCE_LENGTH_RANGE = (6, 19)
TINY_CONFIG = {"d_model": 32, "vocab_size": 1000} | {
    f"{stack}_{name}": size
    for stack in ("encoder", "decoder")
    for name, size in (("layers", 2), ("attention_heads", 2), ("ffn_dim", 32))
}


def train_tokenizer() -> BartTokenizer:
    texts = [f" {utterance.text}" for dialogue in read_dialogues("sample:train") for utterance in dialogue.utterances]
    special_tokens = {token: token_id for token_id, token in enumerate(["<s>", "<pad>", "</s>", "<unk>", "<mask>"])}
    return BartTokenizer(vocab=special_tokens).train_new_from_iterator(texts, 900)


def generate_dialogue(words: list[str], rng: random.Random) -> Dialogue:
    def generate_sentence(length_range: tuple[int, int]) -> str:
        return " ".join(rng.choices(words, k=rng.randint(*length_range)))

    persona = tuple(generate_sentence(FACT_LENGTH_RANGE) for _ in range(rng.randint(*FACT_COUNT_RANGE)))
    roles = ["user", "assistant"] * rng.randint(*TURN_COUNT_RANGE)
    return Dialogue(persona, tuple(Utterance(role, generate_sentence(UTTERANCE_LENGTH_RANGE)) for role in roles))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output_directory", type=Path)
    parser.add_argument("--tiny", action="store_true", help="write a tiny model, for a dry run")
    args = parser.parse_args()
    tokenizer = train_tokenizer()
    tokenizer.save_pretrained(args.output_directory / "bart")
    # The defaults of `BartConfig` are BART-large's architecture.
    config = BartConfig(attention_dropout=0.1, activation_dropout=0.1, **TINY_CONFIG if args.tiny else {})
    BartForConditionalGeneration(config).save_pretrained(args.output_directory / "bart")

    tokens = [tokenizer.decode(token_id) for token_id in range(len(tokenizer))]
    words = [token[1:] for token in tokens if token[:1] == " " and token[1:].isalpha() and token.islower()]
    rng = random.Random(0)
    lines = [json.dumps(generate_dialogue(words, rng).to_json()) + "\n" for _ in range(DIALOGUE_COUNT)]
    (args.output_directory / "dialogues.jsonl").write_text("".join(lines), "utf-8")


if __name__ == "__main__":
    main()
