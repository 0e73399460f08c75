"""The one-pass encoder for inference: it encodes only the utterances that a `PrefixCache` lacks.

Linear layers process the new tokens of a whole batch. Attention runs on one utterance at a time, so its shapes, and
with them its rounding, are the same whatever the cache holds.
"""

import hashlib
from array import array
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import torch
from torch import Tensor
from transformers.models.bart.modeling_bart import BartDecoder, BartEncoder

from .configuration_lmedr import LmedrConfig
from .incremental_layers import BoundLayer, project_cross_keys_values
from .int8 import get_weight_version
from .packed_bart import embed_positions
from .prefix_cache import EncodedUtterance, PrefixCache


class Span(NamedTuple):
    """The positions of an utterance or a persona in a context, and its key in the cache."""

    start: int
    end: int
    is_last_query: bool
    key: bytes


class NewUtterance(NamedTuple):
    """An utterance to encode, with the index of the first context that contains it."""

    context_index: int
    span: Span
    encoded: EncodedUtterance


def split_into_spans(token_ids: Sequence[int], config: LmedrConfig, weights_key: bytes) -> list[Span]:
    """Split a context into its persona and its utterances. Each key is a digest of the previous key and the tokens."""
    role_token_ids = (config.query_token_id, config.decoder_start_token_id)
    starts = [index for index, token in enumerate(token_ids) if index == 0 or token in role_token_ids]
    last_query_start = max((start for start in starts if token_ids[start] == config.query_token_id), default=None)
    spans = []
    key = weights_key
    for start, end in pairwise([*starts, len(token_ids)]):
        is_last_query = config.mark_last_query and last_query_start is not None and start >= last_query_start
        key = hashlib.sha256(key + array("i", [is_last_query, *token_ids[start:end]]).tobytes()).digest()
        spans.append(Span(start, end, is_last_query, key))
    return spans


class IncrementalEncoder:
    """The encoder and the decoder's cross-attention projections of one model, with a cache of their results."""

    def __init__(self, encoder: BartEncoder, decoder: BartDecoder, cache: PrefixCache) -> None:
        self.encoder = encoder
        self.decoder = decoder
        self.cache = cache
        # The key differs between models, and changes when a weight is trained or replaced.
        weights = [*encoder.parameters(), *decoder.parameters()]
        self.weights_key = repr([(weight.data_ptr(), get_weight_version(weight)) for weight in weights]).encode()

    def count_new_tokens(self, token_ids: Sequence[int]) -> int:
        """Count the tokens of a context that `encode_contexts` would encode."""
        spans = split_into_spans(token_ids, self.encoder.config, self.weights_key)
        return sum(span.end - span.start for span in spans if span.key not in self.cache.utterances)

    def encode_contexts(self, rows: Sequence[Sequence[int]]) -> list[list[EncodedUtterance]]:
        """Return the persona and the utterances of each of the unpadded `rows`, and store them in the cache."""
        new_utterances: dict[bytes, NewUtterance] = {}
        contexts: list[list[EncodedUtterance]] = [[] for _ in rows]
        for context_index, token_ids in enumerate(rows):
            for span in split_into_spans(token_ids, self.encoder.config, self.weights_key):
                if span.key not in self.cache.utterances and span.key not in new_utterances:
                    new_utterances[span.key] = NewUtterance(context_index, span, self._allocate_utterance(span))
                encoded = self.cache.utterances.get(span.key) or new_utterances[span.key].encoded
                contexts[context_index].append(encoded)
        if new_utterances:
            self._encode_utterances(list(new_utterances.values()), rows, contexts)
        for context in contexts:
            self.cache.store_utterances(reversed(context))  # A persona, which most contexts share, is evicted last.
        return contexts

    def _allocate_utterance(self, span: Span) -> EncodedUtterance:
        """Allocate an entry before any layer runs. Between the layers' temporary tensors it would fragment the heap."""
        length = span.end - span.start
        hidden_size = self.encoder.config.d_model
        encoder_keys_values, decoder_keys_values = (
            torch.empty(len(stack.layers), length, 2 * hidden_size, dtype=self.cache.dtype)
            for stack in (self.encoder, self.decoder)
        )
        return EncodedUtterance(span.key, torch.empty(length, hidden_size), encoder_keys_values, decoder_keys_values)

    def _encode_utterances(
        self, utterances: list[NewUtterance], rows: Sequence[Sequence[int]], contexts: list[list[EncodedUtterance]]
    ) -> None:
        """Fill in the tensors of `utterances`, which are sorted by their context."""
        lengths = [span.end - span.start for _, span, _ in utterances]
        states = self._embed_utterances(utterances, rows)  # (tokens, hidden_size)
        hidden_size = states.shape[1]
        for layer_index, layer in enumerate(map(BoundLayer, self.encoder.layers)):
            queries, keys_values = layer.project_inputs(states).tensor_split([hidden_size], 1)
            for utterance, tensor in zip(utterances, keys_values.split(lengths), strict=True):
                utterance.encoded.encoder_keys_values[layer_index] = tensor
            outputs = []
            current_index = None
            for (context_index, span, _), span_queries in zip(utterances, queries.split(lengths), strict=True):
                if context_index != current_index:
                    current_index = context_index
                    tensors = [encoded.encoder_keys_values[layer_index] for encoded in contexts[context_index]]
                    keys, values = layer.split_keys_values(torch.cat(tensors))  # (1, heads, length, head_dim)
                outputs.append(layer.compute_attention(span_queries, keys[:, :, : span.end], values[:, :, : span.end]))
            states = layer.apply_feed_forward(layer.add_self_attention(states, torch.cat(outputs)))

        for utterance, tensor in zip(utterances, states.split(lengths), strict=True):
            utterance.encoded.states.copy_(tensor)
        for layer_index, decoder_layer in enumerate(self.decoder.layers):
            keys_values = project_cross_keys_values(decoder_layer, states)  # (tokens, 2 * hidden_size)
            for utterance, tensor in zip(utterances, keys_values.split(lengths), strict=True):
                utterance.encoded.decoder_keys_values[layer_index] = tensor

    def _embed_utterances(self, utterances: list[NewUtterance], rows: Sequence[Sequence[int]]) -> Tensor:
        tokens = [
            (rows[context_index][position], position, span.is_last_query)
            for context_index, span, _ in utterances
            for position in range(span.start, span.end)
        ]
        token_ids, positions, is_last_query = torch.tensor(tokens).T  # (tokens,)
        return embed_positions(self.encoder, self.encoder.embed_context_tokens(token_ids, is_last_query), positions)
