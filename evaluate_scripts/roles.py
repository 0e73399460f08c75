"""`role_accuracy`: whether a model distinguishes its own next utterance from the other speaker's."""

from ..corpora.encoded import EncodedTurns
from ..corpora.records import UNDISCLOSED
from ..runtime.inference import InferenceRunner


def find_role_distractor(turns: EncodedTurns, turn_index: int) -> str | None:
    """Return the other speaker's first utterance after the reply whose token ids differ from the reply's."""
    turn = turns.turns[turn_index]
    reply_ids = turns.build_reply_ids(turn.reply.text)
    utterances = turn.dialogue.utterances
    later_utterances = (utterances[position] for position in range(turn.position + 1, len(utterances)))
    texts = (
        utterance.text
        for utterance in later_utterances
        if utterance.role != turn.reply.role and utterance.text != UNDISCLOSED
    )
    return next((text for text in texts if turns.build_reply_ids(text) != reply_ids), None)


def compute_role_hits(runner: InferenceRunner, turns: EncodedTurns) -> list[bool | None]:
    """Return, for each turn, whether the reference has a strictly higher PMI with the context than the distractor.

    A turn without a distractor gets `None`.
    """
    empty_input_ids = turns.tokenizer.build_input([], [])
    distractors = {
        index: distractor
        for index in range(len(turns))
        if (distractor := find_role_distractor(turns, index)) is not None
    }
    conditional_pairs = [
        (index, text)
        for index, distractor in distractors.items()
        for text in (turns.turns[index].reply.text, distractor)
    ]
    # Most utterances are one turn's reference and another's distractor, so the unconditional pairs are deduplicated.
    unconditional_pairs = dict.fromkeys((None, text) for _, text in conditional_pairs)
    pairs: list[tuple[int | None, str]] = [*conditional_pairs, *unconditional_pairs]

    def score_batch(pair_indices: list[int]) -> list[float]:
        examples = [
            {
                "input_ids": empty_input_ids if index is None else turns.build_input_ids(index),
                "labels": turns.build_reply_ids(text),
            }
            for index, text in (pairs[pair_index] for pair_index in pair_indices)
        ]
        return runner.model(**runner.collate_examples(turns, examples), return_logits=False).reply_nll.tolist()

    nll = dict(zip(pairs, runner.map_batches("scoring roles", [0] * len(pairs), score_batch), strict=True))
    pmi = {(index, text): nll[None, text] - nll[index, text] for index, text in conditional_pairs}
    return [
        pmi[index, turn.reply.text] > pmi[index, distractors[index]] if index in distractors else None
        for index, turn in enumerate(turns.turns)
    ]
