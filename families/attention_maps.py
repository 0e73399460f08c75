"""Attention between the utterances of a context, in each layer of RoRePo (Figs. 4 and 5 of its paper)."""

import textwrap
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from matplotlib.figure import Figure

from ..corpora.encoded import EncodedTurns
from ..errors import InputError
from ..runtime.inference import InferenceRunner

MAX_DIALOGUES = 5
MAX_ANNOTATED_UTTERANCES = 14  # In a larger map, the cells are too small to show their values.


@torch.no_grad()
def compute_attention_maps(runner: InferenceRunner, turns: EncodedTurns) -> dict[str, Any]:
    """Compute each layer's attention weights, averaged over heads, for the last turn of the first dialogues."""
    tokenizer = turns.tokenizer
    last_turn_indices = {
        turn.dialogue_index: index for index, turn in enumerate(turns.turns) if turn.position or turn.dialogue.persona
    }
    if not last_turn_indices:
        raise InputError("no reply has a preceding utterance, so there is no attention to plot; pass more turns")
    contexts = []
    for dialogue_index, turn_index in list(last_turn_indices.items())[:MAX_DIALOGUES]:
        input_ids = turns.build_input_ids(turn_index)
        offsets = [position for position, token_id in enumerate(input_ids) if token_id in tokenizer.speaker_ids]
        batch = runner.collate_examples(turns, [{"input_ids": input_ids}])
        encoder_output = runner.model.get_encoder()(**batch, output_attentions=True)
        contexts.append(
            {
                "dialogue": dialogue_index,
                "speakers": [tokenizer.speaker_ids.index(input_ids[offset]) for offset in offsets[:-1]],
                "utterances": tokenizer.decode_replies([input_ids[start:end] for start, end in pairwise(offsets)]),
                "layers": [weights[0].float().mean(0).tolist() for weights in encoder_output.attentions],
            }
        )
    return {"contexts": contexts}


def save_attention_plots(report: dict[str, Any], directory: Path) -> list[Path]:
    """Save a plot of each context in `report` to `directory`, and return the paths."""
    paths = [directory / f"attention-{context['dialogue']}.png" for context in report["contexts"]]
    for context, path in zip(report["contexts"], paths, strict=True):
        plot_heatmaps(context).savefig(path, dpi=110)
    return paths


def plot_heatmaps(context: dict[str, Any]) -> Figure:
    """Plot one heatmap for each layer of `context`."""
    attention = np.array(context["layers"])  # (layers, utterances, utterances)
    layer_count, utterance_count = attention.shape[:2]
    panel_size = max(2.5, 0.42 * min(utterance_count, 2 * MAX_ANNOTATED_UTTERANCES))
    figure = Figure((5.5 + panel_size * layer_count, panel_size + 1), layout="constrained")
    panels = figure.subplots(1, layer_count, sharey=True, squeeze=False)[0]
    for layer_number, (axes, weights) in enumerate(zip(panels, attention, strict=True), 1):
        image = axes.imshow(weights, vmin=0, vmax=attention.max(), cmap="magma")
        axes.set(title=f"layer {layer_number}", xlabel="attends to utterance", xticks=range(utterance_count))
        if utterance_count <= MAX_ANNOTATED_UTTERANCES:
            for (row, column), weight in np.ndenumerate(weights):
                color = "black" if weight > 0.6 * attention.max() else "white"
                axes.text(column, row, f"{weight:.2f}", ha="center", va="center", color=color, size=7)
    labels = [
        f"{'AB'[speaker]}: {textwrap.shorten(text, 55, placeholder=' …')}  {row}"
        for row, (speaker, text) in enumerate(zip(context["speakers"], context["utterances"], strict=True))
    ]
    panels[0].set_yticks(range(utterance_count), labels, parse_math=False)
    figure.colorbar(image, ax=panels, label="weight, mean over heads")
    return figure
