"""BART's encoder and decoder layers, evaluated on packed `(tokens, hidden_size)` states.

The functions use the weights of transformers' BART modules, and compute the same values as their `forward` methods.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from transformers.models.bart.modeling_bart import (
    BartAttention,
    BartDecoder,
    BartDecoderLayer,
    BartEncoder,
    BartEncoderLayer,
)

from .packed_batches import PackedDecoderBatch, PackedEncoderBatch
from .packing import AttentionBlock, AttentionLayout, apply_dropout, is_cpu, pad_to_multiple

type Layer = BartEncoderLayer | BartDecoderLayer


def gather_rows(states: Tensor, indices: Tensor) -> Tensor:
    """Return `states[indices]`. `F.embedding` is the fastest operator for this, in the backward pass too."""
    return F.embedding(indices, states)


def run_encoder_layers(encoder: BartEncoder, embeddings: Tensor, packed: PackedEncoderBatch) -> Tensor:
    """Map `(tokens, hidden_size)` token embeddings to the final states of `packed.output_tokens`."""
    states = pad_to_multiple(embed_positions(encoder, embeddings, packed.positions))
    states = apply_dropout(states, encoder.dropout, encoder.training)
    *layers, last_layer = encoder.layers
    for layer in layers:
        states = _call_layer(_run_encoder_layer, layer, states, packed.layout)
    return _call_layer(_run_encoder_layer, last_layer, states, packed.output_layout, packed.output_tokens)


def run_decoder_layers(
    decoder: BartDecoder, embeddings: Tensor, encoder_states: Tensor, packed: PackedDecoderBatch
) -> Tensor:
    """Map `(tokens, hidden_size)` token embeddings to the final states of `packed.output_tokens`.

    `encoder_states` is padded: `(batch_size, context_length, hidden_size)`.
    """
    states = pad_to_multiple(embed_positions(decoder, embeddings, packed.positions))
    states = apply_dropout(states, decoder.dropout, decoder.training)
    context = pad_to_multiple(
        gather_rows(encoder_states.flatten(0, 1), packed.context_indices)
    )  # (tokens, hidden_size)
    *layers, last_layer = decoder.layers
    for layer in layers:
        states = _call_layer(_run_decoder_layer, layer, states, context, packed.layouts)
    return _call_layer(_run_decoder_layer, last_layer, states, context, packed.output_layouts, packed.output_tokens)


def embed_positions(stack: BartEncoder | BartDecoder, embeddings: Tensor, positions: Tensor) -> Tensor:
    """Add the position embeddings, then apply layer normalization."""
    table = stack.embed_positions
    return stack.layernorm_embedding(embeddings + gather_rows(table.weight, positions + table.offset))


def _call_layer(function: Callable[..., Tensor], layer: Layer, *inputs: object) -> Tensor:
    """Call `function(layer, *inputs)`, with gradient checkpointing if it is enabled for `layer`."""
    if layer.gradient_checkpointing and layer.training:
        return layer._gradient_checkpointing_func(function, layer, *inputs)
    return function(layer, *inputs)


def _run_encoder_layer(
    layer: BartEncoderLayer, states: Tensor, layout: AttentionLayout, query_indices: Tensor | None = None
) -> Tensor:
    """Run one encoder layer. With `query_indices`, the queries of `layout`, compute only those tokens' states."""
    return _apply_feed_forward(layer, _apply_self_attention(layer, states, layout, query_indices))


def _run_decoder_layer(
    layer: BartDecoderLayer,
    states: Tensor,
    context: Tensor,
    layouts: tuple[AttentionLayout, AttentionLayout],
    query_indices: Tensor | None = None,
) -> Tensor:
    """Run one decoder layer. `layouts` holds the self-attention layout and the cross-attention layout."""
    self_layout, cross_layout = layouts
    states = _apply_self_attention(layer, states, self_layout, query_indices)
    update = _compute_attention(layer.encoder_attn, _cast_input(states), _cast_input(context), cross_layout)
    states = _add_residual(layer, layer.encoder_attn_layer_norm, states, update)
    return _apply_feed_forward(layer, states)


def _apply_self_attention(
    layer: Layer, states: Tensor, layout: AttentionLayout, query_indices: Tensor | None
) -> Tensor:
    query_states = key_value_states = _cast_input(states)
    if query_indices is not None:
        states = gather_rows(states, query_indices)
        query_states = _cast_input(states)
    update = _compute_attention(layer.self_attn, query_states, key_value_states, layout)
    return _add_residual(layer, layer.self_attn_layer_norm, states, update)


def _apply_feed_forward(layer: Layer, states: Tensor) -> Tensor:
    activations = layer.activation_fn(layer.fc1(_cast_input(states)))  # (tokens, ffn_dim)
    activations = apply_dropout(activations, layer.activation_dropout, layer.training)
    return _add_residual(layer, layer.final_layer_norm, states, layer.fc2(activations))


def _add_residual(layer: Layer, norm: nn.Module, states: Tensor, update: Tensor) -> Tensor:
    return norm(states + apply_dropout(update, layer.dropout, layer.training))


def _compute_attention(
    attention: BartAttention, query_states: Tensor, key_value_states: Tensor, layout: AttentionLayout
) -> Tensor:
    """Compute multi-head attention from packed `query_states` to packed `key_value_states`."""
    query_sizes = [block.row_count * block.query_length for block in layout.blocks]
    key_sizes = [block.row_count * block.key_length for block in layout.blocks]
    # (tokens, hidden_size) -> (rows * length, hidden_size) for each block
    queries = gather_rows(attention.q_proj(query_states), layout.query_indices).split(query_sizes)
    keys = gather_rows(attention.k_proj(key_value_states), layout.key_indices).split(key_sizes)
    values = gather_rows(attention.v_proj(key_value_states), layout.key_indices).split(key_sizes)
    block_inputs = zip(layout.blocks, queries, keys, values, strict=True)
    outputs = [_compute_block_attention(attention, *inputs) for inputs in block_inputs]
    return attention.out_proj(gather_rows(torch.cat(outputs), layout.output_indices))  # (tokens, hidden_size)


def _compute_block_attention(
    attention: BartAttention, block: AttentionBlock, query: Tensor, key: Tensor, value: Tensor
) -> Tensor:
    # (rows * length, hidden_size) -> (rows, heads, length, head_dim)
    shape = (block.row_count, -1, attention.num_heads, attention.head_dim)
    query = query.view(shape).transpose(1, 2)
    key = key.view(shape).transpose(1, 2)
    value = value.view(shape).transpose(1, 2)
    dropout_rate = attention.dropout if attention.training else 0.0
    if is_cpu(query.device):  # In bf16 the fused CPU kernel takes twice as long, and its backward pass longer still.
        scores = (query * attention.scaling) @ key.mT  # (rows, heads, query_length, key_length)
        scores += block.attention_bias.to(scores.dtype)
        output = apply_dropout(scores.softmax(-1), dropout_rate, attention.training) @ value
    else:
        attention_bias = block.attention_bias.to(query.dtype)
        output = F.scaled_dot_product_attention(query, key, value, attention_bias, dropout_p=dropout_rate)
    return output.transpose(1, 2).reshape(-1, attention.embed_dim)  # (rows * query_length, hidden_size)


def _cast_input(states: Tensor) -> Tensor:
    """Cast `states` to the autocast dtype once. Autocast would repeat the cast for each projection."""
    device_type = states.device.type
    return states.to(torch.get_autocast_dtype(device_type)) if torch.is_autocast_enabled(device_type) else states
