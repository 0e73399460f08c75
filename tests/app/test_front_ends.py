"""Test the conversion of SillyTavern's messages, and the clipping of oversized contexts."""

import random

import pytest
from helpers import build_assistant_message, build_user_message

from lmedr.app.server.front_ends import build_conversation
from lmedr.app.server.schemas import Message
from lmedr.app.truncation import clip_context
from lmedr.models.retrieval import RetrievedContext

MAIN_PROMPT = "Write Ann's next reply in a fictional chat between Ann and Tom."


def convert_messages(*messages, default_facts=()):
    """Return the facts and the history of `messages`, where a string is a system message."""
    messages = [{"role": "system", "content": message} if isinstance(message, str) else message for message in messages]
    persona, *history = build_conversation([Message(**message) for message in messages], default_facts)
    return persona["content"].splitlines(), history


@pytest.mark.parametrize(
    ("character", "speakers"),
    [("Dr. Oz", "Dr. Oz and Mr. J. Lee"), ("Pip and Pat", "Pip and Pat and Tom"), ("Ann", "Ann, Bo and Tom")],
)
@pytest.mark.parametrize("separator", [" ", "\n"])
def test_main_prompt_keeps_following_facts(character, speakers, separator):
    prompt = f"Write {character}'s next reply in a fictional chat between {speakers}."
    facts, _ = convert_messages(f"{prompt}{separator}Bees hum. Honey is sweet.")
    assert facts == [f"My name is {character}.", "Bees hum.", "Honey is sweet."]


@pytest.mark.parametrize(
    "text", ["Tom is a dentist. He is 52.", "My name is Tom. I am 52.", "[Tom: tall]", "Tom is Ann's brother."]
)
def test_user_persona_becomes_user_message(text):
    facts, history = convert_messages(MAIN_PROMPT, text, "Ann keeps bees.", build_assistant_message("Hello."))
    assert facts == ["My name is Ann.", "Ann keeps bees."]
    assert history == [build_user_message(f"About me: {text}"), build_assistant_message("Hello.")]


def test_default_user_name_needs_no_prompt():
    facts, history = convert_messages("I keep bees.", "User is a dentist. He is 52.")
    assert (facts, history) == (["I keep bees."], [build_user_message("About me: User is a dentist. He is 52.")])


@pytest.mark.parametrize("text", ["Tom meets Ann, a smith.", "Tomatoes grow here.", "[Ann: shy, tall]"])
def test_character_description_stays_in_persona(text):
    assert convert_messages(MAIN_PROMPT, text) == (["My name is Ann.", text], [])


def test_later_system_message_extends_persona():
    later_messages = [build_user_message("Hi"), "I sold my sword."]
    facts, _ = convert_messages("Tom is a guard. He is 30.", *later_messages, default_facts=["I row."])
    assert facts == ["Tom is a guard. He is 30.", "I sold my sword."]
    assert convert_messages(*later_messages, default_facts=["I row."])[0] == ["I row.", "I sold my sword."]


def test_examples_and_nudges_are_removed():
    facts, history = convert_messages(
        MAIN_PROMPT,
        "Ann keeps bees.\n<START>\nTom: Any honey?\nAnn: Plenty.",
        "[Example Chat]",
        {"role": "system", "name": "example_user", "content": "Sell me wax."},
        {"role": "system", "name": "example_assistant", "content": "Never."},
        "[Start a new Chat]",
        build_assistant_message("Hello."),
        "[Continue your last message without repeating its original content.]",
    )
    assert (facts, history) == (["My name is Ann.", "Ann keeps bees."], [build_assistant_message("Hello.")])


def test_group_members_keep_their_statements():
    _, history = convert_messages(
        MAIN_PROMPT,
        "[Start a new group chat. Group members: Ann, Bo]",
        build_assistant_message("Ann: I keep bees."),
        build_assistant_message("Bo: I am a smith."),
        "[Write the next reply only as Ann.]",
    )
    assert history == [build_assistant_message("I keep bees."), build_user_message("Bo: I am a smith.")]
    reply = build_assistant_message("Listen: I keep bees.")
    assert convert_messages(MAIN_PROMPT, reply)[1] == [reply]


@pytest.mark.filterwarnings("ignore:an input is truncated")
@pytest.mark.parametrize("seed", range(4))
def test_clipping_preserves_model_input(tokenizer, rorepo_tokenizer, seed):
    rng = random.Random(seed)

    def build_text():
        return " ".join(rng.choices(["I", "keep", "three", "goats.", "  "], k=rng.choice([5, 60, 9000])))

    history = [
        build_user_message(build_text()),
        build_assistant_message(build_text()),
        build_user_message(build_text()),
    ]
    context = RetrievedContext([build_text(), build_text()], history)
    for family_tokenizer in (tokenizer, rorepo_tokenizer):
        clipped_context = clip_context(context, family_tokenizer.model_max_length)
        input_ids = family_tokenizer.encode_conversations([context.messages, clipped_context.messages])["input_ids"]
        assert input_ids[0].equal(input_ids[1])
