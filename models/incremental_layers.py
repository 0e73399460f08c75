"""BART's layers for CPU inference on a few tokens, where the cost of calling an operator rivals its arithmetic."""

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.models.bart.modeling_bart import BartDecoderLayer, BartEncoderLayer

from .int8 import bind_linear_layers


class BoundLayer:
    """A layer with its linear layers bound for one batch. States are `(tokens, hidden_size)`."""

    def __init__(self, layer: BartEncoderLayer | BartDecoderLayer) -> None:
        attention = layer.self_attn
        self.head_shape = (attention.num_heads, attention.head_dim)
        self.project_inputs = bind_linear_layers(attention.q_proj, attention.k_proj, attention.v_proj)
        self.project_output = bind_linear_layers(attention.out_proj)
        self.attention_norm = layer.self_attn_layer_norm
        self.fc1 = bind_linear_layers(layer.fc1)
        self.fc2 = bind_linear_layers(layer.fc2)
        self.activation = layer.activation_fn
        self.final_norm = layer.final_layer_norm

    def add_self_attention(self, states: Tensor, attention_outputs: Tensor) -> Tensor:
        return self.attention_norm(states + self.project_output(attention_outputs))

    def apply_feed_forward(self, states: Tensor) -> Tensor:
        return self.final_norm(states + self.fc2(self.activation(self.fc1(states))))

    def split_keys_values(self, keys_values: Tensor) -> tuple[Tensor, ...]:
        """Convert `(length, 2 * hidden_size)` to keys and values of shape `(1, heads, length, head_dim)`, in fp32."""
        heads = keys_values.view(1, -1, 2, *self.head_shape).permute(2, 0, 3, 1, 4)
        return heads.to(torch.float32, copy=True, memory_format=torch.contiguous_format).unbind()

    def compute_attention(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """Attend from `(tokens, hidden_size)` queries to all of the keys of one sequence."""
        query_heads = queries.view(1, -1, *self.head_shape).transpose(1, 2)  # (1, heads, tokens, head_dim)
        output = F.scaled_dot_product_attention(query_heads, keys, values)
        return output.transpose(1, 2).reshape(queries.shape)


class BoundDecoderLayer(BoundLayer):
    def __init__(self, layer: BartDecoderLayer) -> None:
        super().__init__(layer)
        self.project_cross_queries = bind_linear_layers(layer.encoder_attn.q_proj)
        self.project_cross_output = bind_linear_layers(layer.encoder_attn.out_proj)
        self.cross_attention_norm = layer.encoder_attn_layer_norm

    def add_cross_attention(self, states: Tensor, attention_outputs: Tensor) -> Tensor:
        return self.cross_attention_norm(states + self.project_cross_output(attention_outputs))


def project_cross_keys_values(layer: BartDecoderLayer, encoder_states: Tensor) -> Tensor:
    """Map `(tokens, hidden_size)` states to the `(tokens, 2 * hidden_size)` keys and values of cross-attention."""
    return bind_linear_layers(layer.encoder_attn.k_proj, layer.encoder_attn.v_proj)(encoder_states)
