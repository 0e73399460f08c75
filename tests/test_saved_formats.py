"""Models and runs saved by earlier releases still load, reproduce their scores, and resume."""

import json
import tarfile

import pytest
import torch
from helpers import ROOT, assert_same_weights

import lmedr
from lmedr.models import packed_batches

# Each run, and the commit that wrote its archive.
ARCHIVES = {
    **dict.fromkeys(["lmedr", "lmedr-memory", "rorepo"], "1ff2a40"),
    **dict.fromkeys(["adapter", "character"], "b6389e8"),
    "persona": "950473c",
    "rorepo-soap": "cfd7cdb",
    "rorepo-guided": "c26467e",
    "last-query": "c7f30e3",
}
RUNS = list(ARCHIVES)


@pytest.fixture
def flags(run, tmp_path, monkeypatch):
    """Extract the archive of `run` into the working directory, and return the training flags of each run in it."""
    with tarfile.open(ROOT / "tests" / "fixtures" / f"{ARCHIVES[run]}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return {name: text.split() for name, text in json.loads((tmp_path / "flags.json").read_text()).items()}


@pytest.fixture
def unpruned_decoder(monkeypatch):
    """Compute every token in the last decoder layer, as the archived runs did, so that the dropout masks match."""
    monkeypatch.setattr(packed_batches, "select_output_tokens", lambda _, token_count: torch.arange(token_count))


def get_tolerance(run):
    """Allow for an adapter's fp16 weights, which another CPU's rounding can change by one ulp."""
    return 2e-3 if run in ("adapter", "character", "persona", "last-query") else 1e-4


def read_predictions(directory):
    return [json.loads(line) for line in (directory / "predictions.jsonl").open()]


@pytest.mark.parametrize("run", RUNS)
def test_saved_model_reproduces_predictions(run_cli, flags, run, tmp_path):
    run_cli("evaluate", run, "valid.jsonl", "--fp32", "--output_dir", "current")
    for actual, expected in zip(
        read_predictions(tmp_path / "current"), read_predictions(tmp_path / f"{run}-scores"), strict=True
    ):
        assert {key: actual[key] for key in expected} == expected | {"nll": pytest.approx(expected["nll"], rel=1e-5)}


@pytest.mark.parametrize("run", RUNS)
def test_finished_run_is_detected(run_cli, flags, run):
    assert "already contains the finished model" in run_cli("train", *flags[run], "--output_dir", run).err


@pytest.mark.parametrize("run", RUNS)
def test_interrupted_run_reproduces_weights(run_cli, flags, run, unpruned_decoder):
    assert "resuming from" in run_cli("train", *flags[run], "--output_dir", f"{run}-interrupted").err
    assert_same_weights(f"{run}-interrupted", run, tolerance=get_tolerance(run))


# SOAP's first gradients span few directions, and each CPU's rounding completes the eigenbasis differently.
@pytest.mark.parametrize("run", [run for run in RUNS if run != "rorepo-soap"])
def test_retraining_reproduces_weights(run_cli, flags, run, unpruned_decoder, tmp_path):
    if run == "persona":  # The archived run read the card's description in the first person.
        card_file = tmp_path / "card.json"
        card_file.write_text(card_file.read_text().replace("Ann keeps bees.", "I keep bees."))
    run_cli("train", *flags[run], "--output_dir", "current")
    assert_same_weights("current", run, tolerance=get_tolerance(run))


@pytest.mark.parametrize("run", ["persona"])
def test_saved_character_keeps_persona(flags, run):
    generator = lmedr.pipeline(run).reply_generator
    assert generator.build_context([]).facts == ["My name is Ann.", "I keep bees."]
    assert (generator.decoding_config.greeting, generator.decoding_config.repeats_allowed) == ("Hello.", 1)
