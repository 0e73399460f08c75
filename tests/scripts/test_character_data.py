"""The training data of the character model: every generated reply must be correct for its context."""

import json
import random
import re
from functools import partial

import pytest
import yaml
from helpers import ROOT

from lmedr.corpora import turns_of
from lmedr.scripts.character_data.__main__ import read_characters
from lmedr.scripts.character_data.augmentation import NameSampler, add_distractors, scale_numbers
from lmedr.scripts.character_data.coqa import STYLE_TAG, read_coqa
from lmedr.scripts.character_data.introductions import QUESTIONS
from lmedr.scripts.character_data.written import (
    Exchange,
    compose_dialogues,
    falsify_premise,
    parse_dialogues,
    parse_threads,
)

EXCHANGE_SET = """# Orla
P: I am Orla.
P: I own a sword.
fact | name | Orla.
yes | armed | Armed.
fact | dog | A dog.
+ | age | Nine.
tell | cat mochi | Noted.
> | my cat | Mochi. | Not told.
system | Orla has sold her sword.
> | sword | Sold. | Owned.
remark | rain | Wet.
"""
NAME_SAMPLER = NameSampler(["I am Dunya.", "I am Bexley.", "I live in Corvin."])


def compose_turns(seed):
    return turns_of(compose_dialogues(EXCHANGE_SET, random.Random(seed), NAME_SAMPLER))


@pytest.mark.parametrize("seed", range(40))
def test_composed_replies_match_context(seed):
    turns = compose_turns(seed)
    for turn in turns:
        history = [message["content"] for message in turn.messages[1:]]
        if turn.query == "my cat":
            assert turn.reply.text == ("Mochi." if any("cat mochi" in text for text in history) else "Not told.")
        if turn.query == "sword":
            assert turn.reply.text == ("Sold." if "Orla has sold her sword." in turn.dialogue.persona else "Owned.")
        if turn.query == "age":
            assert history[-2] == "A dog."
    replies = " ".join(turn.reply.text for turn in turns)
    assert max(replies.count(text) for text in ("Orla.", "Armed.", "Nine.", "Wet.")) <= 1


def test_aside_is_answered_by_its_question():
    asides = [turn for seed in range(40) for turn in compose_turns(seed) if re.match("cat mochi.+", turn.query)]
    assert {(turn.query.split()[-1], turn.reply.text) for turn in asides} == {("name", "Orla."), ("armed", "Armed.")}


@pytest.mark.parametrize(
    ("query", "reply", "expected_query", "expected_reply"),
    [
        ("ur 50 right", "Yes, I am 50.", r"ur (?!50)\d+ right", "No, I am 50."),
        ("u live in dunmore?", "Aye. I live in Dunmore.", r"u live in (?!dunmore)[a-z]+\?", "No. I live in Dunmore."),
        ("ur 50 right", "Yes, and I don't look 50.", "ur 50 right", "Yes, and I don't look 50."),
        ("do u row", "Yes, for 9 years.", "do u row", "Yes, for 9 years."),
    ],
)
def test_false_premise_changes_query_and_polarity(query, reply, expected_query, expected_reply):
    exchange = falsify_premise(Exchange("yes", query, reply), NAME_SAMPLER, random.Random(0))
    assert re.fullmatch(expected_query, exchange.query) and exchange.reply == expected_reply


def test_both_replies_and_joined_questions_occur():
    replies = {turn.reply.text for seed in range(200) for turn in compose_turns(seed)}
    assert replies >= {"Mochi.", "Not told.", "Sold.", "Owned.", "Orla. Armed."}


def test_user_name_is_recalled_only_after_introduction():
    turns = [turn for seed in range(100) for turn in compose_turns(seed) if turn.query in QUESTIONS]
    outcomes = set()
    for turn in turns:
        user_text = " ".join(message["content"] for message in turn.messages if message["role"] == "user")
        name_reply = min(turn.reply.text, *turn.reply.distractors, key=lambda text: "haven't" in text)
        is_introduced = name_reply.split()[-1].strip(".").lower() in user_text.lower()
        outcomes.add((is_introduced, turn.reply.text == name_reply))
    assert outcomes == {(True, True), (False, False)}


def test_counterfactual_reply_is_the_distractor():
    turns = [turn for seed in range(40) for turn in compose_turns(seed) if turn.query == "sword"]
    assert {(turn.reply.text, *turn.reply.distractors) for turn in turns} == {("Sold.", "Owned."), ("Owned.", "Sold.")}


def test_added_distractors_are_other_replies_of_the_dialogue():
    (dialogue,) = parse_dialogues("# Orla\nP: I row.\nU: a\nB: A.\nU: b\nB: B.\nU: c\nB: A.", random.Random(0))
    turns = turns_of(add_distractors(dialogue, random.Random(seed)) for seed in range(20))
    pairs = {(turn.reply.text, *turn.reply.distractors) for turn in turns}
    assert pairs == {("A.",), ("B.",), ("A.", "B."), ("B.", "A.")}


def test_composed_dialogues_fit_history():
    recipe = yaml.safe_load((ROOT / "train" / "recipes" / "character-base.yaml").read_text())
    text = "# Orla\nP: I row.\n" + "".join(f"tell | a{i} | A.\n> | b{i} | B. | C.\n" for i in range(200))
    dialogues = compose_dialogues(text, random.Random(0), NAME_SAMPLER)
    assert max(len(turns_of([dialogue])) for dialogue in dialogues) == recipe["max_history"]


def test_malformed_exchange_is_rejected():
    with pytest.raises(ValueError, match="a `>` line has 3 fields after its kind, not 2"):
        parse_threads("tell | a | b\n> | c | d")


def test_names_are_replaced_consistently():
    text = "# Orla\nP: I am Orla, and I work on Monday.\nU: is that orlas boat orla\nB: It is, or so says Orla."
    others = [f"P: I am {name}, and I work on Monday." for name in ("Bexley", "Corvin", "Dunya", "Ferro", "Gwil")]
    replaced = NameSampler([text, *others]).replace_names(text, random.Random(1))
    name = re.match(r"# (\w+)", replaced)[1]
    assert name != "Orla"
    assert replaced == text.replace("Orla", name).replace("orla", name.lower())


@pytest.mark.parametrize("seed", range(5))
def test_scaled_numbers_keep_equality_and_order(seed):
    scaled = scale_numbers("40 coins, 41 nails, 40 coins, 7 days at 10:30 in 1187", random.Random(seed))
    coins, nails, repeated_coins, *unchanged = re.findall(r"[\d:]+", scaled)
    assert coins == repeated_coins and 40 <= int(coins) < int(nails)
    assert unchanged == ["7", "10:30", "1187"]
    assert scale_numbers("40 coins. Forty.", random.Random(seed)) == "40 coins. Forty."


def test_coqa_layouts_read_alike(tmp_path):
    record = {"source": "cnn", "story": "Ann rows.\n\nBo sails.", "questions": ["Who rows?", "Why?"]}
    answers = ["ann", "unknown"]
    rows = [record | {"answers": answers}, record | {"answers": {"input_text": answers}}]
    rows.append(rows[0] | {"source": "race"})
    (tmp_path / "coqa.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    first, second = read_coqa(str(tmp_path / "coqa.jsonl"))
    assert first == second and first.persona == (STYLE_TAG, "Ann rows.", "Bo sails.")
    assert [turn.reply.text for turn in turns_of([first])] == ["Ann.", "I don't know."]


@pytest.mark.parametrize(
    ("file_name", "build_dialogues"),
    [
        ("dialogues.txt.gz", parse_dialogues),
        ("exchanges.txt.gz", partial(compose_dialogues, name_sampler=NAME_SAMPLER)),
        ("reactions.txt.gz", partial(compose_dialogues, name_sampler=NAME_SAMPLER)),
    ],
)
def test_every_character_yields_turns(file_name, build_dialogues):
    characters = read_characters(file_name)
    assert len(characters) > 300
    for character in characters:
        turns = turns_of(build_dialogues(character, random.Random(0)))
        assert turns and all(turn.dialogue.persona for turn in turns)
