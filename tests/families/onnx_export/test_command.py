"""`lmedr export --format onnx`: its files, its model card and its errors."""

import json
from importlib.util import find_spec

import pytest
from helpers import limit_file_size
from huggingface_hub import ModelCard

from lmedr import LmedrForConditionalGeneration
from lmedr.errors import InputError

requires_onnxruntime = pytest.mark.skipif(find_spec("onnxruntime") is None, reason="onnxruntime is not installed")


def test_missing_runtime_is_reported(run_failing_cli, monkeypatch, tmp_path):
    monkeypatch.setattr("lmedr.families.export.find_spec", lambda name: None)
    message = run_failing_cli("export", "model", tmp_path / "new", "--format", "onnx")
    assert "requires onnxruntime" in message and "Python 3.14" in message


def test_onnx_flags_require_format(run_failing_cli, tmp_path):
    assert "add --format onnx" in run_failing_cli("export", "model", tmp_path / "new", "--quantize", "false")


@requires_onnxruntime
def test_adapter_export_documents_itself(character_directory, run_cli, tmp_path):
    _, log = run_cli("export", character_directory, tmp_path, "--format", "onnx", "--hub_model_id", "me/goatherd")
    card = ModelCard.load(tmp_path / "README.md")
    assert (card.data.library_name, card.data["sdk"]) == ("transformers.js", "static")
    assert "(https://huggingface.co/spaces/me/goatherd)" in card.text and "Stage 2:" in card.text
    omitted_features = "retrieval, reranking, the contradiction classifier"
    assert omitted_features in card.text and omitted_features in log
    assert json.loads((tmp_path / "generation_config.json").read_text())["num_beams"] == 1
    assert not [path for path in tmp_path.rglob("*.*") if str(character_directory).encode() in path.read_bytes()]


@requires_onnxruntime
def test_failed_export_leaves_nothing(lmedr_directory, run_failing_cli, monkeypatch, tmp_path):
    arguments = ("export", lmedr_directory, tmp_path, "--format", "onnx")
    assert "USER/NAME" in run_failing_cli(*arguments, "--hub_model_id", "a b")
    with limit_file_size(10_000):
        assert "cannot write to" in run_failing_cli(*arguments)
    monkeypatch.setattr(LmedrForConditionalGeneration, "_compute_logits", lambda model, x: -9 * model.lm_head(x))
    assert "KL divergence" in run_failing_cli(*arguments)
    assert not list(tmp_path.iterdir())
    (tmp_path / "notes.txt").touch()
    assert "not empty" in run_failing_cli(*arguments)


@requires_onnxruntime
def test_unsupported_models_are_rejected(rorepo_directory, model, tokenizer, run_failing_cli, tmp_path):
    from lmedr.families.onnx_export.directory import validate_exportable

    assert "uses Rorepo" in run_failing_cli("export", rorepo_directory, tmp_path / "new", "--format", "onnx")
    assert not (tmp_path / "new").exists()
    subclass = type("Gated", (LmedrForConditionalGeneration,), {})
    with pytest.raises(InputError, match="uses Gated"):
        validate_exportable("model", subclass(model.config), tokenizer, quantize=True)
    model.config.decoder_ffn_dim = 48
    with pytest.raises(InputError, match="add --quantize false"):
        validate_exportable("model", model, tokenizer, quantize=True)
    model.config.activation_function = "relu"
    with pytest.raises(InputError, match="activation_function='relu'"):
        validate_exportable("model", model, tokenizer, quantize=False)
