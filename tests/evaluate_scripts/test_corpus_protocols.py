import json
import math
import random
from unittest.mock import Mock

import pytest
import torch
from helpers import build_wide_lmedr, patch_generated_replies, write_jsonl

from lmedr import LmedrForConditionalGeneration
from lmedr.corpora import read_dialogues, turns_of
from lmedr.corpora.encoded import EncodedTurns
from lmedr.evaluate_scripts.corpus_protocols import CorpusEvaluator
from lmedr.families.memory_inspection import inspect_memories
from lmedr.models.int8 import supports_int8
from lmedr.runtime.inference import InferenceRunner
from lmedr.runtime.loading import load_model


def write_candidate_dialogues(path, seed):
    """Write two dialogues whose candidates are shuffled by `seed`."""
    rows = [dialogue.to_json() for dialogue in read_dialogues("sample:valid")[:2]]
    for message in (message for row in rows for message in row["messages"] if message["role"] == "assistant"):
        message["candidates"] = random.Random(seed).sample([message["content"], "I love tacos.", "No."], 3)
    return write_jsonl(path, rows)


def run_evaluation(cli, model, data, output_directory, *flags):
    cli("evaluate", model, data, "--output_dir", output_directory, "--overwrite_output_dir", *flags)
    return json.loads((output_directory / "metrics.json").read_text()), [
        json.loads(line) for line in (output_directory / "predictions.jsonl").open()
    ]


def test_batched_evaluation_matches_turn_loop(run_cli, lmedr_directory, tmp_path):
    data = write_candidate_dialogues(tmp_path / "data.jsonl", 0)
    report, predictions = run_evaluation(run_cli, lmedr_directory, data, tmp_path, "--batch_size", 3, "--fp32")
    model, tokenizer = load_model(str(lmedr_directory))
    nll, token_count, hits = 0, 0, []
    for turn, prediction in zip(turns_of(read_dialogues(data)), predictions, strict=True):
        example = tokenizer.encode_turn(turn.messages, turn.reply.text, turn.reply.distractors)
        output = model(**tokenizer.collate([example]))
        nll += torch.nn.functional.cross_entropy(
            output.logits[0], torch.tensor(example["labels"]), reduction="sum"
        ).item()
        token_count += len(example["labels"])
        hits.append(output.choice_scores[0].argmax().item() == 0)
        assert [prediction["reply"]] == tokenizer.decode_replies(model.generate(torch.tensor([example["input_ids"]])))
    assert report["ppl"] == pytest.approx(math.exp(nll / token_count), rel=1e-4)
    assert [prediction["hit"] for prediction in predictions] == hits and report["hits_at_1"] == 100 * sum(hits) / 8
    assert json.loads(run_cli("score", tmp_path / "predictions.jsonl", data).out).items() <= report.items()


@pytest.mark.skipif(not supports_int8(torch.device("cpu")), reason="requires an x86 CPU")
def test_int8_evaluation_approximates_fp32(run_cli, bart_directory, tokenizer, tmp_path):
    build_wide_lmedr(bart_directory, tokenizer).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")
    data = write_candidate_dialogues(tmp_path / "data.jsonl", 0)
    int8, fp32 = (
        run_evaluation(run_cli, tmp_path / "model", data, tmp_path / "out", flag)[0] for flag in ("--int8", "--fp32")
    )
    assert int8["hardware"].endswith("int8")
    assert int8["ppl"] != fp32["ppl"] and int8["ppl"] == pytest.approx(fp32["ppl"], rel=0.01)


def test_int8_requires_supported_device(run_failing_cli, lmedr_directory, tmp_path, monkeypatch):
    monkeypatch.setattr("lmedr.evaluate_scripts.corpus_protocols.supports_int8", lambda device: False)
    command = ["evaluate", lmedr_directory, "sample:valid", "--int8", "--output_dir", tmp_path]
    assert "--int8 requires an x86 CPU" in run_failing_cli(*command)


def test_candidate_order_is_irrelevant(run_cli, lmedr_directory, tmp_path):
    first, second = (
        run_evaluation(run_cli, lmedr_directory, write_candidate_dialogues(tmp_path / "d", seed), tmp_path)[1]
        for seed in (0, 1)
    )
    assert first == second


def test_tied_scores_are_misses(model, tokenizer):
    model.choice_head.layer.weight.data.zero_()
    turns = EncodedTurns(turns_of(read_dialogues("sample:valid"))[:8], tokenizer)
    assert [score.hit for score in InferenceRunner(model).score_turns(turns)] == [False] * 8


def test_rerank_seed_and_judge_conflict(run_cli, run_failing_cli, lmedr_directory, tmp_path, build_constant_classifier):
    classifier_path = build_constant_classifier("neutral", "entailment", "contradiction")
    flags = ["--max_turns", 4, "--decoding", "rerank", "--rerank_judge", classifier_path]
    first, repeated, other = (
        run_evaluation(run_cli, lmedr_directory, "sample:valid", tmp_path, *flags, "--seed", seed) for seed in (0, 0, 1)
    )
    assert first[1] == repeated[1] != other[1] and first[0]["rerank_judge"] == classifier_path.name
    assert "cannot also score" in run_failing_cli(
        "evaluate", lmedr_directory, "sample:valid", "--output_dir", tmp_path, *flags, "--judge", classifier_path
    )


def test_rerank_and_scoring_classifiers_apply(
    run_cli, lmedr_directory, tokenizer, keyword_classifier_directory, tmp_path, monkeypatch
):
    replies = ["I have two cats.", "I have three cats.", "I have goats."]
    patch_generated_replies(monkeypatch, LmedrForConditionalGeneration, tokenizer, replies)
    flags = ["--max_turns", 2, "--decoding", "rerank", "--num_candidates", 3]
    _, reranked_rows = run_evaluation(
        *(run_cli, lmedr_directory, "sample:valid", tmp_path / "reranked", *flags),
        *("--rerank_judge", keyword_classifier_directory),
    )
    assert [row["reply"] for row in reranked_rows] == ["I have goats."] * 2 and "contradicts" not in reranked_rows[0]
    _, baseline_rows = run_evaluation(run_cli, lmedr_directory, "sample:valid", tmp_path / "baseline", *flags)
    assert any("cats" in row["reply"] for row in baseline_rows)

    patch_generated_replies(monkeypatch, LmedrForConditionalGeneration, tokenizer, [*replies[:2], "I have four cats."])
    report, scored_rows = run_evaluation(
        run_cli, lmedr_directory, "sample:valid", tmp_path / "scored", *flags, "--judge", keyword_classifier_directory
    )
    dialogue = read_dialogues("sample:valid")[0]
    assert [row["query"] for row in scored_rows] == [dialogue.utterances[0].text, dialogue.utterances[2].text]
    assert scored_rows[0]["contradicts"] == scored_rows[0]["persona"] == list(dialogue.persona)
    assert report["contradiction_rate"] == 100


def test_inspection_detects_collapsed_memory(model, tokenizer):
    model.model.encoder.entailment_memory.head.layer.weight.data.zero_()
    turns = EncodedTurns(turns_of(read_dialogues("sample:valid"))[:12], tokenizer)
    inspection = inspect_memories(InferenceRunner(model, 5, bf16=False), turns)
    relative_ppl_changes = {
        name: abs(change["ppl"]["difference"]) / inspection["intact"]["ppl"]
        for name, change in inspection["changes"].items()
    }
    assert (
        relative_ppl_changes["entailment swapped"]
        < 1e-5
        < min(relative_ppl_changes["entailment zeroed"], relative_ppl_changes["discourse swapped"])
    )
    assert (
        inspection["memories"]["entailment"]["information"] < 1e-5 < inspection["memories"]["discourse"]["information"]
    )


def test_inspect_writes_plots(run_cli, lmedr_directory, tmp_path):
    run_cli("inspect", lmedr_directory, "sample:valid", "--max_turns", 8, "--output_dir", tmp_path)
    assert all(
        (tmp_path / f"{name}.png").read_bytes().startswith(b"\x89PNG") for name in ("slots", "cosines", "changes")
    )


def test_predictions_survive_scoring_failure(lmedr_directory, tmp_path, monkeypatch):
    evaluator = CorpusEvaluator("sample:valid", max_turns=2)
    monkeypatch.setattr(evaluator.task, "compute_statistics", Mock(side_effect=RuntimeError))
    with pytest.raises(RuntimeError):
        evaluator.evaluate_model(str(lmedr_directory), tmp_path)
    assert len((tmp_path / "predictions.jsonl").read_text().splitlines()) == 2
    assert not (tmp_path / "metrics.json").exists()
