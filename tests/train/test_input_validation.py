"""Every flag and input file is used, rejected, or reported as ignored."""

import os

import pytest
from helpers import write_jsonl

from lmedr.corpora import read_dialogues
from lmedr.runtime.hardware import must_use_cpu
from lmedr.train.parsing import parse_train_arguments


@pytest.fixture
def local_file(tmp_path):
    return write_jsonl(tmp_path / "mine.jsonl", [dialogue.to_json() for dialogue in read_dialogues("sample:valid")])


def test_data_license_updates_finished_card(run_cli, train_flags, local_file, tmp_path):
    flags = [*train_flags, "--train_file", local_file, "--max_steps", 1, "--output_dir", tmp_path / "out"]
    cards = []
    for extra_flags in ([], ["--data_license", "Mine, CC0"], []):
        run_cli(*flags, *extra_flags)
        cards.append((tmp_path / "out" / "README.md").read_text())
    assert cards[2] == cards[1] == cards[0].replace("source and license not stated", "Mine, CC0") != cards[0]
    assert "Perplexity of a BPE token" in cards[0]


def test_eval_overlap_is_reported(run_cli, train_flags, local_file, tmp_path):
    files = ["--train_file", local_file, "--eval_file", "sample:valid"]
    stderr = run_cli(*train_flags, *files, "--max_steps", 1, "--output_dir", tmp_path / "out").err
    card = (tmp_path / "out" / "README.md").read_text()
    assert (
        "9 evaluation turns also occur in the training data" in stderr and "using 1 × " in stderr and ", fp32" in stderr
    )
    assert "9 of the evaluation turns also occur in the training data" in card and "Held-out" not in card


def test_continuation_rejects_inapplicable_flags(run_cli, run_failing_cli, train_flags, lmedr_directory, tmp_path):
    run_cli(*train_flags, "--variant", "without_ddm", "--max_steps", 1, "--output_dir", tmp_path / "ablated")
    flags = [*train_flags, "--model_name_or_path", tmp_path / "ablated", "--output_dir", tmp_path / "out"]
    assert "use_discourse_memory=False, which continuing" in run_failing_cli(*flags, "--variant", "full")
    assert "memory_init_std=0.05, which continuing" in run_failing_cli(*flags, "--memory_init_std", 1)
    assert "--bow_from_frequencies only initializes a new model" in run_failing_cli(*flags, "--bow_from_frequencies")
    assert "add --decoding rerank" in run_failing_cli(
        "evaluate", lmedr_directory, "sample:valid", "--num_candidates", 2, *flags[-2:]
    )


@pytest.mark.parametrize(
    ("flag", "value"), [("--seed", -1), ("--generation_max_length", 1), ("--report_to", "tensorboard")]
)
def test_invalid_value_names_flag(run_failing_cli, train_flags, tmp_path, monkeypatch, flag, value):
    monkeypatch.setattr("lmedr.train.arguments.is_tensorboard_available", lambda: False)
    assert flag in run_failing_cli(*train_flags, flag, value, "--output_dir", tmp_path)


def test_bare_boolean_and_home_expansion(tmp_path):
    (recipe := tmp_path / "mine.yaml").write_text("train_file: ~/mine.jsonl")
    settings = parse_train_arguments([str(recipe), "--latent_everywhere", "--output_dir", "out"])
    assert settings.model.flag_values == {"latent_everywhere": True}
    assert settings.data.train_file == os.path.join(os.environ["HOME"], "mine.jsonl")


def test_device_cpu_disables_accelerator(run_cli, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_CPU", "false")
    monkeypatch.setattr("torch.accelerator.is_available", lambda: True)
    assert not must_use_cpu()
    run_cli("data", "sample:valid", "--device", "cpu")
    assert must_use_cpu()


def test_device_index_selects_visible_gpu(run_cli, run_failing_cli, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "3,5")
    monkeypatch.setattr("torch.cuda.is_available", lambda: bool(os.environ["CUDA_VISIBLE_DEVICES"]))
    run_cli("data", "sample:valid", "--device", "cuda:1")
    assert os.environ["CUDA_VISIBLE_DEVICES"] == "5"
    assert "sees no such GPU" in run_failing_cli("data", "sample:valid", "--device", "cuda:1")
    assert "auto, cpu, cuda or cuda:N" in run_failing_cli("data", "sample:valid", "--device", "gpu")


@pytest.mark.filterwarnings("error:.*gradient_checkpointing")
@pytest.mark.parametrize("prefix", ["gradient", "activation"])
def test_checkpointing_flags_are_aliases(prefix):
    flags = [f"--{prefix}_checkpointing", f"--{prefix}_checkpointing_kwargs", '{"every_n_layers": 2}']
    args = parse_train_arguments(["demo", "--output_dir", "out", *flags]).training
    assert args.activation_checkpointing and args.activation_checkpointing_kwargs == {"every_n_layers": 2}


def test_greeting_only_card_names_cause(run_failing_cli, character_directory, tmp_path):
    (card_file := tmp_path / "ann.json").write_text('{"name": "Ann", "description": "A cook.", "first_mes": "Hi."}')
    flags = ["--model_name_or_path", character_directory, "--train_file", card_file, "--output_dir", tmp_path / "out"]
    error = run_failing_cli("train", *flags)
    assert "ann.json: too few replies to train on (1)" in error and "example dialogues" in error
    assert "sample:pairs" not in error
