"""Compare SOAP with AdamW and with a plain loop over its equations."""

import torch
from torch import nn
from torch.testing import assert_close

from lmedr.train import soap
from lmedr.train.soap import Soap

OPTIMIZER_KWARGS = {"lr": 0.01, "betas": (0.9, 0.99), "weight_decay": 0.1}


def apply_gradients(optimizer_class, initial_weight, gradients):
    weight = nn.Parameter(initial_weight.clone())
    optimizer = optimizer_class([weight], **OPTIMIZER_KWARGS)
    for gradient in gradients:
        weight.grad = gradient.clone()
        optimizer.step()
        assert torch.equal(weight.grad, gradient)
    return weight.detach()


def test_bias_and_large_matrix_use_adamw(monkeypatch):
    monkeypatch.setattr(soap, "MAX_OUTPUT_SIZE", 5)
    torch.manual_seed(0)
    for shape in ((4,), (6, 3)):
        initial_weight, *gradients = torch.randn(6, *shape)
        assert torch.equal(
            apply_gradients(Soap, initial_weight, gradients),
            apply_gradients(torch.optim.AdamW, initial_weight, gradients),
        )


def test_matrix_update_matches_equations():
    torch.manual_seed(0)
    initial_weight, *gradients = torch.randn(41, 9, 3) @ torch.randn(3, 3)
    weight, covariance = initial_weight, torch.zeros(3, 3)
    basis = torch.linalg.svd(gradients[0]).Vh.flip(0).T
    first_moment = second_moment = torch.zeros(9, 3)  # The first moment stays in the original basis.
    for step, gradient in enumerate(gradients, 1):
        first_moment = 0.9 * first_moment + 0.1 * gradient
        second_moment = 0.99 * second_moment + 0.01 * (gradient @ basis) ** 2
        update = (first_moment @ basis / (1 - 0.9**step)) / (second_moment / (1 - 0.99**step)).sqrt()
        weight = (1 - 0.01 * 0.1) * weight - 0.01 * update @ basis.T
        covariance = 0.95 * covariance + gradient.T @ gradient
        if step in (1, 2, 4, 8, 16, 32):
            basis = torch.linalg.eigh(covariance).eigenvectors
    assert_close(apply_gradients(Soap, initial_weight, gradients), weight, atol=1e-4, rtol=0)


def test_soap_outperforms_adamw_on_correlated_inputs():
    torch.manual_seed(0)
    inputs = torch.randn(200, 8) * torch.logspace(0, -2, 8) @ torch.linalg.qr(torch.randn(8, 8)).Q
    targets = inputs @ torch.randn(8, 16)
    losses = []
    for optimizer_class in (Soap, torch.optim.AdamW):
        weight = nn.Parameter(torch.zeros(16, 8))
        optimizer = optimizer_class([weight], lr=0.05, betas=(0.9, 0.99), weight_decay=0)
        for _ in range(150):
            optimizer.zero_grad()
            loss = (inputs @ weight.T - targets).square().mean()
            loss.backward()
            optimizer.step()
        losses.append(loss.item())
    assert losses[0] < losses[1] / 10
