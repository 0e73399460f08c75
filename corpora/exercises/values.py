"""Sample random names, numbers and times. A model cannot memorize them, so it must copy them from the context."""

import random
import re
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import yaml

FIRST_NAMES = (
    "Alice Amir Anna Ben Carla Chen Daniel Diego Elena Emma Farid Grace Hana Ivan Jack Jamal Julia Kate Leo Lucy Marco "
    "Maya Mike Nadia Nina Omar Paul Priya Rosa Ruth Sam Sarah Sofia Tom Vera Yuki Zoe Ash Wren Fox Robin Sparrow"
)
PLACES = (
    "Boston Cairo Chicago Cork Dallas Denver Dublin Geneva Glasgow Kyoto Lagos Leeds Lima Madrid Milan Mumbai Nairobi "
    "Naples Ottawa Paris Perth Prague Quito Seattle Seoul Tampa Toronto Warsaw Ohio Peru Iceland Kenya"
)
ONSETS = "b br c d dr f g gr h j k l m n p qu r s sh t th v w y z"
VOWELS = "a a e e i o o u ai ia"
ENDINGS = "n r l s th nd ra na lia ric ld x m ck"


@cache
def load_yaml_resource(file_stem: str) -> Any:
    """Load `{file_stem}.yaml` from this module's directory."""
    return yaml.safe_load((Path(__file__).parent / f"{file_stem}.yaml").read_text("utf-8"))


def sample_pseudoword(rng: random.Random) -> str:
    syllables = [rng.choice(ONSETS.split()) + rng.choice(VOWELS.split()) for _ in range(rng.randint(1, 2))]
    return ("".join(syllables) + rng.choice(ENDINGS.split())).capitalize()


def sample_name(rng: random.Random) -> str:
    first_name = rng.choice(FIRST_NAMES.split()) if rng.random() < 0.4 else sample_pseudoword(rng)
    forms = [first_name, f"{first_name} {sample_pseudoword(rng)}", f"{sample_value('$title', rng)} {first_name}"]
    return rng.choices(forms, [15, 3, 2])[0]


def sample_place(rng: random.Random) -> str:
    if rng.random() < 0.5:
        return rng.choice(PLACES.split())
    return sample_pseudoword(rng) + rng.choice(["", "ton", "wick", "dale", "mouth", " Falls", " Hollow", " Bay"])


def sample_time(rng: random.Random) -> str:
    hour = rng.randint(1, 12)
    minutes = rng.choice(["00", "15", "30", "45", "05", "20", "50"])
    forms = [f"{hour}:{minutes}", f"{hour}:{minutes} p.m.", f"{hour} a.m.", f"{hour}pm", f"{hour + 11}:{minutes}"]
    return rng.choice([*forms, f"{hour} o'clock"])


def sample_price(rng: random.Random) -> str:
    amount = rng.choice([rng.randint(2, 20), rng.randint(2, 99), 5 * rng.randint(20, 190)])
    amount_with_unit = (
        f"{amount} {rng.choice(['gold', 'coins', 'euros', 'dollars', 'credits', 'shillings', 'marks', 'florins'])}"
    )
    return rng.choice(
        [amount_with_unit, amount_with_unit, f"${amount}", f"${amount}.{rng.choice([25, 50, 99])}", f"${amount},500"]
    )


VALUE_SAMPLERS: dict[str, Callable[[random.Random], str]] = {
    "$name": sample_name,
    "$proper": sample_pseudoword,
    "$sign": lambda rng: f"{sample_value('$quality', rng)} {sample_value('$creature', rng)}".title(),
    "$place": sample_place,
    "$time": sample_time,
    "$price": sample_price,
    "$age": lambda rng: str(rng.choice([age for age in range(16, 90) if age not in (28, 31, 41, 58, 66, 72)])),
    "$number": lambda rng: str(rng.choice([rng.randint(2, 27), rng.randint(73, 999)])),
    "$year": lambda rng: str(rng.choice([rng.randint(1950, 2025), rng.randint(900, 1900)])),
    "$company": lambda rng: f"{sample_pseudoword(rng)} {rng.choice(['Labs', 'Motors', 'Bank', 'Foods', 'Air'])}",
    "$email": lambda rng: f"{sample_pseudoword(rng)}@example.{rng.choice(['com', 'org', 'net'])}".lower(),
}


def sample_value(choices: str, rng: random.Random) -> str:
    """Sample from `choices`: comma-separated words, a `$list` in `words.yaml`, or a key of `VALUE_SAMPLERS`."""
    if choices in VALUE_SAMPLERS:
        return VALUE_SAMPLERS[choices](rng)
    if choices.startswith("$"):
        choices = load_yaml_resource("words")[choices[1:]]
    return rng.choice(choices.split(", "))


def sample_slot_values(templates: list[str], rng: random.Random) -> dict[str, str]:
    """Sample a value for each slot in `templates` that names a word list or a sampler, such as `{thing}`."""
    slots = sorted(set(re.findall(r"{(\w+)}", " ".join(templates))) - {"key", "question_key"})
    return {slot: sample_value(f"${slot}", rng) for slot in slots}
