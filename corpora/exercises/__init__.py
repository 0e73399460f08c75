"""Generate synthetic dialogues and entailment pairs from the model-written templates in `topics.yaml`.

They cover skills that chat corpora rarely teach: answering from a fact, correcting a false premise, recalling what the
user said, and detecting a contradiction.
"""

import random
from functools import cache
from typing import Any

from ..records import Dialogue, EntailmentPair
from .dialogue_generator import DialogueGenerator
from .facts import Fact, Topic, join_sentences, swap_person
from .values import load_yaml_resource


@cache
def load_templates() -> tuple[list[Topic], dict[str, list[Any]]]:
    """Load the topics and the conversational phrases."""
    return [Topic(**entry) for entry in load_yaml_resource("topics")], load_yaml_resource("phrases")


def generate_synthetic_dialogues(count: int, seed: int = 0) -> list[Dialogue]:
    """Generate `count` dialogues. For a given `seed`, a larger `count` extends the same sequence."""
    rng = random.Random(f"dialogues {seed}")
    return [DialogueGenerator(*load_templates(), rng).generate_dialogue() for _ in range(count)]


def generate_synthetic_pairs(count: int, seed: int = 0) -> list[EntailmentPair]:
    """Generate `count` pairs whose premise is a persona, one fact per line, and whose hypothesis is a reply."""
    rng = random.Random(f"pairs {seed}")
    return [_generate_pair(DialogueGenerator(*load_templates(), rng), rng) for _ in range(count)]


def _generate_pair(generator: DialogueGenerator, rng: random.Random) -> EntailmentPair:
    persona_facts = rng.sample(generator.character_facts, rng.randint(1, len(generator.character_facts)))
    fact = rng.choice(persona_facts)
    counterfactual = fact.sample_counterfactual(rng)
    negation = (
        fact.fill_slots(rng.choice(fact.topic.negations))
        if fact.topic.negations
        else counterfactual.sample_paraphrase(rng)
    )
    unrelated_fact: Fact = generator.sample_new_fact(persona_facts, [fact.topic])
    hypotheses = [
        (fact.sample_paraphrase(rng), "entailment"),
        (join_sentences(f"No, not {counterfactual.value}.", fact.sample_paraphrase(rng)), "entailment"),
        (counterfactual.sample_paraphrase(rng), "contradiction"),
        (negation, "contradiction"),
        (unrelated_fact.statement, "neutral"),
    ]
    if not fact.topic.is_world_fact:
        hypotheses.append((swap_person(counterfactual.statement), "neutral"))  # A statement about the user.
    hypothesis, label = rng.choice(hypotheses)
    if not hypothesis.startswith("No,"):  # A yes/no prefix answers the query and does not affect the label.
        hypothesis = join_sentences(
            rng.choice(["", "", generator.sample_phrase("agreements"), generator.sample_phrase("denials")]), hypothesis
        )
    return EntailmentPair("\n".join(fact.statement for fact in persona_facts), hypothesis, label)
