import json

import pytest
from helpers import assert_same_weights, interrupt_at_call, write_jsonl

from lmedr.models.nli_classifier import NliClassifier
from lmedr.train.checkpoints.trainer import ResumableTrainer


def test_classifier_learns_nli_labels(run_cli, bert_directory, tmp_path):
    labels = {"cats": "positive", "piano": "neutral", "Lisbon": "negative"}
    rows = [{"sentence1": "I have", "sentence2": word, "label": label} for word, label in labels.items()]
    train_file = write_jsonl(tmp_path / "pairs.jsonl", rows * 40)
    eval_file = write_jsonl(tmp_path / "dev.jsonl", [*rows, rows[0] | {"label": "negative"}])
    flags = [
        *("--model_name_or_path", bert_directory, "--learning_rate", 1e-3),
        *("--batch_size", 12, "--num_train_epochs", 40),
    ]
    stdout = run_cli(
        "judge", "--train_file", train_file, "--eval_file", eval_file, "--output_dir", tmp_path / "judge", *flags
    ).out
    assert json.loads(stdout)["accuracy"] == 75
    assert NliClassifier(str(tmp_path / "judge")).predict_nli_labels(["I have"], [list(labels)]) == [[1, 0, -1]]


def test_missing_nli_label_rejected(run_failing_cli, tmp_path):
    assert "no pair is labeled contradiction" in run_failing_cli(
        "judge", "--train_file", "sample:pairs", "--output_dir", tmp_path
    )


def test_classifier_training_resumes_exactly(run_cli, bert_directory, tmp_path, monkeypatch):
    labels = ["positive", "neutral", "negative"]
    rows = [
        {"premise": "I have" + " cats" * (index % 7), "hypothesis": str(index), "label": labels[index % 3]}
        for index in range(24)
    ]
    flags = ["judge", "--model_name_or_path", bert_directory, "--batch_size", 4, "--learning_rate", 3e-3]
    flags += ["--train_file", write_jsonl(tmp_path / "pairs.jsonl", rows), "--output_dir"]
    run_cli(*flags, tmp_path / "uninterrupted")
    with interrupt_at_call(monkeypatch, ResumableTrainer, "training_step", 8), pytest.raises(SystemExit):
        run_cli(*flags, tmp_path / "resumed")
    assert "checkpoint-8" in run_cli(*flags, tmp_path / "resumed").err
    assert_same_weights(tmp_path / "resumed", tmp_path / "uninterrupted")
