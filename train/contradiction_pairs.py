"""Build stage 1 pairs for the contradiction classifier, in the format that it receives at inference time.

At inference time the premise is a whole persona plus the assistant's latest utterances, and the hypothesis is a reply.
"""

import random
import re
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from heapq import nlargest

from ..corpora import EntailmentPair, Turn
from ..models.candidate_scoring import get_premise_sentences
from ..models.decoding_config import DEFAULT_RETRIEVED_FACTS
from ..models.reranking import compute_word_f1, count_words
from ..models.retrieval import EXTRA_FACTS_WITHOUT_RETRIEVAL

REFERENCES_PER_PAIR = 0.5  # A classifier that is trained without reference replies rejects many of them.
NORMALIZATION_CACHE_SIZE = 50_000


def build_classifier_pairs(pairs: Sequence[EntailmentPair], turns: Sequence[Turn]) -> list[EntailmentPair]:
    """Embed `pairs` in the personas of `turns` where possible, and add sampled reference replies as neutral pairs."""
    rng = random.Random(0)
    turn_by_dialogue = {turn.dialogue_index: turn for turn in rng.sample(turns, len(turns))}
    turns_by_fact: dict[str, list[Turn]] = defaultdict(list)
    for turn in turn_by_dialogue.values():
        for fact in turn.dialogue.persona:
            turns_by_fact[normalize_fact(fact)].append(turn)

    persona_pairs = [embed_in_persona(pair, turns_by_fact, rng) for pair in pairs]
    persona_turns = [turn for turn in turns if turn.dialogue.persona]
    sampled_turns = rng.sample(persona_turns, min(len(persona_turns), round(REFERENCES_PER_PAIR * len(pairs))))
    return persona_pairs + [
        EntailmentPair(build_turn_premise(turn, turn.reply.text), turn.reply.text, "neutral") for turn in sampled_turns
    ]


def embed_in_persona(pair: EntailmentPair, turns_by_fact: dict[str, list[Turn]], rng: random.Random) -> EntailmentPair:
    """Swap premise and hypothesis if the hypothesis is a persona fact, and expand that fact to its persona.

    In such a pair, as in Dialogue NLI, the original premise is a reply. Other pairs are returned unchanged.
    """
    matching_turns = turns_by_fact.get(normalize_fact(pair.hypothesis))
    if not matching_turns:
        return pair
    if pair.label == "neutral":  # The reply is another speaker's, and may contradict the persona's other facts.
        return EntailmentPair(pair.hypothesis, pair.premise, pair.label)
    return EntailmentPair(build_turn_premise(rng.choice(matching_turns), pair.hypothesis), pair.premise, pair.label)


def build_turn_premise(turn: Turn, query: str) -> str:
    """Build the classifier's premise for `turn`. A long persona is reduced to the facts that overlap `query` most."""
    facts = turn.dialogue.persona
    if len(facts) > DEFAULT_RETRIEVED_FACTS + EXTRA_FACTS_WITHOUT_RETRIEVAL:
        query_words = count_words(query)
        facts = tuple(
            nlargest(DEFAULT_RETRIEVED_FACTS, facts, key=lambda fact: compute_word_f1(count_words(fact), query_words))
        )
    history = [{"role": utterance.role, "content": utterance.text} for utterance in turn.get_recent_utterances(6)]
    return "\n".join(get_premise_sentences(facts, history))


@lru_cache(NORMALIZATION_CACHE_SIZE)  # A character's facts recur in each of its dialogues.
def normalize_fact(text: str) -> str:
    """Expand contractions and remove case, spaces and punctuation, in which corpora differ."""
    expanded = text.lower().replace("'m", " am").replace("'ve", " have").replace("n't", " not").replace("n t ", " not ")
    return re.sub(r"\W", "", expanded)
