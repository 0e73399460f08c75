"""A user's subclass is trained, saved and loaded as that class, or else rejected."""

import json
import shutil

import pytest
import torch
from helpers import load_saved_weights, run_python
from safetensors.torch import save_file

import lmedr
from lmedr import LmedrForConditionalGeneration, train_model
from lmedr.app.cli import main
from lmedr.errors import InputError

SUBCLASS_SOURCE = """
from torch import nn
from lmedr import LmedrConfig, LmedrForConditionalGeneration, setting

class ShiftedConfig(LmedrConfig):
    size_weight: float = setting(0.5, "The weight of the loss on the shift's norm.", minimum=0)
    shifts: int = setting(2, "The number of shift vectors.", fixed=True)

class Shifted(LmedrForConditionalGeneration):
    config_class = ShiftedConfig

    def __init__(self, config):
        super().__init__(config)
        self.shift = nn.Embedding(config.shifts, config.d_model)
        self.post_init()

    def latent(self, encoded):
        return super().latent(encoded) + self.shift.weight.sum(0)

    def losses(self, batch):
        return super().losses(batch) | {"size": self.shift.weight.norm()}
"""


@pytest.fixture(scope="module")
def source_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "shifted.py"
    path.write_text(SUBCLASS_SOURCE)
    return path


@pytest.fixture(scope="module")
def subclass_flags(train_flags, source_file):
    return [*train_flags, "--model_class", f"{source_file}:Shifted", "--size_weight", "3"]


@pytest.fixture(scope="module")
def subclass_directory(subclass_flags, tmp_path_factory):
    model_directory = tmp_path_factory.mktemp("shifted") / "model"
    main([*subclass_flags, "--output_dir", str(model_directory)])
    return model_directory


def read_json(path):
    return json.loads(path.read_text())


def test_custom_setting_reaches_loss_and_fingerprint(subclass_directory, subclass_flags, run_failing_cli, tmp_path):
    first_entry = read_json(subclass_directory / "run.json")["log"][0]
    assert first_entry["loss"] == pytest.approx(first_entry["erm_loss"] + 3 * first_entry["size_loss"])
    assert "size_weight was 3.0 and is 1.0" in run_failing_cli(
        *subclass_flags, "--size_weight", 1, "--output_dir", subclass_directory
    )
    assert "--size_weight must be at least 0" in run_failing_cli(
        *subclass_flags, "--size_weight", -1, "--output_dir", tmp_path
    )


def test_changed_source_changes_fingerprint(subclass_directory, subclass_flags, run_failing_cli, tmp_path):
    (modified_file := tmp_path / "shifted.py").write_text(SUBCLASS_SOURCE.replace("norm()", "sum()"))
    assert "model_class was shifted.Shifted with source" in run_failing_cli(
        *subclass_flags, "--model_class", f"{modified_file}:Shifted", "--output_dir", subclass_directory
    )


def test_commands_require_trust_remote_code(
    subclass_directory, lmedr_directory, run_cli, run_failing_cli, train_flags, tmp_path
):
    evaluate_arguments = [
        *("evaluate", subclass_directory, "sample:valid"),
        *("--max_turns", 2, "--output_dir", tmp_path / "scores"),
    ]
    inspect_arguments = [
        *("inspect", subclass_directory, "sample:valid"),
        *("--max_turns", 8, "--output_dir", tmp_path / "plots"),
    ]
    train_arguments = [
        *(*train_flags, "--model_name_or_path", subclass_directory),
        *("--max_steps", 1, "--output_dir", tmp_path / "continued"),
    ]
    assert "--trust_remote_code" in run_failing_cli("chat", subclass_directory)
    for command in (evaluate_arguments, inspect_arguments, train_arguments):
        assert "--trust_remote_code" in run_failing_cli(*command)
        run_cli(*command, "--trust_remote_code")
    assert "shifts=2, which continuing" in run_failing_cli(
        *train_arguments, "--trust_remote_code", "--shifts", 3, "--overwrite_output_dir"
    )
    assert "shift.weight" in load_saved_weights(tmp_path / "continued")

    record, metrics = read_json(subclass_directory / "run.json"), read_json(tmp_path / "scores" / "metrics.json")
    assert (metrics["model_class"], metrics["lmedr_version"]) == ("shifted.Shifted", lmedr.__version__)
    assert metrics["model_code"] == record["model_code"] != read_json(lmedr_directory / "run.json")["model_code"]


def test_base_class_rejects_subclass_checkpoint(subclass_directory, lmedr_directory):
    with pytest.raises(ValueError, match="this model is a Shifted"):
        LmedrForConditionalGeneration.from_pretrained(subclass_directory)
    assert [
        read_json(model_directory / "config.json")["format_version"]
        for model_directory in (subclass_directory, lmedr_directory)
    ] == [8, 8]


def test_transformers_pipeline_loads_subclass(subclass_directory, tmp_path):
    code = """
import sys, transformers
chat = transformers.pipeline("persona-chat", model=sys.argv[1], trust_remote_code=True)
print(type(chat.model).__name__, chat.model.config.size_weight, len(chat("Hi")[0]["generated_text"]))
"""
    assert run_python(code, subclass_directory, cwd=tmp_path).split() == ["Shifted", "3.0", "2"]


def test_base_model_continues_as_subclass(run_cli, subclass_flags, lmedr_directory, tmp_path):
    run_cli(
        *(*subclass_flags, "--model_name_or_path", lmedr_directory),
        *("--learning_rate", 0, "--max_steps", 1, "--output_dir", tmp_path),
    )
    state_dict = load_saved_weights(tmp_path)
    assert state_dict.pop("shift.weight").isfinite().all()
    torch.testing.assert_close(state_dict, load_saved_weights(lmedr_directory), atol=0, rtol=0)


def test_unexpected_keys_are_rejected(run_failing_cli, lmedr_directory, tmp_path):
    model_directory = shutil.copytree(lmedr_directory, tmp_path / "model")
    save_file(
        load_saved_weights(model_directory) | {"gate.weight": torch.ones(3)},
        model_directory / "model.safetensors",
        {"format": "pt"},
    )
    assert "unexpected keys for LmedrForConditionalGeneration, such as gate.weight" in run_failing_cli(
        "chat", model_directory
    )


def test_unloadable_class_is_rejected(run_failing_cli, train_flags, source_file, tmp_path):
    class LocalModel(LmedrForConditionalGeneration):
        pass

    with pytest.raises(InputError, match="top level of an imported file"):
        train_model("demo", model_class=LocalModel, output_dir=tmp_path / "out")
    for location, message in ((f"{source_file}:Absent", "defines no Absent"), ("absent.py:A", "no such file")):
        assert message in run_failing_cli(*train_flags, "--model_class", location, "--output_dir", tmp_path / "out")
    (recipe_file := tmp_path / "recipe.yaml").write_text(f"model_class: {source_file}:Shifted")
    assert "a recipe cannot ask to run code" in run_failing_cli("train", recipe_file, "--output_dir", tmp_path / "out")
    assert not (tmp_path / "out").exists()
