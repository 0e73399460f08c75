"""Save a checkpoint every `save_minutes`, and on SIGINT or SIGTERM. Stop on divergence, or early on a plateau."""

import math
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from accelerate import PartialState
from accelerate.utils import reduce
from torch import Tensor, nn
from transformers import PreTrainedModel, TrainerCallback, TrainerControl, TrainerState
from transformers.utils import ModelOutput

from ...errors import InputError
from ..arguments import TwoStageArguments
from ..run_log import LogEntry
from .collapse import detect_encoder_collapse
from .run_directory import RunDirectory


class DivergenceError(InputError):
    """The loss or the weights are not finite, or the encoder has collapsed."""


def collect_evaluations(log_history: list[LogEntry], metric: str) -> list[tuple[float, LogEntry]]:
    """Return `(score, entry)` for each evaluation after step 0, with the score signed so that higher is better."""
    sign = -1 if metric == "ppl" else 1
    key = f"eval_{metric}"
    return [
        (sign * entry[key], entry) for entry in log_history if math.isfinite(entry.get(key, math.nan)) and entry["step"]
    ]


def find_best_evaluation(log_history: list[LogEntry], metric: str) -> LogEntry | None:
    """Return the log entry with the best `metric`, the latest one in a tie."""
    evaluations = collect_evaluations(log_history, metric)
    return max(reversed(evaluations), key=lambda evaluation: evaluation[0])[1] if evaluations else None


def should_stop_early(log_history: list[LogEntry], metric: str, patience: int) -> bool:
    """Return whether none of the last `patience` evaluations improved `metric`. `patience=0` never stops."""
    scores = [score for score, _ in collect_evaluations(log_history, metric)]
    return 0 < patience < len(scores) and max(scores[-patience:]) <= max(scores[:-patience])


class CheckpointCallback(TrainerCallback):
    """Decide at each step whether to save or stop. The decision is all-reduced, or the processes would deadlock.

    Args:
        keep_count: The number of latest checkpoints to keep, in addition to the best one.
    """

    def __init__(self, run_directory: RunDirectory, keep_count: int) -> None:
        self.run_directory = run_directory
        self.keep_count = keep_count
        self.received_signal = 0
        self.last_save_time = time.monotonic()
        self.step_losses: list[Tensor] = []
        self.is_collapsed = torch.tensor(False)  # For the latest batch.

    @contextmanager
    def install_hooks(self, model: PreTrainedModel) -> Iterator[None]:
        """Monitor the loss and the encoder of `model` in the block, and defer SIGINT and SIGTERM to the step's end."""

        def record_signal(signal_number: int, frame: object) -> None:
            self.received_signal = signal_number

        def record_loss(module: nn.Module, inputs: object, output: ModelOutput) -> None:
            if module.training:
                self.step_losses.append(output["loss"].detach())

        def record_collapse(module: nn.Module, inputs: object, output: ModelOutput) -> None:
            # Only an encoder with one hidden state per token returns `input_ids`. The first context is checked.
            if module.training and getattr(output, "input_ids", None) is not None:
                self.is_collapsed = detect_encoder_collapse(output["input_ids"][0], output["last_hidden_state"][0])

        hooks = [model.get_encoder().register_forward_hook(record_collapse), model.register_forward_hook(record_loss)]
        previous_handlers = {number: signal.signal(number, record_signal) for number in (signal.SIGINT, signal.SIGTERM)}
        try:
            yield
        finally:
            for hook in hooks:
                hook.remove()
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler)

    def on_step_end(
        self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, model: nn.Module, **_: Any
    ) -> None:
        has_invalid_loss, is_collapsed, is_save_due, has_sigint, has_sigterm = self._reduce_status(args.save_minutes)
        if has_sigint or has_sigterm:
            self.received_signal = signal.SIGTERM if has_sigterm else signal.SIGINT
            control.should_training_stop = True
        if is_save_due or has_sigint or has_sigterm:
            control.should_save = True
        if has_invalid_loss:
            raise self._build_divergence_error("the loss is not finite", state.global_step)
        # A finite loss can still have an infinite gradient, and such weights must not replace a valid checkpoint.
        if control.should_save and not torch.stack([tensor.sum() for tensor in model.parameters()]).isfinite().all():
            raise self._build_divergence_error("the weights are not finite", state.global_step)
        # A collapsed encoder must not either, but it may recover before the next save.
        if control.should_save and is_collapsed:
            raise self._build_divergence_error("the encoder's hidden states have collapsed", state.global_step)

    def _reduce_status(self, save_minutes: float) -> list[int]:
        """Count the processes with a non-finite loss, a collapsed encoder, a due save, SIGINT and SIGTERM."""
        has_invalid_loss = ~torch.stack(self.step_losses).isfinite().all()
        self.step_losses.clear()
        is_save_due = time.monotonic() - self.last_save_time >= 60 * save_minutes
        host_flags = [is_save_due, self.received_signal == signal.SIGINT, self.received_signal == signal.SIGTERM]
        flags = [has_invalid_loss[None], self.is_collapsed[None], torch.tensor(host_flags)]
        status = torch.cat([tensor.to(has_invalid_loss.device, non_blocking=True) for tensor in flags])  # (5,)
        return reduce(status.int(), "sum").tolist()

    def _build_divergence_error(self, problem: str, step: int) -> DivergenceError:
        checkpoints = self.run_directory.list_complete_checkpoints()
        detail = f"the last valid checkpoint is {checkpoints[-1]}" if checkpoints else "no checkpoint was saved"
        return DivergenceError(
            f"{problem} at step {step}, and {detail}; try a lower --learning_rate, in another --output_dir"
        )

    def on_evaluate(self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if should_stop_early(state.log_history, args.metric_for_best_model, args.patience):
            control.should_training_stop = True

    def on_save(self, args: TwoStageArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        PartialState().wait_for_everyone()  # Each process writes its own RNG state.
        if args.should_save:
            self.run_directory.mark_complete(state.global_step)
            best_entry = find_best_evaluation(state.log_history, args.metric_for_best_model)
            self.run_directory.prune_checkpoints(self.keep_count, best_entry["step"] if best_entry else None)
        PartialState().wait_for_everyone()
        self.last_save_time = time.monotonic()
