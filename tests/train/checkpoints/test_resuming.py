"""Resuming and distributed training, in subprocesses that receive real signals."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from helpers import ROOT, assert_same_weights, interrupt_at_call
from safetensors.torch import load_file, save_file

from lmedr.runtime.bundled import FORMER_FINGERPRINTS
from lmedr.runtime.loading import get_model_fingerprint
from lmedr.train.checkpoints.run_directory import RunDirectory
from lmedr.train.trainer import TwoStageTrainer

# Run the command, and send `signal_number` to the process just before call `call_number` of `owner.method`.
SIGNALING_SCRIPT = """
import itertools, os, pkgutil, sys
from lmedr.app.cli import main
owner, method, call_number, signal_number, *command = sys.argv[1:]
owner, call_counter = pkgutil.resolve_name(owner), itertools.count(1)
original = getattr(owner, method)
def wrapped(*args, **kwargs):
    if next(call_counter) == int(call_number):
        os.kill(os.getpid(), int(signal_number))
    return original(*args, **kwargs)
setattr(owner, method, wrapped)
main(command)
"""
TRAINER = f"{TwoStageTrainer.__module__}:{TwoStageTrainer.__name__}"
RUN_DIRECTORY = f"{RunDirectory.__module__}:{RunDirectory.__name__}"


def run_with_signal(signal_number, owner, method, call_number, command):
    arguments = map(str, [owner, method, call_number, int(signal_number), *command])
    return subprocess.run([sys.executable, "-c", SIGNALING_SCRIPT, *arguments], capture_output=True, text=True)


def list_saved_steps(directory):
    return [int(path.name.rpartition("-")[2]) for path in RunDirectory(directory).list_complete_checkpoints()]


def test_resume_after_repeated_sigkill(run_cli, train_flags, lmedr_directory, tmp_path):
    """Steps 1, 2, 6 and 7 are stage 1. Dropout is on, so the RNG state must be restored too."""
    command = [*train_flags, "--output_dir", tmp_path, "--save_steps", 3]
    for owner, method, call_number, expected_steps in [
        (TRAINER, "training_step", 5, [3]),  # inside stage 2
        (TRAINER, "_save_rng_state", 1, [3]),  # while the first epoch's checkpoint is incomplete
        (TRAINER, "training_step", 3, [5]),  # just after an epoch
        (TRAINER, "training_step", 2, [5, 6]),  # inside stage 1
        (RUN_DIRECTORY, "_write_record", 1, [10]),  # after the model is saved, before the run is recorded as finished
    ]:
        process = run_with_signal(signal.SIGKILL, owner, method, call_number, command)
        assert (process.returncode, list_saved_steps(tmp_path)) == (-signal.SIGKILL, expected_steps), process.stderr
    run_cli(*command)
    assert_same_weights(tmp_path, lmedr_directory)
    assert RunDirectory(tmp_path).read_record()["results"] == RunDirectory(lmedr_directory).read_record()["results"]
    assert not RunDirectory(tmp_path).checkpoint_directory.exists()


def test_adapter_resumes_after_sigkill(run_cli, adapter_flags, tmp_path):
    flags = [*adapter_flags, "--bf16", "true", "--save_steps", 3, "--output_dir"]
    run_cli(*flags, tmp_path / "uninterrupted")
    process = run_with_signal(signal.SIGKILL, TRAINER, "training_step", 5, [*flags, tmp_path / "killed"])
    assert (process.returncode, list_saved_steps(tmp_path / "killed")) == (-signal.SIGKILL, [3]), process.stderr
    assert not list((tmp_path / "killed").rglob("model.safetensors"))
    run_cli(*flags, tmp_path / "killed")
    assert_same_weights(tmp_path / "killed", tmp_path / "uninterrupted")


def test_run_resumes_after_its_bundled_model_is_updated(
    run_cli, run_failing_cli, cased_character_directory, tmp_path, monkeypatch
):
    bundled_directory = shutil.copytree(cased_character_directory, tmp_path / "bundled" / "character")
    monkeypatch.setattr("lmedr.runtime.bundled.BUNDLED_DIRECTORY", bundled_directory.parent)
    flags = ["train", "character", "--train_file", "sample:train", "--max_train_turns", 8, "--output_dir"]
    run_cli(*flags, tmp_path / "uninterrupted")
    with interrupt_at_call(monkeypatch, TwoStageTrainer, "training_step", 3), pytest.raises(SystemExit):
        run_cli(*flags, tmp_path / "interrupted")

    former_fingerprint = get_model_fingerprint("bundled:character")
    weights_file = bundled_directory / "adapter.safetensors"
    save_file({key: tensor + 0.01 for key, tensor in load_file(weights_file).items()}, weights_file)
    assert "model_name_or_path was" in run_failing_cli(*flags, tmp_path / "interrupted")
    monkeypatch.setitem(FORMER_FINGERPRINTS, "bundled:character", [former_fingerprint])
    run_cli(*flags, tmp_path / "interrupted")
    assert_same_weights(tmp_path / "interrupted", tmp_path / "uninterrupted")

    for extra_flags, expected_fingerprint in [
        ([], former_fingerprint),
        (["--overwrite_output_dir"], get_model_fingerprint("bundled:character")),
    ]:
        run_cli(*flags, tmp_path / "interrupted", *extra_flags)
        settings = RunDirectory(tmp_path / "interrupted").read_record()["settings"]
        assert settings["model_name_or_path"] == expected_fingerprint


def test_sigint_and_sigterm_save_checkpoint(run_cli, train_flags, lmedr_directory, tmp_path):
    command = [*train_flags, "--output_dir", tmp_path]
    for signal_number, call_number, expected_steps in ((signal.SIGINT, 1, [1]), (signal.SIGTERM, 3, [4])):
        process = run_with_signal(signal_number, TRAINER, "training_step", call_number, command)
        assert (process.returncode, list_saved_steps(tmp_path)) == (128 + signal_number, expected_steps), process.stderr
        assert (
            "run the same command again" in process.stderr and "Traceback" not in process.stderr and not process.stdout
        )
    run_cli(*command)
    assert_same_weights(tmp_path, lmedr_directory)


def launch_two_processes(*commands):
    """Start one rank per command, as a launcher would, and return their exit codes and output."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        shared_env = {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(probe.getsockname()[1]), "WORLD_SIZE": "2"}
    processes = [
        subprocess.Popen(
            [sys.executable, *map(str, command)],
            env=os.environ | shared_env | {"RANK": str(rank), "LOCAL_RANK": str(rank), "LOCAL_WORLD_SIZE": "2"},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        for rank, command in enumerate(commands)
    ]
    try:
        output = "".join(process.communicate(timeout=300)[0] for process in processes)
    finally:
        for process in processes:
            process.kill()
    return [process.returncode for process in processes], output


def test_ddp_matches_accumulation_and_resumes(run_cli, train_flags, tmp_path):
    # Adam normalizes gradients, so the default epsilon would amplify rounding errors in a zero gradient.
    flags = [*train_flags[1:], "--per_device_train_batch_size", 4, "--nli_batch_size", 4, "--adam_epsilon", 1e-4]
    flags += ["--dropout", 0, "--attention_dropout", 0, "--activation_dropout", 0, "--per_device_eval_batch_size", 2]
    run_cli("train", *flags, "--gradient_accumulation_steps", 2, "--output_dir", tmp_path / "single")

    flags += ["--output_dir", tmp_path / "distributed", "--gradient_checkpointing"]
    script = [ROOT / "train" / "run_two_stage.py", *flags]
    exit_codes, output = launch_two_processes(
        script, ["-c", SIGNALING_SCRIPT, TRAINER, "training_step", 3, int(signal.SIGTERM), "train", *flags]
    )
    assert (exit_codes, list_saved_steps(tmp_path / "distributed")) == ([143, 143], [3]), output
    exit_codes, output = launch_two_processes(script, script)
    assert exit_codes == [0, 0], output

    assert_same_weights(tmp_path / "distributed", tmp_path / "single", 1e-4)
    single, distributed = (RunDirectory(tmp_path / name).read_record()["results"] for name in ("single", "distributed"))
    assert distributed == pytest.approx(single, rel=1e-4) and distributed["turns"] == 9


def test_ddp_adapter_matches_accumulation(run_cli, adapter_flags, tmp_path):
    flags = [*adapter_flags, "--per_device_train_batch_size", 4, "--nli_batch_size", 4, "--adam_epsilon", 1e-4]
    flags += ["--dropout", 0, "--attention_dropout", 0, "--activation_dropout", 0]
    run_cli(*flags, "--gradient_accumulation_steps", 2, "--output_dir", tmp_path / "single")
    exit_codes, output = launch_two_processes(
        *[["-m", "lmedr.app", *flags, "--output_dir", tmp_path / "distributed"]] * 2
    )
    assert exit_codes == [0, 0], output
    assert_same_weights(tmp_path / "distributed", tmp_path / "single", 1e-4)


def test_ddp_evaluates_each_turn_once(run_cli, lmedr_directory, tmp_path):
    command = [
        *("evaluate", lmedr_directory, "sample:valid"),
        *("--max_turns", 5, "--batch_size", 2, "--fp32", "--output_dir"),
    ]
    run_cli(*command, tmp_path / "single")
    exit_codes, output = launch_two_processes(*[["-m", "lmedr.app", *command, tmp_path / "distributed"]] * 2)
    assert exit_codes == [0, 0] and output.count("95% interval") == 1, output
    single, distributed = (
        [json.loads(line) for line in (tmp_path / name / "predictions.jsonl").open()]
        for name in ("single", "distributed")
    )
    assert len(distributed) == 5 and distributed == [
        row | {"nll": pytest.approx(row["nll"], rel=1e-4)} for row in single
    ]
