"""The one-pass encoder, compared with stock BART under an attention mask and with one turn per batch."""

import random

import pytest
import torch
from helpers import (
    PERSONA,
    assert_tensors_close,
    build_assistant_message,
    build_tiny_lmedr,
    build_user_message,
    copy_to_stock_bart,
    encode_sample_dialogue,
)

from lmedr.models.packed_batches import pack_rows, prepare_context_ids
from lmedr.models.packing import round_up_to_multiple

SETTINGS = {"one_pass_encoder": True, "dropout": 0.0, "attention_dropout": 0.0, "activation_dropout": 0.0}
MEAN_MEMORY = {"memory_input": "mean", "latent_everywhere": True, "bow_through_embedding": True}


@pytest.fixture(params=[{}, MEAN_MEMORY, {"mark_last_query": True}])
def model(request, bart_directory, tokenizer):
    return build_tiny_lmedr(bart_directory, tokenizer, **SETTINGS, **request.param)


def test_encoder_matches_masked_bart(model, bart_directory, tokenizer):
    ids = encode_sample_dialogue(tokenizer)[-1]["input_ids"]
    is_utterance_start = torch.tensor(
        [token in (tokenizer.query_token_id, tokenizer.response_token_id) for token in ids]
    )
    utterance_indices = is_utterance_start.cumsum(0)
    mask = torch.where(utterance_indices[:, None] >= utterance_indices, 0, -torch.inf)[None, None]
    stock_encoder = copy_to_stock_bart(model, bart_directory).model.encoder
    embeddings = stock_encoder.embed_tokens(torch.tensor([ids])).detach()
    if model.config.mark_last_query:
        embeddings[0, utterance_indices == utterance_indices[-1]] += model.model.encoder.last_query_embedding.weight
    states = stock_encoder(inputs_embeds=embeddings, attention_mask=mask).last_hidden_state[0]
    encoded = model.get_encoder()(torch.tensor([ids]))
    assert_tensors_close(encoded.last_hidden_state[0], states)

    memories = model.model.encoder.entailment_memory, model.model.encoder.discourse_memory
    latents = encoded.entailment_latent, encoded.discourse_latent
    for memory, latent, utterance_index in zip(memories, latents, (0, utterance_indices[-1]), strict=True):
        input_states = states[utterance_indices == utterance_index]  # The persona, or the latest query.
        assert_tensors_close(
            latent, memory(input_states.mean(0, keepdim=True) if memory.normalize_input else input_states[:1])[0]
        )


def test_dialogue_batch_matches_single_turns(model, tokenizer):
    turns = (
        encode_sample_dialogue(tokenizer)
        + encode_sample_dialogue(tokenizer, persona={"role": "system", "content": "I row."})[:2]
    )
    token_count = sum(len(turn["labels"]) for turn in turns)
    expected = dict.fromkeys(["lm", "bow", "choice", "orthogonality"], 0)
    for turn in turns:
        for name, loss in model(**tokenizer.collate([turn])).losses.items():
            expected[name] += loss * (len(turn["labels"]) / token_count if name in ("lm", "bow") else 1 / len(turns))
    sum(expected.values()).backward()
    gradients = {name: parameter.grad for name, parameter in model.named_parameters()}
    model.zero_grad()

    output = model.train()(**tokenizer.collate(turns))
    output.loss.backward()
    assert_tensors_close(output.losses, expected)
    assert_tensors_close({name: parameter.grad for name, parameter in model.named_parameters()}, gradients)


@pytest.mark.parametrize("seed", range(3))
def test_branching_dialogues_match_single_turns(model, tokenizer, seed):
    rng = random.Random(seed)
    turns = []
    for _ in range(20):
        replacements = {index: "Why?" for index in range(7) if rng.random() < 0.2}
        persona = rng.choice([PERSONA, {"role": "system", "content": "I keep three goats."}])
        turns.append(rng.choice(encode_sample_dialogue(tokenizer, persona, replacements)))
    expected = torch.cat([model(**tokenizer.collate([turn])).choice_scores for turn in turns])
    assert_tensors_close(model(**tokenizer.collate(turns)).choice_scores, expected)


def test_dialogue_is_encoded_once(model, tokenizer):
    turns, row_counts = encode_sample_dialogue(tokenizer), []
    for layer in (model.model.encoder.layers[0].fc1, model.model.decoder.layers[0].encoder_attn.k_proj):
        layer.register_forward_hook(lambda _, inputs, __: row_counts.append(len(inputs[0])))
    model(**tokenizer.collate(turns))
    token_count = len(turns[-1]["input_ids"])
    if model.config.mark_last_query:  # Each earlier query is encoded a second time, as a branch.
        token_count += sum(turn["input_ids"][::-1].index(tokenizer.query_token_id) + 1 for turn in turns[:-1])
    assert row_counts == [round_up_to_multiple(token_count, 64)] * 2
    assert sum(len(turn["input_ids"]) for turn in turns) > row_counts[0]


@pytest.mark.parametrize("changed_index", [3, 4, 5])
def test_context_ignores_later_utterances(model, tokenizer, changed_index):
    """Change the second turn's reference (utterance 3) or a later utterance."""
    outputs, contexts = [], []
    for replacements in ({}, {changed_index: "Tacos, waffles and cheese."}):
        batch = tokenizer.collate(encode_sample_dialogue(tokenizer, replacements=replacements))
        encoded = model.get_encoder()(**batch)
        states = encoded.last_hidden_state[1][batch["attention_mask"][1] > 0]
        contexts.append([states, encoded.entailment_latent[1], encoded.discourse_latent[1]])
        outputs.append(model(**batch))
    assert_tensors_close(*contexts)
    unchanged_turn_count = 1 if changed_index == 3 else 2
    assert_tensors_close(*(output.choice_scores[:unchanged_turn_count] for output in outputs))
    assert (outputs[0].reply_nll[-1] - outputs[1].reply_nll[-1]).abs() > 1e-3


@pytest.mark.parametrize("side", ["left", "right"])
def test_generation_matches_teacher_forcing(model, tokenizer, side):
    chat = [PERSONA, build_user_message("Hi!"), build_assistant_message("Hello."), build_user_message("Any pets?")]
    tokenizer.padding_side = side
    inputs = tokenizer.apply_chat_template([chat[:2], chat, chat[1:]], return_tensors="pt")
    options = {"min_length": 7, "max_length": 7, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(**inputs, num_beams=2, **options)
    logits = torch.stack(output.logits, 1)[output.beam_indices, torch.arange(6)]
    assert_tensors_close(logits[:, 1:], model(**inputs, labels=output.sequences[:, 2:]).logits)


@pytest.mark.parametrize("seed", range(10))
def test_equal_utterance_prefixes_share_tokens(bart_directory, tokenizer, seed):
    config, rng = build_tiny_lmedr(bart_directory, tokenizer, **SETTINGS).config, random.Random(seed)
    special_tokens = [tokenizer.query_token_id, tokenizer.response_token_id]
    rows = [[9, *rng.choices([9, 10, *special_tokens], k=rng.randint(0, 5))] for _ in range(25)]
    batch = tokenizer.collate([{"input_ids": row} for row in rows])
    packed = pack_rows(prepare_context_ids(batch["input_ids"], None, config), config)
    index_by_prefix = {}
    for row_index, row in enumerate(rows):
        for position in range(len(row)):
            end = next((later for later in range(position + 1, len(row)) if row[later] in special_tokens), len(row))
            token_index = int(packed.token_indices[row_index, position])
            assert index_by_prefix.setdefault((position, *row[:end]), token_index) == token_index
            assert packed.key_counts[row_index, position] == end
    assert sorted(index_by_prefix.values()) == list(range(packed.is_owned.sum()))
