import json
import random
from itertools import pairwise

import pytest
from helpers import write_dailydialog
from nltk.translate.bleu_score import corpus_bleu

from lmedr.evaluate_scripts.metrics.bootstrap import compute_metric_values
from lmedr.evaluate_scripts.metrics.dailydialog import compute_dailydialog_statistics
from lmedr.evaluate_scripts.modules import DailyDialog


def compute_metrics(replies, references):
    return compute_metric_values(compute_dailydialog_statistics(replies, [[reference] for reference in references]))


@pytest.mark.parametrize("seed", range(4))
def test_bleu_and_dist_match_definitions(seed):
    rng = random.Random(seed)
    replies, references = ([rng.choices("abc.", k=rng.randint(4, 12)) for _ in range(40)] for _ in range(2))
    actual = compute_metrics([*map(" ".join, replies)], [*map(" ".join, references)])
    for n in range(1, 5):
        assert actual[f"bleu_{n}"] == pytest.approx(
            100 * corpus_bleu([[reference] for reference in references], replies, [1 / n] * n)
        )
    short_replies = [rng.choices("abcdefg", k=rng.randint(0, 3)) for _ in range(40)]
    actual, words = (
        compute_metrics([*map(" ".join, short_replies)], ["a"] * 40),
        [word for reply in short_replies for word in reply],
    )
    assert actual["dist_1"] == pytest.approx(100 * len(set(words)) / len(words))
    assert actual["dist_2"] == pytest.approx(100 * len(set(pairwise(words))) / (len(words) - 1))
    assert actual["length"] == len(words) / 40


def test_rouge_2_and_unsmoothed_bleu():
    actual = compute_metrics(["the cat sat", "no"], ["the cat ran off", "no"])
    assert actual["rouge_2"] == pytest.approx(100 * (2 * (1 / 2) * (1 / 3) / (1 / 2 + 1 / 3) + 0) / 2)
    assert actual["bleu_3"] == 0


def test_normalization_and_first_reference():
    actual = DailyDialog().compute(predictions=["i'm well-fed, ok?"], references=[["I ’ m well - fed , OK ?", "no"]])
    assert (actual["bleu_4"], actual["rouge_2"], actual["length"]) == (100, 100, 9)
    assert DailyDialog().compute(predictions=["yes"], references=[["no", "yes"]])["bleu_1"] == 0


def test_unseen_excludes_training_turns(run_cli, tmp_path):
    train_path = write_dailydialog(tmp_path / "mine.txt", [["Well .", "How are you ?", "I ’ m fine ."]])
    test_path = write_dailydialog(
        tmp_path / "held.txt", [["how are you", "I'm fine !", "Good ."], ["Hi .", "I'm fine ."]]
    )
    (replies := tmp_path / "replies.txt").write_text("I'm fine !\nno\nno\n")
    report = json.loads(run_cli("score", replies, test_path, "--train_file", train_path, "--compare", replies).out)
    assert (report["protocol"], report["turns"], report["unseen"]["turns"]) == ("dailydialog", 3, 2)
    assert report["bleu_1"] > 0 and report["unseen"]["bleu_1"] == 0
    assert report["unseen"]["comparison"]["length"]["difference"] == 0
    assert "add --train_file" in run_cli("score", replies, test_path).err
    assert json.loads(run_cli("score", replies, test_path, "--train_file", test_path).out)["unseen"]["turns"] == 0


def test_real_test_set_overlap_and_length(run_cli, data_directory, tmp_path):
    test_path = data_directory / "dailydialog" / "test.zip"
    (human_replies := tmp_path / "human.txt").write_text(run_cli("data", test_path, "--replies").out, "utf-8")
    report = json.loads(run_cli("score", human_replies, test_path, "--protocol", "dailydialog").out)
    assert report["turns"] - report["unseen"]["turns"] == 1622
    assert report["length"] == pytest.approx(12.284 + 2.816, abs=0.1)


def test_avsd_uses_first_reference(run_cli, tmp_path):
    annotations = [{"image_id": 1, "caption": caption} for caption in ("a man walks", "no")]
    (references := tmp_path / "references.json").write_text(
        json.dumps({"images": [{"id": 1, "name": "V_0"}], "annotations": annotations})
    )
    (answers := tmp_path / "answers.json").write_text(
        json.dumps({"dialogs": [{"image_id": "V", "dialog": [{"question": "who ?", "answer": "no man walks"}]}]})
    )
    report = json.loads(run_cli("score", answers, references, "--protocol", "dailydialog").out)
    assert report["bleu_1"] == pytest.approx(200 / 3)
