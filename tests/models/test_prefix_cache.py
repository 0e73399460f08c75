"""The incremental encoder and its cache, compared with the packed encoder, `generate()` and an empty cache."""

import random

import pytest
import torch
from helpers import (
    CONVERSATIONS,
    PERSONA,
    assert_tensors_close,
    build_assistant_message,
    build_tiny_lmedr,
    build_user_message,
    build_wide_lmedr,
)

from lmedr.models.generation import ReplyGenerator
from lmedr.models.int8 import enable_int8
from lmedr.models.prefix_cache import PrefixCache

MARKED = {"one_pass_encoder": True, "mark_last_query": True}
TEXTS = ["Hi!", "Any pets?", "I keep three goats.", "Do you bake at night?"]


def sample_conversations(seed, count):
    """Sample conversations from few texts, so that many share a prefix."""
    rng = random.Random(seed)
    builders = (build_user_message, build_assistant_message)
    return [
        [
            rng.choice([PERSONA, {"role": "system", "content": "I keep three goats."}]),
            *(builders[index % 2](rng.choice(TEXTS[: 2 + index // 2])) for index in range(rng.randint(0, 5))),
        ]
        for _ in range(count)
    ]


def encode_conversations(generator, conversations):
    with torch.inference_mode():
        return generator.encode_contexts([generator.build_context(messages) for messages in conversations])


@pytest.fixture
def generator(bart_directory, tokenizer):
    return ReplyGenerator(build_tiny_lmedr(bart_directory, tokenizer, **MARKED), tokenizer)


@pytest.mark.parametrize("settings", [MARKED, {"one_pass_encoder": True}, MARKED | {"memory_input": "mean"}])
def test_cached_encoding_matches_packed_encoder(bart_directory, tokenizer, settings):
    model = build_tiny_lmedr(bart_directory, tokenizer, **settings)
    generator = ReplyGenerator(model, tokenizer)
    generator.prefix_cache.max_bytes = 100_000  # Some utterances are then evicted.
    for seed in range(8):
        conversations = sample_conversations(seed, 12)
        expected = model.get_encoder()(**tokenizer.encode_conversations(conversations))
        assert_tensors_close(dict(encode_conversations(generator, conversations).encoder_outputs), dict(expected))
        cache = generator.prefix_cache
        assert 0 < cache.byte_count == sum(entry.byte_count for entry in cache.utterances.values()) <= 100_000


def test_greedy_replies_match_generate(generator, tokenizer, monkeypatch):
    conversations = [*CONVERSATIONS, *sample_conversations(0, 6)]
    sequences = generator.model.generate(**tokenizer.encode_conversations(conversations), num_beams=1)
    monkeypatch.setattr(generator.model, "generate", None)
    for _ in range(2):
        replies = generator.generate_replies(conversations, "beam", num_beams=1)
        assert [reply.text for (reply,) in replies] == tokenizer.decode_replies(sequences)


def test_int8_states_do_not_depend_on_cache(bart_directory, tokenizer):
    model = build_wide_lmedr(bart_directory, tokenizer, **MARKED)
    enable_int8(model)
    warm_generator = ReplyGenerator(model, tokenizer)
    for messages in sample_conversations(1, 20):
        warm, cold = (
            encode_conversations(generator, [messages])
            for generator in (warm_generator, ReplyGenerator(model, tokenizer))
        )
        torch.testing.assert_close(warm.cross_keys_values, cold.cross_keys_values, atol=0, rtol=0)
        torch.testing.assert_close(dict(warm.encoder_outputs), dict(cold.encoder_outputs), atol=0, rtol=0)


def test_next_turn_encodes_only_new_tokens(generator, tokenizer):
    first_turn = [PERSONA, build_user_message("Hi!")]
    second_turn = [*first_turn, build_assistant_message("Hello."), build_user_message("Any pets?")]
    input_ids = tokenizer.apply_chat_template(second_turn)["input_ids"]
    history_length = len(input_ids) - input_ids.index(tokenizer.query_token_id)
    encode_conversations(generator, [first_turn])
    row_counts = []
    generator.model.model.encoder.layers[0].fc1.register_forward_pre_hook(lambda _, x: row_counts.append(len(x[0])))
    assert generator.count_uncached_tokens(input_ids) == history_length  # The first query is no longer the last.
    for _ in range(2):
        encode_conversations(generator, [second_turn] * 2)
    assert row_counts == [history_length] and generator.count_uncached_tokens(input_ids) == 0


def test_other_weights_miss_shared_cache(generator, bart_directory, tokenizer):
    other_generator = ReplyGenerator(build_tiny_lmedr(bart_directory, tokenizer, **MARKED), tokenizer)
    other_generator.prefix_cache = generator.prefix_cache = PrefixCache()
    encode_conversations(generator, CONVERSATIONS)
    for changed_generator in (other_generator, generator):
        model = changed_generator.model
        with torch.no_grad():
            model.model.encoder.layers[0].fc1.weight.neg_()
        expected = model.get_encoder()(**tokenizer.encode_conversations(CONVERSATIONS))
        assert_tensors_close(
            dict(encode_conversations(changed_generator, CONVERSATIONS).encoder_outputs), dict(expected)
        )


def test_bidirectional_encoder_caches_nothing(model, tokenizer):
    generator = ReplyGenerator(model, tokenizer)
    generator.generate_replies(CONVERSATIONS, "beam", num_beams=1)
    assert not generator.prefix_cache.utterances
