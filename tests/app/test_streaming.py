"""Streaming, `logprobs` and `candidates`, through the OpenAI client."""

import io
import random
import sys
import threading

import openai
import pytest
import torch
from helpers import PERSONA, build_user_message

from lmedr.app.chat import load_characters, run_chat_loop
from lmedr.app.server import api
from lmedr.app.server.inference import get_stable_prefix, truncate_reply
from lmedr.app.server.schemas import ChatRequest
from lmedr.models.incremental_decoder import IncrementalDecoder
from lmedr.models.text_style import TextStyle

MESSAGES = [PERSONA, build_user_message("Any pets?")]
LINES = ["I keep  three goats. <give goat>", "No.", "The sea is cold today, and I love it."]


@pytest.fixture
def character(adapter_directory):
    """A greedy character whose every token is a word."""
    (character,) = load_characters([str(adapter_directory)], decoding="beam").values()
    model, tokenizer = character.pipeline.model, character.pipeline.tokenizer
    assert tokenizer.style == TextStyle()
    model.generation_config.num_beams = 1
    word_ids = [token_id for token, token_id in tokenizer.vocab.items() if token[0] == "Ġ" and token[1:].isalpha()]
    model.final_logits_bias[0, word_ids] += 100
    return character


@pytest.fixture
def client(run_app, character):
    url = run_app(api.build_api({"model": character}))
    return openai.OpenAI(base_url=f"{url}/v1", api_key="unused", max_retries=0)


@pytest.fixture
def resume_event(monkeypatch):
    """Block the decoder before its sixth step, until the returned event is set."""
    event, decode_step = threading.Event(), IncrementalDecoder.decode_step

    def wait_and_decode(decoder, *args):
        assert decoder.position != 5 or event.wait(30)
        return decode_step(decoder, *args)

    monkeypatch.setattr(IncrementalDecoder, "decode_step", wait_and_decode)
    yield event
    event.set()


def iterate_chat_deltas(client, **fields):
    chunks = client.chat.completions.create(model="model", messages=MESSAGES, stream=True, **fields)
    return (chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content)


def iterate_response_deltas(client):
    for event in client.responses.create(model="model", input=MESSAGES, stream=True):
        if event.type == "response.failed":
            raise openai.OpenAIError(event.response.error.message)
        if event.type == "response.output_text.delta":
            yield event.delta


@pytest.mark.parametrize("iterate_deltas", [iterate_chat_deltas, iterate_response_deltas])
def test_first_word_arrives_before_generation_ends(client, character, resume_event, iterate_deltas):
    deltas = iterate_deltas(client)
    first_word = next(deltas)
    resume_event.set()
    assert first_word + "".join(deltas) == character.pipeline(MESSAGES)[0]["generated_text"][-1]["content"]


@pytest.mark.parametrize("iterate_deltas", [iterate_chat_deltas, iterate_response_deltas])
def test_timeout_during_stream_is_an_error(client, resume_event, monkeypatch, iterate_deltas):
    monkeypatch.setattr(api, "REPLY_TIMEOUT_SECONDS", 2)
    with pytest.raises(openai.OpenAIError, match="no reply within"):
        list(iterate_deltas(client))


@pytest.mark.parametrize("fields", [{"max_tokens": 3}, {"seed": 1, "temperature": 2}, {"seed": 1, "top_p": 0.5}])
def test_stream_matches_whole_reply(client, fields):
    expected = client.chat.completions.create(model="model", messages=MESSAGES, **fields).choices[0].message.content
    assert "".join(iterate_chat_deltas(client, **fields)) == expected != ""


def test_stable_prefix_survives_every_continuation(tokenizer):
    rng, streamed_length = random.Random(0), 0
    for _ in range(300):
        words = rng.choices(["a", "goat", "goats.", "at"], k=8)
        text = " ".join(words)
        stops = [text[start : start + rng.randint(1, 9)] for start in rng.sample(range(len(text)), rng.randint(0, 2))]
        request = ChatRequest(messages=MESSAGES, stop=stops, max_tokens=rng.choice([None, 2, 6]))
        final_text, _ = truncate_reply(tokenizer, text, request)
        for word_count in range(len(words)):
            prefix = get_stable_prefix(tokenizer, " ".join(words[:word_count]), request)
            assert final_text.startswith(prefix)
            streamed_length += len(prefix)
    assert streamed_length > 3000


def test_terminal_prints_words_as_generated(character, monkeypatch, capsys):
    expected = character.generate_reply([build_user_message("Hi!")])["generated_text"][-1]["content"]
    outputs, decode_step = [], IncrementalDecoder.decode_step
    monkeypatch.setattr(
        IncrementalDecoder, "decode_step", lambda *args: outputs.append(capsys.readouterr().out) or decode_step(*args)
    )
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Hi!\n")))
    run_chat_loop(character)
    assert sum(map(bool, outputs)) > 3 and "".join(outputs) + capsys.readouterr().out == f"{expected}\n"


def test_logprobs_match_generate(client, character):
    model, tokenizer = character.pipeline.model, character.pipeline.tokenizer
    model.generation_config.no_repeat_ngram_size = 0
    output = model.generate(
        **tokenizer.encode_conversations([MESSAGES]), output_logits=True, return_dict_in_generate=True
    )
    expected = torch.cat(output.logits[1:]).log_softmax(-1).topk(2).values  # The first token is the forced <s>.

    fields = {"model": "model", "messages": MESSAGES, "logprobs": True, "top_logprobs": 2}
    (choice,) = client.chat.completions.create(**fields).choices
    tokens = choice.logprobs.content
    assert b"".join(bytes(token.bytes) for token in tokens).decode() == choice.message.content
    assert [token.logprob for token in tokens] == pytest.approx(expected[:, 0].tolist(), abs=1e-3)
    assert [token.top_logprobs[1].logprob for token in tokens] == pytest.approx(expected[:, 1].tolist(), abs=1e-3)
    assert client.chat.completions.create(**fields, max_tokens=2).choices[0].logprobs.content == tokens[:2]
    with client.chat.completions.stream(**fields) as stream:
        assert stream.until_done().current_completion_snapshot.choices[0].logprobs.content == tokens

    response = client.responses.create(model="model", input=MESSAGES, include=["message.output_text.logprobs"])
    pipeline_tokens = character.pipeline(MESSAGES, return_logprobs=True)[0]["logprobs"]
    expected_pairs = [(token.token, pytest.approx(token.logprob)) for token in tokens]
    assert [(token.token, token.logprob) for token in response.output[0].content[0].logprobs] == expected_pairs
    assert [(token["token"], token["logprob"]) for token in pipeline_tokens] == expected_pairs


def test_candidates_return_best_line_verbatim(client, character):
    model, tokenizer = character.pipeline.model, character.pipeline.tokenizer
    scores = model(**tokenizer.collate([tokenizer.encode_turn(MESSAGES, LINES[0], LINES[1:])])).choice_scores[0]
    expected = dict(zip(LINES, scores.softmax(0).tolist(), strict=True))
    fields = {"extra_body": {"candidates": LINES}, "stop": " ", "max_tokens": 1}
    (choice,) = client.chat.completions.create(model="model", messages=MESSAGES, **fields).choices
    assert choice.message.content == choice.candidates[0]["reply"] == max(expected, key=expected.get)
    assert {row["reply"]: row["score"] for row in choice.candidates} == pytest.approx(expected, abs=1e-4)
    assert "".join(iterate_chat_deltas(client, extra_body={"candidates": LINES[:1]})) == LINES[0]
    response = client.responses.create(model="model", input=MESSAGES, extra_body={"candidates": LINES})
    assert response.output_text == choice.message.content


@pytest.mark.parametrize(
    "fields",
    [
        *({"candidates": lines} for lines in ([], [" "], "Yes.", ["a"] * 65, ["a" * 1001])),
        {"candidates": LINES, "n": 2},
    ],
)
def test_invalid_candidates_are_rejected(client, fields):
    with pytest.raises(openai.BadRequestError, match="candidates"):
        client.chat.completions.create(model="model", messages=MESSAGES, extra_body=fields)


def test_candidates_require_choice_head(client, character):
    character.pipeline.model.config.use_choice_head = False
    with pytest.raises(openai.BadRequestError, match="no choice head"):
        client.chat.completions.create(model="model", messages=MESSAGES, extra_body={"candidates": LINES})
