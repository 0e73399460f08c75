"""Vary model-written text, so that a model copies names and numbers from its input and tolerates careless typing."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from lmedr.corpora import Dialogue

WORD = re.compile(r"[A-Za-z]+")
NON_INITIAL_CAPITALIZED_WORD = re.compile(r"(?<=[a-z,#] )[A-Z][a-z]{2,}\b")
# A bare integer: not part of a time, a decimal or a word.
INTEGER = re.compile(r"(?<![\w:.,])\d+(?![\w:%]|[.,]\d)")
SPELLED_NUMBER = re.compile(r"(?i)\b(\w+teen|(twen|thir|for|fif|six|seven|eigh|nine)ty|hundred)\b")
MAX_CHARACTERS_PER_NAME = 5  # A capitalized word that more characters use, such as `Monday`, is not an invented name.
ABBREVIATIONS = {"you": "u", "your": "ur", "are": "r", "please": "pls", "what": "wat", "about": "abt", "to": "2"}
SAME_DIALOGUE_DISTRACTOR_RATE = 0.6  # The other turns get an in-batch negative in training.


class NameSampler:
    """Find the invented names in each character's text, and replace them with names from other characters."""

    def __init__(self, texts: Sequence[str]) -> None:
        self.character_counts = Counter(word for text in texts for word in set(WORD.findall(text)))
        self.names = sorted({name for text in texts for name in self.find_names(text)})

    def is_name(self, word: str) -> bool:
        # Users type names in lower case, so one lower-case occurrence does not make a word a common noun.
        return self.character_counts[word] <= MAX_CHARACTERS_PER_NAME and self.character_counts[word.lower()] <= 1

    def find_names(self, text: str) -> list[str]:
        return sorted(filter(self.is_name, set(NON_INITIAL_CAPITALIZED_WORD.findall(text))))

    def sample_name(self, rng: random.Random) -> str:
        """Return a known name, or the first half of one joined to the second half of another."""
        first, second = rng.sample(self.names, 2)
        return first if rng.random() < 0.6 else first[: (len(first) + 1) // 2] + second[len(second) // 2 :]

    def replace_names(self, text: str, rng: random.Random) -> str:
        new_names = {name: self.sample_name(rng) for name in self.find_names(text)}
        replacements = dict(new_names)
        for suffix in ("", "s"):  # `mochis` is a possessive without its apostrophe.
            for name, new_name in new_names.items():
                replacements.setdefault(name.lower() + suffix, new_name.lower() + suffix)
        return WORD.sub(lambda match: replacements.get(match[0], match[0]), text)


def scale_numbers(text: str, rng: random.Random) -> str:
    """Multiply the integers from 13 to 999 by one factor of at least 1, which keeps them distinct and in order."""
    if SPELLED_NUMBER.search(text):  # A reply may spell out a number that the persona has as digits.
        return text
    factor = rng.uniform(1, 1.25)
    return INTEGER.sub(lambda match: str(int(int(match[0]) * factor)) if 13 <= int(match[0]) < 1000 else match[0], text)


def add_typing_noise(text: str, rng: random.Random) -> str:
    """Lower-case a user's message, drop its punctuation, and sometimes abbreviate words."""
    words = re.sub(r"[?.,!](?!\d)|'", "", text.lower()).split()
    if rng.random() < 0.4:
        words = [ABBREVIATIONS.get(word, word) if rng.random() < 0.7 else word for word in words]
    return " ".join(words) or text


def add_distractors(dialogue: Dialogue, rng: random.Random) -> Dialogue:
    """Give some replies that have no distractor another reply of `dialogue` as one.

    In-batch negatives are about other characters, so a model trained on them alone ranks by topic, not by the query.
    """
    replies = [utterance.text for utterance in dialogue.utterances if utterance.role == "assistant"]
    utterances = []
    for utterance in dialogue.utterances:
        other_replies = [text for text in replies if text != utterance.text]
        is_eligible = utterance.role == "assistant" and other_replies and not utterance.distractors
        if is_eligible and rng.random() < SAME_DIALOGUE_DISTRACTOR_RATE:
            utterance = replace(utterance, distractors=(rng.choice(other_replies),))
        utterances.append(utterance)
    return replace(dialogue, utterances=tuple(utterances))
