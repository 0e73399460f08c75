import random
from collections import Counter

import pytest
import torch
from torch.testing import assert_close
from transformers import BertConfig, BertModel

from lmedr.families import word_vectors
from lmedr.families.word_vectors import compute_word_vectors, project_principal_components, select_covering_utterances
from lmedr.runtime import hardware


@pytest.fixture
def bert(rorepo_tokenizer, monkeypatch):
    monkeypatch.setattr(hardware, "has_bf16", lambda device: False)
    torch.manual_seed(0)
    sizes = {"hidden_size": 8, "num_hidden_layers": 5, "num_attention_heads": 2, "intermediate_size": 8}
    return BertModel(BertConfig(vocab_size=len(rorepo_tokenizer) - 2, initializer_range=0.5, **sizes)).eval()


def test_vectors_average_last_four_layers(bert, rorepo_tokenizer):
    def compute_states(ids):
        output = bert(
            torch.tensor([[rorepo_tokenizer.cls_token_id, *ids, rorepo_tokenizer.sep_token_id]]),
            output_hidden_states=True,
        )
        return sum(output.hidden_states[-4:])[0, 1:-1] / 4

    first_ids, second_ids = [20, 21, 20], [22, 23, 24, 25, 26, 27, 20]
    vectors = compute_word_vectors(bert, rorepo_tokenizer, [first_ids, second_ids])
    assert_close(
        vectors[20], (compute_states(first_ids)[0] + compute_states(first_ids)[2] + compute_states(second_ids)[6]) / 3
    )
    assert_close(vectors[21], compute_states(first_ids)[1])
    assert_close(vectors[99], compute_states([99])[0])
    assert len(vectors) == len(rorepo_tokenizer) - 2 and vectors.isfinite().all()


def test_cache_key_covers_text_and_weights(bert, rorepo_tokenizer, monkeypatch):
    expected = compute_word_vectors(bert, rorepo_tokenizer, [[20, 21]])
    monkeypatch.setattr(word_vectors, "MIN_CACHED_SENTENCES", 1)
    calls = []
    bert.register_forward_hook(lambda *_: calls.append(1))
    assert_close([compute_word_vectors(bert, rorepo_tokenizer, [[20, 21]]) for _ in range(2)], [expected] * 2)
    assert len(calls) == 1
    assert not torch.equal(compute_word_vectors(bert, rorepo_tokenizer, [[21, 20]]), expected)
    bert.encoder.layer[-1].output.dense.weight.data *= 2
    assert not torch.equal(compute_word_vectors(bert, rorepo_tokenizer, [[20, 21]]), expected)


@pytest.mark.parametrize("seed", range(3))
def test_covering_utterances_meet_min_occurrences(seed):
    rng = random.Random(seed)
    utterances = [[int(rng.paretovariate(1)) for _ in range(5)] for _ in range(300)]
    selected_utterances = select_covering_utterances(utterances, 3)
    total_counts, selected_counts = (
        Counter(token_id for ids in corpus for token_id in ids) for corpus in (utterances, selected_utterances)
    )
    assert (
        all(selected_counts[token_id] >= min(3, count) for token_id, count in total_counts.items())
        and len(selected_utterances) < 150
    )


def test_principal_components_ignore_unused_rows():
    used_vectors = torch.tensor([[1.0, 9, 0], [-1, 9, 0], [0, 9, 3], [0, 9, -3]])
    vectors = torch.cat([used_vectors, torch.tensor([[0.0, 99, 6]])])
    components = project_principal_components(vectors, torch.arange(5) < 4, 1)
    assert components.abs().flatten().tolist() == pytest.approx([0, 0, 2, 2, 4], abs=1e-5)
