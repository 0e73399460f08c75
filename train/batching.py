"""The batch schedule of a run. It depends only on the seed and the epoch, which makes resuming exact."""

import math
import random
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from torch.utils.data import Dataset

from ..corpora.encoded import EncodedPairs, EncodedTurns
from ..families.family import BatchOrder
from .windows import assign_windows


@dataclass
class BatchSchedule(Dataset):
    """The micro-batches of the current epoch: one pass over `pairs` (stage 1), then one over `turns` (stage 2).

    Each stage takes a whole number of optimizer steps, so no step mixes the two. A stage's examples are distributed
    evenly over its micro-batches.

    Args:
        batches_per_step: The micro-batches of an optimizer step, summed over all processes.
        order: The unit of shuffling: single turns, or whole dialogues or windows, whose turns share utterances.
        distractors_from_batch: Whether to prefer in-batch negatives. A reply is then the reference in one row and a
            distractor in another, so the model must rank it by its context.
        mix_stages: Whether to interleave the stage 1 steps evenly, instead of running them first.
        match_batches: Whether the micro-batches of a stage 2 step have similar costs.
        context_dropout: The fraction of turns, resampled every epoch, that are trained with an empty context.
    """

    turns: EncodedTurns
    pairs: EncodedPairs | None
    batch_size: int
    nli_batch_size: int
    batches_per_step: int
    num_distractors: int
    seed: int
    order: BatchOrder = "turns"
    distractors_from_batch: bool = False
    mix_stages: bool = False
    match_batches: bool = False
    context_dropout: float = 0
    current_epoch: int = field(init=False, default=0)
    batches: list[np.ndarray] = field(init=False, repr=False)  # The example indices of each micro-batch.

    def __post_init__(self) -> None:
        self.stage_1_steps = math.ceil(len(self.pairs or ()) / (self.nli_batch_size * self.batches_per_step))
        self.stage_2_steps = math.ceil(len(self.turns) / (self.batch_size * self.batches_per_step))
        self.steps_per_epoch = self.stage_1_steps + self.stage_2_steps
        self.step_stages = np.repeat([1, 2], [self.stage_1_steps, self.stage_2_steps])  # (steps,)
        if self.mix_stages:
            cumulative_stage_1_steps = np.arange(self.steps_per_epoch + 1) * self.stage_1_steps // self.steps_per_epoch
            self.step_stages = 2 - np.diff(cumulative_stage_1_steps)
        self.windows = assign_windows(self.turns) if self.order == "windows" else None
        self.start_epoch(0)

    # Not `set_epoch`, which accelerate's data loader would call with its own epoch counter.
    def start_epoch(self, epoch: int) -> None:
        """Shuffle the examples into the micro-batches of `epoch`."""
        self.current_epoch = epoch
        batches_by_stage: dict[int, Iterator[np.ndarray]] = {}
        if self.pairs:
            pair_indices = np.random.default_rng([self.seed, epoch, 1]).permutation(len(self.pairs))
            batches_by_stage[1] = iter(split_evenly(pair_indices, self.stage_1_steps * self.batches_per_step))
        rng = np.random.default_rng([self.seed, epoch, 2])
        turn_batches = self._shuffle_turns(rng, self.stage_2_steps * self.batches_per_step)
        batches_by_stage[2] = iter(self._group_by_cost(turn_batches, rng) if self.match_batches else turn_batches)
        self.batches = [next(batches_by_stage[stage]) for stage in self.step_stages.repeat(self.batches_per_step)]

    def collect_trained_indices(self, step_count: int, stage: int) -> set[int]:
        """Return the indices of the examples of `stage` that the run's first `step_count` steps train on."""
        batches = replace(self).batches  # A new schedule is at epoch 0.
        batch_stages = self.step_stages[:step_count].repeat(self.batches_per_step)
        return {index for position in np.flatnonzero(batch_stages == stage) for index in batches[position].tolist()}

    def _shuffle_turns(self, rng: np.random.Generator, batch_count: int) -> list[np.ndarray]:
        """Shuffle the turn indices in units of `order`, and split them into `batch_count` batches."""
        if self.order == "turns":
            return split_evenly(rng.permutation(len(self.turns)), batch_count)
        dialogue_indices = [turn.dialogue_index for turn in self.turns.turns]
        group_ids = np.array(self.windows.window_indices if self.windows else dialogue_indices)  # (turns,)
        group_ranks = rng.permutation(group_ids.max() + 1)[group_ids]  # (turns,)
        turn_indices = group_ranks.argsort(kind="stable")
        if self.windows:
            return split_at_group_boundaries(turn_indices, group_ids[turn_indices], batch_count)
        return split_evenly(turn_indices, batch_count)

    def _group_by_cost(self, batches: list[np.ndarray], rng: np.random.Generator) -> list[np.ndarray]:
        """Reorder `batches` so that those of a step have similar costs, and shuffle the steps."""
        # The encoder processes a query and its reply once. The decoder processes the reply and the distractors.
        reply_passes = 2 + self.num_distractors
        costs = np.array([len(turn.query) + reply_passes * len(turn.reply.text) for turn in self.turns.turns])
        sorted_indices = np.argsort([costs[batch].sum() for batch in batches], kind="stable")
        step_batches = rng.permutation(sorted_indices.reshape(-1, self.batches_per_step))  # (steps, batches_per_step)
        return [batches[index] for index in step_batches.flatten()]

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> dict[str, Any]:
        example_indices = self.batches[index].tolist()
        collate = self.turns.tokenizer.collate
        if self.pairs and self.step_stages[index // self.batches_per_step] == 1:
            return {
                **collate([self.pairs.build_example(pair_index) for pair_index in example_indices]),
                "entailment": True,
            }
        distractors = self._sample_batch_distractors(example_indices)
        return dict(collate(list(map(self._build_turn_example, example_indices, distractors))))

    def _build_turn_example(self, turn_index: int, distractors: list[str]) -> dict[str, Any]:
        if random.Random(f"context {self.seed} {self.current_epoch} {turn_index}").random() < self.context_dropout:
            # Every reply fits an empty context, so the example has no distractors.
            return self.turns.build_example(turn_index) | {"input_ids": self.turns.tokenizer.build_input([], [])}
        start_position = self.windows.start_positions[turn_index] if self.windows else None
        return self.turns.build_example(turn_index, distractors, start_position)

    def _sample_batch_distractors(self, turn_indices: list[int]) -> list[list[str]]:
        """Sample the distractors of each turn. In-batch negatives are used equally often."""
        use_counts = Counter[str]()
        distractors = []
        for turn_index in turn_indices:
            rng = random.Random(f"{self.seed} {self.current_epoch} {turn_index}")
            preferred_indices = rng.sample(turn_indices, len(turn_indices)) if self.distractors_from_batch else []
            preferred_indices.sort(key=lambda index: use_counts[self.turns.turns[index].reply.text])
            distractors.append(self.turns.sample_distractors(turn_index, self.num_distractors, rng, preferred_indices))
            use_counts.update(distractors[-1])
        return distractors


def split_evenly(indices: np.ndarray, batch_count: int) -> list[np.ndarray]:
    """Split `indices` into `batch_count` batches, repeating indices only if a batch would otherwise be empty."""
    return np.array_split(np.resize(indices, max(batch_count, len(indices))), batch_count)


def split_at_group_boundaries(indices: np.ndarray, group_ids: np.ndarray, batch_count: int) -> list[np.ndarray]:
    """Split like `split_evenly`, but move each split point to a boundary of `group_ids` within half a batch of it."""
    if len(indices) < 2 * batch_count:
        return split_evenly(indices, batch_count)
    split_points = np.arange(1, batch_count) * len(indices) // batch_count
    boundaries = np.concatenate([[0], np.flatnonzero(np.diff(group_ids)) + 1, [len(indices)]])
    insertion_indices = np.searchsorted(boundaries, split_points)
    left = boundaries[insertion_indices - 1]
    right = boundaries[insertion_indices]
    nearest = np.where(split_points - left < right - split_points, left, right)
    is_near = 2 * abs(nearest - split_points) < len(indices) // batch_count  # Two split points can then never coincide.
    return np.split(indices, np.where(is_near, nearest, split_points))
