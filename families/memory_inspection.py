"""Slot usage of LMEDR's memories, and the effect of their latents on its scores."""

import random
from typing import Any

import torch
from torch import Tensor

from ..corpora.encoded import EncodedTurns
from ..errors import InputError
from ..evaluate_scripts.metrics.bootstrap import compare_systems_paired, compute_metric_values
from ..evaluate_scripts.metrics.model_scores import compute_model_statistics
from ..models.candidate_scoring import ReplyScorer
from ..models.modeling_lmedr import LmedrEncoderOutput
from ..models.modeling_utils import compute_slot_usage
from ..runtime.inference import InferenceRunner
from ..runtime.scores import TurnScore

Latents = dict[str, Tensor]  # Fields of `LmedrEncoderOutput`, each with one row per turn.


def inspect_memories(runner: InferenceRunner, turns: EncodedTurns, seed: int = 0) -> dict[str, Any]:
    """Report each memory's slot usage, and how the scores change when its latent is zeroed or swapped."""
    model = runner.model
    memory_names = [name for name in ("entailment", "discourse") if getattr(model.config, f"use_{name}_memory")]
    dialogue_indices = [turn.dialogue_index for turn in turns.turns]
    if not memory_names:
        raise InputError("use_entailment_memory and use_discourse_memory are false, so there is nothing to inspect")
    if len(set(dialogue_indices)) < 2:
        raise InputError("inspection swaps latents between dialogues, so it needs two or more; pass more turns")

    memory_outputs = collect_memory_outputs(runner, turns)
    swap_indices = sample_swap_indices(dialogue_indices, random.Random(seed))
    interventions = build_interventions(memory_outputs, memory_names, swap_indices)
    scores = score_interventions(runner, turns, [{}, *interventions.values()])
    baseline_statistics, *intervention_statistics = map(compute_model_statistics, scores)
    slot_weights = {name: memory_outputs[f"{name}_weights"] for name in memory_names}  # Each (turns, slots).
    return {
        "turns": len(turns),
        "intact": compute_metric_values(baseline_statistics),
        "changes": {
            title: compare_systems_paired(statistics, baseline_statistics, dialogue_indices, seed)
            for title, statistics in zip(interventions, intervention_statistics, strict=True)
        },
        "memories": {
            name: compute_slot_usage(weights) | {"weights": weights.tolist()} for name, weights in slot_weights.items()
        },
        "cosines": model.memory_cosines().tolist() if len(memory_names) == 2 else None,
    }


def collect_memory_outputs(runner: InferenceRunner, turns: EncodedTurns) -> Latents:
    """Collect each memory's latent and slot weights for every turn."""

    def process_batch(indices: list[int]) -> list[Latents]:
        batch = runner.collate_examples(turns, [{"input_ids": turns.build_input_ids(index)} for index in indices])
        encoder_output = runner.model.get_encoder()(**batch)
        fields = {key: tensor.cpu() for key, tensor in encoder_output.items() if key.endswith(("_latent", "_weights"))}
        return [{key: tensor[row] for key, tensor in fields.items()} for row in range(len(indices))]

    turn_outputs = runner.map_batches("encoding", [0] * len(turns), process_batch)
    return {key: torch.stack([output[key] for output in turn_outputs]) for key in turn_outputs[0]}


def build_interventions(
    memory_outputs: Latents, memory_names: list[str], swap_indices: list[int]
) -> dict[str, Latents]:
    """Build replacement latents for each memory and for both: zeros, and those of the turns at `swap_indices`."""
    groups = {name: [name] for name in memory_names}
    if len(memory_names) == 2:
        groups["both"] = memory_names
    interventions = {}
    for title, names in groups.items():
        keys = [f"{name}_latent" for name in names]
        interventions[f"{title} zeroed"] = {key: torch.zeros_like(memory_outputs[key]) for key in keys}
        interventions[f"{title} swapped"] = {key: memory_outputs[key][swap_indices] for key in keys}
    return interventions


def score_interventions(
    runner: InferenceRunner, turns: EncodedTurns, interventions: list[Latents]
) -> list[tuple[TurnScore, ...]]:
    """Score every turn under each of `interventions`, whose latents replace its own. Each context is encoded once."""
    scorer = ReplyScorer(runner.model, turns.tokenizer)
    device = runner.model.device

    def process_batch(indices: list[int]) -> list[tuple[TurnScore, ...]]:
        batch = runner.build_scoring_batch(turns, indices)
        encoder_output = runner.model.get_encoder()(batch["input_ids"], batch["attention_mask"])
        scores_by_intervention = []
        for latents in interventions:
            overrides: dict[str, Any] = {key: tensor[indices].to(device) for key, tensor in latents.items()}
            modified_output = LmedrEncoderOutput(**dict(encoder_output) | overrides)
            scores_by_intervention.append(runner.score_batch(batch | {"encoder_outputs": modified_output}, scorer))
        return list(zip(*scores_by_intervention, strict=True))

    scores_by_turn = runner.map_batches("scoring", [0] * len(turns), process_batch)
    return list(zip(*scores_by_turn, strict=True))


def sample_swap_indices(dialogue_indices: list[int], rng: random.Random) -> list[int]:
    """Sample a turn of another dialogue for each turn. Within a dialogue the persona, and hence z, is constant."""
    swap_indices = []
    for dialogue_index in dialogue_indices:
        swap_index = rng.randrange(len(dialogue_indices))
        while dialogue_indices[swap_index] == dialogue_index:
            swap_index = rng.randrange(len(dialogue_indices))
        swap_indices.append(swap_index)
    return swap_indices
