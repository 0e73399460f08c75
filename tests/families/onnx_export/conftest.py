import shutil
from importlib.util import find_spec

import pytest
from helpers import ROOT, build_tiny_lmedr

from lmedr import LmedrTokenizer
from lmedr.app.cli import main


@pytest.fixture(scope="session")
def export_tiny_model(bart_directory, tmp_path_factory):
    """A function that exports a tiny random model, and returns the model, its tokenizer and the export's directory."""
    if find_spec("onnxruntime") is None:
        pytest.skip("onnxruntime is not installed")

    def export_model(*flags, style=None, max_history=3, **settings):
        directory = tmp_path_factory.mktemp("onnx")
        tokenizer = LmedrTokenizer.from_bart(str(bart_directory), style, max_history)
        model = build_tiny_lmedr(bart_directory, tokenizer, **settings)
        for name, tensor in model.state_dict().items():
            if name.endswith("bias"):  # They are initialized to 0, which would hide a missing one.
                tensor.normal_(std=0.1)
        model.generation_config = model.build_generation_config(num_beams=1, max_reply_tokens=10)
        model.save_pretrained(directory / "model")
        tokenizer.save_pretrained(directory / "model")
        main(["export", str(directory / "model"), str(directory / "export"), "--format", "onnx", *flags])
        return model, tokenizer, directory / "export"

    return export_model


@pytest.fixture(scope="session")
def character_export(export_tiny_model):
    """The unquantized export of a model with the architecture of `character-base` and a saved persona."""
    persona = 'I say "{{ hi }}" \\ <s>.\nI row a boat.'
    settings = {"one_pass_encoder": True, "mark_last_query": True, "persona": persona, "greeting": "Ahoy!"}
    return export_tiny_model("--quantize", "false", **settings)


@pytest.fixture(scope="session")
def transformers_js():
    if not (shutil.which("node") and (ROOT / "node_modules").is_dir()):
        pytest.skip("transformers.js is not installed; run `npm ci --ignore-scripts`")
