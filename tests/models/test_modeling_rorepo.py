import math

import pytest
import torch
from helpers import CONVERSATIONS, build_assistant_message, build_tiny_rorepo, build_user_message, get_variant_settings
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.testing import assert_close
from transformers import Seq2SeqTrainer, Seq2SeqTrainingArguments

from lmedr import RorepoConfig, RorepoForConditionalGeneration
from lmedr.models.modeling_rorepo import sample_gaussian

OPTIONAL_SETTINGS = {"posterior_layers": 1, "normalize_output": True}
VARIANTS = get_variant_settings("rorepo") | {"ours": OPTIONAL_SETTINGS}
DIALOGUE = [
    build_user_message("Any pets?"),
    build_assistant_message("Three goats."),
    build_user_message("Where?"),
    build_assistant_message("At home."),
    build_user_message("Any pets?"),
]
CONTEXTS = [*CONVERSATIONS, DIALOGUE, DIALOGUE[1:], DIALOGUE[:3], []]
REPLIES = ["I bake bread.", "No.", "I live in a small town by the sea.", "Hello!", "Yes.", "Goats.", "At home.", "Hi."]


@pytest.fixture
def rorepo(rorepo_tokenizer):
    return build_tiny_rorepo(rorepo_tokenizer)


@pytest.fixture
def examples(rorepo_tokenizer):
    return [rorepo_tokenizer.encode_turn(*turn) for turn in zip(CONTEXTS, REPLIES, strict=True)]


def compute_reference_nll(model, input_ids, labels):
    """Compute one turn's negative ELBO, one utterance and one token at a time, with torch's GRU cell."""
    encoder, decoder, speakers = model.encoder, model.decoder, model.config.speaker_token_ids
    embeddings, zero = encoder.words.weight, torch.zeros(model.config.hidden_size)

    def compute_last_state(gru, inputs):
        state = zero
        for vector in inputs:
            state = gru(vector, state)
        return state

    def apply_self_attention(stack, vectors):
        angles = [[position / 10_000 ** (pair / 8) for pair in range(8)] for position in range(len(vectors))]
        x = vectors + torch.tensor([[f(angle) for angle in row for f in (math.sin, math.cos)] for row in angles])
        for layer, norm in zip(stack.layers, stack.norms, strict=True):
            x = norm(x + layer(x[None], torch.ones(1, len(x), dtype=torch.bool))[0][0])
        return x

    *context, speaker = input_ids
    utterances = []
    for token in context:
        utterances += [[]] if token in speakers else []
        utterances[-1].append(token)
    c = [compute_last_state(encoder.utterance_gru, embeddings[ids]) for ids in utterances]
    o_c = apply_self_attention(encoder.context_attention, torch.stack(c)) if c else zero[None]
    decoder_input_ids, constants, nll = [speaker, *labels[:-1]], [], 0
    if model.config.use_role_embedding:
        responder_states = [vector for vector, ids in zip(c, utterances, strict=True) if ids[0] == speaker]
        constants.append(compute_last_state(encoder.role_grus[speakers.index(speaker)], responder_states))
    if model.config.use_latent:
        o_r = apply_self_attention(
            model.posterior.reply_attention, model.posterior.projection(embeddings[decoder_input_ids])
        )
        mean, variance = model.posterior.gaussian(torch.cat([o_c.mean(0), o_r.mean(0)]))
        prior_mean, prior_variance = encoder.prior(o_c.mean(0))
        nll += kl_divergence(Normal(mean, variance.sqrt()), Normal(prior_mean, prior_variance.sqrt())).sum()
        constants.append(sample_gaussian(mean[None], variance[None], torch.tensor([labels]))[0])
    gru, state = decoder.gru, o_c[-1].tanh()
    weights = [gru.weight_ih, decoder.from_context.weight, *([decoder.from_constants.weight] if constants else [])]
    for word, target in zip(decoder_input_ids, labels, strict=True):
        ce = (decoder.keys(o_c) @ state / 4).softmax(0) @ o_c
        inputs = torch.cat([embeddings[word], ce, *constants])
        state = torch.gru_cell(
            inputs[None], state[None], torch.cat(weights, 1), gru.weight_hh, gru.bias_ih, gru.bias_hh
        )[0]
        output = state
        if model.config.normalize_output:
            normalized = (state - state.mean()) / (state.var(correction=0) + 1e-5).sqrt()
            output = normalized * decoder.output_norm.weight + decoder.output_norm.bias
        nll -= model.vocabulary(output)[target]
    return nll


@pytest.mark.parametrize("variant", VARIANTS)
def test_batch_matches_reference_loop(rorepo_tokenizer, examples, variant):
    model, batch = build_tiny_rorepo(rorepo_tokenizer, **VARIANTS[variant]), rorepo_tokenizer.collate(examples)
    expected = torch.stack(
        [compute_reference_nll(model, example["input_ids"], example["labels"]) for example in examples]
    )
    output = model(**batch)
    assert_close(output.reply_nll, expected, atol=1e-3, rtol=1e-5)
    assert_close(output.loss, expected.sum() / (batch["labels"] >= 0).sum())
    assert_close(nn.functional.nll_loss(output.logits.transpose(1, 2), batch["labels"]), output.lm_loss)


@pytest.mark.parametrize("side", ["left", "right"])
def test_outputs_are_padding_invariant(rorepo, rorepo_tokenizer, examples, side):
    rorepo_tokenizer.padding_side = side
    inputs = rorepo_tokenizer.apply_chat_template(CONTEXTS, return_tensors="pt", padding="max_length", max_length=90)
    labels = nn.functional.pad(rorepo_tokenizer.collate(examples)["labels"], (0, 9), value=-100)
    unbatched_nll = [rorepo(**rorepo_tokenizer.collate([example])).reply_nll for example in examples]
    assert_close(rorepo(**inputs, labels=labels).reply_nll, torch.cat(unbatched_nll))
    for num_beams in (1, 3):
        batched_replies = rorepo_tokenizer.decode_replies(rorepo.generate(**inputs, num_beams=num_beams, max_length=7))
        unbatched_inputs = (
            rorepo_tokenizer.apply_chat_template([example], return_tensors="pt") for example in CONTEXTS
        )
        unbatched_replies = [
            rorepo_tokenizer.decode_replies(rorepo.generate(**example, num_beams=num_beams, max_length=7))[0]
            for example in unbatched_inputs
        ]
        assert batched_replies == unbatched_replies and len(set(unbatched_replies)) > 3


@pytest.mark.parametrize("decoding", [{}, {"num_beams": 3}, {"do_sample": True, "num_return_sequences": 2}])
def test_generation_matches_teacher_forcing(rorepo_tokenizer, decoding):
    model = build_tiny_rorepo(rorepo_tokenizer, use_latent=False, common_pieces=50, normalize_output=True)
    inputs = rorepo_tokenizer.apply_chat_template(CONTEXTS, return_tensors="pt")
    options = {"max_length": 7, "min_length": 7, "output_logits": True, "output_scores": True}
    output = model.generate(**inputs, **decoding, **options, return_dict_in_generate=True)
    scores = model.compute_transition_scores(output.sequences, output.logits, output.get("beam_indices"))
    repeated = {name: rows.repeat_interleave(len(scores) // len(CONTEXTS), 0) for name, rows in inputs.items()}
    assert_close(-scores.sum(1), model(**repeated, labels=output.sequences[:, 1:]).reply_nll, atol=1e-4, rtol=0)


@pytest.mark.parametrize("num_beams", [1, 3])
def test_guidance_subtracts_unconditional_log_probs(rorepo_tokenizer, num_beams):
    model = build_tiny_rorepo(rorepo_tokenizer, use_latent=False, guidance=0.4)
    inputs = rorepo_tokenizer.apply_chat_template(CONTEXTS, return_tensors="pt")
    options = {"num_beams": num_beams, "max_length": 7, "min_length": 7, "output_logits": True, "output_scores": True}
    output = model.generate(**inputs, **options, return_dict_in_generate=True)
    scores = model.compute_transition_scores(output.sequences, output.logits, output.get("beam_indices"))
    labels = output.sequences[:, 1:]
    empty_inputs = rorepo_tokenizer.apply_chat_template([[]] * len(CONTEXTS), return_tensors="pt")
    guided = model(**inputs, labels=labels).logits - 0.4 * model(**empty_inputs, labels=labels).logits
    assert_close(scores, guided.log_softmax(-1).gather(2, labels[..., None])[..., 0], atol=1e-4, rtol=0)


@pytest.mark.parametrize("variant", VARIANTS)
def test_empty_context_matches_empty_conversation(rorepo_tokenizer, variant):
    encoder = build_tiny_rorepo(rorepo_tokenizer, **VARIANTS[variant]).get_encoder()
    encoder_outputs = encoder(**rorepo_tokenizer.apply_chat_template(CONTEXTS, return_tensors="pt"))
    empty_inputs = rorepo_tokenizer.apply_chat_template([[]] * len(CONTEXTS), return_tensors="pt")
    assert_close(dict(encoder.encode_empty_context(encoder_outputs)), dict(encoder(**empty_inputs)))


def test_guided_model_saves_format_7(rorepo_tokenizer, tmp_path):
    build_tiny_rorepo(rorepo_tokenizer, guidance=0.1).save_pretrained(tmp_path)
    config = RorepoConfig.from_pretrained(tmp_path)
    assert (config.guidance, config.format_version) == (0.1, 7)


@pytest.mark.parametrize("guidance", [0.0, 0.4])
def test_cache_does_not_change_generation(rorepo, rorepo_tokenizer, guidance):
    rorepo.config.guidance = guidance
    inputs = rorepo_tokenizer.apply_chat_template(CONTEXTS, return_tensors="pt")
    assert_close(
        *(rorepo.generate(**inputs, num_beams=2, max_length=7, use_cache=use_cache) for use_cache in (True, False))
    )


def test_generation_ignores_posterior(rorepo, rorepo_tokenizer, examples):
    batch = rorepo_tokenizer.collate(examples)
    before = rorepo.generate(batch["input_ids"], max_length=7)
    assert_close(rorepo.generate(**batch, max_length=7), before)  # As Seq2SeqTrainer calls it: with the labels.
    for parameter in rorepo.posterior.parameters():
        parameter.data.fill_(torch.nan)
    assert_close(rorepo.generate(batch["input_ids"], max_length=7), before)
    assert rorepo(**batch).loss.isnan()


def test_decoder_is_causal(rorepo_tokenizer, examples):
    model, batch = build_tiny_rorepo(rorepo_tokenizer, use_latent=False), rorepo_tokenizer.collate(examples[2:3])
    before = model(**batch).logits[0]
    batch["labels"][0, 3:] = 7
    after = model(**batch).logits[0]
    assert_close(after[:4], before[:4])
    assert not torch.allclose(after[4], before[4])


def test_generation_samples_from_prior(rorepo, rorepo_tokenizer):
    ids = torch.tensor(
        [[rorepo_tokenizer.speaker_ids[0], token, 9, rorepo_tokenizer.speaker_ids[1]] for token in range(5, 305)]
    )
    encoder_outputs = rorepo.get_encoder()(ids)
    noise = (encoder_outputs.latent - encoder_outputs.prior_mean) / encoder_outputs.prior_variance.sqrt()
    assert noise.mean(0).abs().max() < 0.2 and (noise.std(0) - 1).abs().max() < 0.2
    rorepo.config.latent_temperature = 0.0
    assert_close(rorepo.get_encoder()(ids).latent, encoder_outputs.prior_mean)


def test_role_ignores_other_speaker(rorepo, rorepo_tokenizer):
    def compute_role(messages):
        return rorepo.get_encoder()(**rorepo_tokenizer.apply_chat_template(messages, return_tensors="pt")).role

    for position, message in enumerate(DIALOGUE):
        changed = [*DIALOGUE[:position], message | {"content": "I sing."}, *DIALOGUE[position + 1 :]]
        assert torch.allclose(compute_role(changed), compute_role(DIALOGUE), atol=1e-6) == (message["role"] == "user")
    assert not compute_role(DIALOGUE[:1]).any()


def test_kl_anneals_only_in_training(rorepo_tokenizer, examples):
    model, batch = build_tiny_rorepo(rorepo_tokenizer, kl_annealing_batches=4), rorepo_tokenizer.collate(examples)

    def compute_kl_weight():
        output = model(**batch)
        return ((output.loss - output.lm_loss) * (batch["labels"] >= 0).sum() / output.kl_loss / len(examples)).item()

    assert compute_kl_weight() == pytest.approx(1, abs=1e-3)
    model.train()
    assert [compute_kl_weight() for _ in range(5)] == pytest.approx([0.25, 0.5, 0.75, 1, 1], abs=1e-3)


def test_duplicates_and_padding_are_skipped(rorepo, rorepo_tokenizer):
    batch, row_counts = (
        rorepo_tokenizer.collate([rorepo_tokenizer.encode_turn(DIALOGUE[:end], "No. " * 9 * end) for end in (1, 3, 5)]),
        [],
    )
    rorepo.encoder.words.register_forward_hook(lambda _, inputs, output: row_counts.append(len(output)))
    rorepo.vocabulary.common.register_forward_hook(lambda _, inputs, output: row_counts.append(inputs[0].any(1).sum()))
    rorepo(**batch, return_logits=False)
    token_count = (batch["labels"] >= 0).sum()
    assert row_counts == [
        len(rorepo_tokenizer.apply_chat_template(DIALOGUE[:4])["input_ids"]),
        token_count,
        token_count,
    ]  # The fifth repeats the first.


def test_stock_trainer_overfits_tiny_dataset(rorepo_tokenizer, examples, tmp_path):
    torch.manual_seed(0)
    sizes = {"embedding_size": 32, "hidden_size": 32, "num_hidden_layers": 1, "latent_size": 4}
    model = RorepoForConditionalGeneration.for_tokenizer(rorepo_tokenizer, **sizes, dropout=0.0, kl_annealing_batches=1)
    args = Seq2SeqTrainingArguments(
        str(tmp_path), max_steps=150, learning_rate=2e-2, predict_with_generate=True, use_cpu=True, save_strategy="no"
    )
    trainer = Seq2SeqTrainer(
        model, args, rorepo_tokenizer.collate, train_dataset=examples, processing_class=rorepo_tokenizer
    )
    trainer.train()
    predicted = trainer.predict(examples).predictions
    assert rorepo_tokenizer.decode_replies(predicted.clip(min=0)) == [
        rorepo_tokenizer.style.normalize_text(reply) for reply in REPLIES
    ]


@pytest.mark.parametrize("cast_weights", [False, True])
def test_bf16_is_close_to_fp32(rorepo, rorepo_tokenizer, examples, cast_weights):
    batch = rorepo_tokenizer.collate(examples)
    expected = rorepo(**batch).reply_nll
    with torch.autocast("cpu", torch.bfloat16, enabled=not cast_weights):
        model = rorepo.to(torch.bfloat16) if cast_weights else rorepo
        assert_close(model(**batch).reply_nll, expected, rtol=0.03, atol=0)
        assert len(model.generate(batch["input_ids"], num_beams=2, max_length=4)) == len(examples)


def test_state_dict_keeps_format_1_names(rorepo_tokenizer, examples, tmp_path):
    model, batch = (
        build_tiny_rorepo(rorepo_tokenizer, common_pieces=50, num_hidden_layers=1),
        rorepo_tokenizer.collate(examples),
    )
    model.vocabulary.init_from_counts(torch.rand(len(rorepo_tokenizer)))
    model.batches_seen += 1001
    model.save_pretrained(tmp_path)
    loaded = RorepoForConditionalGeneration.from_pretrained(tmp_path)
    assert_close(loaded.state_dict(), model.state_dict())
    assert_close(loaded(**batch).loss, model(**batch).loss)
    attention = [f"layers.0.{name}" for name in ("query_key_value", "output", "relative_keys", "relative_values")]
    gaussian = ["layers.0", "layers.2", "mean", "variance"]
    parts = {
        "encoder": ["words", "utterance_gru", "role_grus.0", "role_grus.1"],
        "encoder.context_attention": [*attention, "norms.0"],
        "encoder.prior": gaussian,
        "posterior": ["projection"],
        "posterior.reply_attention": [*attention, "norms.0"],
        "posterior.gaussian": gaussian,
        "decoder": ["gru", "keys", "from_context", "from_constants"],
        "vocabulary": ["common", "rare"],
    }
    names = {name.rpartition(".")[0] for name, _ in loaded.named_parameters()}
    assert names == {f"{part}.{name}" for part, children in parts.items() for name in children}
    assert {name for name, _ in loaded.named_buffers()} == {"batches_seen", "vocabulary.ranks"}


@pytest.mark.parametrize("name", OPTIONAL_SETTINGS)
def test_optional_settings_survive_save(rorepo_tokenizer, tmp_path, name):
    model = build_tiny_rorepo(rorepo_tokenizer, **{name: OPTIONAL_SETTINGS[name]})
    model.save_pretrained(tmp_path)
    loaded = RorepoForConditionalGeneration.from_pretrained(tmp_path)
    assert loaded.config.format_version == 7
    assert len(loaded.posterior.reply_attention.layers) == (1 if name == "posterior_layers" else 2)
    assert_close(loaded.state_dict(), model.state_dict())


def test_invalid_inputs_are_rejected(rorepo, rorepo_tokenizer):
    with pytest.raises(ValueError, match="apply_chat_template"):
        rorepo.generate(**rorepo_tokenizer("Hello.", return_tensors="pt"))
    with pytest.raises(ValueError, match="upgrade lmedr"):
        RorepoConfig(format_version=8)
    with pytest.raises(TypeError, match="no field num_heads"):
        RorepoForConditionalGeneration.for_tokenizer(rorepo_tokenizer, num_heads=4)
