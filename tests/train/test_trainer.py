import itertools

import pytest
import torch
from transformers import TrainerCallback

from lmedr.corpora import read_dialogues, read_pairs, turns_of
from lmedr.corpora.encoded import EncodedPairs, EncodedTurns
from lmedr.train.arguments import TwoStageArguments
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.trainer import TwoStageTrainer


def create_trainer(model, tokenizer, output_directory, callback, **overrides):
    turns = EncodedTurns(turns_of(read_dialogues("sample:train"))[:8], tokenizer)
    args = TwoStageArguments(str(output_directory), nli_batch_size=4, warmup_steps=0, disable_tqdm=True, **overrides)
    return TwoStageTrainer(
        model, args, turns, EncodedPairs(read_pairs("sample:pairs")[:8], tokenizer), callbacks=[callback]
    )


@pytest.mark.parametrize("bf16", [False, True])
def test_entailment_memory_frozen_in_stage_2(model, tokenizer, tmp_path, bf16):
    memories, snapshots = (model.model.encoder.entailment_memory, model.model.encoder.discourse_memory), []

    class RecordingCallback(TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            snapshots.append([memory.slots.detach().clone() for memory in memories])

        on_train_begin = on_step_end

    overrides = {"per_device_train_batch_size": 3, "num_train_epochs": 3, "weight_decay": 0.1, "learning_rate": 1e-2}
    create_trainer(model, tokenizer, tmp_path, RecordingCallback(), bf16=bf16, **overrides).train()
    updated = [[not old.equal(new) for old, new in zip(*pair, strict=True)] for pair in itertools.pairwise(snapshots)]
    assert updated == ([[True, False]] * 2 + [[False, True]] * 3) * 3


def test_gradient_accumulation_averages_micro_batches(model, tokenizer, tmp_path):
    for module in model.modules():
        for name in ("dropout", "activation_dropout"):
            if isinstance(getattr(module, name, None), float):
                setattr(module, name, 0.0)
    gradients = []

    class RecordingCallback(TrainerCallback):
        def on_pre_optimizer_step(self, *args, **kwargs):
            gradients.append(model.model.shared.weight.grad.clone())

    overrides = {"per_device_train_batch_size": 4, "gradient_accumulation_steps": 2, "max_grad_norm": 0, "bf16": False}
    trainer = create_trainer(
        model, tokenizer, tmp_path, RecordingCallback(), num_train_epochs=1, learning_rate=0.0, **overrides
    )
    trainer.train()
    ((model(**trainer.batch_schedule[2]).loss + model(**trainer.batch_schedule[3]).loss) / 2).backward()
    torch.testing.assert_close(gradients[1], model.model.shared.weight.grad, atol=1e-5, rtol=1e-4)


def test_log_records_losses_and_evaluations(lmedr_directory):
    log = RunDirectory(lmedr_directory).read_record()["log"]
    assert [(entry["step"], entry.get("stage")) for entry in log[:6]] == [
        (2, 1),
        (5, 2),
        (5, None),
        (7, 1),
        (10, 2),
        (10, None),
    ]
    assert log[0]["erm_loss"] == pytest.approx(log[0]["loss"])
    assert sum(log[1][f"{name}_loss"] for name in ("lm", "bow", "choice", "orthogonality")) == pytest.approx(
        log[1]["loss"]
    )
    assert 1 <= log[1]["discourse_slots_used"] <= 10 and 0 < log[1]["discourse_information"] < 2.31
    assert log[2]["eval_turns"] == 9 and log[5]["eval_ppl"] < log[2]["eval_ppl"]


def test_new_learning_rate_skips_backbone(model, tokenizer, tmp_path):
    initial_weights = {name: parameter.detach().clone() for name, parameter in model.named_parameters()}
    overrides = {
        "per_device_train_batch_size": 4,
        "num_train_epochs": 1,
        "learning_rate": 0.0,
        "new_learning_rate": 1e-2,
    }
    create_trainer(model, tokenizer, tmp_path, TrainerCallback(), **overrides).train()
    updated = {
        name.removeprefix("model.encoder.").split(".")[0]
        for name, parameter in model.named_parameters()
        if not parameter.equal(initial_weights[name])
    }
    assert updated == {"entailment_memory", "discourse_memory", "bow_head", "choice_head"}
