import json
import math
import random

import pytest
import torch
from helpers import (
    CONVERSATIONS,
    PERSONA,
    assert_tensors_close,
    build_tiny_lmedr,
    build_user_message,
    copy_to_stock_bart,
    get_variant_settings,
    run_python,
)
from torch.distributions import Categorical, kl_divergence
from torch.nn import functional as F
from transformers import BartForConditionalGeneration, Seq2SeqTrainer, Seq2SeqTrainingArguments

from lmedr import LmedrConfig, LmedrForConditionalGeneration
from lmedr.models.modeling_utils import compute_mutual_information
from lmedr.runtime.loading import load_model

VARIANTS = get_variant_settings("lmedr")
REPLIES = [
    ["I work at a bakery.", "I work at a museum, and I like it.", "I work", "No."],
    ["I have two cats.", "I have two cats. And you?", "Nothing beats tacos."],
    ["Home is Oslo these days.", "I live in Wales."],
    ["Hello!"],
]
MEAN_INPUT_SETTINGS = {"memory_input": "mean", "latent_everywhere": True, "information_weight": 1.0}


def build_examples(tokenizer):
    return [
        tokenizer.encode_turn(chat, reference, distractors)
        for chat, (reference, *distractors) in zip(CONVERSATIONS, REPLIES, strict=True)
    ]


def compute_normalized_mean(states):
    mean = states.mean(0)
    return (mean - mean.mean()) / mean.std(correction=0)


def compute_reference_losses(model, stock, tokenizer, turns, entailment=False):
    """Evaluate the paper's equations on stock BART, one candidate at a time, without packing or padding."""
    encoder, prefix = model.model.encoder, model.config.reply_prefix
    use_mean = model.config.memory_input == "mean"
    lm, bow, choice, scores, pis, rhos = [], [], [], [], [], []
    for turn in turns:
        ids = turn["input_ids"]
        persona = ids if entailment else ids[: ids.index(tokenizer.query_token_id)]
        context, premise = (stock.model.encoder(torch.tensor([row])).last_hidden_state for row in (ids, persona))
        query_start = max((index for index, token in enumerate(ids) if token == tokenizer.query_token_id), default=0)
        premise_state = compute_normalized_mean(premise[0]) if use_mean else premise[0, 0]
        pi = encoder.entailment_memory.head.layer(premise_state).softmax(0)
        pis.append(pi)
        latent = sum(weight * slot for weight, slot in zip(pi, encoder.entailment_memory.slots, strict=True))
        if not entailment:
            context_state = compute_normalized_mean(context[0, query_start:]) if use_mean else context[0, 0]
            rho = encoder.discourse_memory.head.layer(context_state).softmax(0)
            rhos.append(rho)
            latent = latent + rho @ encoder.discourse_memory.slots
        turn_scores = []
        for reply_index, reply in enumerate([turn["labels"], *turn.get("distractor_ids", [])]):
            embeddings = stock.model.decoder.embed_tokens(torch.tensor(prefix + reply[:-1]))
            embeddings = torch.cat([embeddings[:1] + latent, embeddings[1:] + latent * model.config.latent_everywhere])
            states = stock.model.decoder(inputs_embeds=embeddings[None], encoder_hidden_states=context)[0][0]
            turn_scores.append(model.choice_head.layer(states[-1])[0])
            if reply_index == 0:
                for state, token in zip(states[len(prefix) - 1 :], reply, strict=True):
                    lm.append(-stock.lm_head(state).log_softmax(0)[token])
                    bow.append(-model.bow_head(latent).log_softmax(0)[token])
        scores.append(torch.stack(turn_scores))
        choice.append(-scores[-1].log_softmax(0)[0])
    memories = encoder.entailment_memory.slots, encoder.discourse_memory.slots
    orthogonality = sum((m @ n / m.norm() / n.norm()) ** 2 for m in memories[0] for n in memories[1])
    losses = {
        f"{name}_loss": torch.stack(terms).mean() for name, terms in (("lm", lm), ("bow", bow), ("choice", choice))
    }
    if model.config.information_weight:  # Mutual information is the mean KL divergence from the mean weights.
        losses["information_loss"] = sum(
            model.config.information_target
            - kl_divergence(Categorical(torch.stack(rows)), Categorical(sum(rows))).mean()
            for rows in (pis, rhos)
            if rows
        )
    return losses | {"orthogonality_loss": orthogonality}, scores


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize("settings", [{}, {"reply_starts_with_bos": False, "head_type": "mlp"}, MEAN_INPUT_SETTINGS])
def test_forward_backward_match_paper_equations(bart_directory, tokenizer, settings, training):
    model = build_tiny_lmedr(
        bart_directory, tokenizer, dropout=0.0, attention_dropout=0.0, activation_dropout=0.0, **settings
    )
    stock, turns = copy_to_stock_bart(model, bart_directory), build_examples(tokenizer)
    expected, scores = compute_reference_losses(model, stock, tokenizer, turns)
    sum(expected.values()).backward()
    gradients = {name: parameter.grad for module in (model, stock) for name, parameter in module.named_parameters()}
    model.zero_grad()

    output = model.train(training)(**tokenizer.collate(turns))
    for name, value in expected.items():
        assert_tensors_close(output[name], value)
    assert_tensors_close(output.loss, sum(expected.values()))
    for row, expected_scores in zip(output.choice_scores, scores, strict=True):
        assert_tensors_close(row[: len(expected_scores)], expected_scores)
        assert row[len(expected_scores) :].isneginf().all()
    output.loss.backward()
    for name, parameter in model.named_parameters():
        if name.endswith("entailment_memory.slots"):
            assert parameter.grad is None
        else:
            assert_tensors_close(parameter.grad, gradients[name])


def test_stage_1_loss_matches_equation_7(model, bart_directory, tokenizer):
    sentences = tokenizer.encode_sentences(["I have two cats.", "I keep cats.", "I row.", "I enjoy rowing a lot."])
    pairs = [
        {"input_ids": tokenizer.build_premise(premise), "labels": tokenizer.build_reply(hypothesis)}
        for premise, hypothesis in (sentences[:2], sentences[2:])
    ]
    expected, _ = compute_reference_losses(
        model, copy_to_stock_bart(model, bart_directory), tokenizer, pairs, entailment=True
    )
    output = model(**tokenizer.collate(pairs), entailment=True)
    assert_tensors_close(output.loss, expected["lm_loss"])
    assert [name for name in output if name.endswith("_loss")] == ["erm_loss"]


def test_information_loss_in_stage_1(bart_directory, tokenizer):
    model = build_tiny_lmedr(bart_directory, tokenizer, **MEAN_INPUT_SETTINGS | {"information_weight": 3.0})
    sentences = tokenizer.encode_sentences(["I have two cats.", "I row."])
    pairs = [{"input_ids": tokenizer.build_premise(ids), "labels": tokenizer.build_reply(ids)} for ids in sentences]
    expected, _ = compute_reference_losses(
        model, copy_to_stock_bart(model, bart_directory), tokenizer, pairs, entailment=True
    )
    assert_tensors_close(
        model(**tokenizer.collate(pairs), entailment=True).loss, expected["lm_loss"] + 3 * expected["information_loss"]
    )
    model.config.information_target = 0.0
    assert model(**tokenizer.collate(pairs), entailment=True).information_loss == 0


def test_one_hot_weights_have_finite_gradient():
    scores = torch.tensor([[500.0, 0.0], [0.0, 500.0]], requires_grad=True)
    (nats := compute_mutual_information(scores.softmax(1))).backward()
    assert nats.item() == pytest.approx(math.log(2)) and scores.grad.isfinite().all()


@pytest.mark.parametrize("cast", ["autocast", "weights"])
def test_bf16_matches_fp32(model, tokenizer, cast):
    batch = tokenizer.collate(build_examples(tokenizer))
    fp32_output = model(**batch)
    with torch.autocast("cpu", torch.bfloat16, enabled=cast == "autocast"):
        bf16_output = (model.bfloat16() if cast == "weights" else model)(**batch)
    assert bf16_output.logits.ne(fp32_output.logits).any() and bf16_output.choice_scores.dtype == torch.float32
    torch.testing.assert_close(bf16_output.losses, fp32_output.losses, atol=0.03, rtol=0.01)
    torch.testing.assert_close(bf16_output.reply_nll, fp32_output.reply_nll, atol=0, rtol=0.01)
    torch.testing.assert_close(bf16_output.choice_scores, fp32_output.choice_scores, atol=0.15, rtol=0)


def test_pooled_choice_loss_formula(bart_directory, tokenizer):
    output = build_tiny_lmedr(bart_directory, tokenizer, pool_wrong_replies=True)(
        **tokenizer.collate(build_examples(tokenizer))
    )
    reference, pooled = output.choice_scores[:, 0].exp(), output.choice_scores[:, 1:].exp().sum() / 4
    assert_tensors_close(output.choice_loss, -(reference / (reference + pooled)).log().mean())


def test_loss_weights_apply(bart_directory, tokenizer):
    model = build_tiny_lmedr(
        bart_directory, tokenizer, lm_weight=2.0, bow_weight=3.0, choice_weight=5.0, orthogonality_weight=7.0
    )
    output = model(**tokenizer.collate(build_examples(tokenizer)))
    assert_tensors_close(
        output.loss, 2 * output.lm_loss + 3 * output.bow_loss + 5 * output.choice_loss + 7 * output.orthogonality_loss
    )


def test_logits_without_memories_match_bart(bart_directory, tokenizer):
    model, stock = (
        build_tiny_lmedr(bart_directory, tokenizer, **VARIANTS["bart"]),
        BartForConditionalGeneration.from_pretrained(bart_directory),
    )
    ids, labels = torch.tensor([[0, 40, 41, 42, 2], [0, 50, 2, 1, 1]]), torch.tensor([[60, 61, 2], [70, 71, 2]])
    ids[:, 0] = tokenizer.bos_token_id
    start = torch.tensor(
        [[tokenizer.eos_token_id, tokenizer.bos_token_id]] * 2
    )  # `<response>` is initialized to `</s>`.
    mask = ids != tokenizer.pad_token_id
    expected = stock(ids, mask, decoder_input_ids=torch.cat([start, labels[:, :-1]], 1)).logits[:, 1:]
    ids[:, 0] = tokenizer.latent_token_id  # `<latent>` is initialized to `<s>`.
    assert_tensors_close(model(ids, mask, labels=labels).logits[..., : stock.config.vocab_size], expected)


@pytest.mark.parametrize(
    ("variant", "losses", "memories"),
    [
        ("full", {"lm", "bow", "choice", "orthogonality"}, {"entailment", "discourse"}),
        ("without_oc", {"lm", "bow", "choice"}, {"entailment", "discourse"}),
        ("without_ddm", {"lm", "bow", "choice"}, {"entailment"}),
        ("without_erm", {"lm", "bow", "choice"}, {"discourse"}),
        ("bart", {"lm", "choice"}, set()),
    ],
)
def test_ablation_losses_and_memories(bart_directory, tokenizer, variant, losses, memories):
    output = build_tiny_lmedr(bart_directory, tokenizer, **VARIANTS[variant])(
        **tokenizer.collate(build_examples(tokenizer))
    )
    assert {name.removesuffix("_loss") for name in output if name.endswith("_loss")} == losses
    assert {name.removesuffix("_weights") for name in output if name.endswith("_weights")} == memories


@pytest.mark.parametrize("cache", [{}, {"use_cache": False}, {"cache_implementation": "static"}])
@pytest.mark.parametrize("search", [{"num_beams": 1}, {"num_beams": 3}, {"num_beams": 1, "do_sample": True}])
@pytest.mark.parametrize("settings", [{}, MEAN_INPUT_SETTINGS])
def test_generation_matches_teacher_forcing(bart_directory, tokenizer, settings, search, cache):
    model = build_tiny_lmedr(bart_directory, tokenizer, **settings)
    inputs = tokenizer.apply_chat_template(CONVERSATIONS, return_tensors="pt")
    options = {"min_length": 9, "max_length": 9, "output_logits": True, "return_dict_in_generate": True}
    output = model.generate(**inputs, **options, **search, **cache)
    logits = torch.stack(output.logits, 1)
    if "beam_indices" in output:
        logits = logits[output.beam_indices, torch.arange(8)]
    assert output.sequences[:, :2].tolist() == [[tokenizer.response_token_id, tokenizer.bos_token_id]] * 4
    assert_tensors_close(logits[:, 1:], model(**inputs, labels=output.sequences[:, 2:]).logits)


@pytest.mark.filterwarnings("ignore:.*past_key_values")
@pytest.mark.parametrize("keyword", ["cache", "past_key_values"])
def test_cached_step_matches_uncached(model, tokenizer, keyword):
    inputs = tokenizer.apply_chat_template(CONVERSATIONS[0], return_tensors="pt")
    ids = torch.tensor([[*model.config.reply_prefix, 40]])
    cache = model(**inputs, decoder_input_ids=ids[:, :-1], use_cache=True).cache
    cached = model(**inputs, decoder_input_ids=ids[:, -1:], **{keyword: cache})
    assert_tensors_close(cached.logits[:, -1], model(**inputs, decoder_input_ids=ids).logits[:, -1])


def test_beams_share_cross_attention_cache(model, tokenizer):
    rows, inputs = [], tokenizer.apply_chat_template(CONVERSATIONS[:2], return_tensors="pt")
    model.set_attn_implementation("eager")
    projection = model.model.decoder.layers[0].encoder_attn.k_proj
    with projection.register_forward_hook(lambda _, args, __: rows.append(len(args[0]))):
        model.generate(**inputs, num_beams=3, max_length=6)
    assert rows == [2]
    replies, turns = torch.arange(12).view(4, 3) + 40, [0, 0, 1, 1]
    batched = model(inputs.input_ids[turns], decoder_input_ids=replies, output_attentions=True)
    for row, turn in enumerate(turns):
        single = model(inputs.input_ids[[turn]], decoder_input_ids=replies[[row]], output_attentions=True)
        assert_tensors_close(batched.cross_attentions[1][row], single.cross_attentions[1][0])
        assert_tensors_close(batched.logits[row], single.logits[0])


@pytest.mark.parametrize("seed", range(4))
def test_scores_ignore_padding_and_order(model, tokenizer, seed):
    rng = random.Random(seed)

    def sample_text(max_words):
        return " ".join(rng.choices(["I", "have", "two", "cats"], k=rng.randint(1, max_words)))

    turns = [
        tokenizer.encode_turn(
            [{"role": "system", "content": sample_text(3)}, build_user_message(sample_text(150))],
            sample_text(20),
            [sample_text(20) for _ in range(3)],
        )
        for _ in range(12)
    ]
    batch = tokenizer.collate(turns)
    for name, value in (("input_ids", tokenizer.pad_token_id), ("attention_mask", 0)):
        batch[name] = F.pad(batch[name], (seed, 3), value=value)
    batch["labels"] = F.pad(batch["labels"], (0, 5), value=-100)
    batched = model(**batch)
    for row, turn in enumerate(turns):
        single = model(**tokenizer.collate([turn | {"distractor_ids": turn["distractor_ids"][::-1]}]))
        assert_tensors_close(batched.reply_nll[row], single.reply_nll[0])
        assert_tensors_close(batched.choice_scores[row], single.choice_scores[0, [0, 3, 2, 1]])


@pytest.mark.parametrize("side", ["left", "right"])
def test_batched_generation_matches_unbatched(model, tokenizer, side):
    def generate_replies(conversations):
        inputs = tokenizer.apply_chat_template(conversations, return_tensors="pt")
        return tokenizer.decode_replies(model.generate(**inputs, max_length=10))

    tokenizer.padding_side = side
    assert generate_replies(CONVERSATIONS) == [generate_replies(conversation)[0] for conversation in CONVERSATIONS]


def test_decoder_is_causal(model, tokenizer):
    batch = tokenizer.collate(build_examples(tokenizer)[:1])
    before = model(**batch).logits[0]
    for position in range(batch["labels"].shape[1] - 1):
        labels = batch["labels"].clone()
        labels[0, position] += 1
        after = model(**batch | {"labels": labels}).logits[0]
        assert_tensors_close(after[: position + 1], before[: position + 1])
        assert (after[position + 1] - before[position + 1]).abs().max() > 1e-2


def test_distractors_add_only_decoder_work(model, tokenizer):
    def count_input_rows(distractor_count):
        row_counts = []
        hooked_modules = [model.model.encoder.layers[0].fc1, model.model.decoder.layers[0].encoder_attn.k_proj]
        hooks = [
            module.register_forward_hook(lambda _, inputs, __: row_counts.append(inputs[0][..., 0].numel()))
            for module in (*hooked_modules, model.lm_head, model.bow_head)
        ]
        distractors = [f"I have {number} cats, and they run the house." for number in range(distractor_count)]
        model(**tokenizer.collate([tokenizer.encode_turn(CONVERSATIONS[0], "I bake.", distractors)]))
        for hook in hooks:
            hook.remove()
        return row_counts

    assert (
        count_input_rows(19) == count_input_rows(0) == [64, 64, 1, len(tokenizer.encode_turn([], "I bake.")["labels"])]
    )


@pytest.mark.parametrize("training", [False, True])
def test_last_decoder_layer_is_pruned(model, tokenizer, training):
    row_counts = []
    for layer in model.model.decoder.layers:
        layer.fc1.register_forward_hook(lambda _, inputs, __: row_counts.append(len(inputs[0])))
    distractors = [f"{number} cats live here, and they run the house." for number in range(19)]
    model.train(training)(**tokenizer.collate([tokenizer.encode_turn(CONVERSATIONS[0], "I bake.", distractors)]))
    assert model.config.dropout > 0 and row_counts[0] > row_counts[-1] == 64


def test_gradient_checkpointing_saves_memory(model, tokenizer):
    def run_backward():
        torch.manual_seed(0)
        model.zero_grad()
        saved_sizes = []

        def record_size(tensor):
            saved_sizes.append(tensor.numel())
            return tensor

        with torch.autograd.graph.saved_tensors_hooks(record_size, lambda tensor: tensor):
            loss = model.train()(**tokenizer.collate(build_examples(tokenizer))).loss
        loss.backward()
        return {name: parameter.grad for name, parameter in model.named_parameters()}, sum(saved_sizes)

    expected, baseline_size = run_backward()
    model.activation_checkpointing_enable()
    checkpointed, checkpointed_size = run_backward()
    assert_tensors_close(checkpointed, expected)
    assert checkpointed_size < baseline_size / 2


@pytest.mark.parametrize("variant", ["full", "bart"])
def test_save_load_round_trip(bart_directory, tokenizer, tmp_path, variant):
    model = build_tiny_lmedr(bart_directory, tokenizer, **VARIANTS[variant])
    for tensor in model.state_dict().values():
        tensor.normal_()
    model.save_pretrained(tmp_path)
    loaded = LmedrForConditionalGeneration.from_pretrained(tmp_path)
    torch.testing.assert_close(loaded.state_dict(), model.state_dict(), atol=0, rtol=0)
    for table in (loaded.lm_head, loaded.model.encoder.embed_tokens, loaded.model.decoder.embed_tokens):
        assert table.weight is loaded.model.shared.weight


def test_save_writes_latest_format(model, tmp_path):
    model.save_pretrained(tmp_path)
    saved_config = json.loads((tmp_path / "config.json").read_text())
    assert saved_config["format_version"] == 8 and "latest_format_version" not in saved_config


def test_tensor_names_are_stable(model, bart_directory):
    """Pin the tensor names of format 1. A change requires a new format version and a migration."""
    stock = BartForConditionalGeneration.from_pretrained(bart_directory).state_dict().keys()
    memories = [f"model.encoder.{name}_memory" for name in ("entailment", "discourse")]
    layers = ["bow_head", "choice_head.layer", *(f"{memory}.head.layer" for memory in memories)]
    added = {f"{layer}.{part}" for layer in layers for part in ("weight", "bias")}
    added |= {f"{memory}.slots" for memory in memories}
    assert model.config.format_version == 1 and model.state_dict().keys() == stock | added


def test_saved_model_loads_without_package(lmedr_directory, tmp_path):
    code = """
import json, sys
sys.modules.update(dict.fromkeys(["lmedr", "datasets", "evaluate"]))  # Importing one of these now fails.
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer, pipeline
path, copy, messages = sys.argv[1], sys.argv[2], json.loads(sys.argv[3])
tokenizer, replies = AutoTokenizer.from_pretrained(path, trust_remote_code=True), []
for loader in (AutoModel, AutoModelForSeq2SeqLM):
    model = loader.from_pretrained(path, trust_remote_code=True)
    replies += tokenizer.decode_replies(model.generate(**tokenizer.apply_chat_template(messages, return_tensors="pt")))
model.save_pretrained(copy), tokenizer.save_pretrained(copy)
chat = pipeline("persona-chat", model=copy, trust_remote_code=True)
replies.append(chat(messages)[0]["generated_text"][-1]["content"])
print(json.dumps(replies))
"""
    model, tokenizer = load_model(str(lmedr_directory))
    expected = tokenizer.decode_replies(
        model.generate(**tokenizer.apply_chat_template(CONVERSATIONS[0], return_tensors="pt"))
    )
    assert (
        json.loads(run_python(code, lmedr_directory, tmp_path, json.dumps(CONVERSATIONS[0]), cwd=tmp_path))
        == expected * 3
    )


def test_seq2seq_trainer_overfits_tiny_model(bart_directory, tokenizer, tmp_path):
    model = build_tiny_lmedr(bart_directory, tokenizer, dropout=0.0, attention_dropout=0.0, activation_dropout=0.0)
    args = Seq2SeqTrainingArguments(
        tmp_path, max_steps=90, learning_rate=5e-3, save_strategy="no", predict_with_generate=True, use_cpu=True
    )
    trainer = Seq2SeqTrainer(model, args, tokenizer.collate, build_examples(tokenizer), processing_class=tokenizer)
    trainer.train()
    predicted = trainer.predict(build_examples(tokenizer)).predictions
    assert tokenizer.decode_replies(predicted) == [reference for reference, *_ in REPLIES]
    assert model(**tokenizer.collate(build_examples(tokenizer))).choice_scores.argmax(1).tolist() == [0] * 4


def test_invalid_usage_is_rejected(model, bart_directory, tokenizer):
    inputs = tokenizer.apply_chat_template([PERSONA], return_tensors="pt")
    with pytest.raises(ValueError, match="from_bart"):
        LmedrForConditionalGeneration.from_pretrained(bart_directory).generate(**inputs)
    with pytest.raises(ValueError, match="accepts 1 to 192"):
        model.generate(torch.full((1, 193), 9))
    with pytest.raises(TypeError, match="slot_count"):
        LmedrForConditionalGeneration.from_bart(str(bart_directory), tokenizer, slot_count=3)
    with pytest.raises(ValueError, match="upgrade lmedr"):
        LmedrConfig(format_version=99)
