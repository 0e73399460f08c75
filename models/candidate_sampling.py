"""Top-k sampling of many candidate replies per context, with the distribution of `generate()` at a lower cost.

Candidates with a common prefix share one decoder row, a finished candidate leaves the batch, and the multinomial
sample is over the top k tokens instead of the whole vocabulary.
"""

from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor
from transformers import GenerationConfig

from .generation import SequencesCallback
from .incremental_decoder import IncrementalDecoder

# The `GenerationConfig` fields that `sample_sequences` implements, or that do not affect sampling.
SUPPORTED_GENERATION_FIELDS = {
    *("bos_token_id", "decoder_start_token_id", "eos_token_id", "forced_bos_token_id", "pad_token_id"),
    *("max_length", "no_repeat_ngram_size", "num_beams", "early_stopping", "use_cache", "transformers_version"),
}


class Prefix(NamedTuple):
    """The `token_ids` shared by `candidate_count` candidates. `parent_row` is their row at the previous step."""

    turn_index: int
    token_ids: tuple[int, ...]
    candidate_count: int
    parent_row: int


class SampledSequence(NamedTuple):
    token_ids: tuple[int, ...]
    final_state: Tensor  # (hidden_size,): the decoder state from which the last token was sampled.


def sample_sequences(
    decoder: IncrementalDecoder,
    compute_logits: Callable[[Tensor], Tensor],
    config: GenerationConfig,
    count: int,
    temperature: float,
    top_k: int,
    after_step: SequencesCallback,
) -> list[SampledSequence]:
    """Sample `count` sequences for each turn, and return them grouped by turn. A `top_k` of 1 is greedy decoding.

    `after_step` is called after every token, with the turn index and the token ids of each extended sequence.
    """
    batch_size = decoder.batch_size
    finished: list[list[SampledSequence]] = [[] for _ in range(batch_size)]
    prefixes = [Prefix(index, (config.decoder_start_token_id,), count, index) for index in range(batch_size)]
    while prefixes:
        turn_indices, token_ids, _, parent_rows = zip(*prefixes, strict=True)
        states = decoder.decode_step([ids[-1] for ids in token_ids], turn_indices, parent_rows)
        if decoder.position == 1 and config.forced_bos_token_id is not None:
            next_tokens = [[config.forced_bos_token_id] * count] * len(prefixes)
        else:
            logits = compute_logits(states).float()  # (rows, vocab_size)
            for row, prefix in enumerate(prefixes):
                if banned_tokens := find_banned_tokens(prefix.token_ids, config.no_repeat_ngram_size):
                    logits[row, banned_tokens] = -torch.inf
            next_tokens = sample_top_k(logits, count, temperature, top_k)
        extended_prefixes = [
            Prefix(prefix.turn_index, (*prefix.token_ids, token), candidate_count, row)
            for row, prefix in enumerate(prefixes)
            for token, candidate_count in Counter(next_tokens[row][: prefix.candidate_count]).items()
        ]
        prefixes = []
        for prefix in extended_prefixes:
            if prefix.token_ids[-1] == config.eos_token_id or len(prefix.token_ids) >= config.max_length:
                sequence = SampledSequence(prefix.token_ids, states[prefix.parent_row])
                finished[prefix.turn_index] += [sequence] * prefix.candidate_count
            else:
                prefixes.append(prefix)
        after_step([(prefix.turn_index, prefix.token_ids) for prefix in extended_prefixes])
    return [sequence for sequences in finished for sequence in sequences]


def sample_top_k(logits: Tensor, count: int, temperature: float, top_k: int) -> list[list[int]]:
    """Sample `count` tokens with replacement from the `top_k` of each row of `(rows, vocab_size)` logits."""
    if top_k == 1:  # NumPy's `argmax` is vectorized, and 20 times as fast as torch's.
        return [[token] * count for token in logits.numpy(force=True).argmax(-1).tolist()]
    top_logits, top_tokens = logits.topk(min(top_k, logits.shape[1]))
    samples = (top_logits / temperature).softmax(-1).multinomial(count, replacement=True)  # (rows, count)
    return top_tokens.gather(1, samples).tolist()


def find_banned_tokens(token_ids: tuple[int, ...], ngram_size: int | None) -> list[int]:
    """Return the next tokens that would repeat an n-gram of `token_ids`."""
    if not ngram_size:
        return []
    ngram_count = len(token_ids) - ngram_size + 1
    suffix = token_ids[ngram_count:]
    ngrams = (token_ids[start : start + ngram_size] for start in range(ngram_count))
    return [ngram[-1] for ngram in ngrams if ngram[:-1] == suffix]
