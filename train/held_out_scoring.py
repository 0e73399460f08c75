"""Score held-out turns during training: the likelihood of every turn, and the ranking of a sample.

Ranking a turn decodes 20 replies, which costs several times as much as training on it.
"""

import random
from collections.abc import Sequence

from ..corpora.encoded import EncodedTurns
from ..models.candidate_scoring import ReplyScorer
from ..runtime.inference import NUM_SAMPLED_DISTRACTORS, InferenceRunner
from ..runtime.scores import TurnScore

TRAINED_TURNS_PER_RANKED_TURN = 64
MIN_RANKING_TOKENS = 4000  # Even a short run ranks this many candidate tokens, which takes seconds on a CPU.


def sample_ranked_indices(turns: EncodedTurns, trained_turn_count: int) -> list[int]:
    """Sample the indices of the turns to rank, for `trained_turn_count` turns of training between evaluations."""
    reply_token_count = sum(len(turns.build_reply_ids(turn.reply.text)) for turn in turns.turns)
    tokens_per_turn = (1 + NUM_SAMPLED_DISTRACTORS) * reply_token_count / len(turns)
    min_count = max(1, int(MIN_RANKING_TOKENS / tokens_per_turn))
    ranked_count = max(min_count, trained_turn_count // TRAINED_TURNS_PER_RANKED_TURN)
    return sorted(random.Random(0).sample(range(len(turns)), min(ranked_count, len(turns))))


def score_held_out_turns(
    runner: InferenceRunner, turns: EncodedTurns, ranked_indices: Sequence[int]
) -> list[TurnScore]:
    """Score `turns` as `runner.score_turns` does, but rank only those at `ranked_indices`, which come first."""
    scorer = ReplyScorer(runner.model, turns.tokenizer)
    unranked_indices = sorted(set(range(len(turns))) - set(ranked_indices))

    def rank_batch(positions: list[int]) -> list[TurnScore]:
        indices = [ranked_indices[position] for position in positions]
        return runner.score_batch(runner.build_scoring_batch(turns, indices), scorer)

    def score_references(positions: list[int]) -> list[TurnScore]:
        examples = [turns.build_example(unranked_indices[position]) for position in positions]
        return runner.score_batch(runner.collate_examples(turns, examples), scorer)

    scores = runner.map_batches("ranking", [0] * len(ranked_indices), rank_batch)
    return scores + runner.map_batches("scoring", [0] * len(unranked_indices), score_references)
