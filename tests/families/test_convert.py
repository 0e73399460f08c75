import json
from pathlib import Path

import pytest
import torch
from helpers import CONVERSATIONS, limit_file_size
from torch import nn
from transformers import AutoTokenizer, BartForConditionalGeneration
from transformers.models.bart.modeling_bart import BartClassificationHead

from lmedr.models.tokenization_utils import build_system_message
from lmedr.runtime.loading import load_model


@pytest.fixture
def checkpoint(bart_directory, tmp_path):
    """Save a tiny checkpoint in the authors' format: BART's tensors, plus the memories and heads under their keys."""
    directory = tmp_path / "authors"
    torch.manual_seed(0)
    tokenizer = AutoTokenizer.from_pretrained(bart_directory)
    tokenizer.add_special_tokens({"extra_special_tokens": ["<query>", "<response>", "<latent>", "<persona>"]})
    tokenizer.save_pretrained(directory)
    reference_model = BartForConditionalGeneration.from_pretrained(bart_directory)
    reference_model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    reference_model.config.decoder_start_token_id = tokenizer.convert_tokens_to_ids("<response>")
    reference_model.config.save_pretrained(directory)
    reference_model.memory1, reference_model.memory2 = (
        nn.Parameter(torch.randn(3, 32)),
        nn.Parameter(torch.randn(4, 32)),
    )
    for name, size in (("latent_head_m1", 3), ("latent_head_m2", 4), ("classification_head", 1)):
        reference_model.add_module(name, BartClassificationHead(32, 32, size, 0.0))
    reference_model.bow_head = nn.Linear(32, len(tokenizer))
    torch.save(reference_model.state_dict(), directory / "pytorch_model.bin")
    return directory, reference_model.eval()


def test_converted_model_matches_equations(run_cli, checkpoint, tmp_path):
    directory, reference_model = checkpoint
    run_cli("convert", directory, tmp_path / "converted")
    model, tokenizer = load_model(str(tmp_path / "converted"))
    turn = tokenizer.encode_turn(CONVERSATIONS[1], "I have two cats.")
    token_ids, labels = turn["input_ids"], turn["labels"]
    persona = token_ids[: token_ids.index(tokenizer.query_token_id)]
    context, premise = (reference_model.model.encoder(torch.tensor([row]))[0] for row in (token_ids, persona))
    latent = reference_model.latent_head_m1(premise[0, 0]).softmax(0) @ reference_model.memory1
    latent = latent + reference_model.latent_head_m2(context[0, 0]).softmax(0) @ reference_model.memory2
    embeddings = reference_model.model.decoder.embed_tokens(torch.tensor([[tokenizer.response_token_id, *labels[:-1]]]))
    embeddings[0, 0] += latent
    hidden_states = reference_model.model.decoder(inputs_embeds=embeddings, encoder_hidden_states=context)[0]

    output = model(**tokenizer.collate([turn]))
    expected = reference_model.lm_head(hidden_states), reference_model.classification_head(hidden_states[:, -1])
    torch.testing.assert_close((output.logits, output.choice_scores), expected, atol=1e-4, rtol=1e-4)
    torch.testing.assert_close(output.bow_loss, -reference_model.bow_head(latent).log_softmax(0)[labels].mean())


def test_converted_model_matches_original_code(run_cli, data_directory, tmp_path):
    run_cli("convert", data_directory / "authors_layout", tmp_path)
    model, tokenizer = load_model(str(tmp_path))
    cases = [json.loads(line) for line in (data_directory / "authors_layout" / "expected.jsonl").open()]
    assert len(cases) == 3 and model.generation_config.early_stopping
    for case in cases:
        messages = [build_system_message(case["persona"])]
        messages += [
            {"role": ("user", "assistant")[index % 2], "content": text} for index, text in enumerate(case["history"])
        ]
        turn = tokenizer.encode_turn(messages, case["candidates"][0], case["candidates"][1:])
        assert (turn["input_ids"], turn["labels"]) == (case["input_ids"], case["labels"])
        output = model(**tokenizer.collate([turn]))
        for name in ("lm_loss", "bow_loss", "orthogonality_loss", "choice_scores"):
            assert output[name].squeeze().tolist() == pytest.approx(case[name], abs=1e-4)
        token_ids = model.generate(**tokenizer.apply_chat_template(messages, return_tensors="pt"), num_beams=1)
        assert token_ids[0, :12].tolist() == case["greedy_ids"]


def test_avsd_checkpoint_settings_and_training(run_cli, checkpoint, tmp_path):
    run_cli("convert", checkpoint[0], tmp_path / "converted", "--corpus", "avsd")
    flags = ["--train_file", "sample:valid", "--generation_num_beams", 1, "--max_steps", 1]
    run_cli("train", "--model_name_or_path", tmp_path / "converted", *flags, "--output_dir", tmp_path / "trained")
    model, tokenizer = load_model(str(tmp_path / "trained"))
    assert load_model(str(tmp_path / "converted"))[0].generation_config.num_beams == 5
    assert (model.choice_head, model.generation_config.num_beams, tokenizer.max_history) == (None, 1, 10)
    assert tokenizer.style.split_contractions and not model.config.reply_starts_with_bos


def test_unconverted_checkpoint_is_rejected(run_failing_cli, train_flags, checkpoint, tmp_path):
    source_directory = checkpoint[0]
    assert "lmedr convert" in run_failing_cli(
        *train_flags, "--model_name_or_path", source_directory, "--output_dir", tmp_path / "out"
    )
    assert "lmedr convert" in run_failing_cli("chat", source_directory)


def test_pickle_code_is_not_executed(run_failing_cli, tmp_path):
    class Payload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "executed",)

    torch.save({"memory1": Payload()}, tmp_path / "pytorch_model.bin")
    assert "was not run" in run_failing_cli("convert", tmp_path, tmp_path / "out")
    assert not (tmp_path / "executed").exists() and not (tmp_path / "out").exists()


def test_invalid_checkpoint_or_destination_rejected(run_failing_cli, checkpoint, tmp_path):
    source_directory = checkpoint[0]
    assert "not empty" in run_failing_cli("convert", source_directory, tmp_path)
    state_dict = torch.load(source_directory / "pytorch_model.bin")
    del state_dict["bow_head.bias"]
    torch.save(state_dict, source_directory / "pytorch_model.bin")
    assert "bow_head.bias" in run_failing_cli("convert", source_directory, tmp_path / "out")


def test_convert_retry_after_full_disk(run_cli, checkpoint, tmp_path, capsys):
    with limit_file_size(100_000), pytest.raises(SystemExit):
        run_cli("convert", checkpoint[0], tmp_path / "converted")
    assert "free disk space" in capsys.readouterr().err
    run_cli("convert", checkpoint[0], tmp_path / "converted")
    assert load_model(str(tmp_path / "converted"))[0].config.entailment_slots == 3
