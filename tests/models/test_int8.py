"""Parity of int8 layers with the same layers in fp32."""

import copy
import platform

import pytest
import torch
from helpers import CONVERSATIONS, build_wide_lmedr
from torch import nn

import lmedr
from lmedr import LmedrForConditionalGeneration
from lmedr.models.int8 import Int8Linear, bind_linear_layers, enable_int8, supports_int8
from lmedr.runtime.hardware import get_precision
from lmedr.runtime.loading import load_adapter_weights

pytestmark = pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="int8 requires an x86 CPU")


def compute_relative_error(actual, expected):
    """Return the largest relative L2 error of any row."""
    return ((actual - expected).norm(dim=-1) / expected.norm(dim=-1)).max()


@pytest.fixture
def layers():
    torch.manual_seed(0)
    fp32_layer = nn.Linear(256, 320)
    int8_layer = copy.deepcopy(fp32_layer)
    enable_int8(int8_layer)
    return fp32_layer, int8_layer


def test_torch_still_has_int8_kernels():
    """torch has deprecated its quantized tensors. Without them, replies would fall back to fp32 and be much slower."""
    assert supports_int8(torch.device("cpu"))


@torch.no_grad()
@pytest.mark.parametrize("row_count", [1, 5])
def test_bound_layers_concatenate_outputs(layers, row_count):
    fp32_layers = [layers[0], nn.Linear(256, 256)]
    int8_layers = copy.deepcopy(fp32_layers)
    enable_int8(nn.ModuleList(int8_layers))
    hidden_states = torch.randn(row_count, 256)
    expected = torch.cat([layer(hidden_states) for layer in fp32_layers], 1)
    assert torch.equal(bind_linear_layers(*fp32_layers)(hidden_states), expected)
    assert 0 < compute_relative_error(bind_linear_layers(*int8_layers)(hidden_states), expected) < 0.03


def test_frozen_weight_passes_gradients(layers):
    hidden_states, grad_output = torch.randn(4, 256, requires_grad=True), torch.randn(4, 320)
    layers[1].weight.requires_grad = False
    expected, actual = (
        torch.autograd.grad(layer(hidden_states), [hidden_states, layer.bias], grad_output) for layer in layers
    )
    assert 0 < compute_relative_error(actual[0], expected[0]) < 0.03
    torch.testing.assert_close(actual[1], expected[1])


def test_int8_training_approximates_fp32(run_cli, run_failing_cli, train_flags, bart_directory, tokenizer, tmp_path):
    for component in (build_wide_lmedr(bart_directory, tokenizer), tokenizer):
        component.save_pretrained(tmp_path / "base")
    flags = [*train_flags, "--model_name_or_path", tmp_path / "base", "--max_steps", 4, "--warmup_steps", 0]
    assert "--int8 requires an adapter" in run_failing_cli(*flags, "--int8", "--output_dir", tmp_path / "full")
    updates = []
    for name in ("true", "false"):
        run_cli(*flags, "--lora_rank", 4, "--keep_adapter", "--int8", name, "--output_dir", tmp_path / name)
        weights = load_adapter_weights(str(tmp_path / name))
        updates.append(torch.cat([tensor.float().flatten() for key, tensor in weights.items() if "lora_B" in key]))
    assert 0.9 < torch.cosine_similarity(*updates, dim=0) < 0.9999


@torch.no_grad()
def test_outlier_features_preserve_accuracy(layers):
    fp32_layer, int8_layer = layers
    hidden_states = torch.randn(3, 5, 256)
    hidden_states[..., 7] = 20
    hidden_states[..., 99] /= 30
    for layer in layers:
        layer.weight[:, 7] /= 20
        layer.weight[:, 99] *= 30
    hidden_states[0, 0] *= 1000
    hidden_states[1, 1] = 0
    original_states = hidden_states.clone()
    assert (
        0 < compute_relative_error(int8_layer(hidden_states), fp32_layer(hidden_states)) < 0.08
    )  # Without the rotation it is 0.18.
    assert torch.equal(hidden_states, original_states)


@torch.no_grad()
def test_maximal_products_do_not_overflow(layers):
    fp32_layer, int8_layer = layers
    assert (
        compute_relative_error(int8_layer(1000 * fp32_layer.weight).diag(), fp32_layer(1000 * fp32_layer.weight).diag())
        < 0.005
    )


@torch.no_grad()
def test_packed_weights_track_updates(layers):
    fp32_layer, int8_layer = layers
    hidden_states = torch.randn(4, 256)
    for _ in range(2):
        assert compute_relative_error(int8_layer(hidden_states), fp32_layer(hidden_states)) < 0.03
        assert torch.equal(copy.deepcopy(int8_layer)(hidden_states), int8_layer(hidden_states))
        for layer in layers:
            layer.weight.neg_()


def test_int8_falls_back_to_linear(layers):
    fp32_layer, int8_layer = layers
    hidden_states = torch.randn(4, 256)
    assert torch.equal(int8_layer(hidden_states), fp32_layer(hidden_states)) and int8_layer(hidden_states).requires_grad
    with torch.no_grad():
        assert torch.equal(int8_layer.double()(hidden_states.double()), fp32_layer.double()(hidden_states.double()))


def test_pipeline_defaults_to_int8(bart_directory, tokenizer, tmp_path):
    model = build_wide_lmedr(bart_directory, tokenizer)
    for component in (model, tokenizer):
        component.save_pretrained(tmp_path / "model")
    int8_chat, fp32_chat = (lmedr.pipeline(str(tmp_path / "model"), fp32=fp32) for fp32 in (False, True))
    assert (get_precision(int8_chat.model), get_precision(fp32_chat.model)) == ("int8", "fp32")
    assert type(int8_chat.model.choice_head.layer) is nn.Linear and type(int8_chat.model.lm_head) is Int8Linear

    batch = tokenizer.collate([tokenizer.encode_turn(messages, "Three goats.") for messages in CONVERSATIONS])
    label_mask = batch["labels"] >= 0
    with torch.inference_mode():
        assert (
            0
            < compute_relative_error(int8_chat.model(**batch).logits[label_mask], model(**batch).logits[label_mask])
            < 0.05
        )
        torch.testing.assert_close(fp32_chat.model(**batch).logits, model(**batch).logits)
    assert len(int8_chat(CONVERSATIONS, decoding="rerank")) == len(CONVERSATIONS)

    int8_chat.model.save_pretrained(tmp_path / "resaved")
    reloaded_model = LmedrForConditionalGeneration.from_pretrained(tmp_path / "resaved")
    torch.testing.assert_close(reloaded_model.state_dict(), model.state_dict(), atol=0, rtol=0)
