"""Candidate sampling, compared with `generate()` and with the model's likelihoods."""

from collections import Counter

import pytest
import torch
from helpers import CONVERSATIONS, assert_tensors_close, build_tiny_lmedr

from lmedr.models.generation import ReplyGenerator


def sample_token_ids(model, inputs, count, temperature=1.0, top_k=1):
    with torch.no_grad():
        return model.sample_candidates(model.get_encoder()(**inputs), count, temperature, top_k, lambda _: None)[0]


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"latent_everywhere": True, "one_pass_encoder": True},
        {"reply_starts_with_bos": False, "use_entailment_memory": False, "use_discourse_memory": False},
    ],
)
def test_top_1_sampling_matches_greedy(bart_directory, tokenizer, settings):
    model, inputs = (
        build_tiny_lmedr(bart_directory, tokenizer, **settings),
        tokenizer.encode_conversations(CONVERSATIONS),
    )
    assert model.can_sample_candidates
    greedy = tokenizer.decode_replies(model.generate(**inputs, num_beams=1))
    assert tokenizer.decode_replies(sample_token_ids(model, inputs, 2)) == [text for text in greedy for _ in range(2)]


def test_sample_frequencies_match_probabilities(model, tokenizer):
    inputs, eos_token_id = tokenizer.encode_conversations(CONVERSATIONS[:2]), tokenizer.eos_token_id
    model.generation_config.max_length = 5

    def compute_next_logits(turn, ids):
        row = {name: values[turn : turn + 1] for name, values in inputs.items()}
        return model(**row, decoder_input_ids=torch.tensor([ids])).logits[0, -1]

    def compute_probabilities(turn, ids):
        if ids[-1] == eos_token_id or len(ids) == 5:
            return {tuple(ids): 1.0}
        logits, tokens = compute_next_logits(turn, ids).topk(3)
        return {
            sequence: probability * suffix_probability
            for token, probability in zip(tokens.tolist(), (logits / 0.5).softmax(0).tolist(), strict=True)
            for sequence, suffix_probability in compute_probabilities(turn, [*ids, token]).items()
        }

    first_logits = compute_next_logits(0, model.config.reply_prefix).detach()
    model.final_logits_bias[0, eos_token_id] = (
        first_logits.max() - first_logits[eos_token_id]
    )  # Some candidates then end at their first token.
    torch.manual_seed(0)
    samples = sample_token_ids(model, inputs, 20_000, temperature=0.5, top_k=3)
    assert len(set(map(len, samples))) > 1
    for turn in range(2):
        counts = Counter(map(tuple, samples[20_000 * turn : 20_000 * (turn + 1)]))
        expected = compute_probabilities(turn, model.config.reply_prefix)
        assert counts.keys() <= expected.keys()
        assert {sequence: counts[sequence] / 20_000 for sequence in expected} == pytest.approx(expected, abs=0.012)


def test_choice_scores_match_teacher_forcing(model, tokenizer):
    inputs = tokenizer.encode_conversations(CONVERSATIONS[:2])
    eos_token_id, prefix = tokenizer.eos_token_id, model.config.reply_prefix
    first_logits = model(**inputs, decoder_input_ids=torch.tensor([prefix] * 2)).logits[0, -1].detach()
    model.final_logits_bias[0, eos_token_id] = first_logits.max() - first_logits[eos_token_id]
    torch.manual_seed(0)
    with torch.no_grad():
        samples, scores = model.sample_candidates(model.get_encoder()(**inputs), 20, 1.0, 3, lambda _: None)
    finished_indices = [
        index for index, ids in enumerate(samples) if ids[-1] == eos_token_id and tokenizer.bos_token_id not in ids[2:]
    ]
    assert len({len(samples[index]) for index in finished_indices}) > 1
    for index in finished_indices:
        row = {name: values[index // 20, None] for name, values in inputs.items()}
        output = model(**row, labels=torch.tensor([samples[index][len(prefix) :]]))
        assert_tensors_close(scores.flatten()[index], output.choice_scores[0, 0])


def test_unsupported_options_use_generate(model, tokenizer, monkeypatch):
    calls, generate = [], model.generate
    monkeypatch.setattr(model, "generate", lambda **options: calls.append(1) or generate(**options))
    steps = []
    for options, saved_options, uses_generate in (
        ({}, {}, 0),
        ({"top_p": 0.5}, {}, 1),
        ({}, {"repetition_penalty": 2.0}, 1),
    ):
        model.generation_config.update(max_length=5, **saved_options)
        ReplyGenerator(model, tokenizer).generate_replies(
            CONVERSATIONS[:1], "rerank", after_step=lambda: steps.append(1), **options
        )
        assert (len(calls), len(steps)) == (uses_generate, 4 + 3)  # Four tokens, and three other steps.
        calls.clear()
        steps.clear()
