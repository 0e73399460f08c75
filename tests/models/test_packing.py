import pytest
import torch
from helpers import CONVERSATIONS

from lmedr.models.packing import apply_dropout, pack_shared_prefixes


@pytest.mark.parametrize("rate", [0.1, 0.5])
def test_dropout_rate_and_mean(rate):
    torch.manual_seed(0)
    ones = torch.ones(999, 1001)
    dropped = apply_dropout(ones, rate, training=True)
    for byte in range(8):  # Each byte of a random word must give the same rate.
        assert (dropped.flatten()[byte::8] == 0).float().mean() == pytest.approx(rate, abs=0.007)
    assert dropped.mean() == pytest.approx(1, abs=0.005)
    assert not dropped.equal(apply_dropout(ones, rate, training=True))
    assert apply_dropout(ones, rate, training=False).equal(ones)


def test_fused_attention_matches_cpu(model, tokenizer, monkeypatch):
    batch = tokenizer.collate([tokenizer.encode_turn(chat, "I row.", ["I knit a lot."]) for chat in CONVERSATIONS])
    expected = model(**batch)
    monkeypatch.setattr("lmedr.models.packing.is_cpu", lambda device: False)
    monkeypatch.setattr("lmedr.models.packed_bart.is_cpu", lambda device: False)
    for name in ("logits", "choice_scores"):
        torch.testing.assert_close(model(**batch)[name], expected[name], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("seed", range(10))
def test_equal_prefixes_share_tokens(seed):
    torch.manual_seed(seed)
    ids, mask = torch.randint(2, (3, 6, 5)), torch.arange(5) < torch.randint(6, (3, 6, 1))
    is_owned, token_indices = pack_shared_prefixes(ids, mask)
    index_by_prefix = {}
    for turn, reply, position in mask.nonzero().tolist():
        prefix = (turn, *ids[turn, reply, : position + 1].tolist())
        assert token_indices[turn, reply, position] == index_by_prefix.setdefault(prefix, len(index_by_prefix))
    assert is_owned.sum() == len(index_by_prefix) and (token_indices[~mask] == -1).all()
