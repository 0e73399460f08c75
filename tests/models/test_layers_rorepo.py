import random

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from lmedr import RorepoConfig
from lmedr.models.layers_rorepo import Gru, RelationAwareAttention, SelfAttention, VocabularyHead
from lmedr.models.packing import assign_token_indices


@pytest.fixture(autouse=True)
def fixed_seed():
    torch.manual_seed(0)


def build_config(**settings):
    return RorepoConfig(**{"hidden_size": 12, "num_attention_heads": 3, "max_relative_position": 2} | settings)


def build_ragged_batch(seed, hidden_size):
    """Return random packed embeddings, and the token indices of sequences of varying length, some empty."""
    rng = random.Random(seed)
    lengths = torch.tensor([rng.randint(0, 9) for _ in range(rng.randint(1, 70))] + [3])
    return torch.randn(int(lengths.sum()), hidden_size), assign_token_indices(
        torch.arange(lengths.max()) < lengths[:, None]
    )


@pytest.mark.parametrize("heads", [3, 5])
def test_relative_attention_matches_shaw_equations(heads):
    attention, x, head_size = (
        RelationAwareAttention(build_config(num_attention_heads=heads)),
        torch.randn(7, 12),
        12 // heads,
    )
    query, key, value = attention.query_key_value(x).view(7, 3, heads, head_size).unbind(1)
    z = torch.zeros(7, heads, head_size)
    for head in range(heads):
        for i in range(7):
            clipped = [max(-2, min(2, j - i)) + 2 for j in range(7)]
            a_key, a_value = attention.relative_keys.weight[clipped], attention.relative_values.weight[clipped]
            e = torch.stack([query[i, head] @ (key[j, head] + a_key[j]) / head_size**0.5 for j in range(7)])  # Eq. 4
            z[i, head] = sum(e.softmax(0)[j] * (value[j, head] + a_value[j]) for j in range(7))  # Eq. 3
    assert_close(attention(x[None], torch.ones(1, 7, dtype=torch.bool))[0][0], attention.output(z.flatten(1)))


@pytest.mark.parametrize("use_relative_positions", [True, False])
def test_zero_relative_terms_match_torch(use_relative_positions):
    module = RelationAwareAttention(build_config(use_relative_positions=use_relative_positions))
    for table in [module.relative_keys, module.relative_values] if use_relative_positions else []:
        table.weight.data.zero_()
    reference = nn.MultiheadAttention(12, 3, batch_first=True)
    reference.in_proj_weight, reference.in_proj_bias = module.query_key_value.weight, module.query_key_value.bias
    reference.out_proj = module.output
    x, attention_mask = torch.randn(2, 6, 12), torch.arange(6) < torch.tensor([[6], [4]])
    assert_close(
        module(x, attention_mask), reference(x, x, x, key_padding_mask=~attention_mask, average_attn_weights=False)
    )


@pytest.mark.parametrize("seed", range(4))
def test_self_attention_is_batch_invariant(seed):
    stack, (embeddings, token_indices) = SelfAttention(build_config()).eval(), build_ragged_batch(seed, 12)
    for row, states in zip(token_indices, stack(embeddings, token_indices), strict=True):
        row_indices = row[row >= 0]
        assert not states[len(row_indices) :].any()
        if len(row_indices):
            assert_close(
                states[: len(row_indices)],
                stack.encode_padded(embeddings[row_indices][None], row_indices[None] >= 0)[0][0],
            )


@pytest.mark.parametrize("seed", range(4))
def test_gru_matches_torch_with_gradients(seed):
    module, reference, (embeddings, token_indices) = Gru(5, 7), nn.GRU(5, 7), build_ragged_batch(seed, 5)
    reference.load_state_dict({f"{name}_l0": weights for name, weights in module.state_dict().items()})
    last_states = module.compute_last_states(embeddings, token_indices)
    expected = [reference(embeddings[row[row >= 0]])[1][0] if row[0] >= 0 else torch.zeros(7) for row in token_indices]
    assert_close(last_states, torch.stack(expected))
    gradients = [
        torch.autograd.grad(states.square().sum(), list(gru.parameters()))
        for states, gru in ((last_states, module), (torch.stack(expected), reference))
    ]
    assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("common_pieces", [None, 1, 6])
def test_vocabulary_head_matches_frequencies(common_pieces):
    vocabulary, counts = (
        VocabularyHead(build_config(vocab_size=20, common_pieces=common_pieces)),
        torch.randperm(20) * 1000.0,
    )
    vocabulary.init_from_counts(counts)
    assert_close(vocabulary(torch.zeros(12)).exp(), counts / counts.sum(), atol=1e-5, rtol=0)
    states = torch.randn(20, 12)
    assert_close(vocabulary(states).logsumexp(-1), torch.zeros(20))
    assert_close(vocabulary.compute_nll(states, torch.arange(20)), -vocabulary(states).diagonal())
    assert_close(vocabulary.compute_nll(states[:1], counts.argmax()[None]), -vocabulary(states[:1])[:, counts.argmax()])
