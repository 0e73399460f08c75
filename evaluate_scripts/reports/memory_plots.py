"""Plots of the results of `inspect_memories`."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .tables import METRIC_TITLES


def save_memory_plots(inspection: dict[str, Any], directory: Path) -> list[Path]:
    """Save the plots as PNG files in `directory`, and return their paths."""
    figures = {"slots": plot_slot_weights(inspection["memories"]), "changes": plot_latent_changes(inspection)}
    if inspection["cosines"] is not None:
        figures["cosines"] = plot_slot_cosines(np.array(inspection["cosines"]))
    for name, figure in figures.items():
        figure.savefig(directory / f"{name}.png", dpi=110)
    return [directory / f"{name}.png" for name in figures]


def plot_slot_weights(memories: dict[str, Any]) -> Figure:
    """Plot each memory's slot weights, averaged and per turn."""
    figure = Figure((5.5 * len(memories), 6), layout="constrained")
    axes = figure.subplots(2, len(memories), squeeze=False, sharex="col", height_ratios=[1, 2])
    for (name, memory), (mean_axes, turn_axes) in zip(memories.items(), axes.T, strict=True):
        weights = np.array(memory["weights"])
        mean_axes.bar(range(weights.shape[1]), weights.mean(0))
        usage = f"{memory['slots_used']:.1f} slots in use, {memory['information']:.3f} nats about the input"
        mean_axes.set(title=f"{name.capitalize()} memory\n{usage}", ylabel="mean weight", ylim=(0, 1))
        image = turn_axes.imshow(weights, aspect="auto", interpolation="nearest", vmin=0, vmax=1)
        turn_axes.set(xlabel="slot", ylabel="turn")
        turn_axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.colorbar(image, ax=axes[1], label="weight")
    return figure


def plot_slot_cosines(matrix: np.ndarray) -> Figure:
    """Plot the cosine similarities between the entailment slots (rows) and the discourse slots (columns)."""
    figure = Figure((6, 5), layout="constrained")
    axes = figure.subplots()
    color_limit = max(0.1, np.abs(matrix).max())
    figure.colorbar(axes.imshow(matrix, cmap="RdBu_r", vmin=-color_limit, vmax=color_limit), label="cosine")
    title = f"Cosines between the memories\nsum of squares {np.square(matrix).sum():.2g}"
    axes.set(title=title, xlabel="discourse slot (N)", ylabel="entailment slot (M)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_locator(MaxNLocator(integer=True))
    return figure


def plot_latent_changes(inspection: dict[str, Any]) -> Figure:
    """Plot the change in each metric when a latent is zeroed or swapped."""
    baseline = inspection["intact"]
    changes = inspection["changes"]
    figure = Figure((2 + 4 * len(baseline), 4), layout="constrained")
    figure.suptitle(f"Changing the latents of {inspection['turns']} turns, with paired 95% intervals")
    panels = figure.subplots(1, len(baseline), sharey=True, squeeze=False)[0]
    for axes, (metric, value) in zip(panels, baseline.items(), strict=True):
        low, high = np.array([change[metric]["interval"] for change in changes.values()]).T
        axes.axvline(0, color="gray", linewidth=1)
        axes.hlines(list(changes), low, high)
        axes.plot([change[metric]["difference"] for change in changes.values()], list(changes), "o")
        axes.set(xlabel=f"change in {METRIC_TITLES[metric]}, from {value:.2f}")
    panels[0].invert_yaxis()
    return figure
