import random

import pytest
from helpers import build_assistant_message, build_user_message, write_jsonl

from lmedr.corpora import Dialogue, Utterance, encoded, read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedSentences, EncodedTurns


@pytest.mark.parametrize("seed", range(10))
def test_examples_match_chat_encoding(tokenizer, seed):
    rng = random.Random(seed)
    tokenizer.text_style, tokenizer.max_history = {"lowercase": True, "spaced_punctuation": True}, rng.randint(1, 4)
    utterances = [
        Utterance(rng.choice(["user", "assistant"]), "I row, </s> ok! " * rng.randint(1, 4)) for _ in range(20)
    ]
    turns = turns_of([Dialogue(("I keep Goats.",), tuple(utterances))])
    examples = EncodedTurns(turns, tokenizer)
    for index, turn in enumerate(turns):
        assert examples.build_example(index) == tokenizer.encode_turn(turn.messages, turn.reply.text)


def test_distractor_priority_and_deduplication(tokenizer):
    tokenizer.text_style = {"lowercase": True}
    dialogue = Dialogue((), (Utterance("assistant", "gold", ("given", "GOLD")), Utterance("assistant", "later")))
    other_dialogues = [Dialogue((), (Utterance("assistant", text),)) for text in ("Gold", "one", "two", "two")]
    turns = EncodedTurns(turns_of([dialogue, *other_dialogues]), tokenizer)
    for seed in range(20):
        assert turns.sample_distractors(0, 1, random.Random(seed)) == ["given"]
        assert sorted(turns.sample_distractors(0, 9, random.Random(seed))) == ["given", "one", "two"]


def test_token_cache_reuse_and_invalidation(tokenizer, tmp_path, monkeypatch):
    monkeypatch.setattr(encoded, "MIN_CACHED_SENTENCES", 1)
    monkeypatch.setattr(encoded, "get_cache_directory", lambda name: tmp_path)
    texts = [turn.reply.text for turn in turns_of(read_dialogues("sample:valid"))]
    for style, sentences in (({}, texts), ({"lowercase": True}, texts), ({"lowercase": True}, texts[::-1])):
        tokenizer.text_style = style
        expected = tokenizer.encode_sentences(sentences)
        assert [EncodedSentences(sentences, tokenizer)[text] for text in sentences[:3]] == expected[:3]
    monkeypatch.setattr(tokenizer, "encode_sentences", None)
    assert EncodedSentences(sentences, tokenizer)[sentences[0]] == expected[0]


def test_truncations_are_logged(train_flags, run_cli, tmp_path):
    chats = [
        [build_user_message("cats " * 300), build_assistant_message("Hi")],
        [build_user_message("Hi"), build_assistant_message("cats " * 300)],
        [build_user_message("A"), build_assistant_message("B")],
    ]
    file = write_jsonl(tmp_path / "a.jsonl", [{"messages": chat} for chat in chats])
    stderr = run_cli(*train_flags, "--train_file", file, "--max_steps", 2, "--output_dir", tmp_path / "out").err
    assert "inputs truncated to 192 tokens: 1" in stderr and "replies truncated to 191 tokens: 1" in stderr


def test_distractors_exclude_mirrored_dialogue(tokenizer):
    def build_dialogue(texts, roles):
        return Dialogue((), tuple(Utterance(roles[position % 2], text) for position, text in enumerate(texts)))

    dialogues = [
        build_dialogue(texts, roles)
        for texts in ("abcd", "wxyz")
        for roles in (("user", "assistant"), ("assistant", "user"))
    ]
    turns = EncodedTurns(turns_of(dialogues), tokenizer)
    assert sorted(turns.sample_distractors(0, 19, random.Random(0))) == list("wxyz")
