import pytest
import torch
from torch.nn import functional as F

from lmedr.models.fused_cross_entropy import compute_token_nll


@pytest.mark.parametrize("token_count", [1, 64, 71])
def test_matches_torch_cross_entropy(token_count):
    torch.manual_seed(0)
    inputs = [torch.randn(shape, requires_grad=True) for shape in ((token_count, 6), (30, 6), (1, 30))]
    states, weight, bias = inputs
    targets, scales = torch.randint(30, (token_count,)), torch.randn(token_count)
    results = compute_token_nll(*inputs, targets), F.cross_entropy(states @ weight.T + bias, targets, reduction="none")
    torch.testing.assert_close(*results)
    torch.testing.assert_close(*(torch.autograd.grad(nll @ scales, inputs) for nll in results))
