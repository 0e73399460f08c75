"""BART's decoder for CPU inference, with a key-value cache whose rows may fork or finish at each step."""

from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from transformers.models.bart.modeling_bart import BartDecoder

from .incremental_layers import BoundDecoderLayer
from .packed_bart import embed_positions


class IncrementalDecoder:
    """Decode one token per step.

    Args:
        cross_keys_values: For each turn and each layer, the `(context_length, 2 * hidden_size)` keys and values.
        latent: `(batch_size, hidden_size)`, added at position 0, or at every position with `latent_everywhere`.
    """

    def __init__(
        self,
        decoder: BartDecoder,
        cross_keys_values: Sequence[Sequence[Tensor]],
        latent: Tensor | None,
        latent_everywhere: bool,
    ) -> None:
        self.decoder = decoder
        self.layers = [BoundDecoderLayer(layer) for layer in decoder.layers]
        self.latent = latent
        self.latent_everywhere = latent_everywhere
        self.position = 0
        self.batch_size = len(cross_keys_values)
        # For each layer and each turn, the keys and the values: (1, heads, context_length, head_dim)
        self.cross_attention_cache = [
            [layer.split_keys_values(turn_tensors[layer_index]) for turn_tensors in cross_keys_values]
            for layer_index, layer in enumerate(self.layers)
        ]
        # For each layer: (2, rows, heads, positions, head_dim)
        self.self_attention_cache = [
            torch.empty(2, self.batch_size, layer.head_shape[0], 0, layer.head_shape[1]) for layer in self.layers
        ]

    def decode_step(self, token_ids: Sequence[int], turn_indices: Sequence[int], parent_rows: Sequence[int]) -> Tensor:
        """Append one token to each row and return the `(rows, hidden_size)` states. `turn_indices` must be sorted."""
        if list(parent_rows) != list(range(self.self_attention_cache[0].shape[1])):
            row_indices = torch.tensor(parent_rows)
            self.self_attention_cache = [cache.index_select(1, row_indices) for cache in self.self_attention_cache]
        embeddings = self.decoder.embed_tokens(torch.tensor(token_ids))
        if self.latent is not None and (self.position == 0 or self.latent_everywhere):
            embeddings = embeddings + self.latent[list(turn_indices)]
        states = embed_positions(self.decoder, embeddings, torch.tensor([self.position]))
        self.position += 1
        row_counts = Counter(turn_indices)
        for layer_index, layer in enumerate(self.layers):
            outputs = self._compute_self_attention(layer_index, layer.project_inputs(states).float())
            states = layer.add_self_attention(states, outputs.to(states.dtype))
            outputs = self._compute_cross_attention(layer_index, layer.project_cross_queries(states), row_counts)
            states = layer.apply_feed_forward(layer.add_cross_attention(states, outputs.to(states.dtype)))
        return states

    def _compute_self_attention(self, layer_index: int, projections: Tensor) -> Tensor:
        """Append to the cache and attend to it. `projections` has each row's query, key and value."""
        head_count, head_dim = self.layers[layer_index].head_shape
        heads = projections.view(-1, 3, head_count, 1, head_dim).transpose(0, 1)  # (3, rows, heads, 1, head_dim)
        self.self_attention_cache[layer_index] = torch.cat([self.self_attention_cache[layer_index], heads[1:]], 3)
        keys, values = self.self_attention_cache[layer_index].unbind()
        return F.scaled_dot_product_attention(heads[0], keys, values).flatten(1)

    def _compute_cross_attention(self, layer_index: int, queries: Tensor, row_counts: Counter[int]) -> Tensor:
        """Attend from the rows of each unfinished turn to its own context, which therefore needs no padding."""
        layer = self.layers[layer_index]
        cache = self.cross_attention_cache[layer_index]
        turns = zip(row_counts, queries.float().split_with_sizes(list(row_counts.values())), strict=True)
        return torch.cat([layer.compute_attention(turn_queries, *cache[index]) for index, turn_queries in turns])
