"""Report training progress: a log line for each interval, and a plot of the losses."""

import logging
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from transformers import TrainerCallback, TrainerControl, TrainerState, TrainingArguments

from ..errors import InputError
from ..evaluate_scripts.reports.tables import METRIC_TITLES, format_metric_value
from ..utils.atomic_io import write_atomically

logger = logging.getLogger(__name__)

LogEntry = dict[str, Any]  # An entry of Trainer's `log_history`.
PLOT_INTERVAL_SECONDS = 60


class LoggingCallback(TrainerCallback):
    """A replacement for Trainer's progress bar and printed dicts. `run.json` stores the complete log."""

    def __init__(self, plot_file: Path) -> None:
        self.plot_file = plot_file

    def on_train_begin(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        self.first_step = state.global_step
        self.start_time = self.last_plot_time = time.monotonic()

    def on_log(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if not state.is_world_process_zero:
            return
        entry = state.log_history[-1]
        prefix = f"step {state.global_step:>{len(str(state.max_steps))}}/{state.max_steps}"
        if "loss" in entry:
            logger.info("%s  %s | %s", prefix, format_losses(entry), self._format_progress(entry, state))
        elif "eval_turns" in entry:
            logger.info("%s  held out: %s", prefix, format_eval_scores(entry))
        if time.monotonic() - self.last_plot_time >= PLOT_INTERVAL_SECONDS:
            self._save_plot(state.log_history)

    def on_train_end(self, args: TrainingArguments, state: TrainerState, control: TrainerControl, **_: Any) -> None:
        if state.is_world_process_zero:
            self._save_plot(state.log_history)

    def _format_progress(self, entry: LogEntry, state: TrainerState) -> str:
        seconds_per_step = (time.monotonic() - self.start_time) / (state.global_step - self.first_step)
        remaining_minutes = seconds_per_step * (state.max_steps - state.global_step) / 60
        rates = [f"{value:.3g} {key.split('_')[0]}/s" for key, value in entry.items() if key.endswith("_per_second")]
        return ", ".join([*rates, f"{remaining_minutes:.0f} min left"])

    def _save_plot(self, log_history: list[LogEntry]) -> None:
        self.last_plot_time = time.monotonic()
        if curves := collect_curves(log_history):
            # A failure to write the plot, such as on a full disk, must not end the run.
            with suppress(InputError), write_atomically(self.plot_file.parent) as staging_directory:
                plot_curves(curves).savefig(staging_directory / self.plot_file.name, dpi=100)


def get_loss_terms(entry: LogEntry) -> dict[str, float]:
    """Return the loss terms by name, the main one first. A model without named terms has only `loss`."""
    keys = [key for key in entry if key.endswith("_loss") and not key.startswith(("eval_", "train_"))]
    if not keys and "loss" in entry:
        keys = ["loss"]
    return {key.removesuffix("_loss"): entry[key] for key in keys}


def format_losses(entry: LogEntry) -> str:
    """Format the main loss, then the auxiliary losses. Their sum is omitted, because the BOW loss dominates it."""
    (main_name, main_value), *auxiliary_terms = get_loss_terms(entry).items()
    parts = [f"{main_name} {main_value:.3f}"]
    if auxiliary_terms:
        parts.append(", ".join(f"{name} {value:.2f}" for name, value in auxiliary_terms))
    return " | ".join(parts)


def format_eval_scores(entry: LogEntry) -> str:
    scores = [
        f"{title} {format_metric_value(entry[f'eval_{key}'])}"
        for key, title in METRIC_TITLES.items()
        if f"eval_{key}" in entry
    ]
    sample_text = f" (Hits@1 on {entry['eval_ranked_turns']})" if "eval_ranked_turns" in entry else ""
    return f"{', '.join(scores)} on {entry['eval_turns']} turns{sample_text}"


def collect_curves(log_history: list[LogEntry]) -> dict[str, dict[int, float]]:
    """Return `{title: {step: value}}` for each loss, each memory's mutual information and each held-out metric."""
    curves: dict[str, dict[int, float]] = {}
    for entry in log_history:
        points = {f"{name} loss".replace("loss loss", "loss"): value for name, value in get_loss_terms(entry).items()}
        for key, value in entry.items():
            if key.endswith("_information"):
                points[f"{key.removesuffix('_information')} memory, nats"] = value
            elif key.removeprefix("eval_") in METRIC_TITLES:
                points[f"held-out {METRIC_TITLES[key.removeprefix('eval_')]}"] = value
        for title, value in points.items():
            curves.setdefault(title, {})[entry["step"]] = value
    return curves


def plot_curves(curves: dict[str, dict[int, float]]) -> Figure:
    """Plot each curve in its own subplot, because their scales differ."""
    column_count = min(3, len(curves))
    row_count = (len(curves) + column_count - 1) // column_count
    fig = Figure((4 * column_count, 2.6 * row_count))
    fig.subplots_adjust(
        left=0.2 / column_count, right=0.98, top=1 - 0.12 / row_count, bottom=0.2 / row_count, hspace=0.55
    )
    for index, (title, points) in enumerate(curves.items(), 1):
        axes = fig.add_subplot(row_count, column_count, index, title=title, xlabel="step")
        axes.plot(list(points), list(points.values()), marker=".")
    return fig
