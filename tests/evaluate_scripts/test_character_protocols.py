import json
from collections import Counter

import pytest
import torch
from helpers import PERSONA, build_user_message, patch_generated_replies, write_jsonl

from lmedr import LmedrForConditionalGeneration
from lmedr.corpora.questions import read_questions, read_ranking_turns
from lmedr.evaluate_scripts.character_protocols import find_top_candidate
from lmedr.runtime.loading import load_model


def build_question(expect, **fields):
    return {"messages": [PERSONA, build_user_message("Any pets?")], "expect": expect, **fields}


@pytest.mark.parametrize(
    ("expect", "correct_reply", "incorrect_reply"),
    [
        (r"\bgoat|n't\b", "Three GOATS.", "A scapegoat."),
        ("45", "It is 45.", "It is 145."),
        ("$3.50", "Only $3.50!", "Only $3x50!"),
        ("colou?r", "A color.", "A collar."),
        (["C++", "Old Meg"], "Ask old meg.", "I like C."),
    ],
)
def test_expect_matches_pattern_or_words(tmp_path, expect, correct_reply, incorrect_reply):
    (question,) = read_questions(write_jsonl(tmp_path / "q.jsonl", [build_question(expect)]))
    assert question.is_answered_by(correct_reply) and not question.is_answered_by(incorrect_reply)


def test_interview_reports_accuracy_by_kind(run_cli, lmedr_directory, tokenizer, tmp_path, monkeypatch):
    patch_generated_replies(monkeypatch, LmedrForConditionalGeneration, tokenizer, ["Yes, I keep goats."])
    rows = [
        build_question("goats", kind="direct"),
        build_question("cats", kind="direct"),
        build_question("goats", forbid="^yes", kind="leading"),
    ]
    path = write_jsonl(
        tmp_path / "q.jsonl", [*rows, build_question("keep"), build_question(None, kind="remark", reference="Nice.")]
    )
    stdout = run_cli("evaluate", lmedr_directory, path, "--protocol", "interview", "--output_dir", tmp_path / "out").out
    report = json.loads((tmp_path / "out" / "metrics.json").read_text())
    assert [report[key] for key in ("right", "right_direct", "right_leading")] == [50, 50, 0]
    assert stdout.count("wrong: Any pets?  ->  Yes, I keep goats.") == len(report["wrong"]) == 2
    assert [report[key] for key in ("turns", "scored_turns", "answered_rightly")] == [5, 4, 2]
    remark = json.loads((tmp_path / "out" / "predictions.jsonl").read_text().splitlines()[-1])
    assert (remark["right"], remark["reference"]) == (None, "Nice.") and "right_remark" not in report


def test_ranking_matches_candidate_loop(run_cli, lmedr_directory, ranking_file, tmp_path):
    run_cli(
        *("evaluate", lmedr_directory, ranking_file, "--protocol", "dnli-ranking"),
        *("--fp32", "--output_dir", tmp_path / "out"),
    )
    report = json.loads((tmp_path / "out" / "metrics.json").read_text())

    model, tokenizer = load_model(str(lmedr_directory))
    top_kind_percentages = Counter()
    for turn in read_ranking_turns(ranking_file):
        assert [message["role"] for message in turn.messages] == ["system", "assistant", "user"]
        outputs = [model(**tokenizer.collate([tokenizer.encode_turn(turn.messages, text)])) for text in turn.candidates]
        top_kind_percentages["", turn.kinds[torch.cat([output.choice_scores[0] for output in outputs]).argmax()]] += 20
        top_kind_percentages[
            "_by_likelihood", turn.kinds[torch.stack([output.lm_loss for output in outputs]).argmin()]
        ] += 20
    for suffix in ("", "_by_likelihood"):
        actual = [report[f"{name}_at_1{suffix}"] for name in ("hits", "contradict", "entail")]
        assert actual == [top_kind_percentages[suffix, kind] for kind in ("label", "neg", "similar")]


def test_reference_loses_ranking_tie():
    assert find_top_candidate(["a", "b"], torch.zeros(2)) == 1


def test_real_question_files_load(data_directory):
    turns = read_ranking_turns(data_directory / "dnli_ranking")
    assert len(turns) == 271 and max(len(turn.candidates) for turn in turns) == 31
    assert set(
        Counter(question.kind for question in read_questions(data_directory / "interview" / "questions.jsonl")).values()
    ) == {24}


def test_interview_rejects_invalid_input(run_failing_cli, lmedr_directory, tmp_path):
    def get_error_line(rows, *flags):
        path = write_jsonl(tmp_path / "q.jsonl", rows)
        return run_failing_cli(
            "evaluate", lmedr_directory, path, "--protocol", "interview", "--output_dir", tmp_path / "out", *flags
        )

    assert "line 2: `expect` is missing" in get_error_line([build_question("a"), build_question(None)])
    assert "not a valid pattern" in get_error_line([build_question("(a")])
    assert "--num_beams does not apply to --protocol interview" in get_error_line(
        [build_question("a")], "--num_beams", 2
    )
