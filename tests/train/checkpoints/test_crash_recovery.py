"""Signals, full disks and manual edits of the run directory lose no training progress."""

import shutil
import signal
import subprocess
import sys

import pytest
from helpers import assert_same_weights, interrupt_at_call, limit_file_size

from lmedr.runtime.inference import InferenceRunner
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.trainer import TwoStageTrainer

# Run the command, and before the third step print "paused" and block on standard input.
PAUSING_SCRIPT = """
import sys
from lmedr.app.cli import main
from lmedr.train.trainer import TwoStageTrainer
original_step = TwoStageTrainer.training_step
def pause_and_step(self, *args):
    if self.state.global_step == 2:
        print("paused", flush=True)
        sys.stdin.readline()
    return original_step(self, *args)
TwoStageTrainer.training_step = pause_and_step
main(sys.argv[1:])
"""


@pytest.fixture
def flags(train_flags, tmp_path):
    return [*train_flags, "--output_dir", str(tmp_path / "run")]


@pytest.fixture
def run_directory(tmp_path):
    return RunDirectory(tmp_path / "run")


@pytest.fixture
def interrupted_checkpoint(run_cli, flags, run_directory, monkeypatch):
    with interrupt_at_call(monkeypatch, TwoStageTrainer, "training_step", 7), pytest.raises(SystemExit):
        run_cli(*flags)
    return run_directory.get_checkpoint_path(7)


def test_sigint_saves_with_closed_stdout(flags, run_directory):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen([sys.executable, "-c", PAUSING_SCRIPT, *flags], text=True, **pipes) as process:
        assert any("paused" in line for line in process.stdout)
        process.stdout.close()
        process.send_signal(signal.SIGINT)
        process.stdin.close()
    assert (process.returncode, run_directory.list_complete_checkpoints()) == (
        130,
        [run_directory.get_checkpoint_path(3)],
    )


def test_rerun_keeps_retained_checkpoints(run_cli, flags, run_directory):
    run_cli(*flags, "--save_total_limit", 3)
    checkpoints = run_directory.list_complete_checkpoints()
    run_cli(*flags)
    assert run_directory.list_complete_checkpoints() == checkpoints != []


def test_source_checkpoint_overwrite_rejected(run_failing_cli, flags, interrupted_checkpoint):
    assert "both the source model and" in run_failing_cli(
        *flags, "--model_name_or_path", interrupted_checkpoint, "--overwrite_output_dir"
    )
    assert interrupted_checkpoint.exists()


@pytest.mark.parametrize(
    ("owner", "method", "call_number", "expected_call_count"),
    [
        (TwoStageTrainer, "training_step", 10, 10),
        (InferenceRunner, "score_batch", 2, 2),
        (InferenceRunner, "score_batch", 7, 7),
    ],
    ids=["last step", "first evaluation", "last evaluation"],
)
def test_resume_reruns_interrupted_evaluation(
    run_cli, flags, run_directory, lmedr_directory, monkeypatch, owner, method, call_number, expected_call_count
):
    flags = [*flags, "--per_device_eval_batch_size", 2]  # An evaluation has five batches.
    with interrupt_at_call(monkeypatch, owner, method, call_number) as calls, pytest.raises(SystemExit) as exc_info:
        run_cli(*flags)
    assert (exc_info.value.code, len(calls), run_directory.read_record()["finished"]) == (
        130,
        expected_call_count,
        False,
    )
    run_cli(*flags)
    assert_same_weights(run_directory.path, lmedr_directory)
    perplexities = [
        [entry["eval_ppl"] for entry in run.read_record()["log"] if "eval_ppl" in entry]
        for run in (run_directory, RunDirectory(lmedr_directory))
    ]
    assert perplexities[0] == pytest.approx(perplexities[1], rel=1e-4) and len(perplexities[0]) == 2


@pytest.mark.parametrize("max_file_size", [100_000, 600_000], ids=["weights", "optimizer"])
def test_resume_after_full_disk(run_cli, flags, run_directory, lmedr_directory, capsys, max_file_size):
    with limit_file_size(max_file_size), pytest.raises(SystemExit) as exc_info:
        run_cli(*flags)
    assert exc_info.value.code == 1 and "free disk space" in capsys.readouterr().err.splitlines()[-1]
    run_cli(*flags)
    assert_same_weights(run_directory.path, lmedr_directory)


def test_prune_ignores_checkpoint_backup(run_cli, flags, interrupted_checkpoint):
    backup = shutil.copytree(interrupted_checkpoint, interrupted_checkpoint.with_name("checkpoint-7-backup"))
    run_cli(*flags)
    assert (backup / "model.safetensors").exists()


def test_corrupted_checkpoint_reported(run_cli, flags, interrupted_checkpoint, capsys):
    (interrupted_checkpoint / "optimizer.pt").write_bytes((interrupted_checkpoint / "optimizer.pt").read_bytes()[:999])
    with pytest.raises(SystemExit):
        run_cli(*flags)
    assert "optimizer.pt is corrupted" in capsys.readouterr().err.splitlines()[-1]


def test_missing_final_weights_reported(run_failing_cli, flags, run_directory, lmedr_directory):
    shutil.copytree(lmedr_directory, run_directory.path, ignore=shutil.ignore_patterns("model.safetensors"))
    assert "model.safetensors is missing" in run_failing_cli(*flags)


def test_missing_record_key_uses_default(run_failing_cli, flags, run_directory, interrupted_checkpoint):
    recorded_values = run_directory.read_record()["settings"]
    run_directory.update_record(
        {"settings": {name: value for name, value in recorded_values.items() if name != "information_weight"}}
    )
    assert "information_weight was None and is 5.0" in run_failing_cli(*flags, "--information_weight", 5)


def test_overwrite_replaces_files_and_permissions(run_cli, flags, run_directory, lmedr_directory, rorepo_directory):
    shutil.copytree(rorepo_directory, run_directory.path)
    run_cli(*flags, "--overwrite_output_dir")
    assert {path.name for path in run_directory.path.iterdir()} == {path.name for path in lmedr_directory.iterdir()}
    assert len({path.stat().st_mode for path in run_directory.path.iterdir()}) == 1
