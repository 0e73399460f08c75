import json
import re

import pytest

from lmedr.corpora import Dialogue, EntailmentPair, Utterance, turns_of
from lmedr.corpora.exercises import generate_synthetic_dialogues, generate_synthetic_pairs, load_templates
from lmedr.corpora.exercises.facts import swap_person
from lmedr.corpora.exercises.values import load_yaml_resource
from lmedr.train.contradiction_pairs import build_classifier_pairs
from lmedr.train.initialization import DEFAULT_MAX_HISTORY


def test_generation_is_deterministic():
    assert (
        generate_synthetic_dialogues(20)
        == generate_synthetic_dialogues(30)[:20]
        != generate_synthetic_dialogues(20, seed=1)
    )
    assert {pair.label for pair in generate_synthetic_pairs(40)} == {"entailment", "neutral", "contradiction"}


def test_replies_are_grounded_in_context():
    for turn in turns_of(generate_synthetic_dialogues(4000)):  # The number used in one epoch of PersonaChat.
        context = " ".join(message["content"] for message in turn.messages)
        assert sum(message["role"] == "user" for message in turn.messages) <= DEFAULT_MAX_HISTORY
        is_volunteered = turn.query in load_templates()[1]["invitations"]
        assert is_volunteered or all(number in context for number in re.findall(r"\d+", turn.reply.text))
        assert turn.reply.text not in turn.reply.distractors and "{" not in context + turn.reply.text


def test_all_skills_are_covered():
    turns = turns_of(generate_synthetic_dialogues(300))
    for reply in ("^No", "^Yes", "^Your name is", "haven't told me", "don't know"):
        assert sum(bool(re.search(reply, turn.reply.text)) for turn in turns) >= 3, reply
    assert sum(turn.query.startswith(("And ", "What about ", "How about ")) for turn in turns) >= 10


def test_yes_no_answers_match_facts():
    turns = turns_of(generate_synthetic_dialogues(1500))
    for query, fact, expected_prefix in [
        ("Do you have (kids|any pets)", "", "(Yes|Oh yes|Yeah)"),
        ("Do you like", "I (hate|can't stand|dislike)", "No"),
        ("Do you like", "I (love|adore)", "(Yes|Oh yes|Yeah)"),
    ]:
        replies = [
            turn.reply.text for turn in turns if re.search(query, turn.query) and re.search(fact, turn.reply.text)
        ]
        assert len(replies) >= 5 and all(re.match(expected_prefix, reply) for reply in replies), query


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("I'm 30, and my dog likes me.", "You're 30, and your dog likes you."),
        ("Where were you born?", "Where was I born?"),
    ],
)
def test_swap_person_rewrites_pronouns(text, expected):
    assert swap_person(text) == expected


def test_templates_exclude_interview_content(data_directory):
    questions = [json.loads(line) for line in (data_directory / "interview" / "questions.jsonl").open()]
    answers = {re.match(r"\\b(\w+)", question["expect"])[1].lower() for question in questions}

    def mask_answers(text):
        return " ".join(
            "X" if word in answers or word.isdigit() else word for word in re.findall(r"[\w']+", text.lower())
        )

    lines = [
        line for question in questions for message in question["messages"] for line in message["content"].splitlines()
    ]
    topics, phrases = load_templates()
    synthetic_texts = [
        text.replace("{}", "0")
        for topic in topics
        for text in topic.facts
        + topic.questions
        + topic.leading_questions
        + topic.presuppositions
        + topic.answered_yes
        + topic.answered_no
    ]
    synthetic_texts += [
        text for category in ("small_talk", "openings") for exchange in phrases[category] for text in exchange
    ]
    assert len(answers) > 30 and not set(map(mask_answers, lines)) & set(map(mask_answers, synthetic_texts))
    word_lists = [*(topic.values for topic in topics), *load_yaml_resource("words").values()]
    assert not answers & {value.lower() for words in word_lists for value in words.split(", ")}


def test_classifier_pairs_use_full_persona():
    dialogue = Dialogue(("i'm a nurse.", "i row."), (Utterance("user", "hi"), Utterance("assistant", "hello .")))
    pairs = [EntailmentPair("i teach .", "i am a nurse .", "contradiction"), EntailmentPair("a", "b", "entailment")]
    assert build_classifier_pairs(pairs, turns_of([dialogue])) == [
        EntailmentPair("i'm a nurse.\ni row.", "i teach .", "contradiction"),
        pairs[1],
        EntailmentPair("i'm a nurse.\ni row.", "hello .", "neutral"),
    ]


def test_neutral_pair_uses_retrieved_facts():
    dialogue = Dialogue(tuple(f"I own book {number}." for number in range(30)), (Utterance("assistant", "Book 17."),))
    *_, added_pair = build_classifier_pairs([EntailmentPair("a", "b")] * 2, turns_of([dialogue]))
    assert added_pair.premise.splitlines()[0] == "I own book 17." and len(added_pair.premise.splitlines()) == 4
