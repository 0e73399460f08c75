import json
import shutil

import pytest
from helpers import (
    PERSONA,
    assert_same_weights,
    build_assistant_message,
    build_user_message,
    load_saved_weights,
    write_jsonl,
)

from lmedr import LmedrForConditionalGeneration, LmedrTokenizer, TextStyle
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.trainer import TwoStageTrainer

ENTAILMENT_SLOTS_KEY = "model.encoder.entailment_memory.slots"


@pytest.fixture
def finished_directory(lmedr_directory, tmp_path):
    return shutil.copytree(lmedr_directory, tmp_path / "model")


def test_finished_directory_is_hub_model(lmedr_directory):
    names = {path.name for path in lmedr_directory.iterdir()}
    assert names == {*RunDirectory(lmedr_directory).read_record()["files"], "run.json", "losses.png"}
    assert names >= {"model.safetensors", "tokenizer.json", "generation_config.json", "README.md", "handler.py"}
    assert json.loads((lmedr_directory / "config.json").read_text())["use_cache"]
    assert not any(str(lmedr_directory.parents[1]).encode() in (lmedr_directory / name).read_bytes() for name in names)


def test_finished_model_requires_overwrite_flag(
    run_cli, run_failing_cli, train_flags, lmedr_directory, finished_directory
):
    flags = [*train_flags, "--output_dir", finished_directory]
    assert "already contains the finished model" in run_cli(*flags, "--logging_steps", 1).err
    assert "learning_rate was 0.003 and is 0.01" in run_failing_cli(*flags, "--learning_rate", 0.01)
    assert "train_file was content" in run_failing_cli(*flags, "--train_file", "sample:valid")
    assert "both the source model and" in run_failing_cli(
        *flags, "--model_name_or_path", finished_directory, "--overwrite_output_dir"
    )
    assert_same_weights(finished_directory, lmedr_directory)
    run_cli(*flags, "--learning_rate", 0.01, "--overwrite_output_dir")
    assert not load_saved_weights(finished_directory)[ENTAILMENT_SLOTS_KEY].equal(
        load_saved_weights(lmedr_directory)[ENTAILMENT_SLOTS_KEY]
    )


def test_unrelated_files_are_not_overwritten(run_failing_cli, train_flags, tmp_path):
    (tmp_path / "README.md").write_text("mine")
    assert "already contains other files (README.md)" in run_failing_cli(*train_flags, "--output_dir", tmp_path)
    assert [path.name for path in tmp_path.iterdir()] == ["README.md"]


def test_locked_directory_is_rejected(run_failing_cli, train_flags, tmp_path):
    with RunDirectory(tmp_path).acquire_lock():
        assert "is locked by another run" in run_failing_cli(*train_flags, "--output_dir", tmp_path)


@pytest.mark.parametrize(("failure", "step", "message"), [("loss", 8, "loss is"), ("gradient", 7, "weights are")])
def test_divergence_keeps_last_valid_checkpoint(
    run_cli, run_failing_cli, train_flags, lmedr_directory, tmp_path, monkeypatch, capsys, failure, step, message
):
    original_step = TwoStageTrainer.training_step

    def run_step(self, model, *args):
        is_failing_step = self.state.global_step + 1 == step + (failure == "gradient")
        if is_failing_step and failure == "loss":
            model.final_logits_bias.fill_(float("nan"))
        loss = original_step(self, model, *args)
        if is_failing_step and failure == "gradient":
            model.lm_head.weight.grad.fill_(float("inf"))
        return loss

    flags = [*train_flags, "--output_dir", tmp_path, "--save_steps", 2]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(TwoStageTrainer, "training_step", run_step)
        run_cli(*flags)
    assert f"the {message} not finite at step 8" in capsys.readouterr().err.splitlines()[-1]
    assert [path.name for path in RunDirectory(tmp_path).list_complete_checkpoints()] == [
        "checkpoint-5",
        "checkpoint-6",
    ]
    assert "an unfinished run with other data or settings (seed was 42 and is 1)" in run_failing_cli(
        *flags, "--seed", 1
    )
    run_cli(*flags)
    assert_same_weights(tmp_path, lmedr_directory)


def test_best_checkpoint_survives_pruning(run_cli, train_flags, tmp_path, monkeypatch):
    perplexities = iter([9.0, 3.0, 5.0, 4.0])
    monkeypatch.setattr("lmedr.train.trainer.compute_metric_values", lambda statistics: {"ppl": next(perplexities)})
    run_cli(*train_flags, "--output_dir", tmp_path, "--num_train_epochs", 4, "--save_total_limit", 1)
    assert [path.name for path in RunDirectory(tmp_path).list_complete_checkpoints()] == [
        "checkpoint-10",
        "checkpoint-20",
    ]
    assert_same_weights(tmp_path, RunDirectory(tmp_path).get_checkpoint_path(10))


def test_unmeasurable_metric_is_rejected(run_failing_cli, train_flags, tmp_path):
    flags = ["--use_choice_head", "false", "--metric_for_best_model", "hits_at_1", "--output_dir", tmp_path]
    assert "needs a choice head" in run_failing_cli(*train_flags, *flags)


@pytest.mark.filterwarnings("error:.*gradient_checkpointing")
def test_gradient_checkpointing_and_workers_parity(run_cli, train_flags, lmedr_directory, tmp_path):
    run_cli(*train_flags, "--output_dir", tmp_path, "--gradient_checkpointing", "--dataloader_num_workers", 1)
    assert_same_weights(tmp_path, lmedr_directory, 1e-5)


def test_irregular_dialogues_train_with_defaults(run_cli, bart_directory, tmp_path):
    conversations = [
        [build_user_message("No persona?"), build_assistant_message("None, McCoy.")],
        [PERSONA, build_user_message("Odd?"), build_assistant_message("Yes."), build_user_message("Bye!")],
        [
            PERSONA,
            build_user_message("Twice"),
            build_user_message("over."),
            build_assistant_message("Me"),
            build_assistant_message("too."),
        ],
        [PERSONA, build_assistant_message("I start.")],
    ]
    rows = [
        {"messages": [*conversation, build_user_message(f"Copy {copy_index}.")]}
        for conversation in conversations
        for copy_index in range(3)
    ]
    train_file = write_jsonl(tmp_path / "mine.jsonl", rows)
    stderr = run_cli(
        *("train", "--model_name_or_path", bart_directory),
        *("--train_file", train_file, "--output_dir", tmp_path, "--max_steps", 5),
    ).err
    assert "bundled, model-written pairs" in stderr and "holding out 1 dialogues" in stderr
    assert LmedrTokenizer.from_pretrained(tmp_path).style == TextStyle()


def test_continuation_keeps_memory_and_style(run_cli, run_failing_cli, finished_directory, tmp_path):
    tokenizer = LmedrTokenizer.from_pretrained(finished_directory, text_style={"lowercase": True}, max_history=3)
    tokenizer.save_pretrained(finished_directory)
    flags = [
        *("train", "--model_name_or_path", finished_directory),
        *("--train_file", "sample:valid", "--output_dir", tmp_path / "new"),
    ]
    assert "entailment_slots=10, which continuing cannot change" in run_failing_cli(*flags, "--entailment_slots", 3)
    run_cli(*flags, "--max_steps", 3, "--dropout", 0.3)
    before, after = load_saved_weights(finished_directory), load_saved_weights(tmp_path / "new")
    assert after[ENTAILMENT_SLOTS_KEY].equal(before[ENTAILMENT_SLOTS_KEY]) and not after["bow_head.bias"].equal(
        before["bow_head.bias"]
    )
    new_tokenizer = LmedrTokenizer.from_pretrained(tmp_path / "new")
    assert (new_tokenizer.style, new_tokenizer.max_history) == (TextStyle(lowercase=True), 3)
    model = LmedrForConditionalGeneration.from_pretrained(tmp_path / "new")
    assert (model.config.dropout, model.generation_config.max_length) == (0.3, 12)


def test_memory_flags_prevent_slot_collapse(run_cli, train_flags, tmp_path):
    flags = [*train_flags[1:], "--nli_file", "sample:pairs", "--max_train_turns", 160, "--max_eval_turns", 1]
    flags += ["--new_learning_rate", 3e-2]
    memory_flags = ["--memory_input", "mean", "--latent_everywhere", "--information_weight", 1]
    memory_flags += ["--bow_from_frequencies", "--memory_init_std", 0.01]
    logs = {}
    for name, extra_flags in (("baseline", []), ("regularized", memory_flags)):
        run_cli("train", "personachat-base", *flags, *extra_flags, "--output_dir", tmp_path / name)
        log = json.loads((tmp_path / name / "run.json").read_text())["log"]
        logs[name] = [entry for entry in log if "bow_loss" in entry]
    baseline, regularized = logs.values()
    assert regularized[0]["bow_loss"] < baseline[0]["bow_loss"] - 0.5
    for memory in ("entailment", "discourse"):
        assert regularized[-1][f"{memory}_information"] > 0.5 > baseline[-1][f"{memory}_information"]


@pytest.mark.parametrize(
    "extra_flags", [[], ["--one_pass_encoder", "--pool_wrong_replies", "--distractors_from_batch"]]
)
@pytest.mark.parametrize("dropout_rate", [0.5, 0.9999])
def test_context_dropout_with_choice_head(run_cli, train_flags, tmp_path, dropout_rate, extra_flags):
    run_cli(
        *train_flags, *extra_flags, "--num_train_epochs", 1, "--context_dropout", dropout_rate, "--output_dir", tmp_path
    )
    assert all(weight.isfinite().all() for weight in load_saved_weights(tmp_path).values())
