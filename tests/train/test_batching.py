import random
from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from lmedr.corpora import Dialogue, Utterance, read_dialogues, read_pairs, turns_of
from lmedr.corpora.encoded import EncodedPairs, EncodedTurns
from lmedr.train.batching import BatchSchedule


def create_schedule(tokenizer, turn_count, pair_count, *sizes):
    encoded = EncodedTurns(turns_of(read_dialogues("sample:train"))[:turn_count], tokenizer)
    return BatchSchedule(encoded, EncodedPairs(read_pairs("sample:pairs")[:pair_count], tokenizer), *sizes, 4, seed=1)


def count_input_rows(batches):
    return Counter(
        tuple(ids[mask > 0].tolist())
        for batch in batches
        for ids, mask in zip(batch["input_ids"], batch["attention_mask"], strict=True)
    )


@pytest.mark.parametrize("seed", range(15))
def test_epoch_covers_examples_once_per_stage(tokenizer, seed):
    rng = random.Random(seed)
    batch_size, nli_batch_size, batches_per_step = rng.randint(2, 9), rng.randint(2, 20), rng.randint(1, 4)
    schedule = create_schedule(
        tokenizer, rng.randint(4, 60), rng.choice([0, rng.randint(4, 60)]), batch_size, nli_batch_size, batches_per_step
    )
    batches = [schedule[index] for index in range(len(schedule))]
    stage_1_batches = [batch for batch in batches if "entailment" in batch]
    stage_2_batches = batches[len(stage_1_batches) :]
    assert len(stage_1_batches) % batches_per_step == len(stage_2_batches) % batches_per_step == 0
    assert not any("entailment" in batch for batch in stage_2_batches)
    for stage_batches, examples, max_size in (
        (stage_1_batches, schedule.pairs, nli_batch_size),
        (stage_2_batches, schedule.turns, batch_size),
    ):
        assert count_input_rows(stage_batches) == Counter(
            tuple(examples.build_example(index)["input_ids"]) for index in range(len(examples))
        )
        assert all(len(batch["labels"]) <= max_size and batch["attention_mask"][:, -1].any() for batch in stage_batches)


@pytest.mark.parametrize("seed", range(3))
def test_dialogue_order_keeps_turns_adjacent(tokenizer, seed):
    turns = random.Random(seed).sample(turns_of(read_dialogues("sample:train")), 60)
    schedule, orders = BatchSchedule(EncodedTurns(turns, tokenizer), None, 7, 1, 2, 0, seed, order="dialogues"), []
    for epoch in range(2):
        schedule.start_epoch(epoch)
        turn_indices = [turn_index for batch in schedule.batches for turn_index in batch]
        orders.append(
            [dialogue for dialogue, _ in groupby(turns[turn_index].dialogue_index for turn_index in turn_indices)]
        )
        assert sorted(turn_indices) == list(range(60)) and len(orders[-1]) == len(set(orders[-1]))
    assert orders[0] != orders[1]


@pytest.mark.parametrize("seed", range(3))
def test_match_batches_balances_step_cost(tokenizer, seed):
    turns = EncodedTurns(turns_of(read_dialogues("sample:train")), tokenizer)
    schedules = [
        BatchSchedule(turns, None, 6, 1, 2, 2, seed, order="windows", match_batches=match) for match in (False, True)
    ]
    assert sorted(map(list, schedules[0].batches)) == sorted(map(list, schedules[1].batches))
    token_counts = [
        [int((schedule[index]["labels"] >= 0).sum()) for index in range(len(schedule))] for schedule in schedules
    ]
    baseline, matched = (np.ptp(np.reshape(counts, (-1, 2)), axis=1).sum() for counts in token_counts)
    assert matched < 0.7 * baseline


@pytest.mark.parametrize("seed", range(12))
def test_windows_partition_turns_into_prefixes(tokenizer, seed):
    rng = random.Random(seed)
    tokenizer.max_history, both_speakers = rng.randint(1, 7), rng.random() < 0.3

    def create_utterance(dialogue_index, position):
        role = ("user", "assistant")[(position + (rng.random() < 0.1 and not both_speakers)) % 2]
        return Utterance(role, f"{dialogue_index} {position}" + " cats" * rng.choice([0, 2, 2, 30]))

    dialogues = [
        Dialogue(
            (),
            tuple(create_utterance(dialogue_index, position) for position in range(rng.randint(4, 40))),
            None,
            both_speakers,
        )
        for dialogue_index in range(6)
    ]
    turns = EncodedTurns(turns_of(dialogues), tokenizer)
    schedule = BatchSchedule(turns, None, rng.randint(1, 24), 1, rng.randint(1, 2), 0, seed, order="windows")
    assert all(map(len, schedule.batches)) and len(schedule) == schedule.steps_per_epoch * schedule.batches_per_step
    assert set(np.concatenate(schedule.batches)) == set(range(len(turns)))
    assert sum(map(len, schedule.batches)) == max(len(turns), len(schedule))

    last_ids_by_window = {}
    for index, (window, start) in enumerate(
        zip(schedule.windows.window_indices, schedule.windows.start_positions, strict=True)
    ):
        ids, previous_ids = turns.build_input_ids(index, start), last_ids_by_window.get(window, [])
        assert ids[: len(previous_ids)] == previous_ids
        query = ids[len(ids) - ids[::-1].index(tokenizer.query_token_id) - 1 :]
        assert turns.build_input_ids(index)[-len(query) :] == query
        last_ids_by_window[window] = ids
    assert tokenizer.max_history == 1 or len(last_ids_by_window) < len(turns)


def test_short_dialogue_is_one_window(tokenizer):
    turns = turns_of(read_dialogues("sample:train"))
    schedule = BatchSchedule(EncodedTurns(turns, tokenizer), None, 10, 1, 1, 0, 0, order="windows")
    assert schedule.windows.window_indices == [turn.dialogue_index for turn in turns] and not any(
        schedule.windows.start_positions
    )
    assert sum(len({turns[turn_index].dialogue_index for turn_index in batch}) for batch in schedule.batches) == 100


def test_in_batch_negatives_cross_dialogues(tokenizer):
    dialogues = [
        Dialogue(
            (),
            tuple(
                Utterance(("user", "assistant")[position % 2], f"{dialogue_index} {position}") for position in range(8)
            ),
        )
        for dialogue_index in range(12)
    ]
    turns = EncodedTurns(turns_of(dialogues), tokenizer)
    batch = BatchSchedule(turns, None, 12, 1, 1, 2, 0, order="windows", distractors_from_batch=True)[0]
    references = tokenizer.decode_replies(batch["labels"].clamp(min=1))
    distractors = [tokenizer.decode_replies(ids.clamp(min=1)) for ids in batch["distractor_ids"]]
    assert all(
        text.split()[0] != reference.split()[0]
        for reference, texts in zip(references, distractors, strict=True)
        for text in texts
    )
    use_counts = Counter(text for texts in distractors for text in texts)
    assert use_counts.keys() == set(references) and use_counts.total() == 24 and max(use_counts.values()) <= 3


def test_mix_stages_interleaves_same_batches(tokenizer):
    baseline = create_schedule(tokenizer, 48, 16, 4, 4, 2)
    mixed = replace(baseline, mix_stages=True)
    is_stage_1 = ["entailment" in mixed[index] for index in range(len(mixed))]
    assert is_stage_1 == ([False] * 6 + [True] * 2) * 2
    assert sorted(map(list, mixed.batches)) == sorted(map(list, baseline.batches))


def test_tiny_corpus_fills_every_batch(tokenizer):
    schedule = create_schedule(tokenizer, 2, 1, 8, 8, 4)
    assert [len(schedule[index]["labels"]) for index in range(len(schedule))] == [1] * 8


def test_distractors_are_deterministic_per_epoch(tokenizer):
    schedule = create_schedule(tokenizer, 40, 0, 40, 1, 1)

    def get_distractors(epoch):
        schedule.start_epoch(epoch)
        return dict(zip(schedule.batches[0].tolist(), schedule[0]["distractor_ids"][..., :6].tolist(), strict=True))

    first, second = get_distractors(0), get_distractors(1)
    assert list(first) != list(second) and sum(first[turn] != second[turn] for turn in first) > 30
    assert list(get_distractors(0).items()) == list(first.items())


@pytest.mark.parametrize("order", ["turns", "windows"])
def test_context_dropout_resamples_each_epoch(tokenizer, order):
    turns = EncodedTurns(turns_of(read_dialogues("sample:train")), tokenizer)
    baseline, with_dropout = (
        BatchSchedule(turns, None, 8, 1, 1, 2, 1, order=order, context_dropout=rate) for rate in (0, 0.25)
    )
    dropped = [set(), set()]
    for epoch in range(2):
        baseline.start_epoch(epoch)
        with_dropout.start_epoch(epoch)
        for index, turn_indices in enumerate(baseline.batches):
            baseline_batch, dropout_batch = baseline[index], with_dropout[index]
            assert dropout_batch["labels"].equal(baseline_batch["labels"])
            for row, turn in enumerate(turn_indices):
                baseline_ids, dropout_ids = (
                    batch["input_ids"][row][batch["attention_mask"][row] > 0]
                    for batch in (baseline_batch, dropout_batch)
                )
                if not dropout_ids.equal(baseline_ids):
                    assert dropout_ids.tolist() == tokenizer.build_input([], [])
                    assert (dropout_batch["distractor_ids"][row] < 0).all()
                    dropped[epoch].add(turn)
        assert len(dropped[epoch]) / len(turns) == pytest.approx(0.25, abs=0.07)
    assert len(dropped[0] & dropped[1]) < len(dropped[0]) / 2
