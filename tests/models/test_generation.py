"""Tests of the contradiction classifier, candidate scores and the decoding settings saved with a model."""

import io
import json

import pytest
import torch
from helpers import (
    PERSONA,
    assert_tensors_close,
    build_assistant_message,
    build_tiny_lmedr,
    build_user_message,
    patch_generated_replies,
    run_python,
)
from torch.nn import functional as F

import lmedr
from lmedr.app.chat import Character
from lmedr.models.generation import ReplyGenerator
from lmedr.models.reranking import compute_mbr_utilities
from lmedr.models.tokenization_utils import build_system_message
from lmedr.train.checkpoints.run_directory import RunDirectory

MESSAGES = [
    PERSONA,
    build_user_message("Hi!"),
    build_assistant_message("I live in Oslo. And you?"),
    build_user_message("Any pets?"),
]
CANDIDATES = ["I keep three goats.", "I keep two cats, and they run the house.", "No."]


@pytest.fixture
def model(bart_directory, tokenizer):
    return build_tiny_lmedr(
        bart_directory, tokenizer, use_check_head=True, one_pass_encoder=True, pmi_weight=0.3, consistency_weight=2.0
    )


def encode_pair(tokenizer, premises, hypothesis, **fields):
    (labels,) = map(tokenizer.build_reply, tokenizer.encode_sentences([hypothesis]))
    return {"input_ids": tokenizer.build_premise(*tokenizer.encode_sentences(premises)), "labels": labels, **fields}


def test_stage_1_losses_by_nli_label(model, tokenizer):
    pairs = [
        encode_pair(tokenizer, ["I row."], text, nli_label=nli_label)
        for text, nli_label in zip(CANDIDATES, (0, 1, -1), strict=True)
    ]
    output = model(**tokenizer.collate(pairs), entailment=True)
    assert_tensors_close(
        output.erm_loss,
        model(**tokenizer.collate([encode_pair(tokenizer, ["I row."], CANDIDATES[1])]), entailment=True).erm_loss,
    )
    probabilities = output.contradiction_scores[:, 0].sigmoid()
    assert_tensors_close(
        output.losses["check"],
        -((1 - probabilities[0]).log() + (1 - probabilities[1]).log() + probabilities[2].log()) / 3,
    )
    assert model(**tokenizer.collate(pairs[:1]), entailment=True).erm_loss == 0


def test_rank_score_matches_formula(model, tokenizer):
    fit_scores, contradiction_scores = [], []
    for text in CANDIDATES:
        with_context, without_context = (
            model(**tokenizer.collate([tokenizer.encode_turn(chat, text)])) for chat in (MESSAGES, [])
        )
        fit_scores.append(
            with_context.choice_scores[0, 0] + 0.3 * (without_context.reply_nll - with_context.reply_nll)[0]
        )
        premises = [*PERSONA["content"].splitlines(), "I live in Oslo."]
        contradiction_scores.append(
            model(**tokenizer.collate([encode_pair(tokenizer, premises, text)]), entailment=True).contradiction_scores[
                0, 0
            ]
        )
    generator, fit_scores = ReplyGenerator(model, tokenizer), torch.stack(fit_scores)
    assert_tensors_close(generator.score_candidates(MESSAGES, CANDIDATES, check=False), fit_scores)
    assert_tensors_close(
        generator.score_candidates(MESSAGES, CANDIDATES),
        fit_scores + 2 * F.logsigmoid(-torch.stack(contradiction_scores)),
    )


def test_classifier_rejects_learned_contradiction(model, tokenizer, monkeypatch):
    candidates = ["I keep two cats.", "I keep two cats.", "I keep two cats too.", "I keep goats."]
    facts = PERSONA["content"].splitlines()
    batch = tokenizer.collate(
        [encode_pair(tokenizer, facts, text, nli_label=-1 if "cats" in text else 1) for text in candidates]
    )
    optimizer = torch.optim.Adam(model.check_head.parameters(), 0.1)
    for _ in range(150):
        model(**batch, entailment=True).losses["check"].backward()
        optimizer.step()
        optimizer.zero_grad()
    model.config.update({"score_weight": 0.3, "pmi_weight": 0.0})
    model.choice_head.layer.weight.data.zero_()
    patch_generated_replies(monkeypatch, model, tokenizer, candidates)
    replies = [
        ReplyGenerator(model, tokenizer).generate_replies([MESSAGES[:2]], "rerank", check=check)[0][0].text
        for check in (False, None)
    ]
    assert replies == ["I keep two cats.", "I keep goats."]

    (result,) = lmedr.PersonaChatPipeline(model, tokenizer, device="cpu")(
        MESSAGES[:2], decoding="rerank", return_rejected=True
    )
    assert [rejection["reply"] for rejection in result["rejected"]] == candidates[1:3]
    for rejection in result["rejected"]:
        per_fact_batch = tokenizer.collate([encode_pair(tokenizer, [fact], rejection["reply"]) for fact in facts])
        assert rejection["contradicts"] == facts[model(**per_fact_batch, entailment=True).contradiction_scores.argmax()]


@pytest.mark.parametrize("weight", [0.1, 1.0, 30.0])
def test_incremental_check_matches_full_check(model, tokenizer, monkeypatch, weight):
    candidates = [
        f"I keep {count} {kind}." for count in ("no", "two", "three") for kind in ("goats", "cats", "hens", "bees")
    ]
    model.config.update({"consistency_weight": weight, "pmi_weight": 0.0})
    patch_generated_replies(monkeypatch, model, tokenizer, candidates)
    generator, conversations = (
        ReplyGenerator(model, tokenizer),
        [MESSAGES, MESSAGES[:2], [build_user_message("Any pets?")]],
    )
    expected = []
    for chat in conversations:
        choice_scores = generator.score_candidates(chat, candidates, check=False)
        scores = (
            choice_scores / choice_scores.std(correction=0)
            + generator.score_candidates(chat, candidates)
            - choice_scores
        )
        expected.append(candidates[(compute_mbr_utilities(candidates) + 0.05 * scores).argmax()])
    assert [reply.text for (reply,) in generator.generate_replies(conversations, "rerank")] == expected


def test_character_recipe_log_and_card(character_directory):
    log = RunDirectory(character_directory).read_record()["log"]
    assert log[0].keys() >= {"lm_loss", "erm_loss", "check_loss", "turns_per_second"}
    assert (
        "24 turns of lmedr's synthetic data, generated from model-written"
        in (character_directory / "README.md").read_text()
    )
    assert json.loads((character_directory / "config.json").read_text())["format_version"] == 8


def test_pipeline_chat_and_interview_agree(run_cli, character_directory, tmp_path, monkeypatch):
    facts = [f"I own book {number}." for number in range(9)]
    messages = [build_system_message(facts), build_user_message("Any pets?")]
    chat = lmedr.pipeline(str(character_directory))
    torch.manual_seed(0)
    (result,) = chat(messages)
    reply = result["generated_text"][-1]["content"]
    assert len(result["recalled"]) == 4 and reply != chat(messages, num_beams=2)[0]["generated_text"][-1]["content"]

    (tmp_path / "facts.txt").write_text("\r\n".join(facts), "utf-8-sig")
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Any pets?\n")))
    output = run_cli(
        "chat", character_directory, "--persona_file", tmp_path / "facts.txt", "--seed", 0, "--show_recalled"
    )
    assert output.out.strip() == reply and f"[persona] {result['recalled'][0]['text']}" in output.err

    (tmp_path / "q.jsonl").write_text(json.dumps({"messages": messages, "expect": "goats"}))
    run_cli(
        *("evaluate", character_directory, tmp_path / "q.jsonl"),
        *("--protocol", "interview", "--output_dir", tmp_path / "out"),
    )
    assert json.loads((tmp_path / "out" / "predictions.jsonl").read_text())["reply"] == reply


def test_default_decoding_without_saved_setting(lmedr_directory):
    assert lmedr.pipeline(str(lmedr_directory)).reply_generator.get_default_decoding({}) == "beam"
    assert Character(lmedr.pipeline(str(lmedr_directory))).options["decoding"] == "rerank"


def test_export_runs_without_lmedr(run_cli, character_directory, tmp_path):
    run_cli("export", character_directory, tmp_path / "model")
    code = """
import json, sys
sys.modules.update(dict.fromkeys(["lmedr", "peft", "datasets"]))
from transformers import pipeline
chat = pipeline("persona-chat", model=sys.argv[1], trust_remote_code=True)
persona = " ".join(f"I own book {n}." for n in range(30))
messages = [{"role": "system", "content": persona}, {"role": "user", "content": "Book 17?"}]
scores = [chat(messages, candidates=["Yes.", "I have no book."], check=check)[0]["score"] for check in (True, False)]
print(json.dumps([chat(messages)[0]["recalled"][0]["text"], scores[0] != scores[1]]))
"""
    assert json.loads(run_python(code, tmp_path / "model", cwd=tmp_path)) == ["I own book 17.", True]
