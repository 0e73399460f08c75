"""The graph of `LmedrEncoder`, with padded rows in place of packed tokens.

transformers.js passes only `last_hidden_state` from the encoder to the decoder, so that tensor also carries the latent
and the mask of the truncated input. Its shape is `(batch_size, 1 + context_length, hidden_size + 1)`: row 0 is the
latent, and the last column is the attention bias of each row.
"""

import onnx_ir as ir
import torch
from torch import nn

from ...models.modeling_lmedr import LmedrEncoder, LmedrMemory
from .graph import BartGraph
from .truncation import build_part_masks, truncate_input


def build_encoder(graph: BartGraph, encoder: LmedrEncoder, max_length: int) -> None:
    """Add the inputs, operators and output of `encoder` to `graph`. Longer rows are truncated to `max_length`."""
    op = graph.op
    config = encoder.config
    input_ids = graph.add_input("input_ids", ["batch_size", "input_length"], ir.DataType.INT64)
    attention_mask = graph.add_input("attention_mask", ["batch_size", "input_length"], ir.DataType.INT64)
    token_ids, mask = truncate_input(graph, config, input_ids, op.Greater(attention_mask, 0), max_length)
    _, is_persona, is_last_query = build_part_masks(graph, config, token_ids, mask)  # (batch_size, length)
    states = encode_tokens(graph, encoder, token_ids, mask, is_last_query)  # (batch_size, length, hidden_size)

    latent_shape = op.Concat(graph.get_size(states, 0), [1, config.d_model], axis=0)
    latent = op.ConstantOfShape(latent_shape)  # Zeros, (batch_size, 1, hidden_size).
    if encoder.entailment_memory is not None:
        persona_states = states
        if not config.one_pass_encoder:  # The persona is encoded again, without the history.
            persona_length = op.ReduceMax(graph.count_true(is_persona), [0], keepdims=0)  # (1,)
            persona_ids = op.Slice(token_ids, [0], persona_length, [1])
            is_persona = op.Slice(is_persona, [0], persona_length, [1])
            persona_states = encode_tokens(graph, encoder, persona_ids, is_persona)
        latent = op.Add(latent, query_memory(graph, encoder.entailment_memory, persona_states, is_persona))
    if encoder.discourse_memory is not None:
        is_eligible = is_last_query if config.one_pass_encoder or config.memory_input == "mean" else mask
        latent = op.Add(latent, query_memory(graph, encoder.discourse_memory, states, is_eligible))

    bias_column = op.Unsqueeze(graph.build_attention_bias(mask), [2])  # (batch_size, length, 1)
    latent_row = op.Pad(latent, [0, 0, 0, 0, 0, 1])
    output = op.Concat(latent_row, op.Concat(states, bias_column, axis=2), axis=1)
    graph.add_output("last_hidden_state", output, ["batch_size", "state_count", config.d_model + 1])


def encode_tokens(
    graph: BartGraph, encoder: LmedrEncoder, token_ids: ir.Value, mask: ir.Value, is_last_query: ir.Value | None = None
) -> ir.Value:
    """Map right-padded `(batch_size, length)` `token_ids` to their final states."""
    op = graph.op
    config = encoder.config
    is_visible = op.Unsqueeze(mask, [1, 2])  # (batch_size, 1, 1, length)
    if config.one_pass_encoder:  # An utterance attends to no later one.
        starts_query = op.Equal(token_ids, config.query_token_id)
        starts_reply = op.Equal(token_ids, config.decoder_start_token_id)
        utterance_indices = graph.count_cumulatively(op.Or(starts_query, starts_reply))
        is_not_later = op.LessOrEqual(op.Unsqueeze(utterance_indices, [1, 2]), op.Unsqueeze(utterance_indices, [1, 3]))
        is_visible = op.And(is_visible, is_not_later)  # (batch_size, 1, length, length)
    bias = graph.build_attention_bias(is_visible)

    token_types = None
    if encoder.last_query_embedding is not None and is_last_query is not None:
        flags = op.Unsqueeze(graph.convert_to_float(is_last_query), [2])  # (batch_size, length, 1)
        token_types = op.Mul(flags, graph.add_parameter(encoder.last_query_embedding.weight))
    positions = graph.count_cumulatively(mask, exclusive=True)
    states = graph.embed_tokens(encoder, token_ids, positions, token_types)
    for layer in encoder.layers:
        states, _ = graph.apply_self_attention(layer, states, bias)
        states = graph.apply_feed_forward(layer, states)
    return states


def query_memory(graph: BartGraph, memory: LmedrMemory, states: ir.Value, is_eligible: ir.Value) -> ir.Value:
    """Compute the `(batch_size, 1, hidden_size)` latent from the first eligible state, or the normalized mean."""
    op = graph.op
    is_selected = is_eligible
    if not memory.normalize_input:
        is_selected = op.And(is_eligible, op.Equal(graph.count_cumulatively(is_eligible), 1))
    token_weights = op.Div(graph.convert_to_float(is_selected), graph.convert_to_float(graph.count_true(is_selected)))
    inputs = op.MatMul(op.Unsqueeze(token_weights, [1]), states)  # (batch_size, 1, hidden_size)
    if memory.normalize_input:
        inputs = op.LayerNormalization(inputs, graph.add_constant("ones", torch.ones(memory.slots.shape[1])))

    def apply_fp32_linear(layer: nn.Linear, values: ir.Value) -> ir.Value:
        weight = op.Transpose(graph.add_parameter(layer.weight))
        return op.Add(op.MatMul(values, weight), graph.add_parameter(layer.bias))

    head = memory.head.layer
    if isinstance(head, nn.Linear):
        scores = apply_fp32_linear(head, inputs)  # (batch_size, 1, slots)
    else:
        scores = apply_fp32_linear(head.out_proj, op.Tanh(apply_fp32_linear(head.dense, inputs)))
    return op.MatMul(op.Softmax(scores), graph.add_parameter(memory.slots))
