"""Compare the models on LMEDR_TEST_DEVICE, `cuda` or `imitation` (`mock_device.py`), with the CPU."""

import contextlib
import copy
import os

import pytest
import torch
from helpers import CONVERSATIONS, build_tiny_lmedr, build_tiny_rorepo, encode_sample_dialogue

from lmedr import PersonaChatPipeline
from lmedr.runtime.adapters import Adapter

IS_CUDA = os.environ["LMEDR_TEST_DEVICE"] != "imitation"
NO_DROPOUT = {"dropout": 0.0, "attention_dropout": 0.0, "activation_dropout": 0.0}
ONE_PASS = {"one_pass_encoder": True, "bow_through_embedding": True}
if not IS_CUDA:
    import mock_device


@pytest.fixture
def device():
    with contextlib.nullcontext() if IS_CUDA else mock_device.MockDeviceMode():
        yield torch.device(os.environ["LMEDR_TEST_DEVICE"], 0)


@pytest.fixture(params=["paper", "one pass", "adapter", "rorepo"])
def model_factory(request, bart_directory, tokenizer, rorepo_tokenizer):
    """A function that builds the same model on every call, and the model's tokenizer."""

    def build_model():
        if request.param == "rorepo":
            return build_tiny_rorepo(rorepo_tokenizer, dropout=0.0)
        model = build_tiny_lmedr(
            bart_directory, tokenizer, **NO_DROPOUT, **{} if request.param == "paper" else ONE_PASS
        )
        if request.param == "adapter":
            Adapter(model, tokenizer, str(bart_directory), rank=2, bf16=False)
        return model

    return build_model, rorepo_tokenizer if request.param == "rorepo" else tokenizer


def assert_close_to_cpu(on_device, on_cpu):
    torch.testing.assert_close(on_device.cpu(), on_cpu, atol=2e-3, rtol=2e-3)


def test_losses_and_gradients_match_cpu(model_factory, device):
    build_model, tokenizer = model_factory
    expected, model = build_model(), build_model().to(device)
    model.tie_weights()  # Moving to the mock device recreates each parameter.
    batch = tokenizer.collate(encode_sample_dialogue(tokenizer))
    losses = [expected(**batch).loss, model(**copy.copy(batch).to(device)).loss]
    for loss in losses:
        loss.backward()
    assert_close_to_cpu(*losses[::-1])
    for reference, parameter in zip(expected.parameters(), model.parameters(), strict=True):
        if reference.grad is not None:
            assert_close_to_cpu(parameter.grad, reference.grad)


@pytest.mark.parametrize("num_beams", [1, 2])
def test_pipeline_replies_match_cpu(model_factory, device, num_beams):
    build_model, tokenizer = model_factory
    pipelines = [
        PersonaChatPipeline(build_model(), tokenizer, device=target_device) for target_device in ("cpu", device)
    ]
    on_cpu, on_device = (
        chat(CONVERSATIONS, decoding="beam", num_beams=num_beams, max_new_tokens=5) for chat in pipelines
    )
    assert pipelines[1].model.device == device and on_device == on_cpu
    assert len(pipelines[1](CONVERSATIONS, decoding="rerank", max_new_tokens=5)) == len(CONVERSATIONS)


@pytest.mark.skipif(IS_CUDA, reason="only the mock device counts synchronizations")
@pytest.mark.parametrize("settings", [{}, ONE_PASS])
def test_lmedr_synchronizes_only_for_inputs(bart_directory, tokenizer, device, settings):
    def count_syncs(function):
        before = mock_device.MockDeviceMode.sync_count
        function()
        return mock_device.MockDeviceMode.sync_count - before

    model = build_tiny_lmedr(bart_directory, tokenizer, **NO_DROPOUT, **settings).to(device)
    batch = tokenizer.collate(encode_sample_dialogue(tokenizer)).to(device)
    assert (
        count_syncs(lambda: model(**batch, return_logits=False).loss.backward()) == 2
    )  # The contexts, and the replies.
    encoded = model.get_encoder()(**batch)
    step = {"encoder_outputs": encoded, "decoder_input_ids": batch["labels"][:, :1], "use_cache": True}
    cache = model(**step).cache
    assert count_syncs(lambda: model(**step, cache=cache)) == 0


@pytest.mark.skipif(IS_CUDA, reason="tests the mock device itself")
def test_mock_rejects_mixed_devices(device):
    with pytest.raises(RuntimeError, match="two devices"):
        torch.ones(2, device=device) + torch.ones(2)


@pytest.mark.skipif(not IS_CUDA, reason="Trainer does not support the mock device")
@pytest.mark.parametrize("recipe", ["personachat-base", "personachat-fast"])
def test_bf16_training_and_evaluation(run_cli, train_flags, tmp_path, recipe):
    flags = [*train_flags[1:], "--nli_file", "sample:pairs", "--bf16", "true"]
    run_cli("train", recipe, *flags, "--output_dir", tmp_path / "model")
    assert "PPL" in run_cli("evaluate", tmp_path / "model", "sample:valid", "--output_dir", tmp_path / "scores").out
    assert torch.cuda.get_device_name() in (tmp_path / "scores" / "metrics.json").read_text()
