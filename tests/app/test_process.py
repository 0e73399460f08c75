"""GPU and launcher behavior that can be tested on a CPU."""

import contextlib

import pytest
import torch
from helpers import PERSONA, build_user_message
from transformers import PreTrainedModel

import lmedr
from lmedr.app.process import destroy_process_group_at_exit
from lmedr.models.nli_classifier import NliClassifier
from lmedr.runtime.hardware import get_process_state


@pytest.mark.parametrize(
    ("backend", "raises_error", "expect_destroyed"),
    [("nccl", False, True), ("nccl", True, False), ("gloo", True, True)],
)
def test_process_group_destroyed_unless_nccl_failed(monkeypatch, backend, raises_error, expect_destroyed):
    exit_callbacks = []
    monkeypatch.setattr("atexit.register", exit_callbacks.append)
    monkeypatch.setattr(torch.distributed, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.distributed, "get_backend", lambda: backend)
    with contextlib.suppress(KeyError), destroy_process_group_at_exit():
        if raises_error:
            raise KeyError
    assert (torch.distributed.destroy_process_group in exit_callbacks) == expect_destroyed


def test_cudnn_attention_is_disabled():
    torch.backends.cuda.enable_cudnn_sdp(True)
    get_process_state()
    assert not torch.backends.cuda.cudnn_sdp_enabled()


def test_hub_kernels_are_disabled(character_directory, build_constant_classifier, monkeypatch):
    classifier_path, use_kernels_values = build_constant_classifier("neutral", "entailment", "contradiction"), []
    monkeypatch.setattr(
        PreTrainedModel,
        "set_use_kernels",
        lambda self, use_kernels, *args, **kwargs: use_kernels_values.append(use_kernels),
    )
    lmedr.pipeline(str(character_directory))(
        [*[PERSONA] * 2, *[build_user_message("Hi")] * 9]
    )  # Loads the base, the model and the retriever.
    NliClassifier(str(classifier_path), torch.device("cpu"))
    assert use_kernels_values == [False] * 4


def test_rorepo_card_omits_persona(rorepo_directory):
    assert "persona" not in (rorepo_directory / "README.md").read_text().replace("persona-chat", "")
