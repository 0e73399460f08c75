"""Run a `ResumableTrainer` to its last step in a run directory, across any number of interruptions."""

import contextlib
import copy
import json
import logging
import zipfile
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from accelerate.utils import broadcast_object_list, gather_object
from safetensors import SafetensorError, safe_open
from transformers import PrinterCallback, ProgressCallback, TrainerState

from ...errors import InputError
from ...runtime.bundled import FORMER_FINGERPRINTS
from ...runtime.loading import get_model_fingerprint, load_adapter_record
from ...utils.atomic_io import write_atomically
from ..arguments import TwoStageArguments
from ..run_log import LogEntry, LoggingCallback
from .callback import CheckpointCallback, find_best_evaluation, should_stop_early
from .run_directory import RunDirectory, RunFingerprint, RunStatus
from .trainer import ResumableTrainer

logger = logging.getLogger(__name__)


class TrainingInterrupt(KeyboardInterrupt):
    """A signal stopped the run, after a checkpoint was saved."""

    def __init__(self, signal: int) -> None:
        super().__init__("interrupted after saving a checkpoint; run the same command again to resume")
        self.signal = signal


def identify_source_model(source_model: str, run_directory: RunDirectory, overwrite: bool) -> str:
    """Return the identifier of `source_model`. Raise an `InputError` if the run would overwrite it or its base.

    A run that started from a bundled model's former weights keeps their identifier. It no longer needs them, because a
    checkpoint has every trained weight.
    """
    source_adapter = load_adapter_record(source_model)
    for name in [source_model, source_adapter.base] if source_adapter else [source_model]:
        path = Path(name).resolve()
        if path == run_directory.path.resolve() or path.is_relative_to(run_directory.checkpoint_directory.resolve()):
            raise InputError(f"{name} is both the source model and a part of --output_dir; choose another --output_dir")
    if run_record := run_directory.read_record():
        recorded_id = run_record["settings"].get("model_name_or_path")
        is_kept = not overwrite if run_record["finished"] else bool(run_directory.list_complete_checkpoints())
        if is_kept and recorded_id in FORMER_FINGERPRINTS.get(source_model, ()):
            return recorded_id
    return get_model_fingerprint(source_model)


@dataclass
class TrainingResult:
    """The result of a run. The field names are keys of `run.json`.

    Args:
        step: The step whose checkpoint becomes the final model.
        steps: The number of steps that were trained.
        results: The held-out metrics at `step`.
        log: Trainer's complete `log_history`.
    """

    step: int
    steps: int
    results: dict[str, float]
    log: list[LogEntry]
    hardware: str


@dataclass
class ActiveRun:
    """A run that has locked its directory."""

    run_directory: RunDirectory
    args: TwoStageArguments
    run_fingerprint: RunFingerprint
    status: RunStatus

    @property
    def is_finished(self) -> bool:
        return self.status == "finished"

    def train_to_end(self, trainer: ResumableTrainer) -> TrainingResult:
        """Train from the latest checkpoint, if any. The run directory is unchanged until this is called."""
        if self.status == "new" and self.args.should_save:
            self.run_directory.start_run(self.run_fingerprint)
        self.args.distributed_state.wait_for_everyone()
        trainer.remove_callback(PrinterCallback)
        trainer.remove_callback(ProgressCallback)
        checkpoints = self.run_directory.list_complete_checkpoints()
        state = None
        if checkpoints:
            logger.info("resuming from %s", checkpoints[-1])
            state = load_trainer_state(checkpoints[-1])
            if any(entry.get("evaluation_is_due") for entry in state.log_history):
                self._rerun_evaluation(trainer, checkpoints[-1], state)
        if state is None or not self._is_training_complete(state):
            state = self._run_trainer(trainer, str(checkpoints[-1]) if checkpoints else None)

        if state.global_step < state.max_steps:
            logger.info("stopping early: no improvement in %d consecutive evaluations (--patience)", self.args.patience)
        if self.args.should_save:
            self.run_directory.update_record({"keeps_checkpoints": self.args.save_total_limit is not None})
        best_entry = find_best_evaluation(state.log_history, self.args.metric_for_best_model)
        best_entry = best_entry or {"step": state.global_step}
        metrics = {key.removeprefix("eval_"): value for key, value in best_entry.items() if key.startswith("eval_")}
        return TrainingResult(best_entry["step"], state.global_step, metrics, state.log_history, self.args.hardware)

    def _run_trainer(self, trainer: ResumableTrainer, checkpoint: str | None) -> TrainerState:
        callback = CheckpointCallback(self.run_directory, keep_count=self.args.save_total_limit or 1)
        trainer.add_callback(LoggingCallback(self.run_directory.path / "losses.png"))
        trainer.add_callback(callback)
        trainer.is_interrupted = lambda: bool(callback.received_signal)  # type: ignore[method-assign]
        with callback.install_hooks(trainer.model):
            trainer.train(resume_from_checkpoint=checkpoint)
        if signal_number := max(gather_object([callback.received_signal])):  # Even if it arrived in the last step.
            raise TrainingInterrupt(signal_number)
        if not self._is_training_complete(trainer.state):
            raise RuntimeError(f"training ended at step {trainer.state.global_step} of {trainer.state.max_steps}")
        return trainer.state

    def _rerun_evaluation(self, trainer: ResumableTrainer, checkpoint: Path, state: TrainerState) -> None:
        """Rerun the evaluation that a signal aborted, and add it to the log of `checkpoint`."""
        state.log_history = [entry for entry in state.log_history if not entry.get("evaluation_is_due")]
        trainer._load_from_checkpoint(str(checkpoint))
        trainer.state = state
        trainer.evaluate()
        if self.args.should_save:
            with write_atomically(checkpoint) as staging_directory:
                state.save_to_json(staging_directory / "trainer_state.json")
        self.args.distributed_state.wait_for_everyone()

    def _is_training_complete(self, state: TrainerState) -> bool:
        return state.global_step >= state.max_steps or should_stop_early(
            state.log_history, self.args.metric_for_best_model, self.args.patience
        )


def load_trainer_state(checkpoint: Path) -> TrainerState:
    """Validate the files of `checkpoint`, which a copy between machines may have truncated, and load its state."""
    for path in sorted(checkpoint.iterdir()):
        try:
            if path.suffix in (".pt", ".pth"):
                zipfile.ZipFile(path).close()
            elif path.suffix == ".safetensors":
                safe_open(path, "pt")
            elif path.suffix == ".json":
                json.loads(path.read_bytes())
        except (zipfile.BadZipFile, SafetensorError, ValueError):
            raise InputError(
                f"{path} is corrupted; restore it, or remove {checkpoint} to resume from an earlier step"
            ) from None
    return TrainerState.load_from_json(checkpoint / "trainer_state.json")


@contextlib.contextmanager
def open_run(
    run_directory: RunDirectory,
    args: TwoStageArguments,
    run_fingerprint: RunFingerprint,
    input_files: Iterable[str | None],
) -> Iterator[ActiveRun]:
    """Lock `run_directory` for the run of `run_fingerprint`. The arguments are those of its `resolve_status`."""
    status_args = (run_fingerprint, args.overwrite_output_dir, input_files)
    run_directory.resolve_status(*status_args)  # Every process raises the same error, before any process writes.
    args.distributed_state.wait_for_everyone()
    with run_directory.acquire_lock() if args.should_save else contextlib.nullcontext():
        status = run_directory.resolve_status(*status_args) if args.process_index == 0 else None
        run = ActiveRun(run_directory, args, run_fingerprint, broadcast_object_list([status])[0])
        if run.is_finished:
            logger.info("%s already contains the finished model of this run", run_directory.path)
        yield run
        if args.should_save:
            run_directory.remove_temporary_files()
    args.distributed_state.wait_for_everyone()


def build_trainer_arguments(args: TwoStageArguments, checkpoint_directory: Path) -> TwoStageArguments:
    """Copy `args` so that Trainer only writes checkpoints. Otherwise it could prune or upload incomplete ones."""
    args = copy.copy(args)
    args.output_dir = str(checkpoint_directory)
    args.save_total_limit = None
    args.push_to_hub = False
    args.hub_token = None
    return args
