import json
import shutil

import pytest
import torch
from helpers import (
    CONVERSATIONS,
    assert_same_weights,
    build_tiny_lmedr,
    encode_sample_dialogue,
    load_saved_weights,
    run_python,
)
from safetensors.torch import save_file
from transformers import AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer

from lmedr import PersonaChatPipeline
from lmedr.runtime.adapters import Adapter
from lmedr.runtime.loading import load_model
from lmedr.runtime.shared_base import load_pipelines


def test_unmerged_merged_and_exported_logits_match(run_cli, bart_directory, tokenizer, tmp_path):
    model = build_tiny_lmedr(bart_directory, tokenizer, one_pass_encoder=True, bow_through_embedding=True)
    adapter = Adapter(model, tokenizer, str(bart_directory), rank=3, bf16=False)
    for parameter in adapter.get_trainable_parameters().values():
        parameter.data += 0.1 * torch.randn_like(parameter)
    adapter.save_pretrained(tmp_path / "adapter")
    run_cli("export", tmp_path / "adapter", tmp_path / "complete")

    def compute_outputs(model):
        batch = tokenizer.collate(encode_sample_dialogue(tokenizer))
        output = model(**batch)
        prefix_output = model(batch["input_ids"], decoder_input_ids=batch["labels"][:, :2])
        return output.logits.softmax(-1), output.reply_nll, output.choice_scores, prefix_output.logits.softmax(-1)

    expected = compute_outputs(model)
    merged, exported = (compute_outputs(load_model(str(tmp_path / name))[0]) for name in ("adapter", "complete"))
    torch.testing.assert_close(merged, expected, atol=2e-4, rtol=1e-4)
    torch.testing.assert_close(exported, merged, atol=0, rtol=0)


def test_saved_adapter_is_small_and_trained(adapter_directory, bart_directory, tokenizer):
    tensors = load_saved_weights(adapter_directory)
    assert not [name for name, tensor in tensors.items() if tensor.numel() > 2 * 32 * 32 and tensor.dim() > 1]
    assert {tensor.dtype for tensor in tensors.values()} == {torch.float16}
    assert all(tensor.any() for name, tensor in tensors.items() if "lora_B" in name)
    eos_embedding = load_saved_weights(bart_directory)["model.shared.weight"][tokenizer.eos_token_id]
    assert (
        0 < (tensors["marker_embeddings"][2] - eos_embedding).abs().max() < 0.1
    )  # `<response>` is initialized from `</s>`.
    assert json.loads((adapter_directory / "config.json").read_text())["format_version"] == 8


def test_exported_model_loads_without_peft(run_cli, adapter_flags, adapter_directory, tmp_path):
    run_cli(*adapter_flags, "--output_dir", tmp_path / "complete")
    run_cli("export", adapter_directory, tmp_path / "exported")
    torch.testing.assert_close(
        load_saved_weights(tmp_path / "complete"), load_saved_weights(tmp_path / "exported"), atol=2e-3, rtol=0
    )
    assert "| `lora_rank` | 4 |" in (tmp_path / "exported" / "README.md").read_text()
    code = """
import json, sys
sys.modules.update(dict.fromkeys(["lmedr", "peft"]))
from transformers import pipeline
print(pipeline("persona-chat", model=sys.argv[1], trust_remote_code=True)(json.loads(sys.argv[2]), decoding="beam"))
"""
    expected = PersonaChatPipeline(*load_model(str(adapter_directory)))(CONVERSATIONS[1], decoding="beam")
    assert run_python(code, tmp_path / "exported", json.dumps(CONVERSATIONS[1]), cwd=tmp_path).strip() == str(expected)


@pytest.mark.parametrize("auto_class", [AutoModel, AutoModelForSeq2SeqLM, AutoTokenizer])
def test_auto_class_error_names_export(adapter_directory, auto_class):
    with pytest.raises(RuntimeError, match=f"run `lmedr export {adapter_directory} DIRECTORY`"):
        auto_class.from_pretrained(adapter_directory, trust_remote_code=True)


def test_evaluate_and_inspect_accept_adapter(run_cli, adapter_directory, tmp_path):
    (held_out_file := tmp_path / "held_out.jsonl").write_text(
        run_cli("data", "sample:train", "--held_out", 10, "--dump").out
    )
    run_cli(
        "evaluate", adapter_directory, held_out_file, "--max_turns", 9, "--fp32", "--output_dir", tmp_path / "scores"
    )
    metrics, record = (
        json.loads(path.read_text()) for path in (tmp_path / "scores/metrics.json", adapter_directory / "run.json")
    )
    assert metrics["ppl"] == pytest.approx(record["results"]["ppl"], rel=2e-3)
    assert (
        "slots.png"
        in run_cli(
            "inspect", adapter_directory, held_out_file, "--max_turns", 8, "--output_dir", tmp_path / "plots"
        ).out
    )


def test_training_continues_from_adapter(run_cli, run_failing_cli, adapter_directory, tmp_path):
    flags = ["train", "--model_name_or_path", adapter_directory, "--train_file", "sample:valid", "--max_steps", 2]
    assert "lora_rank=4, which continuing" in run_failing_cli(
        *flags, "--lora_rank", 8, "--output_dir", tmp_path / "rejected"
    )
    run_cli(*flags, "--learning_rate", 0, "--keep_adapter", "--output_dir", tmp_path / "unchanged")
    torch.testing.assert_close(
        load_saved_weights(tmp_path / "unchanged"), load_saved_weights(adapter_directory), atol=0, rtol=0
    )
    run_cli(*flags, "--learning_rate", 0.01, "--keep_adapter", "--output_dir", tmp_path / "updated")
    assert load_model(str(tmp_path / "updated"))[0].choice_head
    assert load_saved_weights(tmp_path / "updated").keys() == load_saved_weights(adapter_directory).keys()
    assert not load_saved_weights(tmp_path / "updated")["marker_embeddings"].equal(
        load_saved_weights(adapter_directory)["marker_embeddings"]
    )

    run_cli(*flags, "--learning_rate", 0, "--lora_rank", 0, "--output_dir", tmp_path / "merged")
    run_cli("export", adapter_directory, tmp_path / "exported")
    assert_same_weights(tmp_path / "merged", tmp_path / "exported")


def test_complete_model_as_adapter_base(run_cli, lmedr_directory, tmp_path):
    flags = ["--train_file", "sample:valid", "--max_steps", 1, "--learning_rate", 0, "--lora_rank", 2, "--keep_adapter"]
    run_cli("train", "--model_name_or_path", lmedr_directory, *flags, "--output_dir", tmp_path)
    assert "bow_head.weight" not in load_saved_weights(tmp_path)
    merged_state, base_state = (load_model(str(path))[0].state_dict() for path in (tmp_path, lmedr_directory))
    del merged_state["final_logits_bias"], base_state["final_logits_bias"]
    torch.testing.assert_close(merged_state, base_state, atol=1e-3, rtol=0)


def test_base_weights_are_verified(run_failing_cli, adapter_directory, bart_directory, tmp_path):
    adapter_copy = shutil.copytree(adapter_directory, tmp_path / "adapter")
    base_directory = shutil.copytree(bart_directory, tmp_path / "base")
    config = json.loads((adapter_copy / "config.json").read_text())
    config["adapter"]["base"] = str(base_directory)
    (adapter_copy / "config.json").write_text(json.dumps(config))
    fp16_state = {name: tensor.half() for name, tensor in load_saved_weights(bart_directory).items()}
    save_file(fp16_state, base_directory / "model.safetensors", {"format": "pt"})
    assert load_model(str(adapter_copy))[0].dtype == torch.float32
    fp16_state["model.decoder.layers.1.fc2.weight"][0, 0] += 0.01
    save_file(fp16_state, base_directory / "model.safetensors", {"format": "pt"})
    assert "an adapter for other weights" in run_failing_cli("chat", adapter_copy)
    shutil.rmtree(base_directory)
    assert "correct `adapter.base`" in run_failing_cli("chat", adapter_copy)


def test_invalid_adapter_flags_are_rejected(
    run_failing_cli, train_flags, rorepo_flags, adapter_flags, adapter_directory, lmedr_directory, tmp_path
):
    output_flags = ["--output_dir", tmp_path / "out"]
    assert "add --lora_rank" in run_failing_cli(*train_flags, "--keep_adapter", *output_flags)
    assert "--lora_rank does not apply to RoRePo" in run_failing_cli(*rorepo_flags, "--lora_rank", 2, *output_flags)
    assert "whose base model is local" in run_failing_cli(
        *adapter_flags, "--keep_adapter", "--push_to_hub", *output_flags
    )
    assert "is not an adapter" in run_failing_cli("export", lmedr_directory, tmp_path / "new")
    assert "not empty" in run_failing_cli("export", adapter_directory, lmedr_directory)


@torch.no_grad()
def test_fp16_lora_computes_in_fp32(adapter_directory, monkeypatch):
    monkeypatch.setattr("lmedr.runtime.hardware.has_bf16", lambda device: False)
    chat, _ = load_pipelines([str(adapter_directory)] * 2)
    assert {value.dtype for name, value in chat.model.named_parameters() if ".lora_" in name} == {torch.float16}
    batch = chat.tokenizer.collate(encode_sample_dialogue(chat.tokenizer))
    actual = chat.model(**batch).logits
    torch.testing.assert_close(actual, chat.model.float()(**batch).logits, atol=0, rtol=0)
