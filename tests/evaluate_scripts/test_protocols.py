import gzip
import json
import shutil

import pytest
from helpers import PERSONA, build_assistant_message, build_user_message, write_jsonl

requires_java = pytest.mark.skipif(shutil.which("java") is None, reason="the AVSD scorer needs Java")


@pytest.mark.parametrize(
    ("personas", "expected"),
    [("original", (21.99, 0.01561, 2.47, 13.82)), ("revised", (19.54, 0.00866, 2.51, 12.68))],
)
def test_published_convai2_scores_match_paper(run_cli, data_directory, personas, expected):
    files = (
        data_directory / f"published/lmedr_convai2_{personas}.txt",
        data_directory / f"convai2/valid_self_{personas}.txt.gz",
    )
    report = json.loads(run_cli("score", *files, "--protocol", "convai2").out)
    digits = {"f1": 2, "bleu_4": 5, "dist_1": 2, "dist_2": 2}
    assert tuple(round(report[name], digit_count) for name, digit_count in digits.items()) == expected
    assert all(low < report[name] < high for name, (low, high) in report["intervals"].items())


@requires_java
def test_published_avsd_scores_match_paper(run_cli, data_directory, tmp_path):
    answers = json.loads(gzip.decompress((data_directory / "published/lmedr_avsd.json.gz").read_bytes()))
    path = write_jsonl(tmp_path / "answers.json", [{"dialogs": answers["dialogs"][::-1]}])
    report = json.loads(
        run_cli("score", path, data_directory / "avsd/test_set4DSTC7-AVSD_multiref.json.gz", "--protocol", "avsd").out
    )
    names = "bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "rouge_l", "cider"
    assert [round(report[name], 3) for name in names] == [0.801, 0.680, 0.576, 0.488, 0.316, 0.631, 1.403]


@pytest.fixture
def corpus(tmp_path):
    conversations = [[PERSONA, build_user_message("?"), build_assistant_message(text)] for text in ("x y", "x z", "w")]
    return write_jsonl(tmp_path / "data.jsonl", [{"messages": messages} for messages in conversations])


@pytest.mark.parametrize(
    "content",
    [
        "x y\n\nw",
        "\ufeffx y\r\n\r\nw\r\n\r\n",
        '{"reply": "x y"}\n{"reply": ""}\n\n{"reply": "w"}',
        '["x y", "", "w"]',
        "".join(json.dumps({"dialogue": n, "position": 1, "reply": ["x y", "", "w"][n]}) + "\n" for n in (2, 0, 1)),
    ],
)
def test_prediction_formats_align_with_turns(run_cli, corpus, tmp_path, content):
    (path := tmp_path / "replies").write_bytes(content.encode())
    assert json.loads(run_cli("score", path, corpus).out)["f1"] == pytest.approx(200 / 3)
    assert json.loads(run_cli("score", path, corpus, "--max_turns", 2).out)["f1"] == 50


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x\ny", "has 2 replies for 3 turns"),
        ("x\n\ny\nz", "has 4 replies for 3 turns"),
        ('{"dialogue": 9, "position": 1, "reply": "x"}', "is not in the data"),
        ('{"dialogue": 0, "position": 1, "reply": "x"}\n' * 2, "answered twice"),
        ('{"reply": "x", "reference": "other"}\n' * 3, "reply 1 has a different reference"),
    ],
)
def test_mismatched_predictions_are_rejected(run_failing_cli, corpus, tmp_path, content, message):
    (path := tmp_path / "replies").write_text(content)
    assert message in run_failing_cli("score", path, corpus)


def test_score_with_judge_and_comparison(run_cli, corpus, tmp_path, build_constant_classifier):
    (reference_replies := tmp_path / "gold").write_text(run_cli("data", corpus, "--replies").out)
    (baseline_replies := tmp_path / "poor").write_text("q\nq\nq")
    classifier_path = build_constant_classifier("entailment", "neutral", "contradiction")
    report = json.loads(
        run_cli("score", reference_replies, corpus, "--compare", baseline_replies, "--judge", classifier_path).out
    )
    assert (report["c_score"], report["contradiction_rate"], report["judge"]) == (200, 0, classifier_path.name)
    assert report["comparison"]["f1"]["difference"] == 100 and report["comparison"]["f1"]["differ"]
    assert not report["comparison"]["c_score"]["differ"]


@pytest.fixture
def avsd_files(tmp_path):
    """The paths of a test set of two videos and of its reference file."""
    exchanges = [{"question": "who ?", "answer": "a man ."}, {"question": "and ?", "answer": "__UNDISCLOSED__"}]
    videos = [
        {"image_id": name, "summary": "he sits .", "dialog": exchanges[start:]} for name, start in (("A", 0), ("B", 1))
    ]
    references = {
        "images": [{"name": "B_0", "id": 1}, {"name": "A_1", "id": 2}],
        "annotations": [{"image_id": n, "caption": text} for n in (1, 2) for text in ("he sits down", f"video {n}")],
    }
    return write_jsonl(tmp_path / "test.json", [{"dialogs": videos}]), write_jsonl(tmp_path / "refs.json", [references])


@requires_java
def test_avsd_answers_use_challenge_format(run_cli, lmedr_directory, avsd_files, tmp_path):
    run_cli("evaluate", lmedr_directory, avsd_files[0], "--references", avsd_files[1], "--output_dir", tmp_path)
    report, answers = (json.loads((tmp_path / name).read_text()) for name in ("metrics.json", "answers.json"))
    assert [(dialog["image_id"], len(dialog["dialog"])) for dialog in answers["dialogs"]] == [("A", 2), ("B", 1)]
    assert report["turns"] == 2 and "cider" in report and "ppl" not in report
    assert "UNDISCLOSED" not in json.dumps(answers) + (tmp_path / "predictions.jsonl").read_text()


def test_undisclosed_answers_are_not_scored(run_cli, run_failing_cli, lmedr_directory, avsd_files, tmp_path):
    assert "nothing is scored" in run_cli("evaluate", lmedr_directory, avsd_files[0], "--output_dir", tmp_path).err
    assert json.loads((tmp_path / "metrics.json").read_text())["intervals"] == {}
    assert "six-reference file" in run_failing_cli(
        "score", tmp_path / "answers.json", avsd_files[0], "--protocol", "avsd"
    )


@requires_java
def test_missing_avsd_answer_is_rejected(run_failing_cli, avsd_files, tmp_path):
    path = write_jsonl(tmp_path / "a.json", [{"dialogs": [{"image_id": "A", "dialog": [{"answer": "x"}]}]}])
    assert "has no reply for B" in run_failing_cli("score", path, avsd_files[1], "--protocol", "avsd")


def test_missing_java_error_names_remedy(run_failing_cli, avsd_files, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert "apt-get install default-jre-headless" in run_failing_cli("score", *avsd_files, "--protocol", "avsd")
