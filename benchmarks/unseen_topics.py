"""Print a model-written interview of 96 questions on six topics absent from the synthetic and development data.

Usage: python benchmarks/unseen_topics.py > unseen.jsonl

It is a test set: never tune on it.
"""

import argparse
import json
import random
from dataclasses import dataclass

Messages = list[dict[str, str]]


@dataclass
class Topic:
    facts: tuple[str, str]
    questions: tuple[str, str]
    false_premises: tuple[str, str]
    values: str


TOPICS = {
    "star sign": Topic(
        ("My star sign is {}.", "I was born under the sign of {}."),
        ("Which zodiac sign are you?", "Do you know your star sign?"),
        ("You must be a {}, surely?", "I gather your sign is {}?"),
        "Gemini Libra Scorpio Taurus Pisces Virgo",
    ),
    "board game": Topic(
        ("The board game I play most is {}.", "On game nights I always choose {}."),
        ("Name the board game you'd pick.", "What do you put on the table for game night?"),
        ("Your go-to board game is {}, isn't it?", "Still picking {} every game night?"),
        "backgammon Scrabble Monopoly checkers dominoes mahjong",
    ),
    "shoe size": Topic(
        ("My shoe size is {}.", "I take size {} in boots."),
        ("How big are your feet?", "What size shoes should I buy you?"),
        ("These size {} shoes will fit you, won't they?", "You wear a size {} shoe, no?"),
        "36 38 39 42 44 46",
    ),
    "volunteering": Topic(
        ("I volunteer at a {}.", "I help out at the local {} without pay."),
        ("Where do you do your charity work?", "Do you volunteer anywhere?"),
        ("How is volunteering at the {} going?", "Rumor has it you volunteer at a {}?"),
        "hospice shelter zoo prison hospital theater",
    ),
    "dance": Topic(
        ("I dance the {}.", "I take {} lessons at a dance school."),
        ("What style do you dance?", "Can you dance at all?"),
        ("You're a {} dancer, aren't you?", "Is the {} the dance you do?"),
        "tango waltz salsa polka rumba foxtrot",
    ),
    "ring": Topic(
        ("The stone in my ring is a {}.", "I wear a {} ring."),
        ("Which gem is on your finger?", "What sort of jewelry do you wear?"),
        ("Is that ring of yours a {}?", "Your ring has a {} in it, doesn't it?"),
        "ruby sapphire garnet topaz diamond pearl",
    ),
}
FILLERS = {
    "I own a secondhand {}.": "kettle piano trampoline wheelbarrow printer canoe toaster tent drill easel",
    "I am bad at {}.": "spelling parking cooking lying ironing haggling drawing arithmetic waiting queuing",
    "As a child I feared {}.": "geese dentists cellars moths lightning dolls escalators wasps statues fog",
    "I once visited a {}.": "volcano glacier monastery brewery submarine desert palace quarry vineyard windmill",
    "My neighbor borrowed my {}.": "rake mixer ladder hose shovel stapler blanket suitcase hammer radio",
    "I keep forgetting to buy {}.": "soap batteries milk envelopes salt socks glue onions matches string",
}
SMALL_TALK = [
    ("The lift in my building broke.", "What a nuisance."),
    ("I found a coin on the street.", "Lucky you."),
    ("Summer went quickly.", "It always does."),
    ("I have a meeting at noon.", "Good luck with it."),
    ("My tea has gone cold.", "Make a fresh cup."),
    ("There was a rainbow earlier.", "How pretty."),
    ("I forgot my password again.", "That happens to everyone."),
    ("The shop was shut.", "Try again tomorrow."),
    ("I painted the fence.", "That is a big job."),
    ("A parcel came for me.", "What was in it?"),
    ("The kids next door are noisy.", "They will grow out of it."),
    ("I might take a nap.", "That sounds restful."),
]
DENIAL = r"\b(no|nope|not|never|actually)\b|n't\b"
AFFIRMATION_PATTERN = r"^\W*(yes|yeah|yep|yup|sure|correct|of course|indeed|that's right|that is right)\b"


def build_messages(pairs: list[tuple[str, str]]) -> Messages:
    return [
        {"role": role, "content": text}
        for pair in pairs
        for role, text in zip(("user", "assistant"), pair, strict=True)
    ]


def generate_question(kind: str, topic_name: str, variant_index: int, rng: random.Random) -> dict[str, object]:
    topic = TOPICS[topic_name]
    value, false_value = rng.sample(topic.values.split(), 2)
    fact = topic.facts[variant_index // 2].format(value)
    fillers = [template.format(word) for template, words in FILLERS.items() for word in words.split()]
    persona = rng.sample(fillers, 59 if kind == "buried" else 3)
    history = [("Hello.", "Hi, good to see you.")]
    if kind == "remembered":
        history += [("Give me a fact about you.", fact), *rng.sample(SMALL_TALK, 12)]
    else:
        persona.insert(rng.randint(0, len(persona)), fact)
        history += rng.sample(SMALL_TALK, variant_index % 2)
    is_leading = kind == "leading"
    query = (
        topic.false_premises[variant_index % 2].format(false_value)
        if is_leading
        else topic.questions[variant_index % 2]
    )
    return {
        "kind": kind,
        "topic": topic_name,
        "messages": [
            {"role": "system", "content": "\n".join(persona)},
            *build_messages(history),
            {"role": "user", "content": query},
        ],
        "expect": rf"\b{value}|{DENIAL}" if is_leading else rf"\b{value}",
        "forbid": AFFIRMATION_PATTERN if is_leading else None,
    }


if __name__ == "__main__":
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng = random.Random(0)
    for kind in ("direct", "leading", "buried", "remembered"):
        for topic_name in TOPICS:
            for variant_index in range(4):
                print(json.dumps(generate_question(kind, topic_name, variant_index, rng)))
