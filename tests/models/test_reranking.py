import pytest
import torch
from helpers import PERSONA, build_assistant_message, build_user_message, patch_generated_replies

from lmedr.models.generation import ReplyGenerator
from lmedr.models.reranking import (
    CandidateRanking,
    compute_mbr_utilities,
    find_near_duplicates,
    find_repeated_candidates,
)

REPLIES = ["i love my goats", "i love my cats", "i love my cats too", "pizza"]


def select_best(*arguments):
    return CandidateRanking(*arguments).best_candidate


def test_mbr_utility_is_mean_f1():
    assert compute_mbr_utilities(REPLIES).tolist() == pytest.approx(
        [(3 / 4 + 6 / 9) / 3, (3 / 4 + 8 / 9) / 3, (6 / 9 + 8 / 9) / 3, 0]
    )


def test_mbr_utility_counts_duplicates():
    assert compute_mbr_utilities(["a b", "c", "a b", "a"]).tolist() == pytest.approx(
        [(1 + 2 / 3) / 3, 0, (1 + 2 / 3) / 3, 4 / 9]
    )


def test_ranking_demotes_filtered_candidates():
    utilities = compute_mbr_utilities(REPLIES)
    assert select_best(REPLIES, utilities) == "i love my cats"
    assert select_best(REPLIES, utilities, find_near_duplicates(REPLIES, ["I love my cats!"])) == "i love my goats"
    assert select_best(REPLIES, utilities, [True, True, True, False]) == "pizza"
    assert select_best(["", "", "hm"], torch.tensor([9.0, 9.0, 0.0])) == "hm"


def test_repeats_allowed_limits_repetition():
    recent_messages = [
        build_user_message("Any pets?"),
        build_assistant_message("I keep three goats."),
        build_user_message("What do you keep?"),
    ]
    candidates = [
        "i keep three goats .",
        "yes , i keep three goats",
        "i keep three goats",
        "what do you keep ?",
        "pizza",
    ]
    past_replies = ["I keep three goats."]
    assert find_repeated_candidates(candidates, recent_messages, past_replies, repeats_allowed=0) == [
        True,
        True,
        True,
        True,
        False,
    ]
    assert find_repeated_candidates(candidates, recent_messages, past_replies, repeats_allowed=1) == [
        False,
        False,
        False,
        True,
        False,
    ]
    assert find_repeated_candidates(candidates, recent_messages, past_replies * 2, repeats_allowed=1) == [
        True,
        False,
        True,
        True,
        False,
    ]
    assert find_repeated_candidates(candidates[2:], recent_messages, past_replies, repeats_allowed=1) == [
        True,
        True,
        False,
    ]


def test_first_filter_takes_precedence():
    assert select_best(["yes", "no"], torch.zeros(2), [False, True], [True, False]) == "yes"


def test_choice_head_breaks_ties(model, tokenizer, monkeypatch):
    patch_generated_replies(monkeypatch, model, tokenizer, ["cats", "goats"])
    selected_replies = set()
    for _ in range(2):
        selected_replies.add(
            ReplyGenerator(model, tokenizer)
            .generate_replies([[build_user_message("Hi")]], "rerank", num_candidates=2)[0][0]
            .text
        )
        model.choice_head.layer.weight.data.neg_()
    assert selected_replies == {"cats", "goats"}


def test_filters_apply_per_conversation(model, tokenizer, monkeypatch):
    patch_generated_replies(monkeypatch, model, tokenizer, REPLIES)

    class StubNliClassifier:
        def predict_nli_labels(self, replies, personas):
            pairs = zip(replies, personas, strict=True)
            return [[-("cats" in reply and "goats" in fact) for fact in persona] for reply, persona in pairs]

    conversations = [
        [PERSONA, build_user_message("Hi")],
        [
            build_assistant_message("i love my goats"),
            build_assistant_message("i love my cats"),
            build_user_message("Hi"),
        ],
    ]
    replies = ReplyGenerator(model, tokenizer).generate_replies(
        conversations, "rerank", judge=StubNliClassifier(), num_candidates=4
    )
    assert [reply.text for (reply,) in replies] == ["i love my goats", "pizza"]
