import pytest
import torch
from helpers import assert_same_weights

from lmedr.train.checkpoints.collapse import detect_encoder_collapse
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.trainer import TwoStageTrainer


def inject_collapse(steps, patch):
    """Make the encoder's last layer output the same hidden state for all tokens during `steps`."""
    original_step = TwoStageTrainer.training_step

    def run_step(self, model, *args):
        if self.state.global_step + 1 not in steps:
            return original_step(self, model, *args)
        last_norm = model.get_encoder().layers[-1].final_layer_norm
        with last_norm.register_forward_hook(lambda module, inputs, states: states * 0 + 1):
            return original_step(self, model, *args)

    patch.setattr(TwoStageTrainer, "training_step", run_step)


def test_collapse_keeps_last_valid_checkpoint(run_cli, train_flags, lmedr_directory, tmp_path, monkeypatch, capsys):
    flags = [*train_flags, "--output_dir", tmp_path, "--save_steps", 2]
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        inject_collapse(range(7, 100), patch)
        run_cli(*flags)
    message = capsys.readouterr().err.splitlines()[-1]
    assert "hidden states have collapsed at step 8" in message
    assert "checkpoint-6" in message
    run_cli(*flags)
    assert_same_weights(tmp_path, lmedr_directory)


def test_transient_collapse_is_tolerated(run_cli, train_flags, tmp_path, monkeypatch):
    inject_collapse([7], monkeypatch)
    run_cli(*train_flags, "--output_dir", tmp_path, "--save_steps", 2)
    assert RunDirectory(tmp_path).read_record()["finished"]


@pytest.mark.parametrize(
    ("input_ids", "state_indices", "expected"),
    [
        ([5, 6, 7, 8, 9], [0, 1, 2, 3, 4], False),
        ([5, 6, 7, 8, 9], [1, 1, 1, 1, 1], True),
        ([5, 6, 7, 8, 9], [0, 1, 1, 1, 1], True),  # BART's first token may keep a distinct state.
        ([5, 6, 6, 6, 6], [0, 1, 1, 1, 1], False),  # The input repeats one token.
        ([5, 6, -1, -1, -1], [1, 1, 2, 3, 4], True),  # Padding is ignored.
        ([-1, -1, -1, 5, 6], [0, 0, 0, 0, 1], False),
    ],
)
def test_detect_encoder_collapse_cases(input_ids, state_indices, expected):
    assert detect_encoder_collapse(torch.tensor(input_ids), torch.eye(5)[state_indices]) == expected
