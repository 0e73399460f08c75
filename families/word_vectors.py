"""RoRePo's initial word vectors: each wordpiece's BERT hidden states, averaged over the training utterances."""

import hashlib
import random
from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch
from torch.nn import functional as F
from tqdm.auto import tqdm
from transformers import BertModel

from ..corpora.encoded import MIN_CACHED_SENTENCES, load_or_compute_arrays
from ..models.packing import round_up_to_multiple
from ..models.tokenization_rorepo import RorepoTokenizer
from ..runtime.hardware import create_autocast_context

NUM_AVERAGED_LAYERS = 4  # The last ones, with equal weights.
MAX_BATCH_TOKENS = 2048


def select_covering_utterances(utterances: Sequence[list[int]], min_occurrences: int) -> list[list[int]]:
    """Select utterances that contain each wordpiece `min_occurrences` times, or every occurrence of a rarer one."""
    token_counts = Counter[int]()
    selected_utterances = []
    for token_ids in random.Random(0).sample(utterances, len(utterances)):
        if any(token_counts[token_id] < min_occurrences for token_id in token_ids):
            token_counts.update(token_ids)
            selected_utterances.append(token_ids)
    return selected_utterances


def compute_word_vectors(bert: BertModel, tokenizer: RorepoTokenizer, utterances: Sequence[list[int]]) -> torch.Tensor:
    """Compute a `(vocab_size, hidden_size)` matrix. A wordpiece that is in none of `utterances` is encoded alone."""
    vocab_size = min(bert.config.vocab_size, *tokenizer.speaker_ids)
    sequences = [ids[: bert.config.max_position_embeddings - 2] for ids in utterances]
    sequences += [[token_id] for token_id in sorted(set(range(vocab_size)).difference(*sequences))]
    sequences = sorted(([tokenizer.cls_token_id, *ids, tokenizer.sep_token_id] for ids in sequences), key=len)
    if len(sequences) < MIN_CACHED_SENTENCES:
        return _average_hidden_states(bert, sequences, vocab_size)
    hasher = hashlib.sha256(repr((NUM_AVERAGED_LAYERS, sequences)).encode())
    for parameter in bert.parameters():
        hasher.update(parameter.detach().cpu().numpy())
    (vectors,) = load_or_compute_arrays(
        "word-vectors", hasher.hexdigest(), lambda: [np.asarray(_average_hidden_states(bert, sequences, vocab_size))]
    )
    return torch.from_numpy(vectors)


@torch.no_grad()
def _average_hidden_states(bert: BertModel, sequences: list[list[int]], vocab_size: int) -> torch.Tensor:
    """Average each token's hidden states over `sequences`, which must be sorted by length."""
    state_sums = torch.zeros(vocab_size, bert.config.hidden_size)
    token_counts = torch.zeros(vocab_size)
    progress_bar = tqdm(total=sum(map(len, sequences)), desc="word vectors", unit="token", leave=False, mininterval=1)
    end = len(sequences)
    with progress_bar, create_autocast_context(bert.device):
        while end:
            # Rounding limits the number of batch shapes, since the CPU backend caches a kernel for each.
            length = min(round_up_to_multiple(len(sequences[end - 1]), 4), bert.config.max_position_embeddings)
            batch = sequences[max(0, end - max(1, MAX_BATCH_TOKENS // length)) : end]
            input_ids = torch.tensor([ids + [-1] * (length - len(ids)) for ids in batch], device=bert.device)
            attention_mask = input_ids >= 0  # (batch_size, length)
            output = bert(input_ids.clamp(min=0), attention_mask.long(), output_hidden_states=True)
            layer_states = output.hidden_states[1:][-NUM_AVERAGED_LAYERS:]
            hidden_states = torch.stack(layer_states).float().mean(0)[attention_mask]  # (tokens, hidden_size)
            token_ids = input_ids[attention_mask]  # (tokens,)
            state_sums.index_add_(0, token_ids.cpu(), hidden_states.cpu())
            token_counts += token_ids.bincount(minlength=vocab_size).cpu()
            progress_bar.update(sum(map(len, batch)))
            end -= len(batch)
    return state_sums / token_counts[:, None]


def project_principal_components(vectors: torch.Tensor, is_used: torch.Tensor, num_components: int) -> torch.Tensor:
    """Project `vectors` onto the top principal components of the rows that the mask `is_used` selects.

    Returns:
        A `(vocab_size, num_components)` matrix, scaled so that the selected rows have a mean norm of 1.
    """
    centered = vectors - vectors[is_used].mean(0)
    _, eigenvectors = torch.linalg.eigh(centered[is_used].T @ centered[is_used])  # In ascending order of variance.
    components = centered @ eigenvectors[:, -num_components:]
    components = components / components[is_used].norm(dim=1).mean()
    return F.pad(components, (0, num_components - components.shape[1]))
