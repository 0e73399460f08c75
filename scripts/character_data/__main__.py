"""Write the training and development files of the recipe `character-base`.

Usage: python -m scripts.character_data COQA_FILE OUTPUT_DIRECTORY
"""

import argparse
import gzip
import json
import random
import zlib
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from lmedr.corpora import Dialogue, turns_of
from lmedr.utils.atomic_io import write_text_files

from .augmentation import NameSampler, add_distractors, scale_numbers
from .coqa import read_coqa
from .written import compose_dialogues, parse_dialogues, split_characters

HELD_OUT_PASSAGES = 300
HELD_OUT_CHARACTER_INTERVAL = 25  # One character in 25 is held out.

DialogueBuilder = Callable[[str, random.Random], Iterable[Dialogue]]


def read_characters(file_name: str) -> list[str]:
    with gzip.open(Path(__file__).with_name(file_name), "rt", encoding="utf-8") as file:
        return split_characters(file.read())


def is_held_out(character: str) -> bool:
    """Decide by the character's name, so that added characters do not change the split."""
    return zlib.crc32(character.partition("\n")[0].encode()) % HELD_OUT_CHARACTER_INTERVAL == 0


def format_dialogues(dialogues: Iterable[Dialogue]) -> str:
    return "".join(json.dumps(dialogue.to_json()) + "\n" for dialogue in dialogues if turns_of([dialogue]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("coqa_file")
    parser.add_argument("output_directory", type=Path)
    for name, default in {"dialogue": 2, "exchange": 4, "reaction": 4}.items():
        help_text = f"the mean number of augmented copies of a character in {name}s.txt.gz"
        parser.add_argument(f"--{name}_copies", type=float, default=default, help=help_text)
    parser.add_argument("--max_passages", type=int, help="the number of CoQA passages to train on (default: all)")
    args = parser.parse_args()
    rng = random.Random(0)

    passages = list(read_coqa(args.coqa_file))
    rng.shuffle(passages)
    training_dialogues = passages[HELD_OUT_PASSAGES:][: args.max_passages]
    held_out_dialogues: list[Dialogue] = []
    dialogue_characters = read_characters("dialogues.txt.gz")
    exchange_characters = read_characters("exchanges.txt.gz")
    reaction_characters = read_characters("reactions.txt.gz")
    name_sampler = NameSampler(dialogue_characters + exchange_characters + reaction_characters)
    compose_with_names = partial(compose_dialogues, name_sampler=name_sampler)
    sources: list[tuple[list[str], DialogueBuilder, float]] = [
        (dialogue_characters, parse_dialogues, args.dialogue_copies),
        (exchange_characters, compose_with_names, args.exchange_copies),
        (reaction_characters, compose_with_names, args.reaction_copies),
    ]
    for characters, build_dialogues, copy_count in sources:
        for character in characters:
            if is_held_out(character):
                held_out_dialogues += build_dialogues(character, random.Random(character))
                continue
            for _ in range(int(copy_count + rng.random())):  # Stochastic rounding.
                augmented_text = scale_numbers(name_sampler.replace_names(character, rng), rng)
                training_dialogues += [add_distractors(item, rng) for item in build_dialogues(augmented_text, rng)]

    files = {"train": training_dialogues, "valid": held_out_dialogues, "coqa_valid": passages[:HELD_OUT_PASSAGES]}
    write_text_files(args.output_directory, {f"{name}.jsonl": format_dialogues(rows) for name, rows in files.items()})
    for name, dialogues in files.items():
        print(f"{name}.jsonl: {len(turns_of(dialogues)):,} turns")


if __name__ == "__main__":
    main()
