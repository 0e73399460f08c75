import copy

import pytest
import torch
from helpers import CONVERSATIONS, build_user_message, patch_generated_replies

from lmedr import PersonaChatPipeline


@pytest.fixture
def chat(model, tokenizer):
    model.generation_config.max_length = 10
    return PersonaChatPipeline(model, tokenizer, device="cpu")


def get_reply(result):
    return result[0]["generated_text"][-1]["content"]


def test_pipeline_output_matches_generate(chat, model, tokenizer):
    conversations = copy.deepcopy(CONVERSATIONS)
    expected = tokenizer.decode_replies(
        model.generate(**tokenizer.apply_chat_template(conversations, return_tensors="pt"))
    )
    assert chat(conversations[1]) == [
        {"generated_text": [*conversations[1], {"role": "assistant", "content": expected[1]}]}
    ]
    assert [get_reply(result) for result in chat(conversations, batch_size=3)] == expected
    assert get_reply(chat("Where do you live?")) == expected[2]
    assert conversations == CONVERSATIONS and chat([]) == []


def test_generation_arguments_reach_generate(chat):
    results = chat(CONVERSATIONS[:2], num_beams=3, num_return_sequences=3, max_new_tokens=2)
    assert [len(result) for result in results] == [3, 3]
    assert all(len(record["generated_text"][-1]["content"].split()) <= 1 for result in results for record in result)
    assert all(record["generated_text"][:-1] == CONVERSATIONS[1] for record in results[1])
    with pytest.raises(ValueError, match="max_new_token"):
        chat(CONVERSATIONS[0], max_new_token=2)


def test_tidy_option_controls_detokenization(chat, tokenizer, monkeypatch):
    tokenizer.text_style = {"lowercase": True, "spaced_punctuation": True}
    monkeypatch.setattr(
        chat.model, "generate", lambda **_: torch.tensor(tokenizer.encode_normalized(["i'm a nurse ."]))
    )
    assert get_reply(chat("Hi")) == "I'm a nurse."
    assert get_reply(chat("Hi", tidy=False)) == "i'm a nurse ."


def test_ranking_matches_choice_head(chat, model, tokenizer):
    candidates = [f"I have {count} cats." for count in range(70)]
    batch = tokenizer.collate([tokenizer.encode_turn(CONVERSATIONS[0], candidates[0], candidates[1:])])
    expected = dict(zip(candidates, model(**batch).choice_scores[0].softmax(0).tolist(), strict=True))
    ranked = chat(CONVERSATIONS[0], candidates=candidates)
    assert {record["reply"]: record["score"] for record in ranked} == pytest.approx(expected, abs=1e-5)
    assert ranked[0]["reply"] == max(expected, key=expected.get)


def test_entailment_weights_ignore_history(chat):
    first, second = (
        chat([CONVERSATIONS[0][0], build_user_message(text)], return_memory=True)[0]["memory"]
        for text in ("A", "Hi you")
    )
    assert first["entailment"] == pytest.approx(second["entailment"], abs=1e-5)
    assert first["discourse"] != pytest.approx(second["discourse"], abs=1e-5)


def test_rerank_loads_nli_classifier(chat, tokenizer, keyword_classifier_directory, monkeypatch):
    patch_generated_replies(
        monkeypatch, chat.model, tokenizer, ["I have two cats.", "I have three cats.", "I have goats."]
    )
    assert "cats" in get_reply(chat(CONVERSATIONS[0], decoding="rerank", num_candidates=3))
    assert (
        get_reply(chat(CONVERSATIONS[0], decoding="rerank", num_candidates=3, judge=str(keyword_classifier_directory)))
        == "I have goats."
    )
    with pytest.raises(ValueError, match="rerank"):
        chat("Hi", judge=str(keyword_classifier_directory))
