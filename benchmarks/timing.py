"""Timing and memory measurement for the benchmarks."""

import resource
import sys
import tempfile
import time
from collections.abc import Callable

import torch
from transformers import TrainerCallback, TrainerControl, TrainerState

from lmedr.corpora.encoded import EncodedTurns
from lmedr.models.modeling_utils import HubModel
from lmedr.train.arguments import TwoStageArguments
from lmedr.train.trainer import TwoStageTrainer

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
IS_CUDA = DEVICE.type == "cuda"


def read_clock() -> float:
    """Return the time in seconds, after pending CUDA work has finished."""
    if IS_CUDA:
        torch.cuda.synchronize()
    return time.perf_counter()


def get_peak_memory_gib() -> float:
    """Return the peak reserved CUDA memory, or on a CPU the peak resident set size, in GiB."""
    peak_rss_bytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    return (torch.cuda.max_memory_reserved() if IS_CUDA else peak_rss_bytes) / 2**30


def measure_throughput(
    step: Callable[[], int], seconds: float, on_warmup_end: Callable[[], None] = lambda: None
) -> float:
    """Measure the turns per second of `step`, which returns its turn count, after one warmup call."""
    step()
    on_warmup_end()
    turn_count = 0
    start_time = read_clock()
    while read_clock() - start_time < seconds:
        turn_count += step()
    return turn_count / (read_clock() - start_time)


def measure_trainer_throughput(
    trainer: TwoStageTrainer, seconds: float, on_warmup_end: Callable[[], None] = lambda: None
) -> float:
    """Measure the turns per second of `trainer`, batching included. Warm up for 3 steps and `seconds / 2`."""
    schedule = trainer.batch_schedule
    start_time = read_clock()
    step_end_times: list[float] = []
    turn_counts: list[int] = []

    class TimerCallback(TrainerCallback):
        def on_step_end(self, args: object, state: TrainerState, control: TrainerControl, **_: object) -> None:
            if state.global_step >= schedule.stage_1_steps + 3 and read_clock() - start_time >= seconds / 2:
                if not step_end_times:
                    on_warmup_end()
                step_end_times.append(read_clock())
                turn_counts.append(len(schedule.batches[(state.global_step - 1) % schedule.steps_per_epoch]))
                control.should_training_stop = step_end_times[-1] - step_end_times[0] > seconds

    trainer.add_callback(TimerCallback())
    trainer.train()
    return sum(turn_counts[1:]) / (step_end_times[-1] - step_end_times[0])


def measure_training_throughput(
    model: HubModel,
    turns: EncodedTurns,
    batch_size: int,
    seconds: float,
    on_warmup_end: Callable[[], None] = lambda: None,
) -> float:
    """Measure the training turns per second of `model` with the default training arguments."""
    with tempfile.TemporaryDirectory() as directory:
        args = TwoStageArguments(
            directory, per_device_train_batch_size=batch_size, num_train_epochs=1, disable_tqdm=True
        )
        return measure_trainer_throughput(TwoStageTrainer(model, args, turns), seconds, on_warmup_end)
