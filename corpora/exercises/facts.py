"""The facts of a synthetic dialogue, with their statements, questions and counterfactuals."""

import random
import re
from dataclasses import dataclass, field, replace

from .values import sample_slot_values, sample_value

# Longer phrases come first, so that they match before their substrings.
PERSON_SWAPS = {
    "am I": "are you",
    "I am": "you are",
    "I was": "you were",
    "I'm": "you're",
    "I've": "you've",
    "are you": "am I",
    "were you": "was I",
    "aren't you": "aren't I",
    "call you": "call me",
    "to you": "to me",
    "for you": "for me",
    "owe you": "owe me",
    "annoys you": "annoys me",
    "gave you": "gave me",
    "cost you": "cost me",
    "scares you": "scares me",
    "keeps you": "keeps me",
    "I": "you",
    "me": "you",
    "my": "your",
    "mine": "yours",
    "you": "I",
    "your": "my",
    "yours": "mine",
}
LOWERCASE_PERSON_SWAPS = {phrase.lower(): swapped for phrase, swapped in PERSON_SWAPS.items()}
PERSON_PATTERN = re.compile(rf"(?i)\b({'|'.join(PERSON_SWAPS)})\b(?!')")
COMMON_FIRST_WORD = re.compile(
    r"(My|The|An?|You|Your|It|We|To|People|Every|Nothing|Opening|Wh\w+|How|Do|Does|Did|Is|Are|Can|Any|For|Tell|These"
    r"|One|On|Only|Our|There|Have|Got)\b"
)


@dataclass(frozen=True)
class Topic:
    """An entry of `topics.yaml`, whose header documents the fields."""

    facts: list[str]
    questions: list[str]
    leading_questions: list[str]
    values: str
    keys: str = ""
    negations: list[str] = field(default_factory=list)
    presuppositions: list[str] = field(default_factory=list)
    offers: list[str] = field(default_factory=list)
    answered_yes: list[str] = field(default_factory=list)
    answered_no: list[str] = field(default_factory=list)
    is_exclusive: bool = False
    is_world_fact: bool = False
    weight: int = 1


@dataclass(frozen=True)
class Fact:
    topic: Topic
    key: str
    value: str
    template: str  # The template of the fact's first statement.
    slot_values: dict[str, str]  # The values of the template's named slots.

    @classmethod
    def sample_from_topic(cls, topic: Topic, rng: random.Random) -> "Fact":
        key, _, question_key = sample_value(topic.keys, rng).partition("/")
        slot_values = sample_slot_values(topic.facts + topic.negations, rng) | {"question_key": question_key}
        return cls(topic, key, sample_value(topic.values, rng), rng.choice(topic.facts), slot_values)

    def conflicts_with(self, other: "Fact") -> bool:
        """Return whether both facts answer one question, or could contradict: `I love rain.` and `I hate rain.`"""
        if self.topic is other.topic:
            return self.topic.is_exclusive or self.key == other.key
        return self.value == other.value

    @property
    def statement(self) -> str:
        return self.fill_slots(self.template)

    def sample_paraphrase(self, rng: random.Random) -> str:
        """Return `statement` with probability 0.7, and otherwise use a random template that has no additional slots."""
        paraphrases = [text for text in self.topic.facts if get_slots(text) <= get_slots(self.template)]
        return self.statement if rng.random() < 0.7 else self.fill_slots(rng.choice(paraphrases))

    def sample_question(self, rng: random.Random) -> str:
        return self.fill_slots(rng.choice(self.topic.questions))

    def sample_counterfactual(self, rng: random.Random) -> "Fact":
        """Return a copy of the fact with a different value."""
        value = self.value
        while value == self.value:
            value = sample_value(self.topic.values, rng)
        return replace(self, value=value)

    def fill_slots(self, template: str) -> str:
        return fill_template(template, self.value, key=self.key, **self.slot_values)


def get_slots(template: str) -> set[str]:
    return set(re.findall(r"{\w*}", template))


def fill_template(template: str, *values: str, **slot_values: str) -> str:
    """Format `template`, fix doubled periods and `a`/`an`, and capitalize the first letter."""
    text = template.format(*values, **slot_values).replace("..", ".")
    return capitalize_first(re.sub(r"\b([Aa]) (?=[aeioAEIO])", r"\1n ", text))


def swap_person(text: str) -> str:
    """Swap the first and second person, for example `My dog is Rex.` and `Your dog is Rex.`"""
    return capitalize_first(PERSON_PATTERN.sub(lambda match: LOWERCASE_PERSON_SWAPS[match[0].lower()], text))


def capitalize_first(text: str) -> str:
    return text[:1].upper() + text[1:]


def join_sentences(prefix: str, sentence: str) -> str:
    """Prepend `prefix` to `sentence`, for example `No,` and `My dog is Rex.` to `No, my dog is Rex.`"""
    if not prefix or prefix[-1] in ".!?":
        return f"{prefix} {sentence}".strip()
    return f"{prefix} {lowercase_first_word(sentence)}"


def lowercase_first_word(sentence: str) -> str:
    """Lowercase the first word if it is a common word, and not `I` or a name."""
    return sentence[0].lower() + sentence[1:] if COMMON_FIRST_WORD.match(sentence) else sentence
