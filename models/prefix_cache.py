"""A cache of encoded utterances, for an encoder in which an utterance's states depend only on the text before it."""

from collections import OrderedDict
from collections.abc import Iterable
from dataclasses import dataclass

import torch
from torch import Tensor

PREFIX_CACHE_BYTES = 384 * 2**20


@dataclass(eq=False)
class EncodedUtterance:
    """An utterance or a persona, with everything that later utterances and the decoder read from it.

    Args:
        key: The digest of the model's weights and of the input up to the end of this utterance.
        states: `(length, hidden_size)`, the encoder's output.
        encoder_keys_values, decoder_keys_values: `(layers, length, 2 * hidden_size)`, the keys and values of the
            encoder's self-attention, and of the decoder's cross-attention.
    """

    key: bytes
    states: Tensor
    encoder_keys_values: Tensor
    decoder_keys_values: Tensor

    @property
    def byte_count(self) -> int:
        return self.states.nbytes + self.encoder_keys_values.nbytes + self.decoder_keys_values.nbytes


class PrefixCache:
    """An LRU cache of at most `max_bytes`. Several models can share it, and it retains no text or token ids.

    Keys and values are rounded to `dtype` as they are computed, so a reply is the same after a hit and after a miss.
    """

    def __init__(self, dtype: torch.dtype = torch.float32, max_bytes: int = PREFIX_CACHE_BYTES) -> None:
        self.dtype = dtype
        self.max_bytes = max_bytes
        self.byte_count = 0
        self.utterances: OrderedDict[bytes, EncodedUtterance] = OrderedDict()  # Least recently used first.

    def store_utterances(self, utterances: Iterable[EncodedUtterance]) -> None:
        """Make `utterances` the most recently used entries, and evict the entries beyond `max_bytes`."""
        for utterance in utterances:
            if utterance.key not in self.utterances:
                self.utterances[utterance.key] = utterance
                self.byte_count += utterance.byte_count
            self.utterances.move_to_end(utterance.key)
        while self.byte_count > self.max_bytes:
            self.byte_count -= self.utterances.popitem(last=False)[1].byte_count
