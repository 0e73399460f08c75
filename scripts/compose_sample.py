"""Write the train, valid and pairs files of the bundled sample.

Usage: python scripts/compose_sample.py

The phrases are model-written, and are combined with a fixed seed. The last three values of each topic occur only in the
valid file, so that it tests whether a model reads the persona.
"""

import argparse
import json
import random
from pathlib import Path
from typing import Any, NamedTuple

OUTPUT_DIRECTORY = Path(__file__).parents[1] / "corpora" / "sample"


class Topic(NamedTuple):
    """The templates and values of one topic. Each field lists alternatives, separated by `|`."""

    facts: str
    questions: str
    answers: str
    values: str


TOPICS = [
    Topic(
        "I keep {}.|I have {}.|I look after {}.",
        "Do you have any pets?|Any animals at home?|Are you an animal person?|Any pets?",
        "Yes, I have {}.|I keep {}, and they run the house.|I do! I look after {}.|There are {} waiting at home.",
        "two cats|four hens|a pair of ferrets|five rabbits|two old beagles|six goldfish|three parrots|two tortoises|"
        "seven ducks|a couple of ponies|three hamsters|two donkeys|nine pigeons|four geckos|two alpacas",
    ),
    Topic(
        "I work at {}.|I work nights at {}.|I have a job at {}.",
        "What do you do?|Where do you work?|What do you do for a living?|Do you have a job?",
        "I work at {}.|I have a job at {}, and I like it.|Most days you can find me at {}.|I earn my living at {}.",
        "a library|a hospital|an airport|a bike shop|a print shop|a hotel|a sawmill|a museum|a post office|"
        "a radio station|a dairy|a cinema|a shipyard|a pharmacy|an observatory",
    ),
    Topic(
        "I live in {}.|My home is in {}.|I moved to {} last year.",
        "Where do you live?|Where is home for you?|Which part of the world are you in?",
        "I live in {}.|Home is {} these days.|I'm in {}, and I don't plan to leave.",
        "Lisbon|Ohio|Nairobi|Glasgow|Osaka|Montreal|Chile|Alaska|Naples|Seoul|Wales|Denver|Oslo|Morocco|Tasmania",
    ),
    Topic(
        "My favorite food is {}.|I could eat {} every day.|I love eating {}.",
        "What do you like to eat?|What's your favorite food?|What should I cook for you?",
        "I love {}.|Nothing beats {}.|Give me {} and I'm happy.|My favorite is {}.",
        "lentil soup|fried rice|apple pie|dumplings|grilled fish|pancakes|lasagna|tacos|pumpkin curry|noodles|"
        "cheese toast|falafel|onion soup|waffles|paella",
    ),
    Topic(
        "I enjoy {}.|I spend my weekends {}.|My hobby is {}.",
        "What do you do for fun?|Any hobbies?|How do you spend your weekends?",
        "I really enjoy {}.|Mostly {}. It clears my head.|I spend my free time {}.",
        "hiking|knitting|fixing clocks|watching birds|painting|rowing|playing chess|gardening|climbing|"
        "writing poems|fishing|dancing|flying kites|carving spoons|skating",
    ),
    Topic(
        "I play the {}.|I am learning the {}.|I practice the {} every morning.",
        "Do you play an instrument?|Are you musical?|Can you play any music?",
        "Yes, I play the {}.|I practice the {} whenever I can.|The {}, though not very well yet.",
        "piano|violin|drums|flute|guitar|trumpet|harp|banjo|clarinet|organ|tuba|accordion|oboe|ukulele|trombone",
    ),
    Topic(
        "I drive {}.|I get around in {}.",
        "What do you drive?|How do you get around?|Do you have a car?",
        "I drive {}.|I get around in {}.|I have {}, and it still runs.",
        "a red van|an old truck|a green jeep|a tiny hatchback|a yellow bus|a silver sedan|a rusty wagon|"
        "a blue pickup|an electric car|a white camper|a black taxi|an orange tractor|a purple minivan",
    ),
    Topic(
        "I am afraid of {}.|I am scared of {}.",
        "Does anything scare you?|What are you afraid of?|Any fears?",
        "I'm afraid of {}.|To be honest, {}.|I have always been scared of {}.",
        "spiders|heights|thunder|deep water|clowns|the dark|wasps|elevators|snakes|crowds|geese|tunnels|needles",
    ),
]
GREETINGS = "|||Hi! |Hello. |Good evening! "
ACKNOWLEDGMENTS = "|||Nice. |I see. |That's great! |Interesting. "
FAREWELLS = ("I have to go now.|Nice talking to you!|Thanks for the chat.", "It was nice talking to you!|See you soon!")


def sample_alternative(rng: random.Random, alternatives: str) -> str:
    return rng.choice(alternatives.split("|"))


def sample_value(rng: random.Random, topic: Topic, held_out: bool) -> str:
    values = topic.values.split("|")
    return rng.choice(values[-3:] if held_out else values[:-3])


def generate_dialogue(rng: random.Random, held_out: bool) -> dict[str, Any]:
    facts = [(topic, sample_value(rng, topic, held_out)) for topic in rng.sample(TOPICS, rng.randint(3, 5))]
    messages = [("system", "\n".join(sample_alternative(rng, topic.facts).format(value) for topic, value in facts))]
    for topic, value in rng.sample(facts, min(4, len(facts))):
        messages.append(
            (
                "user",
                sample_alternative(rng, ACKNOWLEDGMENTS if messages[1:] else GREETINGS)
                + sample_alternative(rng, topic.questions),
            )
        )
        messages.append(("assistant", sample_alternative(rng, topic.answers).format(value)))
    if len(facts) == 3:
        messages += [
            ("user", sample_alternative(rng, FAREWELLS[0])),
            ("assistant", sample_alternative(rng, FAREWELLS[1])),
        ]
    return {"messages": [{"role": role, "content": content} for role, content in messages]}


def generate_pair(rng: random.Random) -> dict[str, Any]:
    topic = rng.choice(TOPICS)
    premise = sample_alternative(rng, topic.facts)
    hypothesis = sample_alternative(rng, topic.answers)
    value = sample_value(rng, topic, False)
    return {"premise": premise.format(value), "hypothesis": hypothesis.format(value), "label": "entailment"}


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    rng = random.Random(0)
    records_by_split = {
        "train": [generate_dialogue(rng, False) for _ in range(100)],
        "valid": [generate_dialogue(rng, True) for _ in range(12)],
        "pairs": [generate_pair(rng) for _ in range(192)],
    }
    for split, records in records_by_split.items():
        (OUTPUT_DIRECTORY / f"{split}.jsonl").write_text(
            "".join(json.dumps(record) + "\n" for record in records), "utf-8"
        )


if __name__ == "__main__":
    main()
