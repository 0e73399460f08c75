"""Batched inference over turns. Batches are sorted by length and sharded across processes, without duplicates."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import batched
from typing import Any, TypeVar

import torch
from accelerate.utils import gather_object
from tqdm.auto import tqdm

from ..corpora.encoded import EncodedTurns
from ..models.candidate_scoring import ReplyScorer
from ..models.generation import ReplyGenerator
from ..models.modeling_utils import HubModel
from .hardware import create_autocast_context, get_process_state
from .scores import TurnScore

T = TypeVar("T")
NUM_SAMPLED_DISTRACTORS = 19  # For turns that have no candidates. ConvAI2 provides this many.


class EvaluationInterruptedError(Exception):
    """A process was asked to stop before it finished its shard. All processes raise this together."""


@dataclass
class InferenceRunner:
    """A model with its inference settings.

    Args:
        bf16: Whether to use bf16 autocast. `None` enables it if the device supports bf16.
        progress: Whether to show a progress bar.
        should_stop: Polled before each batch. If it returns true, `EvaluationInterruptedError` is raised.
    """

    model: HubModel
    batch_size: int = 32
    bf16: bool | None = None
    progress: bool = True
    should_stop: Callable[[], bool] = field(default=lambda: False)

    def __post_init__(self) -> None:
        if self.model.device.type == "cpu":  # Eager attention is faster than SDPA there.
            self.model.set_attn_implementation("eager")

    def map_batches(
        self, description: str, lengths: Sequence[int], process_batch: Callable[[list[int]], Sequence[T]]
    ) -> list[T]:
        """Apply `process_batch` to batches of example indices, longest examples first.

        Args:
            description: The label of the progress bar.
            lengths: The length of each example. Examples of equal length keep their order.
            process_batch: Returns one result for each index that it receives.

        Returns:
            The results of all examples in index order, on every process.
        """
        state = get_process_state()
        sorted_indices = sorted(range(len(lengths)), key=lambda index: -lengths[index])
        batches = [list(batch) for batch in batched(sorted_indices, self.batch_size)]
        local_batches = batches[state.process_index :: state.num_processes]
        local_results: list[tuple[int, T]] = []
        self.model.eval()
        show_progress = self.progress and state.is_local_main_process
        local_count = sum(map(len, local_batches))
        progress_bar = tqdm(total=local_count, desc=description, unit="turn", leave=False, disable=not show_progress)
        with progress_bar, torch.no_grad(), create_autocast_context(self.model.device, self.bf16):
            for batch in local_batches:
                if self.should_stop():
                    break
                local_results += zip(batch, process_batch(batch), strict=True)
                progress_bar.update(len(batch))
        indexed_results = gather_object(local_results)
        if len(indexed_results) < len(lengths):
            raise EvaluationInterruptedError
        return [result for _, result in sorted(indexed_results, key=lambda pair: pair[0])]

    def collate_examples(self, turns: EncodedTurns, examples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        """Collate `examples` with the tokenizer of `turns`, on the model's device."""
        return dict(turns.tokenizer.collate(examples).to(self.model.device))

    def build_scoring_batch(self, turns: EncodedTurns, indices: list[int]) -> dict[str, torch.Tensor]:
        """Batch the references at `indices` with their distractors, sorted so that the file's order has no effect."""

        def get_distractors(index: int) -> Sequence[str]:
            if not self.model.config.use_choice_head:
                return ()
            distractors = turns.turns[index].reply.distractors
            return sorted(distractors or turns.sample_distractors(index, NUM_SAMPLED_DISTRACTORS, random.Random(index)))

        return self.collate_examples(turns, [turns.build_example(index, get_distractors(index)) for index in indices])

    def score_batch(self, batch: dict[str, Any], scorer: ReplyScorer) -> list[TurnScore]:
        """Score each turn of a batch from `build_scoring_batch`."""
        token_counts = (batch["labels"] >= 0).sum(1).tolist()
        hits: list[bool | None] = [None] * len(token_counts)
        if "distractor_ids" in batch:
            output = self.model(**batch, return_logits=False, return_candidate_nll=scorer.needs_candidate_nll)
            scores = scorer.compute_ranking_scores(output, unpad_candidates(batch))  # (turns, candidates)
            score_pairs = zip(scores[:, 0].tolist(), scores[:, 1:].amax(1).tolist(), strict=True)
            hits = [
                None if distractor == -math.inf else reference > distractor for reference, distractor in score_pairs
            ]
        else:
            output = self.model(**batch, return_logits=False)
        return [TurnScore(*fields) for fields in zip(output.reply_nll.tolist(), token_counts, hits, strict=True)]

    def score_turns(self, turns: EncodedTurns) -> list[TurnScore]:
        """Compute each reference's negative log-likelihood, and whether it ranks strictly above its distractors."""
        scorer = ReplyScorer(self.model, turns.tokenizer)

        def process_batch(indices: list[int]) -> list[TurnScore]:
            return self.score_batch(self.build_scoring_batch(turns, indices), scorer)

        # Keep corpus order, since turns of one dialogue share computation. With packing, lengths matter little.
        return self.map_batches("scoring", [0] * len(turns), process_batch)

    def generate_replies(self, turns: EncodedTurns, **generate_kwargs: Any) -> list[str]:
        """Generate a reply for each turn from its persona and history, with `model.generate`."""
        input_ids = [turns.build_input_ids(index) for index in range(len(turns))]

        def process_batch(indices: list[int]) -> list[str]:
            batch = self.collate_examples(turns, [{"input_ids": input_ids[index]} for index in indices])
            return turns.tokenizer.decode_replies(self.model.generate(**batch, **generate_kwargs))

        return self.map_batches("generating", [len(ids) for ids in input_ids], process_batch)

    def generate_reranked_replies(self, turns: EncodedTurns, **reply_kwargs: Any) -> list[str]:
        """Return the best sampled candidate per turn. `reply_kwargs` go to `ReplyGenerator.generate_replies`."""
        generator = ReplyGenerator(self.model, turns.tokenizer)

        def process_batch(indices: list[int]) -> list[str]:
            conversations = [turns.turns[index].messages for index in indices]
            return [replies[0].text for replies in generator.generate_replies(conversations, "rerank", **reply_kwargs)]

        return self.map_batches(
            "generating", [len(turns.build_input_ids(index)) for index in range(len(turns))], process_batch
        )


def unpad_candidates(batch: dict[str, torch.Tensor]) -> list[list[list[int]]]:
    """Return the token IDs of each turn's candidates without padding, with the reference first."""
    return [
        [[token_id for token_id in ids if token_id >= 0] for ids in (reference, *distractors) if ids[0] >= 0]
        for reference, distractors in zip(batch["labels"].tolist(), batch["distractor_ids"].tolist(), strict=True)
    ]
