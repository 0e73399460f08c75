"""The exported graphs in ONNX Runtime, against the model."""

import pytest
import torch
from helpers import CONVERSATIONS, assert_tensors_close, build_assistant_message, build_user_message

pytest.importorskip("onnxruntime")

import onnx

from lmedr.families.onnx_export.runner import OnnxRunner, measure_divergence

VARIANTS = {
    "paper": {},
    "marked_bidirectional": {"mark_last_query": True, "memory_input": "mean", "reply_starts_with_bos": False},
    "one_pass": {"one_pass_encoder": True, "memory_input": "mean", "head_type": "mlp", "latent_everywhere": True},
    "one_memory": {"one_pass_encoder": True, "use_entailment_memory": False, "scale_embedding": True},
    "no_memory": {"use_entailment_memory": False, "use_discourse_memory": False},
}


def assert_same_logits(model, runner, inputs, export_inputs):
    reply_ids = torch.tensor([[*model.config.reply_prefix, 40, 41, 42]] * len(inputs["input_ids"]))
    expected = model(**inputs, decoder_input_ids=reply_ids).logits.detach()
    assert_tensors_close(runner.compute_logits(**export_inputs, decoder_input_ids=reply_ids), expected)


@pytest.mark.parametrize("variant", VARIANTS)
def test_padded_logits_match_model(export_tiny_model, variant):
    model, tokenizer, directory = export_tiny_model("--quantize", "false", **VARIANTS[variant])
    inputs = tokenizer.encode_conversations(CONVERSATIONS)
    tokenizer.padding_side = "left"
    for export_inputs in (inputs, tokenizer.apply_chat_template(CONVERSATIONS, return_tensors="pt")):
        assert_same_logits(model, OnnxRunner(directory), inputs, export_inputs)


@pytest.mark.filterwarnings("ignore:an input is truncated")
def test_graph_truncates_like_tokenizer(character_export):
    model, tokenizer, directory = character_export
    runner = OnnxRunner(directory)
    sentence = "I keep three goats and work nights at a bakery."

    def build_conversation(fact_count, reply_words, query_words):
        words = sentence.split() * 40
        return [
            {"role": "system", "content": "\n".join([sentence] * fact_count)},
            build_user_message("Hello."),
            build_assistant_message(" ".join(words[:reply_words])),
            build_user_message("Any pets?"),
            build_assistant_message("Three goats."),
            build_user_message(" ".join(words[:query_words])),
        ]

    # Consecutive lengths put the cut at every position of a fact, and on both sides of each limit.
    sizes = [(30, 1, query_words) for query_words in (*range(1, 25), 300)]
    sizes += [(1, 1, query_words) for query_words in range(90, 190)]
    sizes += [(0, 300, 2), (0, 1, 300), (3, 1, 2)]
    conversations = [build_conversation(*size) for size in sizes]
    full_inputs = tokenizer.apply_chat_template(conversations, max_length=10_000, return_tensors="pt")
    assert (full_inputs["attention_mask"].sum(1) > tokenizer.model_max_length).sum() > 50
    assert_same_logits(model, runner, tokenizer.encode_conversations(conversations), full_inputs)


def test_quantized_graphs_approximate_model(export_tiny_model):
    model, tokenizer, directory = export_tiny_model()
    assert 0 < measure_divergence(OnnxRunner(directory), model, tokenizer) < 0.01
    for path in directory.glob("onnx/*"):
        exported = onnx.load(path)
        onnx.checker.check_model(exported, full_check=True)
        assert {node.domain for node in exported.graph.node} == {""}
        weights = exported.graph.initializer
        (embedding,) = [weight for weight in weights if set(weight.dims) == {32, model.config.vocab_size}]
        assert embedding.data_type == onnx.TensorProto.UINT8
