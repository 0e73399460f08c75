"""Single-character fine-tuning: the saved persona, and training on retrieved contexts."""

import io
import json
import shutil

import pytest
import torch
from helpers import PERSONA, build_assistant_message, build_user_message, write_jsonl

import lmedr
from lmedr.app.cli import main
from lmedr.corpora import Dialogue, Utterance, turns_of
from lmedr.models.generation import ReplyGenerator
from lmedr.runtime.loading import load_config_dict, load_model
from lmedr.runtime.shared_base import load_pipelines
from lmedr.train.character import apply_retrieval
from lmedr.train.parsing import parse_train_arguments
from lmedr.train.sample_replies import detect_reply_collapse

FACTS = [f"I own book {index}." for index in range(12)]


def create_dialogues(*personas):
    return [
        {
            "messages": [
                *persona,
                build_user_message(f"Where is book {index}?"),
                build_assistant_message(f"Book {index} is here."),
            ]
        }
        for index in range(4)
        for persona in personas
    ]


@pytest.fixture(scope="module")
def librarian(character_directory, tmp_path_factory):
    """An adapter trained with default hyperparameters, on a character card and dialogues that have no persona."""
    directory = tmp_path_factory.mktemp("librarian")
    (directory / "card.json").write_text(
        json.dumps({"name": "Ann", "description": " ".join(FACTS), "first_mes": "Shh."})
    )
    files = [
        "--train_file",
        write_jsonl(directory / "a.jsonl", create_dialogues([])),
        "--persona_file",
        directory / "card.json",
    ]
    flags = ["--model_name_or_path", character_directory, *files, "--keep_adapter", "--output_dir", directory / "ann"]
    main(["train", *map(str, flags)])
    return directory / "ann"


def test_character_adapter_replays_both_stages(librarian, bart_directory):
    config = load_config_dict(str(librarian))
    assert config["adapter"]["base"] == str(bart_directory) and config["format_version"] == 8
    assert (config["persona"].splitlines(), config["greeting"]) == (["My name is Ann.", *FACTS], "Shh.")
    log = json.loads((librarian / "run.json").read_text())["log"]
    assert {"lm_loss", "check_loss", "erm_loss"} <= {key for entry in log for key in entry}
    for name in ("README.md", "provenance.json"):
        assert "I own book" not in (librarian / name).read_text() and "card.json" not in (librarian / name).read_text()
    assert "whose persona is in `config.json`" in (librarian / "README.md").read_text()


def test_saved_persona_is_default(run_cli, librarian, tmp_path, monkeypatch):
    chat = lmedr.pipeline(str(librarian))
    assert chat("Book 11?")[0]["recalled"][0]["text"] == "I own book 11."
    assert [item["text"] for item in chat([PERSONA, build_user_message("Hi")])[0]["recalled"]] == PERSONA[
        "content"
    ].splitlines()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(b"Book 11?\n")))
    assert "[persona] I own book 11." in run_cli("chat", librarian, "--show_recalled").err

    saved_persona = {"role": "system", "content": chat.model.config.persona}
    scores = []
    for name, persona in (("none", []), ("saved", [saved_persona]), ("other", [PERSONA])):
        run_cli(
            "evaluate",
            librarian,
            write_jsonl(tmp_path / "a.jsonl", create_dialogues(persona)),
            "--output_dir",
            tmp_path / name,
        )
        scores.append(json.loads((tmp_path / name / "metrics.json").read_text())["ppl"])
    assert scores[0] == scores[1] != scores[2]


@pytest.mark.parametrize(
    ("personas", "flags", "expected_persona"),
    [
        ([[PERSONA], []], [], PERSONA["content"]),
        ([[PERSONA]], ["--save_persona", "false"], None),
        ([[PERSONA], [{"role": "system", "content": "I row."}]], [], None),
    ],
)
def test_only_shared_persona_is_saved(run_cli, train_flags, tmp_path, personas, flags, expected_persona):
    train_file = write_jsonl(tmp_path / "a.jsonl", create_dialogues(*personas))
    stderr = run_cli(
        *train_flags, "--train_file", train_file, "--max_steps", 1, *flags, "--output_dir", tmp_path / "out"
    ).err
    config = load_config_dict(str(tmp_path / "out"))
    assert (config["persona"], config["format_version"]) == (expected_persona, 8)
    assert ("persona is saved" in stderr) == ("Goodbye.  ->" in stderr) == bool(expected_persona)


def test_character_recipe_default_conditions(character_directory, cased_character_directory, adapter_directory):
    def parse_learning_rate(*flags):
        return parse_train_arguments(
            [*map(str, flags), "--train_file", "sample:keeper", "--output_dir", "out"]
        ).training.learning_rate

    recipes = {character_directory: "personachat-character", cased_character_directory: "character"}
    rates = [parse_learning_rate("--model_name_or_path", directory) for directory in recipes]
    assert rates == list(map(parse_learning_rate, recipes.values())) and len({*rates, 5e-5}) == 3
    assert (
        parse_learning_rate("--model_name_or_path", adapter_directory)
        == parse_learning_rate("--model_name_or_path", character_directory, "--lora_rank=0")
        == 5e-5
    )


def test_training_retrieval_matches_chat(character_directory):
    model, tokenizer = load_model(str(character_directory))
    reply_generator = ReplyGenerator(model, tokenizer)
    utterances = [Utterance(("user", "assistant")[position % 2], f"I want book {position}.") for position in range(10)]
    turns = turns_of([Dialogue(tuple(FACTS), tuple(utterances)), Dialogue(("I row.",), tuple(utterances))])
    retrieved_turns = apply_retrieval(turns, reply_generator)
    assert [turn.messages for turn in retrieved_turns] == [
        reply_generator.build_context(turn.messages).messages for turn in turns
    ]
    assert [turn.reply for turn in retrieved_turns] == [turn.reply for turn in turns] and retrieved_turns[5:8] == turns[
        5:8
    ]
    assert len({turn.dialogue_index for turn in retrieved_turns}) == 8


@pytest.mark.parametrize(
    ("replies", "expected_reason"),
    [
        (["Aye.", "No, no, not I. Ask the smith, friend.", "Aye!", "Farewell.", "The forge."], None),
        (["Nay, I'm not."] * 3 + ["Aye.", "Hm."], "most are identical"),
        (["Traveller, traveller, traveller.", "Aye.", "Hm."], "repeats a single word"),
        (["...", "Aye.", "Hm."], "contains no words"),
    ],
)
def test_detect_reply_collapse_cases(replies, expected_reason):
    reason = detect_reply_collapse(replies)
    assert reason is None if expected_reason is None else expected_reason in reason


def test_shared_base_matches_standalone_adapters(librarian, character_directory, monkeypatch, tmp_path):
    monkeypatch.setattr("lmedr.runtime.hardware.has_bf16", lambda device: False)
    names = [str(librarian), str(shutil.copytree(character_directory, tmp_path / "other"))]
    shared_pipelines = load_pipelines(names)
    frozen_pointers = [
        {parameter.data_ptr() for parameter in chat.model.parameters() if not parameter.requires_grad}
        for chat in shared_pipelines
    ]
    assert (
        frozen_pointers[0] == frozen_pointers[1]
        and shared_pipelines[0].model.model.shared.weight.data_ptr() in frozen_pointers[1]
    )
    assert shared_pipelines[0].reply_generator.sentence_encoder is shared_pipelines[1].reply_generator.sentence_encoder
    messages, candidates = [PERSONA, build_user_message("Any pets?")], ["Three goats.", "No.", "Book 1 is here."]
    scores = [chat.reply_generator.score_candidates(messages, candidates) for chat in shared_pipelines]
    for name, chat, shared_scores in zip(names, shared_pipelines, scores, strict=True):
        standalone = lmedr.pipeline(name)
        torch.testing.assert_close(
            shared_scores, standalone.reply_generator.score_candidates(messages, candidates), atol=1e-3, rtol=1e-3
        )
        assert chat(messages, decoding="beam") == standalone(messages, decoding="beam")
    assert not torch.allclose(*scores, atol=2e-3)
