"""The graph of LMEDR's decoder and LM head, with the cache inputs and outputs that transformers.js expects."""

import sys

import onnx_ir as ir
from transformers.models.bart.modeling_bart import BartAttention, BartDecoderLayer

from ...models.modeling_lmedr import LmedrForConditionalGeneration
from .graph import BartGraph, KeysAndValues, Shape


def build_decoder(graph: BartGraph, model: LmedrForConditionalGeneration) -> None:
    """Add one generation step to `graph`. The first step takes caches of length 0."""
    op = graph.op
    config = model.config
    decoder = model.model.decoder
    hidden_size = config.d_model
    token_ids = graph.add_input("input_ids", ["batch_size", "length"], ir.DataType.INT64)
    encoded = graph.add_input("encoder_hidden_states", ["batch_size", "state_count", hidden_size + 1])
    caches = [
        {stack: add_cache_inputs(graph, layer.self_attn, index, stack) for stack in ("decoder", "encoder")}
        for index, layer in enumerate(decoder.layers)
    ]

    # `encoder.py` describes `encoded`. Only the states that the cache lacks are projected: all of them, and then none.
    latent = op.Slice(encoded, [0, 0], [1, hidden_size], [1, 2])  # (batch_size, 1, hidden_size)
    bias_column = op.Slice(encoded, [1, hidden_size], [sys.maxsize, hidden_size + 1], [1, 2])
    context_bias = op.Reshape(bias_column, [0, 1, 1, -1])  # (batch_size, 1, 1, context_length)
    first_new_row = op.Add(graph.get_size(caches[0]["encoder"][0], 2), 1)
    new_context = op.Slice(encoded, op.Concat(first_new_row, [0], axis=0), [sys.maxsize, hidden_size], [1, 2])

    past_length = op.Squeeze(graph.get_size(caches[0]["decoder"][0], 2))
    total_length = op.Add(past_length, op.Squeeze(graph.get_size(token_ids, 1)))
    positions = op.Range(past_length, total_length, 1)  # (length,)
    position_column = op.Unsqueeze(positions, [1])
    causal_bias = graph.build_attention_bias(op.LessOrEqual(op.Range(0, total_length, 1), position_column))
    if not config.latent_everywhere:
        latent = op.Mul(latent, graph.convert_to_float(op.Equal(position_column, 0)))

    states = graph.embed_tokens(decoder, token_ids, positions, latent)  # (batch_size, length, hidden_size)
    for index, (layer, cache) in enumerate(zip(decoder.layers, caches, strict=True)):
        states, present = graph.apply_self_attention(layer, states, causal_bias, cache["decoder"])
        add_cache_outputs(graph, layer.self_attn, index, "decoder", present)
        states, present = apply_cross_attention(graph, layer, states, new_context, context_bias, cache["encoder"])
        add_cache_outputs(graph, layer.encoder_attn, index, "encoder", present)
        states = graph.apply_feed_forward(layer, states)
    (logits,) = graph.multiply_weights(states, [model.lm_head.weight])
    logits = op.Add(logits, graph.add_constant("final_logits_bias", model.final_logits_bias))
    graph.add_output("logits", logits, ["batch_size", "length", config.vocab_size])


def apply_cross_attention(
    graph: BartGraph,
    layer: BartDecoderLayer,
    states: ir.Value,
    new_context: ir.Value,
    bias: ir.Value,
    past: KeysAndValues,
) -> tuple[ir.Value, KeysAndValues]:
    """Return the sublayer's output, and the keys and values of `new_context` alone."""
    attention = layer.encoder_attn
    (queries,) = graph.project_heads(attention, states, attention.q_proj)
    keys, values = graph.project_heads(attention, new_context, attention.k_proj, attention.v_proj)
    update = graph.apply_attention(attention, queries, [past, (keys, values)], bias)
    return graph.apply_norm(layer.encoder_attn_layer_norm, graph.op.Add(states, update)), (keys, values)


def get_cache_shape(attention: BartAttention, length_name: str) -> Shape:
    return ["batch_size", attention.num_heads, length_name, attention.head_dim]


def add_cache_inputs(graph: BartGraph, attention: BartAttention, layer_index: int, stack: str) -> KeysAndValues:
    prefix = f"past_key_values.{layer_index}.{stack}"
    shape = get_cache_shape(attention, f"past_{stack}_length")
    return graph.add_input(f"{prefix}.key", shape), graph.add_input(f"{prefix}.value", shape)


def add_cache_outputs(
    graph: BartGraph, attention: BartAttention, layer_index: int, stack: str, present: KeysAndValues
) -> None:
    shape = get_cache_shape(attention, f"present_{stack}_length")
    for name, value in zip(("key", "value"), present, strict=True):
        graph.add_output(f"present.{layer_index}.{stack}.{name}", value, shape)
