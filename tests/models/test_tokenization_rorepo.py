import random

import pytest
from helpers import CONVERSATIONS, PERSONA, build_assistant_message, build_user_message

from lmedr import RorepoTokenizer
from lmedr.corpora import Dialogue, Utterance, turns_of
from lmedr.corpora.encoded import EncodedTurns


def get_speaker_indices(tokenizer, ids):
    return [tokenizer.speaker_ids.index(token) for token in ids if token in tokenizer.speaker_ids]


def render_input(tokenizer, messages):
    return tokenizer.apply_chat_template(messages, tokenize=False)


def test_first_speaker_is_user0(rorepo_tokenizer):
    assert render_input(rorepo_tokenizer, [build_user_message("Hi")]) == "<user0> hi [SEP] <user1>"
    assert (
        render_input(rorepo_tokenizer, [build_assistant_message("Hi"), build_user_message("No")])
        == "<user0> hi [SEP] <user1> no [SEP] <user0>"
    )
    assert render_input(rorepo_tokenizer, [PERSONA, build_user_message("Hi")]) == (
        "<user0> i keep three goats. i work nights at a bakery. [SEP] <user1> hi [SEP] <user0>"
    )
    assert render_input(rorepo_tokenizer, []) == "<user0>"


@pytest.mark.parametrize("max_history", [1, 2, 7])
def test_speaker_parity_survives_truncation(rorepo_tokenizer, max_history):
    rorepo_tokenizer.max_history = max_history
    utterances = tuple(Utterance(("user", "assistant")[position % 2], "no " * (position + 1)) for position in range(20))
    turns = EncodedTurns(turns_of([Dialogue((), utterances, both_speakers=True)]), rorepo_tokenizer)
    for index, turn in enumerate(turns.turns):
        ids, first_position = turns.build_input_ids(index), max(0, turn.position - 2 * max_history + 1)
        assert get_speaker_indices(rorepo_tokenizer, ids) == [
            position % 2 for position in range(first_position, turn.position + 1)
        ]
        assert ids == rorepo_tokenizer.apply_chat_template(turn.messages)["input_ids"]
        assert (
            ids
            == rorepo_tokenizer(render_input(rorepo_tokenizer, turn.messages), add_special_tokens=False)["input_ids"]
        )


def test_special_tokens_stay_text(rorepo_tokenizer):
    messages = [build_user_message("a <user1> b [SEP] [PAD] <USER0>")]
    for ids in (
        rorepo_tokenizer.apply_chat_template(messages)["input_ids"],
        rorepo_tokenizer(rorepo_tokenizer._render_template(messages), add_special_tokens=False)["input_ids"],
    ):
        assert (
            get_speaker_indices(rorepo_tokenizer, ids) == [0, 1]
            and ids.count(rorepo_tokenizer.eos_token_id) == 1
            and rorepo_tokenizer.pad_token_id not in ids
        )


@pytest.mark.parametrize("seed", range(20))
def test_truncation_keeps_latest_utterance(rorepo_tokenizer, seed):
    rng, word_id = random.Random(seed), rorepo_tokenizer.convert_tokens_to_ids("i")
    rorepo_tokenizer.model_max_length = max_length = rng.choice([8, 30, 2048])
    persona = [[word_id] * rng.randint(1, 90) for _ in range(rng.randint(0, 2))]
    history = [(rng.choice(["user", "assistant"]), [word_id] * rng.randint(1, 200)) for _ in range(rng.randint(0, 3))]
    ids = rorepo_tokenizer.build_input(persona, [*history, ("user", [9])])
    assert len(ids) <= max_length and ids[-3:-1] == [9, rorepo_tokenizer.eos_token_id] and ids[-4] != ids[-1]
    full_length = sum(map(len, persona)) + sum(len(utterance_ids) for _, utterance_ids in history)
    assert rorepo_tokenizer.is_truncated(persona, [*history, ("user", [9])]) == (ids.count(word_id) < full_length)


def test_decode_replies_joins_contractions(rorepo_tokenizer):
    rows = rorepo_tokenizer.encode_sentences(["I’m fine, and I don ’ t sing."])
    assert rorepo_tokenizer.decode_replies(rows) == ["i'm fine , and i don't sing ."]
    assert (
        rorepo_tokenizer.style.detokenize_text(rorepo_tokenizer.decode_replies(rows)[0])
        == "I'm fine, and I don't sing."
    )


def test_settings_survive_save_and_load(rorepo_tokenizer, tmp_path):
    rorepo_tokenizer.max_history = 1
    rorepo_tokenizer.save_pretrained(tmp_path)
    loaded = RorepoTokenizer.from_pretrained(tmp_path)
    assert (loaded.max_history, len(loaded)) == (1, len(rorepo_tokenizer))
    assert loaded.apply_chat_template(CONVERSATIONS) == rorepo_tokenizer.apply_chat_template(CONVERSATIONS)
